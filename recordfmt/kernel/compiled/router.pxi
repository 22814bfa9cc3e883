# From a row of an edited dataset to the records that it is made of.

cdef enum:
    ENTRIES_PER_RUN = 4  # at most, in a directory

cdef struct Runs:
    # A `RowMap`, with a directory that finds a number's run in constant time unless many runs lie close together.
    const int64_t *starts
    const int64_t *targets
    const int64_t *directory  # entry i has the run of the number i << shift
    Py_ssize_t count
    int shift


cdef inline int64_t target_of(const Runs *runs, int64_t number) noexcept nogil:
    cdef const int64_t *entry = runs.directory + (number >> runs.shift)
    cdef int64_t low = entry[0], left = entry[1] - low + 1, half
    while left > 2:
        half = left // 2
        low += half if runs.starts[low + half] <= number else 0
        left -= half
    low += runs.starts[low + 1] <= number  # with no branch to mispredict, whether one run is left or two
    cdef int64_t target = runs.targets[low]
    return target + (number - runs.starts[low] if target >= 0 else 0)


@cython.final
cdef class Router:
    cdef Runs *maps  # first the one to the shards' records, and then the layers
    cdef Py_ssize_t layer_count
    cdef int64_t rows
    cdef list arrays  # which `maps` point into

    def __cinit__(self, shard_records, layers):
        self.maps = <Runs *>allocate(1 + len(layers), sizeof(Runs))
        self.arrays, self.layer_count = [], len(layers)
        self.rows = self.hold(0, shard_records)
        cdef const Runs *first = &self.maps[0]
        cdef uint64_t needed = 0
        cdef Py_ssize_t run
        for run in range(first.count):
            if first.targets[run] < 0:
                raise ValueError("every row needs a shard record")
            needed = max(needed, <uint64_t>first.targets[run] + (first.starts[run + 1] - first.starts[run]))
        for number, layer in enumerate(layers, 1):
            if <uint64_t>self.hold(number, layer) < needed:
                raise ValueError("a layer does not cover the shards' records")

    def __dealloc__(self):
        PyMem_Free(self.maps)

    cdef int64_t hold(self, Py_ssize_t number, row_map) except -1:
        """Set up one map from copies of its arrays, and return how many numbers it covers."""
        cdef cnp.ndarray starts = np.array(row_map.starts, np.int64), targets = np.array(row_map.targets, np.int64)
        cdef Py_ssize_t at, run = 0, count = vector_size(targets, INT64)
        cdef const int64_t *start = integers_of(starts)
        if vector_size(starts, INT64) != count + 1 or start[0] != 0:
            raise ValueError("a map's starts must rise from 0")
        for at in range(count):
            if start[at + 1] < start[at]:
                raise ValueError("a map's starts must rise from 0")
        cdef int shift = 0
        while start[count] >> shift > ENTRIES_PER_RUN * count:
            shift += 1
        cdef cnp.ndarray directory = new_vector(INT64, (start[count] >> shift) + 2)
        for at in range(cnp.PyArray_DIM(directory, 0)):
            while run + 1 < count and <uint64_t>start[run + 1] <= min(<uint64_t>at << shift, <uint64_t>start[count] - 1):
                run += 1
            integers_of(directory)[at] = run
        self.arrays.append((starts, targets, directory))
        self.maps[number] = Runs(start, integers_of(targets), integers_of(directory), count, shift)
        return start[count]

    def route(self, cnp.ndarray rows):
        cdef Py_ssize_t at, count = vector_size(rows, INT64)
        cdef cnp.ndarray records = new_vector(INT64, count * self.layer_count + 1), bounds = new_vector(INT64, count + 1)
        cdef int64_t *bound = integers_of(bounds)
        bound[0] = 0
        for at in range(count):
            bound[at + 1] = bound[at] + self.records_of(integers_of(rows)[at], integers_of(records) + bound[at])
        return records[: bound[count]], bounds

    cdef inline Py_ssize_t records_of(self, int64_t row, int64_t *records) except -1:
        """Write a row's records, for which there must be room for one of each layer, and return their number."""
        cdef Py_ssize_t layer, count = 0
        if not 0 <= row < self.rows:
            raise IndexError(row)
        cdef int64_t shard_record = target_of(&self.maps[0], row)
        for layer in range(1, self.layer_count + 1):
            records[count] = target_of(&self.maps[layer], shard_record)
            count += records[count] >= 0
        return count
