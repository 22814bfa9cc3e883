# Finding the pieces of documents in packed rows, and filling the rows. twin/packing.py explains the words.

cdef cnp.dtype INT32 = np.dtype(np.int32)
cdef int64_t TAIL = contract.TAIL


cdef extern from "compiled/numbering.h" nogil:
    void rf_number_segment(int32_t *positions, int32_t *ids, int32_t count, int32_t id)


@cython.final
cdef class PieceList:
    """A growing table with a column for each piece: its place, document, start, and document's size."""

    cdef cnp.ndarray table
    cdef Py_ssize_t count, room

    def __cinit__(self, Py_ssize_t rows):
        self.room = 8 * rows + 8
        self.table = new_table(4, self.room)

    cdef inline int add(self, int64_t place, int64_t document, int64_t start, int64_t size) except -1:
        if self.count == self.room:
            self.table, self.room = np.concatenate([self.table, self.table], axis=1), 2 * self.room
        cdef int64_t *column = integers_of(self.table) + self.count
        column[0], column[self.room], column[2 * self.room], column[3 * self.room] = place, document, start, size
        self.count += 1
        return 0

    cdef cnp.ndarray row(self, Py_ssize_t number):
        cdef cnp.ndarray own = new_vector(INT64, self.count)
        memcpy(integers_of(own), integers_of(self.table) + number * self.room, 8 * self.count)
        return own


def concat_pieces(EliasFano starts not None, cnp.ndarray rows, int64_t length):
    cdef Py_ssize_t at, count = vector_size(rows, INT64)
    if length < 1 or starts.length < 1 or starts.at_index(0).value:
        raise ValueError("expected a positive length, and starts from 0 on")
    cdef int64_t row, first_token, start, tokens = starts.at_index(starts.length - 1).value
    cdef PieceList pieces = PieceList(count)
    cdef Cursor end
    for at in range(count):
        row = integers_of(rows)[at]
        if row < 0 or tokens == 0 or row > (tokens - 1) // length:
            raise IndexError(row)
        first_token = row * length
        end = starts.at_least(first_token + 1)
        start = starts.at_index(end.index - 1).value
        while end.index < starts.length:
            if end.value > start:
                pieces.add(at, end.index - 1, max(first_token - start, 0), end.value - start)
            if end.value >= first_token + length:
                break
            start, end = end.value, starts.after(end)
    return pieces.row(0), pieces.row(1), pieces.row(2), pieces.row(3)


def best_fit_pieces(
    EliasFano leaders not None, EliasFano followers not None, cnp.ndarray rows, int64_t length, int64_t window
):
    cdef Py_ssize_t at, count = vector_size(rows, INT64)
    if length < 1 or window < 1:
        raise ValueError("expected a positive length and window")
    cdef int64_t row, leader, start
    cdef PieceList pieces = PieceList(count)
    cdef Cursor cursor
    for at in range(count):
        row, start = integers_of(rows)[at], 0
        if <uint64_t>row >= <uint64_t>leaders.length:
            raise IndexError(row)
        cursor = leaders.at_index(max(row - 1, 0))
        leader = leaders.after(cursor).value if row else cursor.value
        if row and cursor.value == leader:  # a later piece of a long document
            start = (row - leaders.at_least(leader).index) * length
        pieces.add(at, leader, start, 0)
        cursor = followers.at_least(row * window)
        while cursor.index < followers.length and cursor.value < (row + 1) * window:
            pieces.add(at, leader - leader % window + cursor.value - row * window, TAIL, 0)
            cursor = followers.after(cursor)
    return pieces.row(0), pieces.row(1), pieces.row(2)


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


def padded_rows(cnp.npy_intp rows, cnp.npy_intp length, cnp.ndarray places, cnp.ndarray counts, cnp.ndarray pad):
    cdef Py_ssize_t row, segment = 0, total = vector_size(counts, INT64)
    if vector_size(places, INT64) != total or pad is None or pad.dtype.hasobject:
        raise ValueError("expected a place and a count for each segment, and a token of numbers")
    cdef cnp.npy_intp[3] shape = [rows, length, vector_size(pad, pad.descr)]
    cdef cnp.ndarray column = new_array(pad.descr, 3, shape, False)
    cdef int64_t count, room, done, token_bytes = shape[2] * cnp.PyArray_ITEMSIZE(pad)
    cdef uint8_t *to
    for row in range(rows):
        room = length
        while segment < total and integers_of(places)[segment] == row:
            count = integers_of(counts)[segment]
            if not 0 <= count <= room:
                raise IndexError("a segment lies outside its row")
            room, segment = room - count, segment + 1
        if room:
            to, done = bytes_of(column) + ((row + 1) * length - room) * token_bytes, 1
            memcpy(to, bytes_of(pad), token_bytes)
            while done < room:
                memcpy(to + done * token_bytes, to, min(done, room - done) * token_bytes)
                done *= 2
    return column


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
    cdef int64_t count, room
    for row in range(rows):
        room, number = length, 0
        while segment < total and integers_of(places)[segment] == row:
            count = integers_of(counts)[segment]
            if not 0 <= count <= room:
                raise IndexError("a segment lies outside its row")
            number += count > 0
            rf_number_segment(position, segment_id, <int32_t>count, number)
            position, segment_id, room, segment = position + count, segment_id + count, room - count, segment + 1
        memset(position, 0, 4 * room)
        memset(segment_id, 0, 4 * room)
        position, segment_id = position + room, segment_id + room
    if segment < total:
        raise IndexError("a segment lies outside its row")
    return positions, segments
