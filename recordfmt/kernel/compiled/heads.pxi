# Checking a record's head, and finding its values.

cdef enum:
    HEADS_AHEAD = 16  # how many records ahead the processor is told to prefetch
    RECORD_LEAD = 1024  # bytes of values that are prefetched with a head, when a record is read by itself
    BATCH_LEAD = 160  # and in a batch, where the rest is prefetched while other values are copied

cdef struct Value:
    const uint8_t *data  # the stored bytes; a scalar's are in the copy of the head
    const uint8_t *extents  # in the copy of the head
    uint8_t *to
    uint64_t stored
    uint64_t size
    uint32_t crc
    short codec
    uint8_t width
    uint8_t decompressed  # whether `data` points to the decompressed content


cdef struct Work:
    # What one call knows of its records. values[column * count + at] belongs to record or joined row `at`.
    const Span *spans
    const int64_t *bounds  # of each joined row's spans, or NULL if each span is a row
    PyObject **reader_of_file  # for joined rows
    Py_ssize_t count
    Value *values
    uint8_t *heads
    Py_ssize_t position  # of the field at fault, or -1


@cython.internal
cdef class HeadReader(Layout):
    """The part of a `Decoder` that knows which fields are wanted. A column is a field's number among those."""

    cdef Py_ssize_t *wanted  # the position of each column
    cdef Py_ssize_t *columns  # the column of each position, or -1
    cdef Py_ssize_t *described  # the positions that are not scalars
    cdef Py_ssize_t column_count, described_count
    cdef bint reads_values

    def __cinit__(self, slots, wanted, *arguments):
        cdef Py_ssize_t column, position
        self.column_count = len(wanted)
        self.wanted = <Py_ssize_t *>allocate(self.column_count + 2 * self.count, sizeof(Py_ssize_t))
        self.columns = self.wanted + self.column_count
        self.described = self.columns + self.count
        for position in range(self.count):
            self.columns[position] = -1
            if self.fields[position].kind != SCALAR:
                self.described[self.described_count] = position
                self.described_count += 1
        for column in range(self.column_count):
            position = wanted[column]
            if not 0 <= position < self.count or self.columns[position] >= 0:
                raise ValueError("the wanted positions must be distinct and in the schema")
            self.wanted[column], self.columns[position] = position, column
            self.reads_values |= self.fields[position].kind != SCALAR

    def __dealloc__(self):
        PyMem_Free(self.wanted)


cdef inline void prefetch_record(HeadReader reader, const Span *span, uint64_t most) noexcept nogil:
    """Prefetch a head and up to `most` bytes of values, which cost little once the page's address is translated."""
    cdef uint64_t head = head_size(reader, 2)
    rf_prefetch_from(rf_upcoming(span.data, min(span.wanted, head + most) if reader.reads_values else head), 0)


cdef int read_heads(HeadReader reader, Work *work, void *scratch, bint needs_values) except -1:
    """Check every head and fill in `work.values`, or raise `Damage`. `needs_values` checks that those are in reach."""
    cdef Py_ssize_t at
    cdef int fault = INTACT
    cdef uint64_t lead = RECORD_LEAD if work.count == 1 else BATCH_LEAD
    work.values = <Value *>scratch
    work.heads = <uint8_t *>(work.values + reader.column_count * work.count)
    cdef PyThreadState *thread = release_gil(ROW_WORK * work.count)
    for at in range(min(work.count, <Py_ssize_t>HEADS_AHEAD)):
        prefetch_record(reader, &work.spans[at], lead)
    for at in range(work.count):
        if at + HEADS_AHEAD < work.count:
            prefetch_record(reader, &work.spans[at + HEADS_AHEAD], lead)
        fault = read_head(reader, work, &work.spans[at], at, needs_values)
        if fault:
            break
    regain_gil(thread)
    if fault:
        raise Damage(at, work.position, fault)


cdef inline int read_head(HeadReader reader, Work *work, const Span *span, Py_ssize_t at, bint needs_values) noexcept nogil:
    """Copy and check a record's head, and fill in its values as those of row `at`. Return a fault, or INTACT."""
    work.position = -1
    if span.size < head_size(reader, 2):
        return OUTSIDE
    cdef uint32_t start = rf_load32(span.data)
    cdef size_t width = start >> 24
    if start & 0xFFFFFF != SYNC or not is_width(width):
        return NO_SYNC
    cdef uint64_t end = head_size(reader, width)
    if span.size < end:
        return OUTSIDE
    cdef uint8_t *head = work.heads
    work.heads += end
    if rf_copy_crc(head, span.data, end - 4) != rf_load32(span.data + end - 4):
        return HEAD_CHECKSUM
    if rf_load32(head + 4) != span.row:
        return WRONG_ROW

    cdef Py_ssize_t number, position
    cdef const Field *field
    cdef Value *value
    cdef uint64_t stored
    for number in range(reader.described_count):
        position = reader.described[number]
        field = &reader.fields[position]
        stored = rf_load(head + place(field, width) + 1, width)
        if stored > (0 if is_null(field, head, width) else VALUE_BYTES):
            return LENGTHS
        if reader.columns[position] >= 0:
            value = &work.values[reader.columns[position] * work.count + at]
            value.stored, value.size = stored, end  # `size` holds the offset until it is checked
        end += stored
    if end != rf_load(head + 8, width):
        return LENGTHS

    cdef int fault
    for number in range(reader.column_count):
        work.position = reader.wanted[number]
        field, value = &reader.fields[work.position], &work.values[reader.columns[work.position] * work.count + at]
        value.decompressed = False
        if is_null(field, head, width):
            value.codec, value.size, value.stored = NULL_VALUE, 0, 0
        elif field.kind == SCALAR:
            value.codec, value.data, value.size = RAW, head + place(field, width), field.itemsize
        else:
            if needs_values and value.size + value.stored > span.size:
                return OUTSIDE
            value.data = span.data + value.size  # without `needs_values`, it may lie beyond the span
            fault = read_descriptor(field, head + place(field, width), width, value)
            if fault:
                return fault
    return INTACT


cdef inline bint is_null(const Field *field, const uint8_t *head, size_t width) noexcept nogil:
    return field.null_bit >= 0 and head[8 + width + (field.null_bit >> 3)] >> (field.null_bit & 7) & 1


cdef inline int read_descriptor(const Field *field, const uint8_t *at, size_t width, Value *value) noexcept nogil:
    """Fill in a value's codec, checksum and size from its descriptor. Return a fault, or INTACT."""
    cdef uint64_t extent, size = field.unit, room = field.room
    cdef int number
    value.codec, value.width, value.extents = at[0], width, at + 1 + width
    value.crc = rf_load32(value.extents + field.extents * width)
    if value.codec > CHUNKED:
        return CODEC
    for number in range(field.extents):
        extent = extent_of(value, number)
        if extent > VALUE_BYTES:
            return SIZE
        if number < field.varying:
            if <double>room * <double>extent > VALUE_BYTES:  # exact wherever it is close
                return SIZE
            size *= extent
            room *= extent or 1
    value.size = size
    if value.codec == RAW:
        return INTACT if size == value.stored else SIZE
    return INTACT if 0 < size <= value.stored * ZSTD_RATIO else SIZE


cdef inline uint64_t extent_of(const Value *value, int number) noexcept nogil:
    return rf_load(value.extents + number * value.width, value.width)


cdef inline void shape_of(const Field *field, const Value *value, cnp.npy_intp *shape) noexcept nogil:
    cdef int axis, number = 0
    for axis in range(field.ndim):
        shape[axis] = field.shape[axis]
        if shape[axis] < 0:
            shape[axis] = 0 if value.codec == NULL_VALUE else extent_of(value, number)
            number += 1
