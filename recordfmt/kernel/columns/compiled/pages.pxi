# Reading one column from the leaves of a SQLite table. Every offset is checked against the end of its page.

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport memcpy

cdef enum:
    TABLE_LEAF = 13
    LEAF_HEAD = 8
    LEAF_OVERHEAD = 35 + 255
    SERIAL_NULL = 0
    SERIAL_FLOAT = 7
    SERIAL_ONE = 9
    SERIAL_STRING = 12

cdef const uint8_t *SERIAL_BYTES = b"\0\1\2\3\4\6\10\10\0\0\0\0"


def leaf_cells(const uint8_t[::1] data, int64_t page_size, int64_t first_row, int64_t position):
    cdef int64_t page, count, total = 0, done = 0
    if page_size < 512 or data.shape[0] < 8:
        raise ValueError("the pages are too small")
    cdef int64_t pages = (data.shape[0] - 8) // page_size
    cdef const uint8_t *start = &data[0]
    for page in range(pages):
        count = short_at(start + page * page_size + 3)
        if start[page * page_size] != TABLE_LEAF or LEAF_HEAD + 2 * count > page_size:
            raise ValueError("a page is of another kind, or is malformed")
        total += count
    types, words = np.empty(total, np.int64), np.empty(total, np.int64)
    cdef int64_t *type_of = <int64_t *>cnp.PyArray_DATA(types)
    cdef int64_t *word_of = <int64_t *>cnp.PyArray_DATA(words)
    cdef int64_t cell, head
    cdef bint is_sound = True
    with nogil:
        for page in range(pages):
            head = page * page_size
            for cell in range(short_at(start + head + 3)):
                is_sound &= read_cell(
                    start, head + short_at(start + head + LEAF_HEAD + 2 * cell), head + page_size, page_size,
                    first_row + done, position, type_of + done, word_of + done,
                )
                done += 1
    if not is_sound:
        raise ValueError("a row overflows its page, or is malformed")
    return types, words


cdef inline bint read_cell(
    const uint8_t *data, int64_t at, int64_t end, int64_t page_size, int64_t row, int64_t position, int64_t *serial_type,
    int64_t *word,
) noexcept nogil:
    cdef int64_t size = varint_at(data, &at, end)
    if varint_at(data, &at, end) != row or not 0 <= size <= min(page_size - LEAF_OVERHEAD, end - at):
        return False
    cdef int64_t record = at, kind = 0, width = 0
    end = record + size
    cdef int64_t value = record + varint_at(data, &at, end)
    if value < record or value > end:
        return False
    cdef int64_t body = value
    for _ in range(position + 1):
        value += width
        kind = varint_at(data, &at, body)
        if kind < 0:
            return False
        width = SERIAL_BYTES[kind] if kind < SERIAL_STRING else (kind - SERIAL_STRING) >> 1
        if value + width > end:
            return False
    serial_type[0] = kind
    if kind >= SERIAL_STRING:
        word[0] = value
    elif width:
        word[0] = word_at(data + value) >> (64 - 8 * width)
    else:
        word[0] = kind == SERIAL_ONE
    return kind <= SERIAL_ONE or kind >= SERIAL_STRING


def cell_objects(const uint8_t[::1] data, const int64_t[::1] types, const int64_t[::1] words):
    cdef Py_ssize_t at, size
    cdef double real
    if types.shape[0] != words.shape[0]:
        raise ValueError("there must be a word for each type")
    found = np.full(types.shape[0], None)
    cdef object[::1] cells = found
    for at in range(types.shape[0]):
        if types[at] >= SERIAL_STRING:
            size = (types[at] - SERIAL_STRING) >> 1
            if not 0 <= words[at] < data.shape[0] - size:
                raise ValueError("a value lies outside the pages")
            if types[at] & 1:
                cells[at] = PyUnicode_DecodeUTF8(<const char *>&data[words[at]], size, NULL)
            else:
                cells[at] = PyBytes_FromStringAndSize(<const char *>&data[words[at]], size)
        elif types[at] == SERIAL_FLOAT:
            memcpy(&real, &words[at], 8)
            cells[at] = real
        elif types[at] != SERIAL_NULL:
            cells[at] = words[at]
    return found


cdef inline int64_t varint_at(const uint8_t *data, int64_t *at, int64_t end) noexcept nogil:
    # Returns -1 for one that passes `end` or has more than seven bytes.
    cdef int64_t value = 0
    cdef uint8_t byte
    for _ in range(7):
        if at[0] >= end:
            break
        byte = data[at[0]]
        at[0] += 1
        value = value << 7 | byte & 127
        if byte < 128:
            return value
    return -1


cdef inline int64_t short_at(const uint8_t *at) noexcept nogil:
    return at[0] << 8 | at[1]


cdef inline int64_t word_at(const uint8_t *at) noexcept nogil:
    cdef uint64_t word = 0
    cdef int place
    for place in range(8):
        word = word << 8 | at[place]
    return <int64_t>word
