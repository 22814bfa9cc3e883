# Checking the entries in a page of a chunked value's table.

cdef enum:
    ENTRY_BYTES = 17


def find_unsound_entry(
    bytes page not None, int64_t first, tuple shape not None, tuple chunk_shape not None, uint64_t itemsize,
    uint64_t table_end, uint64_t stored_length,
):
    cdef int64_t sizes[DIMENSIONS]
    cdef int64_t steps[DIMENSIONS]
    cdef int64_t starts[DIMENSIONS]  # of the current chunk
    cdef int axis, ndim = len(shape)
    cdef int64_t at, count, number = first
    if ndim > DIMENSIONS or len(chunk_shape) != ndim or first < 0:
        raise ValueError("the shapes must have one size for each axis")
    for axis in range(ndim - 1, -1, -1):
        sizes[axis], steps[axis] = shape[axis], chunk_shape[axis]
        if not 1 <= steps[axis] <= sizes[axis] <= VALUE_BYTES:
            raise ValueError("a chunk's size must be from 1 to the value's")
        count = (sizes[axis] - 1) // steps[axis] + 1
        starts[axis] = number % count * steps[axis]
        number //= count
    cdef const uint8_t *entry = <const uint8_t *>PyBytes_AS_STRING(page)
    cdef uint64_t size, offset, length, end = table_end
    cdef bint is_last
    for at in range(PyBytes_GET_SIZE(page) // ENTRY_BYTES):
        size, is_last = itemsize, True
        for axis in range(ndim - 1, -1, -1):
            size *= min(steps[axis], sizes[axis] - starts[axis])
            if is_last:  # along all later axes, so this one moves on to the next chunk
                starts[axis] += steps[axis]
                is_last = starts[axis] >= sizes[axis]
                if is_last:
                    starts[axis] = 0
        offset, length = rf_load64(entry + 1), rf_load32(entry + 9)
        if (
            entry[0] > ZSTD_PLANES
            or (length != size if entry[0] == RAW else size > length * ZSTD_RATIO)
            or not table_end <= offset <= stored_length
            or length > stored_length - offset
            or (offset != end and (at or first == 0))
            or (is_last and offset + length != stored_length)
        ):
            return at
        end, entry = offset + length, entry + ENTRY_BYTES
    return None
