# Finding the set bits of a bitmap by their rank. twin/bitmap.py documents it.

cdef extern from "../compiled/machine.h":  # which bits.h includes, so Cython must copy it along
    pass

cdef extern from "../compiled/bits.h" nogil:
    int rf_count_bits(uint64_t word)
    int rf_select_bit(uint64_t word, int rank)

cdef enum:
    BITMAP_BLOCK_WORDS = 8


@cython.final
cdef class BitmapReader:
    cdef const uint64_t[::1] words
    cdef int64_t[::1] counts_before  # the set bits before each block, and last all of them
    cdef int64_t blocks, length

    def __cinit__(self, const uint64_t[::1] words):
        cdef int64_t block, word
        if words.shape[0] % BITMAP_BLOCK_WORDS:
            raise ValueError("expected whole blocks of words")
        self.words, self.blocks, self.length = words, words.shape[0] // BITMAP_BLOCK_WORDS, 0
        self.counts_before = np.zeros(self.blocks + 1, np.int64)
        for block in range(self.blocks):
            for word in range(block * BITMAP_BLOCK_WORDS, (block + 1) * BITMAP_BLOCK_WORDS):
                self.length += rf_count_bits(words[word])
            self.counts_before[block + 1] = self.length

    def __len__(self):
        return self.length

    def one(self, int64_t rank):
        if <uint64_t>rank >= <uint64_t>self.length:
            raise IndexError(rank)
        return self.place_in(self.block_of(rank), rank)

    def take(self, ranks):
        cdef const int64_t[:] given = np.asarray(ranks, np.int64)
        places = np.empty(given.shape[0], np.int64)
        cdef int64_t *found = <int64_t *>cnp.PyArray_DATA(places)
        cdef int64_t at, rank, block = 0
        for at in range(given.shape[0]):  # the blocks first, so that the waits for their words overlap
            rank = given[at]
            if <uint64_t>rank >= <uint64_t>self.length:
                raise IndexError(rank)
            if not self.counts_before[block] <= rank < self.counts_before[block + 1]:
                block = self.block_of(rank)
            found[at] = block
        for at in range(given.shape[0]):
            found[at] = self.place_in(found[at], given[at])
        return places

    def count_below(self, places):
        cdef const int64_t[:] given = np.asarray(places, np.int64)
        counts = np.empty(given.shape[0], np.int64)
        cdef int64_t *found = <int64_t *>cnp.PyArray_DATA(counts)
        cdef int64_t at, place, word, block
        for at in range(given.shape[0]):
            place = max(given[at], 0)
            block = min(place // (64 * BITMAP_BLOCK_WORDS), self.blocks)
            found[at] = self.counts_before[block]
            if block < self.blocks:
                for word in range(block * BITMAP_BLOCK_WORDS, place >> 6):
                    found[at] += rf_count_bits(self.words[word])
                found[at] += rf_count_bits(self.words[place >> 6] & ((<uint64_t>1 << (place & 63)) - 1))
        return counts

    cdef inline int64_t block_of(self, int64_t rank) noexcept nogil:
        """Return the last block that has no more than `rank` set bits before it."""
        cdef int64_t half, block = 0, left = self.blocks
        while left > 1:
            half = left >> 1
            block += half if self.counts_before[block + half] <= rank else 0
            left -= half
        return block

    cdef inline int64_t place_in(self, int64_t block, int64_t rank) noexcept nogil:
        cdef int64_t word, ones
        rank -= self.counts_before[block]
        for word in range(block * BITMAP_BLOCK_WORDS, (block + 1) * BITMAP_BLOCK_WORDS):
            ones = rf_count_bits(self.words[word])
            if 0 <= rank < ones:
                return 64 * word + rf_select_bit(self.words[word], rank)
            rank -= ones
        return -1
