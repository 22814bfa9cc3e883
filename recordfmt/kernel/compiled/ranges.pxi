# Reading ranges of files, and requesting readahead for many at once so that the disk works on them side by side.
# A request for readahead costs more than a read from the page cache, so it is made only after a read was slow.

cdef enum:
    SLOW_NANOSECONDS = 40_000  # less than any disk takes, and far more than memory
    GAP_BYTES = 16 << 10  # a gap up to this size is quicker to read than to skip with a second request
    REQUEST_BYTES = 128 << 10  # Linux may ignore what lies beyond this in one request for readahead
    READAHEAD_BYTES = 1 << 20  # of one range: for the rest, the system's own sequential readahead is right

cdef struct Range:
    int descriptor  # or -1 for a memory map, where `start` is an address
    uint64_t start
    uint64_t size
    uint8_t *to


cdef int compare_starts(const void *first, const void *second) noexcept nogil:
    cdef uint64_t one = (<const Range *>first).start, other = (<const Range *>second).start
    return (one > other) - (one < other)


cdef void readahead(const Range *ranges, Py_ssize_t count) noexcept nogil:
    """Request readahead for these ranges, joining near ones. The ranges of each file must be in ascending order."""
    cdef Py_ssize_t at = 0
    cdef int descriptor
    cdef uint64_t start, end
    while at < count:
        descriptor, start, end = ranges[at].descriptor, ranges[at].start, ranges[at].start
        while at < count and ranges[at].descriptor == descriptor and start <= ranges[at].start <= end + GAP_BYTES:
            end = max(end, ranges[at].start + min(ranges[at].size, <uint64_t>READAHEAD_BYTES))
            at += 1
        while start < end:
            rf_readahead(descriptor, start, min(end - start, <uint64_t>REQUEST_BYTES))
            start += REQUEST_BYTES


cdef void page_in(const Range *ranges, Py_ssize_t count) noexcept nogil:
    """Touch each page in the order requested, so that page faults are handled while the disk works on the rest."""
    cdef Py_ssize_t at
    cdef uint64_t address, end
    for at in range(count):
        address, end = ranges[at].start, ranges[at].start + min(ranges[at].size, <uint64_t>READAHEAD_BYTES)
        while address < end:
            rf_touch(<const uint8_t *><size_t>address)
            address = (address | 4095) + 1


cdef Py_ssize_t add_range(Range *ranges, Py_ssize_t count, Range new) noexcept nogil:
    """Append a range and return the new count. One that continues the last, in file and memory, is joined to it."""
    cdef Range *last
    if count:
        last = &ranges[count - 1]
        if (
            new.descriptor == last.descriptor
            and last.start <= new.start <= last.start + last.size
            and new.to == last.to + (new.start - last.start)
        ):
            last.size = max(last.size, new.start - last.start + new.size)
            return count
    ranges[count] = new
    return count + 1


cdef bint read_ranges(const Range *ranges, Py_ssize_t count) noexcept nogil:
    """Read the ranges, and return whether all could be read. After a slow one, request readahead for the rest."""
    cdef Py_ssize_t at
    cdef bint watching = count > 2
    cdef uint64_t before, now = rf_nanoseconds() if watching else 0
    for at in range(count):
        if not rf_read(ranges[at].descriptor, ranges[at].to, ranges[at].start, ranges[at].size):
            return False
        if watching:
            before, now = now, rf_nanoseconds()
            if now - before > SLOW_NANOSECONDS + ranges[at].size // 2:
                readahead(ranges + at + 1, count - at - 1)
                watching = False
    return True
