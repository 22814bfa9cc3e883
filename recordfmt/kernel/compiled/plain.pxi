# Reading records from shards that are not mapped.

cdef enum:
    MARK_BYTES = 64
    MOST_REOPENED = 16  # by one call at a time

cdef struct Request:
    Span *span
    int descriptor
    uint64_t table
    uint8_t *offsets  # the record's own and the next


cdef int compare_requests(const void *first, const void *second) noexcept nogil:
    cdef const Span *one = (<const Request *>first).span
    cdef const Span *other = (<const Request *>second).span
    if one.shard != other.shard:
        return 1 if one.shard > other.shard else -1
    return (one.row > other.row) - (one.row < other.row)


@cython.final
@cython.internal
cdef class PlainShard:
    cdef object file  # a weak reference
    cdef int descriptor
    cdef bytes path
    cdef const char *path_text
    cdef uint8_t mark[MARK_BYTES]
    cdef uint64_t table, mark_at, mark_size

    def __cinit__(self, file, uint64_t table, bytes mark not None):
        if len(mark) > min(MARK_BYTES, file.size):
            raise ValueError("the mark is too long")
        self.file, self.descriptor, self.path = weakref.ref(file), file.fileno(), os.fsencode(file.path)
        if self.descriptor < 0:
            raise ValueError("the file is closed")
        self.path_text, self.table, self.mark_at, self.mark_size = self.path, table, file.size - len(mark), len(mark)
        memcpy(self.mark, <const char *>mark, self.mark_size)

    cdef int reopen(self) noexcept nogil:
        """A new descriptor, or -1 unless the file is there and is still the same."""
        cdef uint8_t found[MARK_BYTES]
        cdef int descriptor = rf_open(self.path_text)
        if descriptor < 0:
            return -1
        if rf_read(descriptor, found, self.mark_at, self.mark_size) and not memcmp(found, self.mark, self.mark_size):
            return descriptor
        rf_close(descriptor)
        return -1


cdef Py_ssize_t read_plainly(Spans found, Py_ssize_t count, list shards, uint64_t reach) except -2:
    """Fill in the `count` spans that are not mapped. Gives how many needed a file opened again, or -1 for a failure."""
    cdef cnp.ndarray scratch = new_vector(UINT8, count * (sizeof(Request) + sizeof(Range) + 16))
    cdef Request *requests = <Request *>bytes_of(scratch)
    cdef Range *ranges = <Range *>(requests + count)
    cdef Py_ssize_t at, first = 0, end = 0, closed_count, reopened_rows = 0
    for at in range(found.count):
        if not found.spans[at].is_mapped:
            requests[end].span = &found.spans[at]
            end += 1
    qsort(requests, count, sizeof(Request), compare_requests)

    cdef PlainShard shard = None
    cdef PyObject *closed[MOST_REOPENED]
    cdef list held = [], buffers = []  # `held` keeps files from being closed, and the shards in `closed` alive
    cdef int descriptor = -1
    found.owner = found.owner, buffers
    while first < count:
        end, closed_count = first, 0
        while end < count:
            if end == first or requests[end].span.shard != requests[end - 1].span.shard:
                if closed_count == MOST_REOPENED:
                    break
                shard = <PlainShard>shards[requests[end].span.shard]
                file = shard.file()
                held.append(shard if file is None else file)
                descriptor = shard.descriptor
                if file is None:
                    closed[closed_count], descriptor = <PyObject *>shard, ~closed_count
                    closed_count += 1
            requests[end].descriptor, requests[end].table = descriptor, shard.table
            reopened_rows += descriptor < 0
            end += 1
        buffer = read_group(requests + first, end - first, closed, closed_count, ranges, <uint8_t *>(ranges + count), reach)
        if buffer is None:
            return -1
        buffers.append(buffer)
        first = end
    return reopened_rows


cdef object read_group(
    Request *requests, Py_ssize_t count, PyObject **closed, Py_ssize_t closed_count, Range *ranges, uint8_t *offsets,
    uint64_t reach,
):
    """The buffer that the spans now point into, or None. A request with the descriptor ~i is for `closed[i]`."""
    cdef int reopened[MOST_REOPENED]
    cdef Py_ssize_t at, opened = 0
    cdef int64_t size = -1
    cdef uint8_t *to
    cdef bint is_read
    try:
        with nogil:
            while opened < closed_count:
                reopened[opened] = (<PlainShard>closed[opened]).reopen()
                if reopened[opened] < 0:
                    break
                opened += 1
            else:
                for at in range(count):
                    if requests[at].descriptor < 0:
                        requests[at].descriptor = reopened[~requests[at].descriptor]
                size = read_offsets(requests, count, ranges, offsets, reach)
        if size < 0:
            return None
        buffer = new_vector(UINT8, size)
        to = bytes_of(buffer)
        with nogil:
            is_read = read_records(requests, count, ranges, to)
        return buffer if is_read else None
    finally:
        for at in range(opened):
            rf_close(reopened[at])


cdef int64_t read_offsets(
    Request *requests, Py_ssize_t count, Range *ranges, uint8_t *offsets, uint64_t reach
) noexcept nogil:
    """Sets each span's size, and gives their sum or -1. `offsets` has room for 16 bytes a request."""
    cdef Py_ssize_t at, range_count = 0
    cdef Request *request
    cdef uint64_t start, end, total = 0
    for at in range(count):
        request = &requests[at]
        if at and request.span.shard == requests[at - 1].span.shard and request.span.row == requests[at - 1].span.row + 1:
            offsets -= 8  # neighbours share one
        request.offsets = offsets
        start = request.table + 8 * request.span.row
        range_count = add_range(ranges, range_count, Range(request.descriptor, start, 16, offsets))
        offsets += 16
    if not read_ranges(ranges, range_count):
        return -1
    for at in range(count):
        request = &requests[at]
        start, end = rf_load64(request.offsets), min(rf_load64(request.offsets + 8), request.table)
        request.span.size = request.span.wanted = min(end - start, reach) if start < end else 0
        if request.span.size >> 60 or (total + request.span.size) >> 60:
            return -1
        total += request.span.size
    return total


cdef bint read_records(const Request *requests, Py_ssize_t count, Range *ranges, uint8_t *to) noexcept nogil:
    cdef Py_ssize_t at, range_count = 0
    cdef Range record
    for at in range(count):
        record = Range(requests[at].descriptor, rf_load64(requests[at].offsets), requests[at].span.size, to)
        requests[at].span.data = to
        if record.size:
            range_count = add_range(ranges, range_count, record)
            to += record.size
    return read_ranges(ranges, range_count)
