# Elias-Fano coding of rising integers. twin/elias_fano.py describes the blocks.

cdef extern from "compiled/bits.h" nogil:
    int rf_count_bits(uint64_t word)
    int rf_lowest_bit(uint64_t word)
    int rf_select_bit(uint64_t word, int rank)

cdef enum:
    BLOCK = 256  # `contract.ELIAS_FANO_BLOCK`
    HIGH_WORDS = 8  # for `2 * BLOCK` bits
    WORDS_PER_BIT = 4  # for one low bit of each value
    MOST_WIDTH = 55  # with which any int64 fits


def elias_fano_blocks(cnp.ndarray values):
    cdef Py_ssize_t at, block, width, bit, total = 0, count = vector_size(values, INT64)
    cdef int64_t *given = integers_of(values)
    cdef bint is_valid = count % BLOCK == 0 and (count == 0 or given[0] >= 0)
    for at in range(1, count):
        is_valid &= given[at] >= given[at - 1]
    if not is_valid:
        raise ValueError("expected whole blocks of rising values")
    cdef cnp.ndarray sizes = new_vector(INT64, count // BLOCK)
    for block in range(count // BLOCK):
        width = 0
        while (given[(block + 1) * BLOCK - 1] - given[block * BLOCK]) >> width >= BLOCK:
            width += 1
        integers_of(sizes)[block] = HIGH_WORDS + WORDS_PER_BIT * width
        total += HIGH_WORDS + WORDS_PER_BIT * width
    cdef cnp.ndarray words = np.zeros(total, np.int64)
    cdef uint64_t *high = <uint64_t *>integers_of(words)
    cdef uint64_t *low
    cdef uint64_t distance
    for block in range(count // BLOCK):
        width, low = (integers_of(sizes)[block] - HIGH_WORDS) // WORDS_PER_BIT, high + HIGH_WORDS
        for at in range(BLOCK):
            distance = given[at] - given[0]
            bit = at + (distance >> width)
            high[bit >> 6] |= <uint64_t>1 << (bit & 63)
            if width:
                distance, bit = distance & ((<uint64_t>1 << width) - 1), at * width
                low[bit >> 6] |= distance << (bit & 63)
                if (bit & 63) + width > 64:
                    low[(bit >> 6) + 1] |= distance >> (64 - (bit & 63))
        high += integers_of(sizes)[block]
        given += BLOCK
    return words, sizes


@cython.final
cdef class EliasFano:
    cdef object arrays  # which own what the pointers point into
    cdef uint64_t *words
    cdef int64_t *offsets
    cdef int64_t *firsts
    cdef int64_t length, blocks

    def __cinit__(self, cnp.ndarray words, cnp.ndarray offsets, cnp.ndarray firsts, int64_t length):
        cdef Py_ssize_t block, size, total = vector_size(words, INT64)
        self.blocks, self.length = vector_size(firsts, INT64), length
        cdef bint fits = vector_size(offsets, INT64) == self.blocks + 1 and 0 <= self.blocks * BLOCK - length < BLOCK
        self.arrays, self.words = (words, offsets, firsts), <uint64_t *>integers_of(words)
        self.offsets, self.firsts = integers_of(offsets), integers_of(firsts)
        fits = fits and self.offsets[0] == 0 and self.offsets[self.blocks] == total
        for block in range(self.blocks if fits else 0):
            size = self.offsets[block + 1] - self.offsets[block]
            fits &= HIGH_WORDS <= size <= HIGH_WORDS + WORDS_PER_BIT * MOST_WIDTH
        if not fits:
            raise ValueError("the offsets do not fit the words")

    def __len__(self):
        return self.length

    def take(self, cnp.ndarray indices):
        cdef Py_ssize_t at, count = vector_size(indices, INT64)
        cdef cnp.ndarray values = new_vector(INT64, count)
        cdef int64_t index
        for at in range(count):
            index = integers_of(indices)[at]
            if <uint64_t>index >= <uint64_t>self.length:
                raise IndexError(index)
            integers_of(values)[at] = self.value_of(index)
        return values

    def count_below(self, cnp.ndarray limits):
        cdef Py_ssize_t at, count = vector_size(limits, INT64)
        cdef cnp.ndarray counts = new_vector(INT64, count)
        for at in range(count):
            integers_of(counts)[at] = self.count_below_one(integers_of(limits)[at])
        return counts

    cdef int64_t count_below_one(self, int64_t limit) noexcept nogil:
        cdef int64_t half, block = 0, left = self.blocks, place = 0
        if left == 0 or self.firsts[0] >= limit:
            return 0
        # Both searches find the last value below the limit. Their steps have no branch to mispredict.
        while left > 1:
            half = left >> 1
            block += half if self.firsts[block + half] < limit else 0
            left -= half
        half = BLOCK // 2
        while half:
            place += half if self.value_at(block, place + half) < limit else 0
            half >>= 1
        return min(block * BLOCK + place + 1, self.length)

    cdef inline int64_t count_below_from(self, int64_t least, int64_t limit) noexcept nogil:
        """As `count_below_one`, when the result is known to be a little over `least`."""
        while least < self.length and self.value_of(least) < limit:
            least += 1
        return least

    cdef inline int64_t value_of(self, uint64_t index) noexcept nogil:
        return self.value_at(index // BLOCK, index % BLOCK)

    cdef inline int64_t value_at(self, int64_t block, int64_t place) noexcept nogil:
        cdef uint64_t *high = self.words + self.offsets[block]
        cdef int64_t width = (self.offsets[block + 1] - self.offsets[block] - HIGH_WORDS) // WORDS_PER_BIT
        cdef int64_t word, ones, rank = place, bit = place * width
        cdef uint64_t low = 0, upper = 0
        for word in range(HIGH_WORDS):
            ones = rf_count_bits(high[word])
            if rank < ones:
                upper = 64 * word + rf_select_bit(high[word], rank) - place
                break
            rank -= ones
        if width:
            low = high[HIGH_WORDS + (bit >> 6)] >> (bit & 63)
            if (bit & 63) + width > 64:
                low |= high[HIGH_WORDS + (bit >> 6) + 1] << (64 - (bit & 63))
        return self.firsts[block] + (upper << width | low & ((<uint64_t>1 << width) - 1))
