# Copying one column's values from their records to the result, while checking and decompressing them.

cdef enum:
    AHEAD = 3  # records to prefetch: enough to hide memory's delay behind the checksums
    AHEAD_BYTES = 3072
    STREAMED_BYTES = 8 << 20  # a batch of this size would not stay in a core's share of the cache


cdef uint64_t total_size(const Value *values, Py_ssize_t count) except? 0:
    cdef uint64_t total = 0
    cdef Py_ssize_t at
    for at in range(count):
        total += values[at].size
        if total >> 60:
            raise MemoryError()
    return total


@cython.final
@cython.internal
cdef class Views:
    """Buffer views of other objects, which keep their memory in place for as long as this lives."""

    cdef Py_buffer *views
    cdef Py_ssize_t count

    def __cinit__(self, Py_ssize_t most):
        self.views = <Py_buffer *>allocate(most, sizeof(Py_buffer))

    cdef const Py_buffer *add(self, source) except NULL:
        PyObject_GetBuffer(source, &self.views[self.count], PyBUF_SIMPLE)
        self.count += 1
        return &self.views[self.count - 1]

    def __dealloc__(self):
        cdef Py_ssize_t at
        for at in range(self.count):
            PyBuffer_Release(&self.views[at])
        PyMem_Free(self.views)


cdef inline bint is_frame(const Value *value) noexcept nogil:
    return value.codec == ZSTD or value.codec == ZSTD_PLANES


cdef object decompress_values(const Work *work, Py_ssize_t column, Py_ssize_t position, decompress):
    """Decompress a column's compressed values and point them at their content, which the returned object owns."""
    cdef Value *values = work.values + column * work.count
    cdef Py_ssize_t at, number = 0, count = 0
    cdef uint64_t stored = 0
    for at in range(work.count):
        if is_frame(&values[at]):
            count += 1
            stored += 4 + values[at].stored
    if count == 0:
        return None
    cdef cnp.ndarray frames = new_vector(UINT8, stored), bounds = new_vector(INT64, count + 1)
    cdef cnp.ndarray sizes = new_vector(INT64, count), shards = new_vector(INT64, count)
    cdef uint8_t *frame = bytes_of(frames)
    cdef int64_t *bound = integers_of(bounds)
    cdef int64_t *size = integers_of(sizes)
    cdef int64_t *shard = integers_of(shards)
    bound[0] = 0
    cdef PyThreadState *thread = release_gil(stored // 64)  # the GIL is released twice more, and each time costs a wait
    for at in range(work.count):
        rf_prefetch_from(upcoming(values, at + AHEAD, work.count), 0)
        if is_frame(&values[at]):
            rf_store(frame + bound[number], ZSTD_MAGIC, 4)
            if rf_copy_crc(frame + bound[number] + 4, values[at].data, values[at].stored) != values[at].crc:
                break
            bound[number + 1] = bound[number] + 4 + values[at].stored
            size[number], shard[number] = values[at].size, file_of_value(work, at, column)
            number += 1
    regain_gil(thread)
    if number < count:
        raise Damage(at, position, CHECKSUM)

    contents = decompress(position, frames, bounds, sizes, shards)
    if len(contents) != count:
        raise ValueError("every frame needs a result")
    cdef Views views = Views(count)
    cdef const Py_buffer *view
    number = 0
    for at in range(work.count):
        if is_frame(&values[at]):
            content = contents[number]
            number += 1
            if content is None:
                raise Damage(at, position, FRAME)
            view = views.add(content)
            if <uint64_t>view.len != values[at].size:
                raise Damage(at, position, FRAME)
            values[at].data, values[at].decompressed = <const uint8_t *>view.buf, True
    return contents, views


cdef inline rf_upcoming upcoming(const Value *values, Py_ssize_t at, Py_ssize_t count) noexcept nogil:
    if at < count and values[at].stored and not values[at].decompressed:
        return rf_upcoming(values[at].data, min(values[at].stored, <uint64_t>AHEAD_BYTES))
    return rf_upcoming(NULL, 0)


cdef int move_values(const Field *field, const Value *values, Py_ssize_t count, bint streams, Py_ssize_t *at) noexcept nogil:
    """Copy each value that is not null to its `to`. Return INTACT, or a fault with that value's number in `at`."""
    cdef Py_ssize_t number
    cdef int fault
    cdef rf_upcoming next = rf_upcoming(NULL, 0)
    for number in range(count):
        if field.kind != SCALAR:
            next = upcoming(values, number + AHEAD, count)
        if values[number].codec != NULL_VALUE:
            fault = move_value(field, &values[number], streams, next)
            if fault:
                at[0] = number
                return fault
    return INTACT


cdef struct SharedCopy:
    const Field *field
    const Value *values
    size_t count, step, turns, faults


cdef bint move_on_two_cores(const Field *field, const Value *values, Py_ssize_t count) noexcept nogil:
    """Copy a large column with two threads, as one core cannot use all of memory's bandwidth.

    Return False if the column is too small or a value has a fault. The caller then copies it with one thread.
    """
    cdef uint64_t size = 0
    cdef Py_ssize_t at
    for at in range(count):
        size += values[at].size
    if size < STREAMED_BYTES or count < 2:
        return False
    cdef SharedCopy sharing = SharedCopy(field, values, count, (count + 63) // 64, 0, 0)
    rf_run_twice(move_in_turns, &sharing)
    return sharing.faults == 0


cdef void *move_in_turns(void *argument) noexcept nogil:
    """Copy a few values at a time until none is left, so that a thread with no core leaves the work to the other."""
    cdef SharedCopy *sharing = <SharedCopy *>argument
    cdef size_t first
    cdef Py_ssize_t at
    while True:
        first = sharing.step * rf_take_turn(&sharing.turns)
        if first >= sharing.count:
            return NULL
        if move_values(sharing.field, sharing.values + first, min(sharing.step, sharing.count - first), True, &at):
            rf_take_turn(&sharing.faults)


cdef inline int move_value(const Field *field, const Value *value, bint streams, rf_upcoming next) noexcept nogil:
    """Copy one value to its `to` and check it, while prefetching `next`. `streams` writes past the caches."""
    cdef uint64_t at
    cdef uint32_t crc
    cdef uint8_t bits = 0
    if field.kind == SCALAR:
        rf_copy_item(value.to, value.data, field.itemsize)
    elif value.codec == CHUNKED:
        return INTACT  # `join_chunks` copies it
    elif not value.decompressed:
        if streams:
            rf_prefetch_from(next, 0)
            crc = rf_stream_crc(value.to, value.data, value.size)
        else:
            crc = rf_copy_crc_before(value.to, value.data, value.size, next)
        if crc != value.crc:
            return CHECKSUM
    elif value.codec == ZSTD_PLANES:
        rf_join_planes(value.to, value.data, value.size // field.itemsize, field.itemsize)
    else:
        memcpy(value.to, value.data, value.size)
    if field.letter == c"b":
        for at in range(value.size):
            bits |= value.to[at]
    return CONTENT if bits > 1 else INTACT


cdef object new_bytes(Value *value):
    data = PyBytes_FromStringAndSize(NULL, value.size)
    value.to = <uint8_t *>PyBytes_AS_STRING(data)
    return data


cdef object as_text(const Value *value, Py_ssize_t at, Py_ssize_t position):
    """Decode a value that has been copied to its `to` as UTF-8."""
    try:
        return PyUnicode_DecodeUTF8(<const char *>value.to, value.size, NULL)
    except UnicodeDecodeError:
        raise Damage(at, position, CONTENT) from None
