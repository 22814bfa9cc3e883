# Decoding records and batches to Python values and NumPy arrays.

cdef enum:
    STACK_WORDS = 256
    STACK_TEXT = 512
    STACK_RECORDS = 32


@cython.final
cdef class Decoder(HeadReader):
    cdef object decompress
    cdef dict blank  # has the wanted names, and is quicker to copy than a dict is to grow
    cdef list examples  # for each position, an empty array whose dtype turns an item into a Python scalar
    cdef Joiner joiner  # None unless rows are joined
    cdef public Router router

    def __cinit__(self, slots, wanted, decompress, sources=None):
        self.decompress = decompress
        self.blank = dict.fromkeys([self.names[position] for position in wanted])
        examples = {dtype: np.empty(0, dtype) for dtype in set(self.dtypes)}
        self.examples = [examples[dtype] for dtype in self.dtypes]
        self.joiner = None if sources is None else Joiner(slots, wanted, sources)

    def get(self, Shards shards not None, int64_t row):
        cdef Span span
        if self.joiner is not None:
            return self.get_joined(shards, row)
        if not shards.find(row, &span):
            return None
        shards.follow(&span, EVERYTHING)
        return self.read_record(&span, NULL, shards, True)

    cdef dict get_joined(self, Shards shards, int64_t row):
        cdef Span spans[STACK_RECORDS]
        cdef int64_t records[STACK_RECORDS]
        cdef int64_t bounds[2]
        cdef Py_ssize_t at
        if self.router is None or self.router.layer_count > STACK_RECORDS:
            return None
        bounds[0], bounds[1] = 0, self.router.records_of(row, records)
        for at in range(bounds[1]):
            if not shards.find(records[at], &spans[at]):
                return None
        for at in range(bounds[1]):
            shards.follow(&spans[at], EVERYTHING)
        return self.read_record(spans, bounds, shards, True)

    def record(self, Spans spans not None, Py_ssize_t at=0):
        if not 0 <= at < self.count_rows(spans):
            raise IndexError(at)
        return self.read_row(spans, at, True)

    def records(self, Spans spans not None):
        return self.read_rows(spans, True)

    def stored_records(self, Spans spans not None):
        return self.read_rows(spans, False)

    cdef list read_rows(self, Spans spans, bint joins_chunks):
        cdef Py_ssize_t at
        cdef list records = []
        try:
            for at in range(self.count_rows(spans)):
                records.append(self.read_row(spans, at, joins_chunks))
        except Damage as damage:
            raise Damage(len(records), damage.position, damage.fault) from damage.__cause__
        return records

    def batch(self, Spans spans not None):
        cdef Work work
        cdef Py_ssize_t column, position, at
        cdef Value *values
        work.spans, work.bounds, work.count = spans.spans, spans.bounds, self.count_rows(spans)
        cdef cnp.ndarray scratch = new_vector(UINT8, self.scratch_size(&work))
        self.check_heads(&work, bytes_of(scratch), True)
        cdef list contents = [
            decompress_values(&work, column, self.wanted[column], self.decompress)
            for column in range(self.column_count)
            if self.fields[self.wanted[column]].kind != SCALAR
        ]
        cdef list columns = [self.place_column(&work, column) for column in range(self.column_count)]
        self.move_columns(&work)
        cdef dict batch = self.blank.copy()
        for column in range(self.column_count):
            position, values = self.wanted[column], work.values + column * work.count
            if self.fields[position].kind != SCALAR:
                for at in range(work.count):
                    if values[at].codec == CHUNKED:
                        chunked = chunked_value(&self.fields[position], self.dtypes[position], &values[at], spans)
                        join_chunks(self.decompress, chunked, &values[at], columns[column], at, position)
            if self.fields[position].kind == TEXT:
                columns[column] = [
                    None if values[at].codec == NULL_VALUE else as_text(&values[at], at, position)
                    for at in range(work.count)
                ]
            batch[self.names[position]] = columns[column]
        return batch

    def describe(self, Spans spans not None):
        cdef Work work
        cdef Py_ssize_t column, at
        cdef int number
        cdef const Field *field
        cdef const Value *value
        cdef int64_t *row
        work.spans, work.bounds, work.count = spans.spans, spans.bounds, self.count_rows(spans)
        cdef cnp.ndarray table, scratch = new_vector(UINT8, self.scratch_size(&work))
        self.check_heads(&work, bytes_of(scratch), False)
        tables = {}
        for column in range(self.column_count):
            field = &self.fields[self.wanted[column]]
            if field.kind == SCALAR:
                continue
            table = tables[self.names[self.wanted[column]]] = new_table(work.count, 2 + field.extents)
            for at in range(work.count):
                value, row = &work.values[column * work.count + at], integers_of(table) + at * (2 + field.extents)
                row[0], row[1] = value.codec, value.stored
                if value.codec != NULL_VALUE:
                    for number in range(field.extents):
                        row[2 + number] = extent_of(value, number)
        return tables

    def find_values(self, Spans spans not None):
        cdef Work work
        cdef Py_ssize_t column, at
        work.spans, work.bounds, work.count = spans.spans, spans.bounds, self.count_rows(spans)
        cdef cnp.ndarray scratch = new_vector(UINT8, self.scratch_size(&work))
        self.check_heads(&work, bytes_of(scratch), False)
        return {
            self.names[self.wanted[column]]: [self.place_of(&work, at, column) for at in range(work.count)]
            for column in range(self.column_count)
            if self.fields[self.wanted[column]].kind != SCALAR
        }

    cdef object place_of(self, const Work *work, Py_ssize_t at, Py_ssize_t column):
        cdef const Field *field = &self.fields[self.wanted[column]]
        cdef const Value *value = &work.values[column * work.count + at]
        cdef cnp.npy_intp sizes[DIMENSIONS]
        cdef int axis
        if value.codec == NULL_VALUE:
            return None
        cdef const Span *span = span_of_value(work, at, column)
        shape_of(field, value, sizes)
        shape = tuple([sizes[axis] for axis in range(field.ndim)])
        extents = tuple([extent_of(value, axis) for axis in range(field.extents)])
        offset = value.data - span.data
        return contract.ValuePlace(span.shard, span.row, offset, value.stored, value.codec, value.crc, shape, extents)

    cdef inline Py_ssize_t count_rows(self, Spans spans) except -1:
        if (spans.bounds == NULL) != (self.joiner is None):
            raise ValueError("spans must be grouped if and only if the decoder has sources")
        return spans.rows

    cdef inline size_t scratch_size(self, const Work *work) noexcept:
        """Return the bytes that `check_heads` needs for the values and for the copies of the heads."""
        cdef size_t values = self.column_count * work.count * sizeof(Value)
        if work.bounds == NULL:
            return values + work.count * head_size(self, 8)
        return values + (work.bounds[work.count] - work.bounds[0]) * self.joiner.most_head_bytes

    cdef inline int check_heads(self, Work *work, void *scratch, bint needs_values) except -1:
        if work.bounds == NULL:
            return read_heads(self, work, scratch, needs_values)
        return read_joined_heads(self, self.joiner, work, scratch, needs_values)

    cdef inline dict read_row(self, Spans spans, Py_ssize_t at, bint joins_chunks):
        if spans.bounds != NULL:
            return self.read_record(spans.spans, spans.bounds + at, spans, joins_chunks)
        if at + AHEAD < spans.count:
            prefetch_record(self, &spans.spans[at + AHEAD], RECORD_LEAD)
        return self.read_record(&spans.spans[at], NULL, spans, joins_chunks)

    cdef dict read_record(self, const Span *spans, const int64_t *bounds, owner, bint joins_chunks):
        """Return the first span as a record or, given two `bounds`, the row that the spans between them make.

        `owner` keeps the spans' memory alive.
        """
        cdef uint64_t stack[STACK_WORDS]
        cdef Work work
        cdef Py_ssize_t column
        cdef cnp.ndarray scratch = None
        work.spans, work.bounds, work.count = spans, bounds, 1
        if self.scratch_size(&work) > sizeof(stack):
            scratch = new_vector(UINT8, self.scratch_size(&work))
        self.check_heads(&work, <void *>stack if scratch is None else <void *>bytes_of(scratch), True)
        cdef dict record = self.blank.copy()
        for column in range(self.column_count):
            if work.values[column].codec == CHUNKED:
                value = self.read_chunked(&work.values[column], self.wanted[column], owner, joins_chunks)
            else:
                value = self.read_value(&work, column)
            record[self.names[self.wanted[column]]] = value
        return record

    cdef object read_chunked(self, Value *value, Py_ssize_t position, owner, bint joins_chunks):
        cdef const Field *field = &self.fields[position]
        chunked = chunked_value(field, self.dtypes[position], value, owner)
        if not joins_chunks:
            return chunked
        if field.kind == ARRAY:
            result = np.empty(chunked.shape, chunked.dtype)
            value.to = bytes_of(<cnp.ndarray>result)
        else:
            result = new_bytes(value)
        join_chunks(self.decompress, chunked, value, result, 0, position)
        return as_text(value, 0, position) if field.kind == TEXT else result

    cdef object read_value(self, Work *work, Py_ssize_t column):
        cdef Py_ssize_t position = self.wanted[column]
        cdef const Field *field = &self.fields[position]
        cdef Value *value = &work.values[column]
        cdef cnp.npy_intp shape[DIMENSIONS]
        cdef uint8_t text[STACK_TEXT]
        if value.codec == NULL_VALUE:
            return None
        if field.kind == SCALAR:
            return self.read_scalar(field, value, position)
        contents = decompress_values(work, column, position, self.decompress) if value.codec > RAW else None
        if field.kind == ARRAY:
            shape_of(field, value, shape)
            result = new_array(<cnp.dtype>self.dtypes[position], field.ndim, shape, False)
            value.to = bytes_of(<cnp.ndarray>result)
        elif field.kind == TEXT and value.size <= STACK_TEXT:
            result, value.to = None, text
        else:
            result = new_bytes(value)
        cdef PyThreadState *thread = release_gil(value.size)
        cdef int fault = move_value(field, value, value.size >= STREAMED_BYTES, rf_upcoming(NULL, 0))
        regain_gil(thread)
        if fault:
            raise Damage(0, position, fault)
        return as_text(value, 0, position) if field.kind == TEXT else result

    cdef inline object read_scalar(self, const Field *field, Value *value, Py_ssize_t position):
        cdef uint64_t item[2]
        item[0], value.to = 0, <uint8_t *>item
        cdef int fault = move_value(field, value, False, rf_upcoming(NULL, 0)), spare
        if fault:
            raise Damage(0, position, fault)
        if field.letter == c"i":
            spare = 64 - 8 * field.itemsize
            return <int64_t>(item[0] << spare) >> spare
        return PyArray_GETITEM(<cnp.ndarray>self.examples[position], <const char *>item)

    cdef object place_column(self, Work *work, Py_ssize_t column):
        """Allocate a column and set each value's `to`. Return the column or, for text, a buffer to decode it from."""
        cdef Py_ssize_t at, position = self.wanted[column], count = work.count
        cdef const Field *field = &self.fields[position]
        cdef Value *values = work.values + column * count
        if field.kind == SCALAR or field.kind == ARRAY:
            return place_numbers(field, <cnp.dtype>self.dtypes[position], values, count)
        if field.kind == BYTES:
            rf_expect_allocations(total_size(values, count))
            return [None if values[at].codec == NULL_VALUE else new_bytes(&values[at]) for at in range(count)]
        cdef cnp.ndarray texts = new_vector(UINT8, total_size(values, count))
        cdef uint8_t *to = bytes_of(texts)
        for at in range(count):
            values[at].to = to
            to += values[at].size
        return texts

    cdef int move_columns(self, const Work *work) except -1:
        """Copy the values of all columns with one release of the GIL, since each release costs a wait."""
        cdef Py_ssize_t column, at = 0
        cdef uint64_t size = total_size(work.values, self.column_count * work.count)
        cdef int fault = INTACT
        cdef const Field *field
        cdef PyThreadState *thread = release_gil(size)
        for column in range(self.column_count):
            field = &self.fields[self.wanted[column]]
            if size >= STREAMED_BYTES and move_on_two_cores(field, work.values + column * work.count, work.count):
                continue
            fault = move_values(field, work.values + column * work.count, work.count, size >= STREAMED_BYTES, &at)
            if fault:
                break
        regain_gil(thread)
        if fault:
            raise Damage(at, self.wanted[column], fault)


cdef object place_numbers(const Field *field, cnp.dtype dtype, Value *values, Py_ssize_t count):
    """Return a numeric column with all but its numbers filled in, and set each value's `to`."""
    cdef cnp.npy_intp shape[DIMENSIONS + 1]
    cdef cnp.ndarray numbers, nulls = None, offsets = None, shapes = None
    cdef Py_ssize_t at
    cdef uint64_t end = 0
    if field.null_bit >= 0:
        nulls = new_vector(BOOL, count)
        for at in range(count):
            bytes_of(nulls)[at] = values[at].codec == NULL_VALUE
    if field.varying == 0:
        shape[0] = count
        memcpy(shape + 1, field.shape, field.ndim * sizeof(cnp.npy_intp))
        numbers = new_array(dtype, field.ndim + 1, shape, nulls is not None)
        for at in range(count):
            values[at].to = bytes_of(numbers) + at * field.unit
        return numbers if nulls is None else Column(numbers, None, None, nulls)
    numbers = new_vector(dtype, total_size(values, count) // field.itemsize)
    offsets, shapes = new_vector(INT64, count + 1), new_table(count, field.ndim)
    integers_of(offsets)[0] = 0
    for at in range(count):
        values[at].to = bytes_of(numbers) + end
        end += values[at].size
        integers_of(offsets)[at + 1] = end // field.itemsize
        shape_of(field, &values[at], <cnp.npy_intp *>integers_of(shapes) + at * field.ndim)
    return Column(numbers, offsets, shapes, nulls)
