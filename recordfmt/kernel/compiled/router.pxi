# From a row of an edited dataset to the records that it is made of.

cdef cnp.dtype WORD = np.dtype(np.uint64)

cdef enum:
    ENTRIES_PER_RUN = 4  # at most, in the directory of a `RowMap`
    ENTRIES_PER_WORD = 1  # and in that of a `SelectMap`

cdef struct Runs:
    # A `RowMap`, with a directory that finds a number's run in constant time unless many runs lie close together.
    const int64_t *starts
    const int64_t *targets
    const int64_t *directory  # entry i has the run of the number i << shift
    Py_ssize_t count
    int shift

cdef struct Map:
    # Any kind of map. In a `SelectMap` the runs are the words of the bitmap, and have no targets.
    Runs runs
    const uint64_t *words  # NULL in a `RowMap`
    const int64_t *ranks  # the set bits before each word, and last all of them
    const Map *below  # the next map of an `Overlay`, or NULL


cdef inline int64_t run_of(const Runs *runs, int64_t number) noexcept nogil:
    cdef const int64_t *entry = runs.directory + (number >> runs.shift)
    cdef int64_t low = entry[0], left = entry[1] - low + 1, half
    while left > 2:
        half = left // 2
        low += half if runs.starts[low + half] <= number else 0
        left -= half
    return low + (runs.starts[low + 1] <= number)  # with no branch to mispredict, whether one run is left or two


cdef inline int64_t target_of(const Runs *runs, int64_t number) noexcept nogil:
    cdef int64_t run = run_of(runs, number), target = runs.targets[run]
    return target + (number - runs.starts[run] if target >= 0 else 0)


cdef inline int64_t shard_record_of(const Map *own, int64_t row) noexcept nogil:
    if own.words == NULL:
        return target_of(&own.runs, row)
    cdef int64_t word = run_of(&own.runs, row)
    return 64 * word + rf_select_bit(own.words[word], <int>(row - own.ranks[word]))


cdef inline int64_t set_bit_after(const uint64_t *words, int64_t place) noexcept nogil:
    """Return the next set bit after a place if it is in the same word, and else -1."""
    cdef uint64_t later = words[place >> 6] >> (place & 63) >> 1
    return place + 1 + rf_lowest_bit(later) if later else -1


cdef inline int64_t record_in_layer(const Map *own, int64_t number) noexcept nogil:
    cdef int64_t target, is_set, rank
    cdef uint64_t word
    while True:
        if own.words == NULL:
            target = target_of(&own.runs, number)
        else:
            word = own.words[number >> 6]
            is_set = word >> (number & 63) & 1
            rank = own.ranks[number >> 6] + rf_count_bits(word & ((<uint64_t>1 << (number & 63)) - 1))
            target = target_of(&own.runs, rank * is_set) | (is_set - 1)  # again with no branch
        if own.below == NULL or target >= 0:
            return target
        own = own.below


@cython.final
cdef class Router:
    cdef Map *maps  # the one to the shards' records, then the top one of each layer, and then those below them
    cdef Py_ssize_t layer_count
    cdef int64_t rows
    cdef list arrays  # which `maps` point into

    def __cinit__(self, shard_records, layers):
        cdef list stacks = [list(getattr(layer, "maps", [layer])) for layer in layers]
        if not all(stacks):
            raise ValueError("an overlay needs a map")
        self.maps = <Map *>allocate(1 + sum(map(len, stacks)), sizeof(Map))
        self.arrays, self.layer_count = [], len(stacks)
        cdef uint64_t needed = self.hold_shard_records(&self.maps[0], shard_records)
        cdef Py_ssize_t number, depth, unused = 1 + self.layer_count
        cdef Map *own
        for number in range(self.layer_count):
            own = &self.maps[1 + number]
            for depth in range(len(stacks[number])):
                if depth:
                    own.below = &self.maps[unused]
                    own = &self.maps[unused]
                    unused += 1
                if <uint64_t>self.hold_layer(own, stacks[number][depth]) < needed:
                    raise ValueError("a layer does not cover the shards' records")

    def __dealloc__(self):
        PyMem_Free(self.maps)

    cdef object hold_shard_records(self, Map *own, row_map):
        """Set up the map from rows to shard records, and return how many of those the layers must cover."""
        cdef Py_ssize_t run, count
        cdef uint64_t needed = 0
        if hasattr(row_map, "words"):
            count = self.hold_words(own, row_map.words)
            self.rows = own.ranks[count]
            self.hold_directory(&own.runs, own.ranks, count, ENTRIES_PER_WORD)
            return 64 * (count - 1) + int(own.words[count - 1]).bit_length() if self.rows else 0
        self.rows = self.hold_runs(&own.runs, row_map)
        for run in range(own.runs.count):
            if own.runs.targets[run] < 0:
                raise ValueError("every row needs a shard record")
            needed = max(needed, <uint64_t>own.runs.targets[run] + (own.runs.starts[run + 1] - own.runs.starts[run]))
        return needed

    cdef int64_t hold_layer(self, Map *own, row_map) except -1:
        """Set up one map of a layer, and return how many numbers it covers."""
        if not hasattr(row_map, "words"):
            return self.hold_runs(&own.runs, row_map)
        cdef Py_ssize_t count = self.hold_words(own, row_map.words, False)
        if self.hold_runs(&own.runs, row_map.by_rank) < max(own.ranks[count], 1):
            raise ValueError("a bitmap needs a set bit, and a target for each")
        return 64 * count

    cdef Py_ssize_t hold_words(self, Map *own, cnp.ndarray words, bint trims=True) except -1:
        """Keep a bitmap, which must not change, and return its number of words. `trims` drops the zeros at its end."""
        cdef Py_ssize_t at, count = vector_size(words, WORD)
        own.words = <const uint64_t *>cnp.PyArray_DATA(words)
        while trims and count and not own.words[count - 1]:
            count -= 1
        cdef cnp.ndarray ranks = new_vector(INT64, count + 1)
        cdef int64_t *rank = integers_of(ranks)
        rank[0] = 0
        for at in range(count):
            rank[at + 1] = rank[at] + rf_count_bits(own.words[at])
        self.arrays.append((words, ranks))
        own.ranks = rank
        return count

    cdef int64_t hold_runs(self, Runs *runs, row_map) except -1:
        """Set up a `RowMap` from copies of its arrays, and return how many numbers it covers."""
        cdef cnp.ndarray starts = np.array(row_map.starts, np.int64), targets = np.array(row_map.targets, np.int64)
        cdef Py_ssize_t at, count = vector_size(targets, INT64)
        cdef const int64_t *start = integers_of(starts)
        if vector_size(starts, INT64) != count + 1 or start[0] != 0:
            raise ValueError("a map's starts must rise from 0")
        for at in range(count):
            if start[at + 1] < start[at]:
                raise ValueError("a map's starts must rise from 0")
        self.arrays.append((starts, targets))
        runs.targets = integers_of(targets)
        self.hold_directory(runs, start, count, ENTRIES_PER_RUN)
        return start[count]

    cdef int hold_directory(self, Runs *runs, const int64_t *start, Py_ssize_t count, int entries_each) except -1:
        cdef Py_ssize_t at, run = 0
        cdef int shift = 0
        while start[count] >> shift > entries_each * count:
            shift += 1
        cdef cnp.ndarray directory = new_vector(INT64, (start[count] >> shift) + 2)
        for at in range(cnp.PyArray_DIM(directory, 0)):
            while run + 1 < count and <uint64_t>start[run + 1] <= min(<uint64_t>at << shift, <uint64_t>start[count] - 1):
                run += 1
            integers_of(directory)[at] = run
        self.arrays.append(directory)
        runs.starts, runs.directory, runs.count, runs.shift = start, integers_of(directory), count, shift
        return 0

    def route(self, cnp.ndarray rows):
        cdef Py_ssize_t at, count = vector_size(rows, INT64)
        cdef cnp.ndarray records = new_vector(INT64, count * self.layer_count + 1), bounds = new_vector(INT64, count + 1)
        cdef int64_t *bound = integers_of(bounds)
        cdef const int64_t *row = integers_of(rows)
        cdef const uint64_t *words = self.maps[0].words
        cdef int64_t shard_record = -1
        bound[0] = 0
        for at in range(count):
            if not 0 <= row[at] < self.rows:
                raise IndexError(row[at])
            # For rows in order, stepping to the next set bit is quicker than selecting it.
            shard_record = set_bit_after(words, shard_record) if words != NULL and at and row[at] == row[at - 1] + 1 else -1
            if shard_record < 0:
                shard_record = shard_record_of(&self.maps[0], row[at])
            bound[at + 1] = bound[at] + self.records_over(shard_record, integers_of(records) + bound[at])
        return records[: bound[count]], bounds

    cdef inline Py_ssize_t records_of(self, int64_t row, int64_t *records) except -1:
        """Write a row's records, for which there must be room for one of each layer, and return their number."""
        if not 0 <= row < self.rows:
            raise IndexError(row)
        return self.records_over(shard_record_of(&self.maps[0], row), records)

    cdef inline Py_ssize_t records_over(self, int64_t shard_record, int64_t *records) noexcept:
        cdef Py_ssize_t layer, count = 0
        for layer in range(1, self.layer_count + 1):
            records[count] = record_in_layer(&self.maps[layer], shard_record)
            count += records[count] >= 0
        return count
