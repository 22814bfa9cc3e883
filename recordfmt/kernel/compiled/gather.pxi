# Copying a slice of a chunked value out of its chunks, while checking and decompressing them.

cdef struct AxisPart:
    # The selected indexes of one axis that fall within one chunk.
    int64_t chunk  # its number along the axis
    int64_t extent  # its size along the axis
    int64_t first  # the first index, counted within the chunk
    int64_t count
    int64_t place  # of the first index in the result


cdef struct Axis:
    AxisPart *parts
    int64_t part_count, step, count, chunk_count


cdef struct Box:
    # A strided copy from one chunk's content to the result. Strides and offsets are in bytes.
    int ndim
    int64_t counts[DIMENSIONS]
    int64_t from_strides[DIMENSIONS]
    int64_t to_strides[DIMENSIONS]
    int64_t run  # the bytes that are consecutive on both sides
    int64_t start, end  # the part of the content that has the items
    int64_t place
    int64_t size  # of the whole content


@cython.final
cdef class ChunkSlice:
    cdef Axis axes[DIMENSIONS]
    cdef int ndim
    cdef int64_t itemsize, count, result_size, largest
    cdef bint is_bool
    cdef readonly cnp.ndarray numbers

    def __cinit__(self, cnp.dtype dtype not None, shape, chunk_shape, ranges):
        cdef int axis
        cdef int64_t size, chunk, start, step, count
        if not 0 < len(shape) == len(chunk_shape) == len(ranges) <= DIMENSIONS:
            raise ValueError("the shapes and the ranges must have one item for each axis")
        self.ndim, self.itemsize, self.is_bool = len(shape), dtype.itemsize, dtype.kind == c"b"
        self.count, self.result_size, self.largest = 1, self.itemsize, self.itemsize
        cdef double room = self.itemsize
        for axis in range(self.ndim):
            size, chunk = shape[axis], chunk_shape[axis]
            start, step, count = ranges[axis]
            room *= size
            if min(size, chunk, step, count) < 1 or room > VALUE_BYTES or not 0 <= start < size:
                raise ValueError("a range is empty or lies outside the value")
            if count - 1 > (size - 1 - start) // step:
                raise ValueError("a range is empty or lies outside the value")
            split_axis(&self.axes[axis], size, min(chunk, size), start, min(step, size), count)
            self.count *= self.axes[axis].part_count
            self.result_size *= count
            self.largest *= min(chunk, size)
        self.numbers = new_vector(INT64, self.count)
        self.list_numbers(integers_of(self.numbers))

    def __dealloc__(self):
        cdef int axis
        for axis in range(DIMENSIONS):
            PyMem_Free(self.axes[axis].parts)

    def gather(self, cnp.ndarray result, Py_ssize_t first, list pieces not None, list entries not None, decompress):
        cdef Py_ssize_t at, count = len(pieces)
        if vector_size(result, UINT8) != self.result_size or not cnp.PyArray_ISWRITEABLE(result):
            raise ValueError("the result must be writable and have the size of the slice")
        if not 0 <= first <= self.count - count or count != len(entries):
            raise ValueError("each touched chunk must have one piece and one entry")
        cdef Views stored = Views(count)
        cdef size_t total = self.result_size + self.largest
        cdef cnp.ndarray scratch = new_vector(UINT8, self.largest)
        cdef cnp.ndarray ranges = new_vector(UINT8, count * sizeof(Range))
        cdef cnp.ndarray codecs = new_vector(INT64, count), crcs = new_vector(INT64, count)
        cdef Gathering work = Gathering(
            bytes_of(result), bytes_of(scratch), stored.views, integers_of(codecs), integers_of(crcs), first, count,
            <Range *>bytes_of(ranges),
        )
        for at in range(count):
            stored.add(pieces[at])
            work.codecs[at], _, _, work.crcs[at] = entries[at]
            total += stored.views[at].len
        rf_expect_allocations(total)
        at = 0
        cdef PyThreadState *thread
        cdef int fault
        while at < count:
            if work.codecs[at] == RAW:
                thread = release_gil(stored.views[at].len * (count - at) // 16)  # a short copy takes less than the wait
                fault = self.copy_raw_chunks(&work, &at)
                regain_gil(thread)
            else:
                fault = self.copy_compressed_chunk(&work, at, decompress)
                at += fault == INTACT
            if fault:
                raise Damage(first + at, 0, fault)

    cdef void list_numbers(self, int64_t *numbers) noexcept:
        """Fill in the number of each chunk that is touched. It widens the list axis by axis, from its end."""
        cdef int64_t at, part, count = 1
        cdef const Axis *axis
        cdef int number
        numbers[0] = 0
        for number in range(self.ndim):
            axis = &self.axes[number]
            for at in range(count - 1, -1, -1):
                for part in range(axis.part_count - 1, -1, -1):
                    numbers[at * axis.part_count + part] = numbers[at] * axis.chunk_count + axis.parts[part].chunk
            count *= axis.part_count

    cdef void find_box(self, int64_t at, Box *box) noexcept nogil:
        """Work out the copy for the touched chunk number `at`. The box has its innermost axis first."""
        cdef int64_t from_stride = self.itemsize, to_stride = self.itemsize
        cdef const Axis *axis
        cdef const AxisPart *part
        cdef int number
        box.ndim, box.run, box.start, box.end, box.place = 0, self.itemsize, 0, self.itemsize, 0
        for number in range(self.ndim - 1, -1, -1):
            axis = &self.axes[number]
            part = &axis.parts[at % axis.part_count]
            at //= axis.part_count
            box.start += part.first * from_stride
            box.end += (part.first + (part.count - 1) * axis.step) * from_stride
            box.place += part.place * to_stride
            if box.ndim == 0 and box.run == axis.step * from_stride == to_stride:
                box.run *= part.count
            elif part.count > 1:
                box.counts[box.ndim] = part.count
                box.from_strides[box.ndim], box.to_strides[box.ndim] = axis.step * from_stride, to_stride
                box.ndim += 1
            from_stride *= part.extent
            to_stride *= axis.count
        box.size = from_stride

    cdef int copy_raw_chunks(self, Gathering *work, Py_ssize_t *at) noexcept nogil:
        """Copy chunks from `at` on, up to a compressed one. Return INTACT, or the fault of the chunk `at`."""
        cdef Box box
        cdef const uint8_t *stored
        cdef uint8_t *copy
        cdef uint64_t before
        cdef uint32_t state
        cdef rf_upcoming next
        while at[0] < work.count and work.codecs[at[0]] == RAW:
            self.find_box(work.first + at[0], &box)
            if work.stored[at[0]].len != box.size:
                return SIZE
            stored, before = <const uint8_t *>work.stored[at[0]].buf, rf_nanoseconds()
            # What lies before and after the items is only checked. Those are checked as they are copied.
            copy = work.result + box.place if box.ndim == 0 else work.scratch
            state = rf_crc_best(~(<uint32_t>0), NULL, stored, box.start)
            state = rf_crc_best(state, copy, stored + box.start, box.end - box.start)
            if <uint32_t>~rf_crc_best(state, NULL, stored + box.end, box.size - box.end) != work.crcs[at[0]]:
                return CHECKSUM
            read_ahead_if_slow(work, at[0], before)
            if self.is_bool and has_other_than_bools(stored, box.size):
                return CONTENT
            if box.ndim:
                next = upcoming_chunk(work, at[0] + 1)
                copy_box(&box, work.result + box.place, copy, box.ndim - 1, &next)
            at[0] += 1
        return INTACT

    cdef int copy_compressed_chunk(self, Gathering *work, Py_ssize_t at, decompress) except -1:
        """Check, decompress and copy one chunk. Return INTACT or its fault."""
        cdef Box box
        cdef Py_ssize_t size = work.stored[at].len
        self.find_box(work.first + at, &box)
        if work.codecs[at] != ZSTD and work.codecs[at] != ZSTD_PLANES:
            return CODEC
        if <double>box.size > <double>size * ZSTD_RATIO:
            return SIZE
        cdef cnp.ndarray frame = new_vector(UINT8, 4 + size)
        cdef uint8_t *to = bytes_of(frame)
        cdef uint64_t before = rf_nanoseconds()
        rf_store(to, ZSTD_MAGIC, 4)
        cdef PyThreadState *thread = release_gil(size // 16)  # decompressing releases it too, and each costs a wait
        cdef uint32_t crc = rf_copy_crc(to + 4, <const uint8_t *>work.stored[at].buf, size)
        read_ahead_if_slow(work, at, before)
        regain_gil(thread)
        if crc != work.crcs[at]:
            return CHECKSUM
        decompressed = decompress(frame, box.size)
        if type(decompressed) is not bytes or PyBytes_GET_SIZE(decompressed) != box.size:
            return FRAME
        cdef const uint8_t *content = <const uint8_t *>PyBytes_AS_STRING(decompressed)
        if self.is_bool and has_other_than_bools(content, box.size):
            return CONTENT
        thread = release_gil(box.size // 16)
        if work.codecs[at] == ZSTD_PLANES:
            rf_join_planes(work.scratch, content, box.size // self.itemsize, self.itemsize)
            content = work.scratch
        cdef rf_upcoming next = upcoming_chunk(work, at + 1)
        copy_box(&box, work.result + box.place, content + box.start, box.ndim - 1, &next)
        regain_gil(thread)
        return INTACT


cdef struct Gathering:
    # What one call of `gather` knows of its chunks.
    uint8_t *result
    uint8_t *scratch  # has room for any one chunk's content
    const Py_buffer *stored
    int64_t *codecs
    int64_t *crcs
    Py_ssize_t first, count
    Range *ranges  # room for one for each chunk, or NULL once readahead has been requested


cdef int split_axis(Axis *axis, int64_t size, int64_t chunk, int64_t start, int64_t step, int64_t count) except -1:
    """Fill in an axis with the parts that the bounds between chunks cut a range into."""
    cdef int64_t done = 0, index
    cdef AxisPart *part
    axis.step, axis.count, axis.chunk_count = step, count, (size + chunk - 1) // chunk
    axis.parts = <AxisPart *>allocate(min(count, (count - 1) * step // chunk + 2), sizeof(AxisPart))
    while done < count:
        part, index = &axis.parts[axis.part_count], start + done * step
        part.chunk, part.first, part.place = index // chunk, index % chunk, done
        part.extent = min(chunk, size - part.chunk * chunk)
        part.count = min(count - done, (part.extent - 1 - part.first) // step + 1)
        done += part.count
        axis.part_count += 1


cdef void read_ahead_if_slow(Gathering *work, Py_ssize_t at, uint64_t before) noexcept nogil:
    """Request readahead for the chunks after one that was slow to copy, as they are probably not in the page cache."""
    cdef Py_ssize_t later
    if work.ranges == NULL or rf_nanoseconds() - before <= SLOW_NANOSECONDS + <uint64_t>work.stored[at].len // 2:
        return
    for later in range(at + 1, work.count):
        work.ranges[later] = Range(-1, <size_t>work.stored[later].buf, work.stored[later].len, NULL)
    readahead(work.ranges + at + 1, work.count - at - 1)
    work.ranges = NULL


cdef inline rf_upcoming upcoming_chunk(const Gathering *work, Py_ssize_t at) noexcept nogil:
    if at < work.count:
        return rf_upcoming(<const uint8_t *>work.stored[at].buf, work.stored[at].len)
    return rf_upcoming(NULL, 0)


cdef inline bint has_other_than_bools(const uint8_t *content, int64_t size) noexcept nogil:
    cdef uint8_t bits = 0
    cdef int64_t at
    for at in range(size):
        bits |= content[at]
    return bits > 1


cdef void copy_box(const Box *box, uint8_t *to, const uint8_t *source, int axis, rf_upcoming *next) noexcept nogil:
    """Copy the runs of a box along one axis and all that lie within it.

    Memory would be idle meanwhile, so each run prefetches a little more of `next`.
    """
    if axis < 0:
        memcpy(to, source, box.run)
        return
    cdef int64_t at, run = box.run, count = box.counts[axis]
    cdef int64_t to_stride = box.to_strides[axis], from_stride = box.from_strides[axis]
    if axis > 0:
        for at in range(count):
            copy_box(box, to + at * to_stride, source + at * from_stride, axis - 1, next)
        return
    cdef const uint8_t *ahead = next.data
    cdef int64_t lines = min(count, <int64_t>(next.size // 64))
    for at in range(count):
        if at < lines:
            rf_prefetch(ahead + 64 * at)
        copy_run(to + at * to_stride, source + at * from_stride, run)
    next[0] = rf_upcoming(ahead + 64 * lines, next.size - 64 * lines)


cdef inline void copy_run(uint8_t *to, const uint8_t *source, int64_t size) noexcept nogil:
    """Copy a few bytes as two moves of a fixed size, which may overlap. A call of `memcpy` would take longer."""
    if size > 64:
        memcpy(to, source, size)
    elif size >= 32:
        copy_ends(to, source, size, 32)
    elif size >= 16:
        copy_ends(to, source, size, 16)
    elif size >= 8:
        copy_ends(to, source, size, 8)
    elif size >= 4:
        copy_ends(to, source, size, 4)
    elif size >= 2:
        copy_ends(to, source, size, 2)
    else:
        to[0] = source[0]


cdef inline void copy_ends(uint8_t *to, const uint8_t *source, int64_t size, int64_t end_size) noexcept nogil:
    memcpy(to, source, end_size)
    memcpy(to + size - end_size, source + size - end_size, end_size)
