# Repacking the pixels of decoded images, from four bytes each to three.


def pack_pixels(cnp.ndarray to, cnp.ndarray padded):
    cdef Py_ssize_t size = vector_size(padded, UINT8), count = size // 4
    if size % 4 or vector_size(to, UINT8) != 3 * count or not cnp.PyArray_ISWRITEABLE(to):
        raise ValueError("expected room for three bytes of every four")
    cdef PyThreadState *thread = release_gil(count)
    rf_pack_pixels(bytes_of(to), bytes_of(padded), count)
    regain_gil(thread)
