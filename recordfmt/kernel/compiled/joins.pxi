# Checking the heads of rows that are made of several records, from files with different fields.

@cython.final
@cython.internal
cdef class Joiner:
    """The part of a `Decoder` that has a `HeadReader` for each layout. They all fill in the decoder's own columns."""

    cdef list readers
    cdef PyObject **reader_of_file
    cdef Py_ssize_t file_count
    cdef size_t most_head_bytes

    def __cinit__(self, slots, wanted, sources):
        cdef HeadReader reader
        cdef Py_ssize_t at
        columns = {position: column for column, position in enumerate(wanted)}
        self.readers = []
        for own_slots, positions in sources.layouts:
            own_wanted = contract.wanted_of_layout(slots, wanted, own_slots, positions)
            reader = HeadReader(own_slots, own_wanted)
            for at in own_wanted:
                reader.columns[at] = columns[positions[at]]
            self.readers.append(reader)
            self.most_head_bytes = max(self.most_head_bytes, head_size(reader, 8))
        self.file_count = len(sources.layout_of_file)
        self.reader_of_file = <PyObject **>allocate(self.file_count, sizeof(PyObject *))
        for at in range(self.file_count):
            if not 0 <= sources.layout_of_file[at] < len(self.readers):
                raise IndexError(at)
            self.reader_of_file[at] = <PyObject *>self.readers[sources.layout_of_file[at]]

    def __dealloc__(self):
        PyMem_Free(self.reader_of_file)


cdef int read_joined_heads(HeadReader whole, Joiner joiner, Work *work, void *scratch, bint needs_values) except -1:
    """As `read_heads`, for rows whose records lie between `work.bounds`."""
    cdef Py_ssize_t at, first = work.bounds[0], end = work.bounds[work.count]
    cdef int fault = INTACT
    cdef uint64_t lead = RECORD_LEAD if work.count == 1 else BATCH_LEAD
    for at in range(first, end):
        if not 0 <= work.spans[at].shard < joiner.file_count:
            raise IndexError(work.spans[at].shard)
    work.values, work.reader_of_file = <Value *>scratch, joiner.reader_of_file
    work.heads = <uint8_t *>(work.values + whole.column_count * work.count)
    cdef PyThreadState *thread = release_gil(ROW_WORK * work.count)
    for at in range(work.count):
        while first < min(work.bounds[at] + 2 * HEADS_AHEAD, end):
            prefetch_record(<HeadReader>work.reader_of_file[work.spans[first].shard], &work.spans[first], lead)
            first += 1
        fault = read_row_heads(whole, work, at, needs_values)
        if fault:
            break
    regain_gil(thread)
    if fault:
        raise Damage(at, work.position, fault)


cdef inline int read_row_heads(HeadReader whole, Work *work, Py_ssize_t at, bint needs_values) noexcept nogil:
    """Fill in the values of row number `at` from each of its records in turn. Return a fault, or INTACT."""
    cdef Py_ssize_t column, record
    cdef Value *value
    cdef PyObject *reader
    cdef int fault
    for column in range(whole.column_count):
        value = &work.values[column * work.count + at]
        value.codec, value.size, value.stored, value.decompressed = NULL_VALUE, 0, 0, False
    for record in range(work.bounds[at], work.bounds[at + 1]):
        reader = work.reader_of_file[work.spans[record].shard]
        fault = read_head(<HeadReader>reader, work, &work.spans[record], at, needs_values)
        if fault:
            if work.position < 0:
                work.position = -1 - (record - work.bounds[at])
            else:
                work.position = whole.wanted[(<HeadReader>reader).columns[work.position]]
            return fault
    for column in range(whole.column_count):
        work.position = whole.wanted[column]
        if work.values[column * work.count + at].codec == NULL_VALUE and whole.fields[work.position].null_bit < 0:
            return CONTENT
    return INTACT


cdef inline int64_t file_of_value(const Work *work, Py_ssize_t at, Py_ssize_t column) noexcept nogil:
    """Return the number of the file that a value comes from, which is not null."""
    return span_of_value(work, at, column).shard


cdef inline const Span *span_of_value(const Work *work, Py_ssize_t at, Py_ssize_t column) noexcept nogil:
    """Return the record that a value comes from, which is not null."""
    cdef Py_ssize_t record, number
    cdef PyObject *reader
    if work.bounds == NULL:
        return &work.spans[at]
    for record in range(work.bounds[at + 1] - 1, work.bounds[at], -1):
        reader = work.reader_of_file[work.spans[record].shard]
        for number in range((<HeadReader>reader).column_count):
            if (<HeadReader>reader).columns[(<HeadReader>reader).wanted[number]] == column:
                return &work.spans[record]
    return &work.spans[work.bounds[at]]
