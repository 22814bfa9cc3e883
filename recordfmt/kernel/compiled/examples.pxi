# Finding the records of a TFRecord file, and parsing their `Example` messages into columns.
#
# Parsing takes two passes with no GIL. The first checks every message and lists its features as entries, which tells
# how large each column is. The second goes through the entries and decodes their values.

from libc.stdlib cimport free, realloc

cdef enum:
    LENGTH_BYTES = 8
    CHECKSUM_BYTES = 4
    HEADER_BYTES = 12
    FRAMING_BYTES = 16
    MAX_VARINT_BYTES = 10

cdef enum:  # the tags of protobuf's fields: the field's number times 8, plus its wire type
    VARINT_1 = 0x08
    SIZED_1 = 0x0A
    FIXED32_1 = 0x0D
    SIZED_2 = 0x12
    SIZED_3 = 0x1A

cdef enum:  # the lists that a Feature may hold, by their tags
    NO_LIST = 0
    BYTES_LIST = SIZED_1
    FLOAT_LIST = SIZED_2
    INT64_LIST = SIZED_3

cdef dict LIST_TYPES = {NO_LIST: None, BYTES_LIST: "bytes", FLOAT_LIST: "float32", INT64_LIST: "int64"}
cdef cnp.dtype FLOAT32 = np.dtype("<f4")

cdef struct Slice:
    const uint8_t *start
    const uint8_t *end

cdef struct Entry:  # one feature of one example
    Slice lists  # the part of the Feature message that has its values
    int64_t row, length, feature
    uint64_t list_tag

cdef struct Feature:  # one name, in all the examples
    Slice name
    int64_t last_entry, entries, length
    uint64_t list_tag
    # Where the second pass goes on writing.
    int64_t *rows
    int64_t *lengths
    uint8_t *values


cdef inline bint matches_checksum(const uint8_t *data, size_t size) noexcept nogil:
    """Return whether some bytes are followed by their masked checksum."""
    cdef uint32_t crc = rf_crc(data, size)
    return <uint32_t>((crc >> 15 | crc << 17) + 0xA282EAD8U) == rf_load32(data + size)


def find_tfrecords(cnp.ndarray buffer):
    cdef Py_ssize_t size = vector_size(buffer, UINT8), at = 0, count = 0
    cdef cnp.ndarray bounds = new_vector(INT64, size // FRAMING_BYTES + 1)
    cdef const uint8_t *data = bytes_of(buffer)
    cdef int64_t *found = integers_of(bounds)
    cdef uint64_t length
    found[0] = 0
    while size - at >= FRAMING_BYTES and matches_checksum(data + at, LENGTH_BYTES):
        length = rf_load64(data + at)
        if length > <uint64_t>(size - at - FRAMING_BYTES):
            break
        at += FRAMING_BYTES + length
        count += 1
        found[count] = at
    return bounds[: count + 1].copy()


def parse_examples(cnp.ndarray buffer, cnp.ndarray bounds, bint decode):
    cdef Py_ssize_t size = vector_size(buffer, UINT8), rows = vector_size(bounds, INT64) - 1, row
    cdef const uint8_t *data = bytes_of(buffer)
    cdef const int64_t *offsets = integers_of(bounds)
    cdef int64_t start, end
    cdef bint is_good = True
    cdef ExampleParser parser = ExampleParser()
    with nogil:
        for row in range(rows):
            start, end = offsets[row], offsets[row + 1]
            if not 0 <= start <= end <= size or end - start < FRAMING_BYTES:
                raise ValueError("no record there")
            start, end = start + HEADER_BYTES, end - CHECKSUM_BYTES
            is_good = matches_checksum(data + start, end - start)
            is_good = is_good and parser.add_example(Slice(data + start, data + end), row)
            if not is_good:
                break
    return parser.columns(decode) if is_good else None


@cython.final
@cython.internal
cdef class ExampleParser:
    """The entries of some examples, and a hash table of their features' names."""

    cdef Entry *entries
    cdef Feature *features
    cdef int64_t *slots  # a feature's number plus one, or 0. There are twice as many as `feature_room`.
    cdef Py_ssize_t entry_count, entry_room, feature_count, feature_room

    def __dealloc__(self):
        free(self.entries)
        free(self.features)
        free(self.slots)

    cdef int add_example(self, Slice example, int64_t row) except -1 nogil:
        """List an example's entries, and return whether it is well formed."""
        cdef Slice features, entry
        cdef uint64_t tag
        while example.start < example.end:
            tag = next_field(&example, &features)
            if tag != SIZED_1 and not (tag == SIZED_2 and features.start == features.end):
                return False
            while features.start < features.end:
                if next_field(&features, &entry) != SIZED_1 or not self.add_entry(entry, row):
                    return False
        return True

    cdef int add_entry(self, Slice message, int64_t row) except -1 nogil:
        cdef Slice content, name = Slice(message.start, message.start), lists = name
        cdef Entry entry
        cdef uint64_t tag
        while message.start < message.end:
            tag = next_field(&message, &content)
            if tag == SIZED_1:
                name = content
            elif tag == SIZED_2:
                lists = content
            else:
                return False
        if not measure_feature(lists, &entry):
            return False
        entry.row, entry.feature = row, self.feature_named(name)
        cdef Feature *feature = &self.features[entry.feature]
        # An entry replaces an earlier one of its example that has the same name.
        if feature.last_entry < 0 or self.entries[feature.last_entry].row != row:
            if self.entry_count == self.entry_room:
                self.entries = <Entry *>resized(self.entries, 2 * self.entry_room + 1024, sizeof(Entry))
                self.entry_room = 2 * self.entry_room + 1024
            feature.last_entry = self.entry_count
            self.entry_count += 1
        self.entries[feature.last_entry] = entry
        return True

    cdef int64_t feature_named(self, Slice name) except -1 nogil:
        """Return a feature's number, after adding it if it is new."""
        if self.feature_count == self.feature_room:
            self.grow_table()
        cdef int64_t *slot = self.slot_of(name)
        if not slot[0]:
            memset(&self.features[self.feature_count], 0, sizeof(Feature))
            self.features[self.feature_count].name, self.features[self.feature_count].last_entry = name, -1
            self.feature_count += 1
            slot[0] = self.feature_count
        return slot[0] - 1

    cdef inline int64_t *slot_of(self, Slice name) noexcept nogil:
        """Return the slot that has a name, or else the empty one where it belongs."""
        cdef size_t size = name.end - name.start, mask = 2 * self.feature_room - 1, at = rf_crc(name.start, size) & mask
        cdef Slice other
        while self.slots[at]:
            other = self.features[self.slots[at] - 1].name
            if <size_t>(other.end - other.start) == size and not memcmp(other.start, name.start, size):
                break
            at = (at + 1) & mask
        return &self.slots[at]

    cdef int grow_table(self) except -1 nogil:
        cdef Py_ssize_t number, room = 2 * self.feature_room or 32
        self.features = <Feature *>resized(self.features, room, sizeof(Feature))
        self.slots = <int64_t *>resized(self.slots, 2 * room, sizeof(int64_t))
        self.feature_room = room
        memset(self.slots, 0, 2 * room * sizeof(int64_t))
        for number in range(self.feature_count):
            self.slot_of(self.features[number].name)[0] = number + 1
        return 0

    cdef object columns(self, bint decode):
        """Return the result of `parse_examples`."""
        cdef Py_ssize_t number
        cdef Feature *feature
        cdef cnp.ndarray rows, lengths, values
        cdef bint is_good
        cdef dict columns = {}
        if not self.add_up_entries():
            return None
        for number in range(self.feature_count):
            feature = &self.features[number]
            try:
                name = PyUnicode_DecodeUTF8(<const char *>feature.name.start, feature.name.end - feature.name.start, NULL)
            except UnicodeDecodeError:
                return None
            rows, lengths = new_vector(INT64, feature.entries), new_vector(INT64, feature.entries)
            feature.rows, feature.lengths, values = integers_of(rows), integers_of(lengths), None
            if decode and feature.list_tag != NO_LIST:
                if feature.list_tag == BYTES_LIST:
                    values = new_vector(UINT8, feature.length * sizeof(Slice))
                else:
                    values = new_vector(FLOAT32 if feature.list_tag == FLOAT_LIST else INT64, feature.length)
                feature.values = bytes_of(values)
            columns[name] = contract.FeatureColumn(LIST_TYPES[feature.list_tag], rows, lengths, values)
        with nogil:
            is_good = self.fill_columns()
        if not is_good:
            return None
        for name, column in columns.items():
            if decode and column.type == "bytes":
                columns[name] = column._replace(values=bytes_of_slices(column.values))
        return columns

    cdef bint add_up_entries(self) noexcept nogil:
        """Find each feature's type and size. Return False if a feature has values of two types."""
        cdef Py_ssize_t number
        cdef const Entry *entry
        cdef Feature *feature
        for number in range(self.entry_count):
            entry = &self.entries[number]
            feature = &self.features[entry.feature]
            feature.entries += entry.list_tag != NO_LIST
            feature.length += entry.length
            if entry.length:
                if feature.list_tag != NO_LIST and feature.list_tag != entry.list_tag:
                    return False
                feature.list_tag = entry.list_tag
        return True

    cdef bint fill_columns(self) noexcept nogil:
        cdef Py_ssize_t number
        cdef const Entry *entry
        cdef Feature *feature
        for number in range(self.entry_count):
            entry = &self.entries[number]
            feature = &self.features[entry.feature]
            if entry.list_tag != NO_LIST:
                feature.rows[0], feature.lengths[0] = entry.row, entry.length
                feature.rows += 1
                feature.lengths += 1
            if entry.length and feature.values != NULL:
                feature.values = decode_entry(entry, feature.values)
                if feature.values == NULL:
                    return False
        return True


cdef void *resized(void *memory, size_t count, size_t size) except NULL nogil:
    cdef void *larger = realloc(memory, count * size)
    if larger == NULL:
        with gil:
            raise MemoryError()
    return larger


cdef inline bint next_varint(Slice *message, uint64_t *value) noexcept nogil:
    """Take a tag or a size off the start of a message. One that is beyond 64 bits becomes the largest."""
    cdef uint64_t byte
    cdef int position
    value[0] = 0
    for position in range(MAX_VARINT_BYTES):
        if message.start == message.end:
            break
        byte = message.start[0]
        message.start += 1
        value[0] |= (byte & 127) << (7 * position)
        if byte < 128:
            if position == MAX_VARINT_BYTES - 1 and byte > 1:
                value[0] = <uint64_t>-1
            return True
    return False


cdef inline uint64_t next_field(Slice *message, Slice *content) noexcept nogil:
    """Take a field off the start of a message, and return its tag, or 0 if it does not lie within the message."""
    cdef uint64_t tag, size = 4
    content.start = content.end = message.start
    if not next_varint(message, &tag):
        return 0
    if tag == VARINT_1:
        content.start = message.start
        if not next_varint(message, &size):
            return 0
    else:
        if (tag != FIXED32_1 and not next_varint(message, &size)) or size > <uint64_t>(message.end - message.start):
            return 0
        content.start = message.start
        message.start += size
    content.end = message.start
    return tag


cdef inline int64_t count_values(uint64_t list_tag, uint64_t tag, Slice piece) noexcept nogil:
    """Return the number of values in one field of a list, or -1 if it is not a whole number of the list's type."""
    cdef Py_ssize_t at = 0, size = piece.end - piece.start, continued = 0
    if list_tag == BYTES_LIST:
        return 1 if tag == SIZED_1 else -1
    if list_tag == FLOAT_LIST:
        return size // 4 if (tag == SIZED_1 or tag == FIXED32_1) and size % 4 == 0 else -1
    if (tag != SIZED_1 and tag != VARINT_1) or (size and piece.start[size - 1] >= 128):
        return -1
    while at + 8 <= size:  # the multiplication adds up the eight bytes' highest bits
        continued += (rf_load64(piece.start + at) >> 7 & 0x0101010101010101ULL) * 0x0101010101010101ULL >> 56
        at += 8
    while at < size:
        continued += piece.start[at] >> 7
        at += 1
    return size - continued


cdef inline bint measure_feature(Slice message, Entry *entry) noexcept nogil:
    """Set an entry's lists, their tag and their length from a Feature, and return whether that is well formed."""
    cdef Slice rest, values, piece
    cdef uint64_t list_tag, tag
    cdef int64_t count
    entry.lists, entry.list_tag, entry.length = message, NO_LIST, 0
    while message.start < message.end:
        rest = message
        list_tag = next_field(&message, &values)
        if list_tag != BYTES_LIST and list_tag != FLOAT_LIST and list_tag != INT64_LIST:
            return False
        if list_tag != entry.list_tag:
            entry.lists, entry.list_tag, entry.length = rest, list_tag, 0
        while values.start < values.end:
            tag = next_field(&values, &piece)
            count = count_values(list_tag, tag, piece)
            if count < 0:
                return False
            entry.length += count
    return True


cdef uint8_t *decode_entry(const Entry *entry, uint8_t *to) noexcept nogil:
    """Write an entry's values, with a `Slice` for each of bytes. Return where they end, or NULL if one is malformed.

    This reads the buffer a second time, so it relies on nothing that the first pass found but the room for the values.
    """
    cdef Slice message = entry.lists, values, piece
    cdef size_t itemsize = sizeof(Slice) if entry.list_tag == BYTES_LIST else 4 if entry.list_tag == FLOAT_LIST else 8
    cdef uint8_t *end = to + entry.length * itemsize
    while message.start < message.end:
        if not next_field(&message, &values):
            return NULL
        while values.start < values.end:
            if not next_field(&values, &piece):
                return NULL
            if entry.list_tag == INT64_LIST:
                to = <uint8_t *>decode_varints(piece, <uint64_t *>to, <uint64_t *>end)
            elif entry.list_tag == FLOAT_LIST:
                to = copy_if_room(piece.start, piece.end - piece.start, to, end)
            else:
                to = copy_if_room(&piece, sizeof(Slice), to, end)
            if to == NULL:
                return NULL
    return to if to == end else NULL


cdef inline uint8_t *copy_if_room(const void *source, size_t size, uint8_t *to, uint8_t *end) noexcept nogil:
    if size > <size_t>(end - to):
        return NULL
    memcpy(to, source, size)
    return to + size


cdef inline uint64_t *decode_varints(Slice piece, uint64_t *to, uint64_t *end) noexcept nogil:
    """Decode varints into the room up to `end`. Return where they end, or NULL if one is too long."""
    cdef uint64_t byte, continues, value = 0, shift = 0, shifts = 0
    # Where a varint ends cannot be predicted, so no branch depends on it: each byte stores the value so far.
    while piece.start < piece.end and to < end:
        byte = piece.start[0]
        piece.start += 1
        shifts |= shift
        value |= (byte & 127) << (shift & 63)
        to[0] = value
        continues = 0 - (byte >> 7)
        to += 1 - (byte >> 7)
        value &= continues
        shift = (shift + 7) & continues
    return to if shifts < 64 and piece.start == piece.end else NULL


cdef list bytes_of_slices(cnp.ndarray slices):
    cdef const Slice *found = <const Slice *>bytes_of(slices)
    cdef Py_ssize_t at, count = cnp.PyArray_DIM(slices, 0) // sizeof(Slice)
    return [PyBytes_FromStringAndSize(<const char *>found[at].start, found[at].end - found[at].start) for at in range(count)]
