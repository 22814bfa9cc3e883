# Arranging rows by class or bucket, and finding rows within such an arrangement.

cdef extern from "../compiled/machine.h" nogil:
    void rf_prefetch(const void *address)

ctypedef fused place_t:
    uint32_t
    int64_t

cdef enum:
    SWAP_ROUNDS = 24
    SWAPPED_ABREAST = 64  # the places that go through the rounds together, as the rounds of one cannot overlap

cdef uint64_t GOLDEN_FACTOR = 0x9E3779B97F4A7C15ULL
cdef uint64_t MIXING_FACTOR = 0xD6E8FEB86659FD93ULL


def scatter_by_key(const int64_t[::1] keys, const int64_t[::1] items, place_t[::1] cursors, place_t[::1] target):
    cdef Py_ssize_t at, count = keys.shape[0], done = 0
    cdef uint64_t place
    if items.shape[0] != count:
        raise ValueError("there must be a key for each item")
    with nogil:
        for at in range(count):
            if <uint64_t>keys[at] >= <uint64_t>cursors.shape[0]:
                break
            place = cursors[keys[at]]
            if place >= <uint64_t>target.shape[0]:
                break
            target[place] = <place_t>items[at]
            cursors[keys[at]] = <place_t>(place + 1)
            rf_prefetch(<char *>&target[place] + 64)  # each key writes a stream of its own, too many for the processor
            done += 1
    if done < count:
        raise IndexError("a key or its cursor is out of range")


cdef inline uint64_t mixed_word(uint64_t x) noexcept nogil:
    x = (x ^ x >> 32) * MIXING_FACTOR
    x = (x ^ x >> 32) * MIXING_FACTOR
    return x ^ x >> 32


def swap_or_not(const int64_t[::1] places, const int64_t[::1] sizes, const uint64_t[::1] keys):
    cdef Py_ssize_t at, first = 0, count = places.shape[0]
    cdef uint64_t r, word, size, place, partner
    if sizes.shape[0] != count or keys.shape[0] != count:
        raise ValueError("there must be a size and a key for each place")
    for at in range(count):
        if not 0 <= places[at] < sizes[at]:
            raise IndexError(places[at])
    result = np.array(places, np.int64)
    cdef int64_t[::1] moved = result
    with nogil:
        while first < count:
            for r in range(1, SWAP_ROUNDS + 1):
                for at in range(first, min(first + SWAPPED_ABREAST, count)):
                    word, size, place = mixed_word(keys[at] + r * GOLDEN_FACTOR), sizes[at], moved[at]
                    partner = word % size
                    partner = partner - place + size * (partner < place)
                    # Without a branch, which would be mispredicted every other time.
                    moved[at] = place + (partner - place) * (mixed_word(word + max(place, partner)) & 1)
            first += SWAPPED_ABREAST
    return result


cdef inline uint64_t undone_round(uint64_t half, uint64_t other, uint64_t key, uint64_t size) noexcept nogil:
    cdef uint64_t x = (other ^ key) * GOLDEN_FACTOR
    x = (x ^ x >> 32) * MIXING_FACTOR
    x = (x >> 32) * size >> 32
    return half - x + size * (half < x)


def unshuffle(const int64_t[::1] rows, uint64_t length, uint64_t a, uint64_t b, keys):
    cdef Py_ssize_t at, r
    cdef uint64_t cell, high, low
    cdef uint64_t key[8]
    if min(a, b) < 1 or max(a, b) >> 32 or length > a * b:
        raise ValueError("the grid does not hold the rows")
    key = keys
    for at in range(rows.shape[0]):
        if <uint64_t>rows[at] >= length:
            raise IndexError(rows[at])
    result = np.empty(rows.shape[0], np.int64)
    cdef int64_t[::1] positions = result
    with nogil:
        for at in range(rows.shape[0]):
            cell = rows[at]
            while True:
                high, low = cell // b, cell % b
                for r in range(6, -2, -2):
                    low = undone_round(low, high, key[r + 1], b)
                    high = undone_round(high, low, key[r], a)
                cell = high * b + low
                if cell < length:
                    break
            positions[at] = cell
    return result
