# Row numbers: checking their range, and shuffling them.

def wrap(cnp.ndarray rows, int64_t length):
    cdef Py_ssize_t at, count = vector_size(rows, INT64)
    cdef cnp.ndarray wrapped = new_vector(INT64, count)
    cdef int64_t *source = integers_of(rows)
    cdef int64_t *to = integers_of(wrapped)
    for at in range(count):
        to[at] = source[at] + length if source[at] < 0 else source[at]
        if <uint64_t>to[at] >= <uint64_t>length:
            raise IndexError(source[at])
    return wrapped


cdef extern from "compiled/round.h" nogil:
    void rf_round(uint64_t *targets, const uint64_t *values, size_t count, uint64_t key, uint64_t size)

cdef enum:
    ABREAST = 64  # the rows that go through the rounds together


@cython.final
cdef class Permutation:
    cdef uint64_t length, a, b
    cdef uint64_t keys[8]

    def __cinit__(self, length, a, b, keys):
        if min(a, b) < 1 or max(a, b) >= 1 << 32 or not 0 <= length <= a * b:
            raise ValueError("the grid does not hold the rows")
        self.length, self.a, self.b, self.keys = length, a, b, keys

    def one(self, int64_t position):
        cdef uint64_t row = position
        if row >= self.length:
            raise IndexError(position)
        self.permute(&row, 1)
        return row

    def many(self, cnp.ndarray positions):
        cdef Py_ssize_t at, count = vector_size(positions, INT64)
        cdef cnp.ndarray permuted = new_vector(INT64, count)
        cdef uint64_t *rows = <uint64_t *>integers_of(permuted)
        memcpy(rows, integers_of(positions), 8 * count)
        for at in range(count):
            if rows[at] >= self.length:
                raise IndexError(<int64_t>rows[at])
        cdef PyThreadState *thread = release_gil(8 * count)
        at = 0
        while at < count:
            self.permute(rows + at, min(count - at, <Py_ssize_t>ABREAST))
            at += ABREAST
        regain_gil(thread)
        return permuted

    cdef void permute(self, uint64_t *rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t at
        self.rounds(rows, count)
        for at in range(count):
            while rows[at] >= self.length:
                self.rounds(rows + at, 1)

    cdef void rounds(self, uint64_t *rows, Py_ssize_t count) noexcept nogil:
        # Each round goes over many rows, since the rounds of one row depend on each other and cannot overlap.
        cdef uint64_t high[ABREAST]
        cdef uint64_t low[ABREAST]
        cdef uint64_t a = self.a, b = self.b
        cdef Py_ssize_t at, r
        for at in range(count):
            high[at], low[at] = rows[at] // b, rows[at] % b
        for r in range(0, 8, 2):
            rf_round(high, low, count, self.keys[r], a)
            rf_round(low, high, count, self.keys[r + 1], b)
        for at in range(count):
            rows[at] = high[at] * b + low[at]
