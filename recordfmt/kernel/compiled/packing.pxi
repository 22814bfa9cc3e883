# Finding the pieces of documents in packed rows, and filling the rows. twin/packing.py explains the words.

cdef cnp.dtype INT32 = np.dtype(np.int32)
cdef int64_t TAIL = contract.TAIL


def concat_pieces(EliasFano starts not None, cnp.ndarray rows, int64_t length):
    cdef Py_ssize_t at, most = 0, found = 0, count = vector_size(rows, INT64)
    if length < 1 or starts.length < 1 or starts.value_of(0):
        raise ValueError("expected a positive length, and starts from 0 on")
    cdef int64_t row, document, start, end, tokens = starts.value_of(starts.length - 1)
    cdef cnp.ndarray ranges = new_table(count, 2)
    cdef int64_t *bounds = integers_of(ranges)
    for at in range(count):
        row = integers_of(rows)[at]
        if row < 0 or tokens == 0 or row > (tokens - 1) // length:
            raise IndexError(row)
        bounds[2 * at] = starts.count_below_one(row * length + 1) - 1
        bounds[2 * at + 1] = starts.count_below_from(bounds[2 * at] + 1, min((row + 1) * length, tokens))
        most += bounds[2 * at + 1] - bounds[2 * at]
    cdef cnp.ndarray places = new_vector(INT64, most), documents = new_vector(INT64, most)
    cdef cnp.ndarray own_starts = new_vector(INT64, most), sizes = new_vector(INT64, most)
    for at in range(count):
        end = starts.value_of(bounds[2 * at])
        for document in range(bounds[2 * at], bounds[2 * at + 1]):
            start, end = end, starts.value_of(document + 1)
            integers_of(places)[found], integers_of(documents)[found] = at, document
            integers_of(own_starts)[found] = max(integers_of(rows)[at] * length - start, 0)
            integers_of(sizes)[found] = end - start
            found += end > start
    if found < most:
        return places[:found], documents[:found], own_starts[:found], sizes[:found]
    return places, documents, own_starts, sizes


def best_fit_pieces(
    EliasFano leaders not None, EliasFano followers not None, cnp.ndarray rows, int64_t length, int64_t window
):
    cdef Py_ssize_t at, found = 0, count = vector_size(rows, INT64), total = count
    if length < 1 or window < 1:
        raise ValueError("expected a positive length and window")
    cdef int64_t row, leader, entry, base
    cdef cnp.ndarray ranges = new_table(count, 2)
    cdef int64_t *bounds = integers_of(ranges)
    for at in range(count):
        row = integers_of(rows)[at]
        if <uint64_t>row >= <uint64_t>leaders.length:
            raise IndexError(row)
        bounds[2 * at] = followers.count_below_one(row * window)
        bounds[2 * at + 1] = followers.count_below_from(bounds[2 * at], (row + 1) * window)
        total += bounds[2 * at + 1] - bounds[2 * at]
    cdef cnp.ndarray places = new_vector(INT64, total), documents = new_vector(INT64, total)
    cdef cnp.ndarray starts = new_vector(INT64, total)
    for at in range(count):
        row = integers_of(rows)[at]
        leader = leaders.value_of(row)
        integers_of(places)[found], integers_of(documents)[found], integers_of(starts)[found] = at, leader, 0
        if row and leaders.value_of(row - 1) == leader:  # a later piece of a long document
            integers_of(starts)[found] = (row - leaders.count_below_one(leader)) * length
        found += 1
        base = leader - leader % window - row * window
        for entry in range(bounds[2 * at], bounds[2 * at + 1]):
            integers_of(places)[found], integers_of(starts)[found] = at, TAIL
            integers_of(documents)[found] = base + followers.value_of(entry)
            found += 1
    return places, documents, starts


def distinct_documents(cnp.ndarray documents, int64_t known):
    cdef Py_ssize_t at, found = 0, count = vector_size(documents, INT64), bits = 1
    while 1 << bits < 2 * count:
        bits += 1
    cdef cnp.ndarray distinct = new_vector(INT64, count), indices = new_vector(INT64, count)
    cdef cnp.ndarray table = new_table(1, <Py_ssize_t>1 << bits)  # a hash table of indices plus one
    cdef int64_t *slots = integers_of(table)
    cdef int64_t document
    cdef uint64_t slot
    for at in range(count):
        document = integers_of(documents)[at]
        slot = <uint64_t>document * 0x9E3779B97F4A7C15ULL >> (64 - bits)
        while slots[slot] and integers_of(distinct)[slots[slot] - 1] != document:
            slot = (slot + 1) & ((<uint64_t>1 << bits) - 1)
        if not slots[slot] and document != known:
            integers_of(distinct)[found] = document
            found += 1
            slots[slot] = found
        integers_of(indices)[at] = slots[slot] - 1
    return distinct[:found], indices


def place_segments(cnp.ndarray places, cnp.ndarray starts, cnp.ndarray sizes, int64_t length):
    cdef Py_ssize_t at, misfit = -1, total = vector_size(places, INT64)
    if vector_size(starts, INT64) != total or vector_size(sizes, INT64) != total or length < 1:
        raise ValueError("expected a start and a size for each piece, and a positive length")
    cdef cnp.ndarray placed = new_vector(INT64, total), counts = new_vector(INT64, total)
    cdef cnp.ndarray offsets = new_vector(INT64, total)
    cdef int64_t start, size, left, count, offset = 0
    cdef bint is_tail
    for at in range(total):
        if at and integers_of(places)[at] != integers_of(places)[at - 1]:
            offset = 0
        start, size = integers_of(starts)[at], integers_of(sizes)[at]
        is_tail = start == TAIL
        if is_tail:
            start = (size - 1) // length * length if size > length else 0
        left = max(size - start, 0)
        count = min(left, length - offset)
        if misfit < 0 and (count == 0 or (is_tail and count < left)):
            misfit = at
        integers_of(placed)[at], integers_of(counts)[at], integers_of(offsets)[at] = start, count, offset
        offset += count
    return placed, counts, offsets, misfit


def copy_segments(
    cnp.ndarray column not None,
    segments,
    cnp.ndarray indices,
    cnp.ndarray values,
    cnp.ndarray bounds,
    cnp.ndarray separator,
):
    if column.ndim != 3 or not cnp.PyArray_ISCARRAY(column) or not column.shape[2] or column.dtype.hasobject:
        raise TypeError("expected a writable array of numbers, with three axes")
    cdef cnp.ndarray places, starts, counts, offsets
    places, _, starts, counts, offsets = segments
    cdef Py_ssize_t at, total = vector_size(indices, INT64), documents = vector_size(bounds, INT64) - 1
    for numbers in (places, starts, counts, offsets):
        if vector_size(numbers, INT64) != total:
            raise ValueError("expected an index for each segment")
    cdef int64_t length = column.shape[1], items = column.shape[2], item_bytes = cnp.PyArray_ITEMSIZE(column)
    cdef int64_t available = vector_size(values, column.descr), token_bytes = items * item_bytes
    if separator is not None and vector_size(separator, column.descr) != items:
        raise ValueError("expected a separator of one token")
    cdef int64_t index, place, start, count, offset, first, end, copied
    cdef uint8_t *to
    for at in range(total):
        index, place, start = integers_of(indices)[at], integers_of(places)[at], integers_of(starts)[at]
        count, offset = integers_of(counts)[at], integers_of(offsets)[at]
        if index < 0 or count == 0:
            continue
        if index >= documents or min(place, start, count, offset) < 0 or place >= column.shape[0]:
            raise IndexError("a segment lies outside its row or its document")
        first, end = integers_of(bounds)[index], integers_of(bounds)[index + 1]
        if not 0 <= first <= end <= available:
            raise IndexError("a document lies outside the values")
        copied = max(min(count, (end - first) // items - start), 0)
        if count > length - offset or count - copied > (separator is not None):
            raise IndexError("a segment lies outside its row or its document")
        to = bytes_of(column) + (place * length + offset) * token_bytes
        if copied:
            memmove(to, bytes_of(values) + (first + start * items) * item_bytes, copied * token_bytes)
        if count > copied:
            memmove(to + copied * token_bytes, bytes_of(separator), token_bytes)


def number_tokens(cnp.npy_intp rows, cnp.npy_intp length, cnp.ndarray places, cnp.ndarray counts):
    cdef Py_ssize_t row, segment = 0, total = vector_size(counts, INT64)
    if vector_size(places, INT64) != total or length >= 1 << 31:
        raise ValueError("expected a place and a count for each segment, and a length below 2^31")
    cdef cnp.npy_intp[2] shape = [rows, length]
    cdef cnp.ndarray positions = new_array(INT32, 2, shape, False), segments = new_array(INT32, 2, shape, False)
    cdef int32_t *position = <int32_t *>bytes_of(positions)
    cdef int32_t *segment_id = <int32_t *>bytes_of(segments)
    cdef int32_t number
    cdef int64_t at, count, room
    for row in range(rows):
        room, number = length, 0
        while segment < total and integers_of(places)[segment] == row:
            count = integers_of(counts)[segment]
            if not 0 <= count <= room:
                raise IndexError("a segment lies outside its row")
            number += count > 0
            for at in range(count):
                position[at] = <int32_t>at
            for at in range(count):
                segment_id[at] = number
            position, segment_id, room, segment = position + count, segment_id + count, room - count, segment + 1
        memset(position, 0, 4 * room)
        memset(segment_id, 0, 4 * room)
        position, segment_id = position + room, segment_id + room
    if segment < total:
        raise IndexError("a segment lies outside its row")
    return positions, segments
