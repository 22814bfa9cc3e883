# Where records lie in memory, which is what a `Decoder` reads from.

cdef struct Span:
    const uint8_t *data
    uint64_t size  # how far the record may reach
    int64_t row
    int64_t shard
    uint64_t wanted  # how much of it will probably be read: at most `size`, and good only for hints
    bint in_memory


@cython.final
cdef class Spans:
    cdef Span *spans
    cdef Py_ssize_t count
    cdef object owner  # keeps alive the memory that the spans point into
    cdef int64_t *bounds  # NULL unless the spans are grouped
    cdef Py_ssize_t rows  # the number of groups, or else of spans

    def __init__(self, cnp.ndarray buffer, cnp.ndarray starts, cnp.ndarray ends, cnp.ndarray rows, cnp.ndarray shards):
        cdef Py_ssize_t at, size = vector_size(buffer, UINT8), count = vector_size(starts, INT64)
        cdef int64_t start, end
        if not count == vector_size(ends, INT64) == vector_size(rows, INT64) == vector_size(shards, INT64):
            raise ValueError("the arrays differ in length")
        self.reserve(count, buffer)
        for at in range(count):
            start, end = integers_of(starts)[at], integers_of(ends)[at]
            if not 0 <= start <= end <= size:
                start = end = 0
            self.spans[at] = Span(
                bytes_of(buffer) + start, end - start, integers_of(rows)[at], integers_of(shards)[at], end - start, False
            )

    @staticmethod
    def of_pieces(pieces, cnp.ndarray rows, cnp.ndarray shards):
        cdef list views = [memoryview(piece) for piece in pieces]  # which keep the memory where it is
        cdef Spans made = Spans.__new__(Spans)
        cdef Py_ssize_t at
        cdef Py_buffer view
        if not len(views) == vector_size(rows, INT64) == vector_size(shards, INT64):
            raise ValueError("the arrays differ in length")
        made.reserve(len(views), views)
        for at in range(made.count):
            PyObject_GetBuffer(views[at], &view, PyBUF_SIMPLE)
            made.spans[at] = Span(
                <const uint8_t *>view.buf, view.len, integers_of(rows)[at], integers_of(shards)[at], view.len, False
            )
            PyBuffer_Release(&view)
        return made

    def grouped(self, cnp.ndarray bounds):
        cdef Py_ssize_t at, size = vector_size(bounds, INT64)
        cdef const int64_t *given = integers_of(bounds)
        if self.bounds != NULL:
            raise TypeError("spans cannot be grouped twice")
        if size == 0 or given[0] != 0 or given[size - 1] != self.count:
            raise ValueError("the bounds must rise from 0 to the number of spans")
        for at in range(1, size):
            if given[at] < given[at - 1]:
                raise ValueError("the bounds must rise from 0 to the number of spans")
        self.bounds, self.rows = <int64_t *>allocate(size, 8), size - 1
        memcpy(self.bounds, given, 8 * size)
        return self

    cdef int reserve(self, Py_ssize_t count, owner) except -1:
        if self.spans != NULL:
            raise TypeError("spans cannot be changed")
        self.spans = <Span *>allocate(count, sizeof(Span))
        self.count, self.rows, self.owner = count, count, owner

    def __dealloc__(self):
        PyMem_Free(self.spans)
        PyMem_Free(self.bounds)
