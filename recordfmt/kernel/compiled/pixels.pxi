# Mapping the pixels of decoded images through a table for each channel, which normalises them.


cdef inline void look_up_line(
    char *to, Py_ssize_t to_step, const uint8_t *pixels, Py_ssize_t step, Py_ssize_t count, const char *table, size_t size
) noexcept nogil:
    # Callers give `size` as a constant, so that the copy becomes one move. Four loads ahead of four stores overlap.
    cdef uint8_t first, second, third, fourth
    while count >= 4:
        first, second, third, fourth = pixels[0], pixels[step], pixels[2 * step], pixels[3 * step]
        memcpy(to, table + size * first, size)
        memcpy(to + to_step, table + size * second, size)
        memcpy(to + 2 * to_step, table + size * third, size)
        memcpy(to + 3 * to_step, table + size * fourth, size)
        to, pixels, count = to + 4 * to_step, pixels + 4 * step, count - 4
    while count:
        memcpy(to, table + size * pixels[0], size)
        to, pixels, count = to + to_step, pixels + step, count - 1


def look_up_pixels(cnp.ndarray to not None, cnp.ndarray pixels not None, cnp.ndarray tables not None):
    contract.check_look_up(to, pixels, tables)
    cdef cnp.npy_intp shape[4]
    cdef cnp.npy_intp steps[4]
    cdef cnp.npy_intp to_steps[4]
    memcpy(shape, cnp.PyArray_DIMS(pixels), sizeof(shape))
    memcpy(steps, cnp.PyArray_STRIDES(pixels), sizeof(steps))
    memcpy(to_steps, cnp.PyArray_STRIDES(to), sizeof(to_steps))
    cdef char *target = cnp.PyArray_BYTES(to)
    cdef const uint8_t *source = <uint8_t *>cnp.PyArray_BYTES(pixels)
    cdef const char *entries = cnp.PyArray_BYTES(tables)
    cdef bint is_wide = cnp.PyArray_ITEMSIZE(tables) == 4
    cdef Py_ssize_t image, line, channel
    cdef char *to_line
    cdef const uint8_t *from_line
    cdef PyThreadState *thread = release_gil(cnp.PyArray_SIZE(pixels))
    for image in range(shape[0]):
        for line in range(shape[1]):
            for channel in range(shape[3]):
                to_line = target + image * to_steps[0] + line * to_steps[1] + channel * to_steps[3]
                from_line = source + image * steps[0] + line * steps[1] + channel * steps[3]
                if is_wide:
                    look_up_line(to_line, to_steps[2], from_line, steps[2], shape[2], entries + 1024 * channel, 4)
                else:
                    look_up_line(to_line, to_steps[2], from_line, steps[2], shape[2], entries + 512 * channel, 2)
    regain_gil(thread)
