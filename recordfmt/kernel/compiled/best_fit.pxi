# Choosing the packed rows of a window of documents, by best-fit decreasing.

cdef struct OpenRows:
    # The rows that have each amount of room left, as stacks. A row is known by the document that leads it.
    int64_t *tops  # for each room whose bit is set
    int64_t *below  # for each row: the next in its stack, or -1
    uint64_t *bits  # one for each room that some row has
    uint64_t *summary  # one bit for each word of `bits` that is not 0
    int64_t summary_words


cdef inline void push_row(OpenRows *rows, int64_t row, int64_t room) noexcept nogil:
    rows.below[row] = rows.tops[room] if rows.bits[room >> 6] >> (room & 63) & 1 else -1
    rows.tops[room] = row
    rows.bits[room >> 6] |= <uint64_t>1 << (room & 63)
    rows.summary[room >> 12] |= <uint64_t>1 << (room >> 6 & 63)


cdef inline int64_t pop_row(OpenRows *rows, int64_t room) noexcept nogil:
    cdef int64_t row = rows.tops[room]
    rows.tops[room] = rows.below[row]
    if rows.below[row] < 0:
        rows.bits[room >> 6] ^= <uint64_t>1 << (room & 63)
        if not rows.bits[room >> 6]:
            rows.summary[room >> 12] ^= <uint64_t>1 << (room >> 6 & 63)
    return row


cdef inline int64_t least_room(OpenRows *rows, int64_t needed) noexcept nogil:
    """Return the least room of at least `needed` that a row has, or -1."""
    cdef int64_t word = needed >> 6, group = needed >> 12
    cdef uint64_t found = rows.bits[word] >> (needed & 63)
    if found:
        return needed + rf_lowest_bit(found)
    found = rows.summary[group] & (~<uint64_t>1 << (word & 63))
    while not found:
        group += 1
        if group == rows.summary_words:
            return -1
        found = rows.summary[group]
    word = 64 * group + rf_lowest_bit(found)
    return 64 * word + rf_lowest_bit(rows.bits[word])


cdef cnp.ndarray sorted_by_key(cnp.ndarray keys, int64_t limit):
    """Return the indices of those keys that lie in `range(limit)`, in a stable order of rising keys."""
    cdef Py_ssize_t at, count = cnp.PyArray_DIM(keys, 0)
    cdef int64_t *key = integers_of(keys)
    cdef cnp.ndarray counts = np.zeros(limit + 1, np.int64)
    cdef int64_t *starts = integers_of(counts)
    for at in range(count):
        if 0 <= key[at] < limit:
            starts[key[at] + 1] += 1
    for at in range(limit):
        starts[at + 1] += starts[at]
    cdef cnp.ndarray order = new_vector(INT64, starts[limit])
    for at in range(count):
        if 0 <= key[at] < limit:
            integers_of(order)[starts[key[at]]] = at
            starts[key[at]] += 1
    return order


cdef cnp.ndarray hosts_of_tails(cnp.ndarray spare, int64_t length):
    """Return the document that leads the row of each tail, or -1 for none. `spare` is `length` less the tail's size."""
    cdef Py_ssize_t at, count = cnp.PyArray_DIM(spare, 0)
    cdef cnp.ndarray order = sorted_by_key(spare, length), hosts = np.full(count, -1, np.int64)
    cdef int64_t document, tail, room, host, groups = (length >> 12) + 1
    cdef cnp.ndarray stacks = new_vector(INT64, length + count), bits = np.zeros(65 * groups, np.int64)
    cdef uint64_t *words = <uint64_t *>integers_of(bits)
    cdef OpenRows rows = OpenRows(integers_of(stacks), integers_of(stacks) + length, words + groups, words, groups)
    for at in range(cnp.PyArray_DIM(order, 0)):
        document = integers_of(order)[at]
        tail = length - integers_of(spare)[document]
        room = least_room(&rows, tail)
        if room < 0:
            host, room = document, length
        else:
            host = pop_row(&rows, room)
        integers_of(hosts)[document] = host
        push_row(&rows, host, room - tail)
    return hosts


def best_fit(cnp.ndarray sizes, int64_t length):
    cdef Py_ssize_t at, count = vector_size(sizes, INT64)
    if length < 1 or (count and sizes.min() < 0):
        raise ValueError("expected a positive length, and no negative size")
    cdef cnp.ndarray spare = new_vector(INT64, count), led_rows = new_vector(INT64, count)
    cdef int64_t size
    cdef int64_t *led = integers_of(led_rows)
    for at in range(count):
        size = integers_of(sizes)[at]
        led[at] = (size - 1) // length if size > length else 0
        integers_of(spare)[at] = length - (size - led[at] * length)
    cdef cnp.ndarray hosts = hosts_of_tails(spare, length)
    cdef int64_t *host = integers_of(hosts)
    for at in range(count):
        led[at] += host[at] == at
        host[at] = -1 if host[at] == at else host[at]
    followers = sorted_by_key(hosts, count)
    return np.repeat(np.arange(count), led_rows), np.cumsum(led_rows)[hosts[followers]] - 1, followers
