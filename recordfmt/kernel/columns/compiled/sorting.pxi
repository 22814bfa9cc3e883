# A stable radix sort from the most significant digit. See twin/sorting.py.

from libc.string cimport memcpy, memset

cdef enum:
    RADIX_BITS = 10  # at most, so that a level's counts take 8 kB of the stack
    INSERTION_ROWS = 24  # at most. More have digits of at least 4 bits, so there are at most 16 levels.


def sort_by_keys(uint64_t[::1] keys, int64_t[::1] rows):
    cdef Py_ssize_t count = keys.shape[0]
    if count != rows.shape[0]:
        raise ValueError("there must be a key for each row")
    cdef uint64_t[::1] spare_keys = np.empty(count, np.uint64)
    cdef int64_t[::1] spare_rows = np.empty(count, np.int64)
    if count > 1:
        with nogil:
            radix_sort(&keys[0], &rows[0], &spare_keys[0], &spare_rows[0], count)


cdef void radix_sort(
    uint64_t *keys, int64_t *rows, uint64_t *spare_keys, int64_t *spare_rows, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t places[(1 << RADIX_BITS) + 1]  # where each digit's next row goes
    cdef Py_ssize_t at, place, digit, digits, first = 0
    cdef uint64_t least = keys[0], most = keys[0]
    cdef int bits = 4, shift = 0
    for at in range(count):
        least, most = min(least, keys[at]), max(most, keys[at])
    if least == most:
        return
    while bits < RADIX_BITS and count >> bits:
        bits += 1
    while (most - least) >> shift >> bits:  # the digit is the leading bits of the keys' range
        shift += 1
    digits = <Py_ssize_t>((most - least) >> shift) + 1

    memset(places, 0, (digits + 1) * sizeof(Py_ssize_t))
    for at in range(count):
        places[((keys[at] - least) >> shift) + 1] += 1
    for digit in range(digits):
        places[digit + 1] += places[digit]
    for at in range(count):
        digit = <Py_ssize_t>((keys[at] - least) >> shift)
        place = places[digit]
        places[digit] = place + 1
        spare_keys[place], spare_rows[place] = keys[at], rows[at]
    memcpy(keys, spare_keys, count * sizeof(uint64_t))
    memcpy(rows, spare_rows, count * sizeof(int64_t))
    if not shift:
        return

    # The rows from `first` on are in short stretches of one digit, and one insertion sort puts all those in order.
    at = 0
    for digit in range(digits):
        if places[digit] - at > INSERTION_ROWS:
            insertion_sort(keys + first, rows + first, at - first)
            radix_sort(keys + at, rows + at, spare_keys, spare_rows, places[digit] - at)
            first = places[digit]
        at = places[digit]
    insertion_sort(keys + first, rows + first, count - first)


cdef inline void insertion_sort(uint64_t *keys, int64_t *rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at, place
    cdef uint64_t key
    cdef int64_t row
    for at in range(1, count):
        key, row, place = keys[at], rows[at], at
        while place and keys[place - 1] > key:
            keys[place], rows[place] = keys[place - 1], rows[place - 1]
            place -= 1
        keys[place], rows[place] = key, row
