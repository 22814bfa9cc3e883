# Handing chunked values to Python, which checks them and joins their chunks.


cdef object chunked_value(const Field *field, cnp.dtype dtype, const Value *value, owner):
    """Return a value as a `ChunkedValue`, whose bytes are a read-only view that keeps `owner` alive."""
    cdef cnp.npy_intp shape[DIMENSIONS]
    cdef cnp.npy_intp length = value.stored
    cdef cnp.ndarray stored = cnp.PyArray_SimpleNewFromData(1, &length, cnp.NPY_UINT8, <void *>value.data)
    cnp.PyArray_CLEARFLAGS(stored, cnp.NPY_ARRAY_WRITEABLE)
    cnp.set_array_base(stored, owner)
    shape_of(field, value, shape)
    extents = tuple([extent_of(value, number) for number in range(field.extents)])
    return contract.ChunkedValue(stored, value.crc, dtype, tuple([shape[axis] for axis in range(field.ndim)]), extents)


cdef int join_chunks(decompress, chunked, const Value *value, result, Py_ssize_t at, Py_ssize_t position) except -1:
    """Have a `ChunkedValue`'s content written to its `to`, in memory that `result` owns, or raise `Damage`."""
    cdef cnp.npy_intp size = value.size
    cdef cnp.ndarray content = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, value.to)
    cnp.set_array_base(content, (result,))  # a traceback may hold both views for longer than this call
    try:
        decompress.join_chunks(chunked, memoryview(content))
    except contract.ChunkDamage as damage:
        raise Damage(at, position, CHUNK) from damage
