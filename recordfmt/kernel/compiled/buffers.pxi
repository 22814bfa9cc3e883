# Making NumPy arrays and reading them through pointers, and releasing the GIL.

cdef enum:
    ROW_WORK = 8  # the bytes of work that one step for one row counts as, in `release_gil`

cdef cnp.dtype UINT8 = np.dtype(np.uint8)
cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef cnp.dtype BOOL = np.dtype(np.bool_)


cdef inline cnp.ndarray new_array(cnp.dtype dtype, int ndim, cnp.npy_intp *shape, bint zeroed):
    Py_INCREF(dtype)  # NumPy takes this reference over
    return <cnp.ndarray>(PyArray_Zeros(ndim, shape, dtype, 0) if zeroed else PyArray_Empty(ndim, shape, dtype, 0))


cdef inline cnp.ndarray new_vector(cnp.dtype dtype, cnp.npy_intp size):
    return new_array(dtype, 1, &size, False)


cdef inline cnp.ndarray new_table(cnp.npy_intp rows, cnp.npy_intp columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return new_array(INT64, 2, shape, True)


cdef inline uint8_t *bytes_of(cnp.ndarray array) noexcept:
    return <uint8_t *>cnp.PyArray_DATA(array)


cdef inline int64_t *integers_of(cnp.ndarray array) noexcept:
    return <int64_t *>cnp.PyArray_DATA(array)


cdef Py_ssize_t vector_size(cnp.ndarray array, cnp.dtype dtype) except -1:
    """Return the length of an array argument, after checking that it is safe to read through a pointer."""
    if (
        array is None
        or cnp.PyArray_NDIM(array) != 1
        or not cnp.PyArray_ISCARRAY_RO(array)
        or not cnp.PyArray_EquivTypes(array.descr, dtype)
    ):
        raise TypeError(f"expected a contiguous vector of {dtype}")
    return cnp.PyArray_DIM(array, 0)


cdef void *allocate(size_t count, size_t size) except NULL:
    cdef void *memory = PyMem_Calloc(count or 1, size or 1)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef inline PyThreadState *release_gil(uint64_t work) noexcept:
    """Release the GIL if `work` bytes take long enough to be worth the wait to regain it. Pair with `regain_gil`."""
    return PyEval_SaveThread() if work >= 16384 else NULL


cdef inline void regain_gil(PyThreadState *thread) noexcept nogil:
    if thread != NULL:
        PyEval_RestoreThread(thread)
