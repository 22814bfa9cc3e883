# Elias-Fano coding of rising integers. twin/elias_fano.py describes the blocks.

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


cdef struct Cursor:
    # A place among the coded values, from which the next is found with little work.
    int64_t index  # which is the sequence's length once all are passed
    int64_t value
    int64_t bit  # which the value has set among its block's high bits


cdef inline int64_t select_bit(const uint64_t *high, int64_t rank, uint64_t flip) noexcept nogil:
    """Return the place of the high bit that is set after `rank` others, or with `flip` of all ones, that is clear."""
    cdef int64_t word, ones
    for word in range(HIGH_WORDS):
        ones = rf_count_bits(high[word] ^ flip)
        if rank < ones:
            return 64 * word + rf_select_bit(high[word] ^ flip, rank)
        rank -= ones
    return 2 * BLOCK


cdef inline int64_t next_set_bit(const uint64_t *high, int64_t bit) noexcept nogil:
    """Return the place of the first high bit from `bit` on that is set."""
    while bit < 2 * BLOCK:
        if high[bit >> 6] >> (bit & 63):
            return bit + rf_lowest_bit(high[bit >> 6] >> (bit & 63))
        bit = (bit | 63) + 1
    return 2 * BLOCK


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
            integers_of(values)[at] = self.at_index(index).value
        return values

    def count_below(self, cnp.ndarray limits):
        cdef Py_ssize_t at, count = vector_size(limits, INT64)
        cdef cnp.ndarray counts = new_vector(INT64, count)
        for at in range(count):
            integers_of(counts)[at] = self.at_least(integers_of(limits)[at]).index
        return counts

    cdef inline Cursor at_index(self, uint64_t index) noexcept nogil:
        """Return the cursor at an index that is in range."""
        return self.decode(index, select_bit(self.words + self.offsets[index // BLOCK], index % BLOCK, 0))

    cdef inline Cursor after(self, Cursor cursor) noexcept nogil:
        """Return the cursor at the next index."""
        return self.from_bit(cursor.index + 1, cursor.bit + 1)

    cdef Cursor at_least(self, int64_t limit) noexcept nogil:
        """Return the cursor at the first value that is not less than `limit`."""
        cdef int64_t half, upper, bit = 0, block = 0, left = self.blocks
        if left == 0 or self.firsts[0] >= limit:
            return self.from_bit(0, 0)
        while left > 1:  # to the last block that starts below the limit, with no branch to mispredict
            half = left >> 1
            block += half if self.firsts[block + half] < limit else 0
            left -= half
        # A value's upper part is the number of clear bits before its own, so this passes all with a smaller one.
        upper = min((limit - self.firsts[block]) >> self.width_of(block), <int64_t>BLOCK)
        if upper:
            bit = select_bit(self.words + self.offsets[block], upper - 1, ~<uint64_t>0) + 1
        cdef Cursor cursor = self.from_bit(block * BLOCK + min(bit - upper, <int64_t>BLOCK), bit)
        while cursor.index < self.length and cursor.value < limit:
            cursor = self.after(cursor)
        return cursor

    cdef inline Cursor from_bit(self, uint64_t index, int64_t bit) noexcept nogil:
        """Return the cursor at an index whose bit is the first that is set from `bit` on, or in its block."""
        if index >= <uint64_t>self.length:
            return Cursor(self.length, 0, 0)
        return self.decode(index, next_set_bit(self.words + self.offsets[index // BLOCK], bit if index % BLOCK else 0))

    cdef inline Cursor decode(self, uint64_t index, int64_t bit) noexcept nogil:
        cdef uint64_t block = index // BLOCK, place = index % BLOCK, width = self.width_of(block)
        cdef uint64_t *lows = self.words + self.offsets[block] + HIGH_WORDS
        cdef uint64_t low = 0, at = place * width
        if width:
            low = lows[at >> 6] >> (at & 63)
            if (at & 63) + width > 64:
                low |= lows[(at >> 6) + 1] << (64 - (at & 63))
        return Cursor(index, self.firsts[block] + ((bit - place) << width | low & ((<uint64_t>1 << width) - 1)), bit)

    cdef inline uint64_t width_of(self, uint64_t block) noexcept nogil:
        return <uint64_t>(self.offsets[block + 1] - self.offsets[block] - HIGH_WORDS) // WORDS_PER_BIT
