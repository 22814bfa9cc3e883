# Parts of files, and telling the system of many at once so that a disk works on them side by side.
# That costs more than a read from the page cache, so it is done only while reads are seen to be slow.

cdef enum:
    SLOW_NANOSECONDS = 40_000  # less than any disk takes, and far more than memory
    GAP_BYTES = 16 << 10  # quicker to read than to skip with a second request
    REQUEST_BYTES = 128 << 10  # Linux may ignore what lies beyond this in one announcement
    ANNOUNCED_BYTES = 1 << 20  # of one range: for the rest, the system's own reading ahead is right

cdef struct Range:
    int descriptor  # or -1 for mapped memory, where `start` is an address
    uint64_t start
    uint64_t size
    uint8_t *to


cdef int compare_starts(const void *first, const void *second) noexcept nogil:
    cdef uint64_t one = (<const Range *>first).start, other = (<const Range *>second).start
    return (one > other) - (one < other)


cdef void announce(const Range *ranges, Py_ssize_t count) noexcept nogil:
    """The ranges of a file must follow each other in order."""
    cdef Py_ssize_t at = 0
    cdef int descriptor
    cdef uint64_t start, end
    while at < count:
        descriptor, start, end = ranges[at].descriptor, ranges[at].start, ranges[at].start
        while at < count and ranges[at].descriptor == descriptor and start <= ranges[at].start <= end + GAP_BYTES:
            end = max(end, ranges[at].start + min(ranges[at].size, <uint64_t>ANNOUNCED_BYTES))
            at += 1
        while start < end:
            rf_announce(descriptor, start, min(end - start, <uint64_t>REQUEST_BYTES))
            start += REQUEST_BYTES


cdef void await_mapped(const Range *ranges, Py_ssize_t count) noexcept nogil:
    """In the order announced, so that the pages which have come are mapped while the disk works on the rest."""
    cdef Py_ssize_t at
    cdef uint64_t address, end
    for at in range(count):
        address, end = ranges[at].start, ranges[at].start + min(ranges[at].size, <uint64_t>ANNOUNCED_BYTES)
        while address < end:
            rf_touch(<const uint8_t *><size_t>address)
            address = (address | 4095) + 1


cdef Py_ssize_t add_range(Range *ranges, Py_ssize_t count, Range new) noexcept nogil:
    """Gives the new count. A range that goes on from the last, in the file and in memory, makes one read with it."""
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
    """Whether all could be read. After the first that is slow, the rest are announced."""
    cdef Py_ssize_t at
    cdef bint watching = count > 2
    cdef uint64_t before, now = rf_nanoseconds() if watching else 0
    for at in range(count):
        if not rf_read(ranges[at].descriptor, ranges[at].to, ranges[at].start, ranges[at].size):
            return False
        if watching:
            before, now = now, rf_nanoseconds()
            if now - before > SLOW_NANOSECONDS + ranges[at].size // 2:
                announce(ranges + at + 1, count - at - 1)
                watching = False
    return True
