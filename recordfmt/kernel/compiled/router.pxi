# From a row of an edited dataset to the records that it is made of.

cdef struct Runs:
    # A `RowMap`, with a directory that finds a number's run in constant time unless many runs lie close together.
    const int64_t *starts
    const int64_t *targets
    const int64_t *directory  # entry i has the run of the number i << shift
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
        starts, targets = self.arrays[0][:2]
        needed = (targets + np.diff(starts)).max(initial=0)
        if targets.min(initial=0) < 0 or needed < targets.max(initial=0):
            raise ValueError("every row needs a shard record")
        for number, layer in enumerate(layers, 1):
            if self.hold(number, layer) < needed:
                raise ValueError("a layer does not cover the shards' records")

    def __dealloc__(self):
        PyMem_Free(self.maps)

    cdef int64_t hold(self, Py_ssize_t number, row_map) except -1:
        """Set up one map from copies of its arrays, and return how many numbers it covers."""
        cdef cnp.ndarray own_starts = np.array(row_map.starts, np.int64), directory
        cdef cnp.ndarray own_targets = np.array(row_map.targets, np.int64)
        cdef Py_ssize_t count = vector_size(own_targets, INT64)
        if vector_size(own_starts, INT64) != count + 1 or own_starts[0] != 0 or (np.diff(own_starts) < 0).any():
            raise ValueError("a map's starts must rise from 0")
        total = own_starts.item(count)
        shift = (total // (4 * count + 1)).bit_length()
        firsts = np.minimum(np.arange((total >> shift) + 2) << shift, total - 1)
        directory = np.searchsorted(own_starts, firsts, side="right") - 1
        self.arrays.append((own_starts, own_targets, directory))
        self.maps[number] = Runs(integers_of(own_starts), integers_of(own_targets), integers_of(directory), shift)
        return total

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
