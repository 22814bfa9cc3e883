# The hashes of a summary's filter.

from cpython.bytes cimport PyBytes_AsStringAndSize, PyBytes_FromStringAndSize
from libc.string cimport memcmp

cdef extern from "Python.h":
    const char *text_as_utf8 "PyUnicode_AsUTF8AndSize" (object text, Py_ssize_t *size) except NULL


cpdef inline uint64_t mix_word(uint64_t word) noexcept nogil:
    word += 0x9E3779B97F4A7C15ULL
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL
    return word ^ word >> 31


def mix_words(const uint64_t[::1] words):
    hashes = np.empty(words.shape[0], np.uint64)
    cdef uint64_t[::1] out = hashes
    cdef Py_ssize_t at
    for at in range(words.shape[0]):
        out[at] = mix_word(words[at])
    return hashes


cdef inline uint64_t hash_of_bytes(const uint8_t *data, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = mix_word(size), word
    cdef Py_ssize_t at
    while size > 0:
        word = 0
        if size >= 8:  # a loop of fixed length becomes one load
            for at in range(8):
                word |= <uint64_t>data[at] << 8 * at
        else:
            for at in range(size):
                word |= <uint64_t>data[at] << 8 * at
        state = mix_word(state ^ word)
        data += 8
        size -= 8
    return state


cdef inline bint sorts_before(const char *one, Py_ssize_t size, const char *other, Py_ssize_t other_size) noexcept nogil:
    cdef int order = memcmp(one, other, min(size, other_size))
    return order < 0 or (order == 0 and size < other_size)


def hash_texts(texts):
    cdef tuple items = tuple(texts)  # which keeps the bytes that `least` and `greatest` point to
    hashes = np.empty(len(items), np.uint64)
    cdef uint64_t[::1] out = hashes
    cdef const char *data
    cdef const char *least = b""
    cdef const char *greatest = b""
    cdef Py_ssize_t count = 0, size, least_size = 0, greatest_size = 0
    for text in items:
        if text is None:
            continue
        if isinstance(text, str):
            data = text_as_utf8(text, &size)
        else:
            PyBytes_AsStringAndSize(text, <char **>&data, &size)
        if count == 0 or sorts_before(data, size, least, least_size):
            least, least_size = data, size
        if sorts_before(greatest, greatest_size, data, size):
            greatest, greatest_size = data, size
        out[count] = hash_of_bytes(<const uint8_t *>data, size)
        count += 1
    return hashes[:count], PyBytes_FromStringAndSize(least, least_size), PyBytes_FromStringAndSize(greatest, greatest_size)


def distinct_hashes(const uint64_t[::1] hashes):
    # Hashes are evenly spread, so a counting sort by their first bits leaves little for an insertion sort to do.
    cdef Py_ssize_t count = hashes.shape[0], at, place, kept = 0, moves_left = 8 * count
    if count == 0 or count >= 1 << 31:
        return np.unique(hashes)
    cdef uint64_t least = hashes[0], greatest = hashes[0], one
    for at in range(count):
        least, greatest = min(least, hashes[at]), max(greatest, hashes[at])
    cdef int shift = 0
    while (greatest - least) >> shift > <uint64_t>count:
        shift += 1
    cdef uint32_t[::1] starts = np.zeros(count + 2, np.uint32)
    rising = np.empty(count, np.uint64)
    cdef uint64_t[::1] out = rising
    with nogil:
        for at in range(count):
            starts[((hashes[at] - least) >> shift) + 1] += 1
        for at in range(count + 1):
            starts[at + 1] += starts[at]
        for at in range(count):
            place = (hashes[at] - least) >> shift
            out[starts[place]] = hashes[at]
            starts[place] += 1
        for at in range(1, count):
            one, place = out[at], at
            while place > 0 and out[place - 1] > one:
                out[place] = out[place - 1]
                place -= 1
            out[place] = one
            moves_left -= at - place
            if moves_left < 0:
                break
    if moves_left < 0:  # they are bunched after all
        return np.unique(rising)
    for at in range(1, count):
        kept += out[at] != out[kept]
        out[kept] = out[at]
    return rising[: kept + 1]
