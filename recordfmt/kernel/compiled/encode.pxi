# Encoding values as records.

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

include "given.pxi"


@cython.final
cdef class Encoder(Layout):
    cdef list converters, scalar_types
    cdef bytes direct
    cdef Given *given
    cdef Block *blocks
    cdef ItemType *item_types
    cdef bint busy
    cdef cnp.ndarray buffer, bounds
    cdef readonly Py_ssize_t rows, size, reached
    cdef public Py_ssize_t row_limit, size_limit

    def __cinit__(self, slots, converters, direct, bint rounding=False):
        self.converters, self.direct = list(converters), bytes(direct)
        if not self.count == len(self.converters) == len(self.direct):
            raise ValueError("every slot needs a converter")
        # float8_e5m2 has the kind "f", but NumPy gives the C value only of its own scalars.
        self.scalar_types = [
            dtype.type if dtype.kind in "iuf" and dtype.isbuiltin != 2 else None for dtype in self.dtypes
        ]
        self.given = <Given *>allocate(self.count, sizeof(Given))
        self.blocks = <Block *>allocate(self.count, sizeof(Block))
        self.item_types = <ItemType *>allocate(self.count, sizeof(ItemType))
        for position in range(self.count):
            self.item_types[position] = item_type_of(self.dtypes[position], rounding)
        self.buffer, self.bounds = new_vector(UINT8, 0), np.zeros(1024, np.int64)
        self.row_limit = self.size_limit = 1 << 62

    def __dealloc__(self):
        PyMem_Free(self.given)
        PyMem_Free(self.blocks)
        PyMem_Free(self.item_types)

    def add_record(self, dict record not None):
        cdef Py_ssize_t position
        cdef PyObject *value
        if len(record) != self.count:
            return None
        values = PyTuple_New(self.count)
        for position in range(self.count):
            value = PyDict_GetItemWithError(record, self.names[position])
            if value == NULL:
                return None
            Py_INCREF(<object>value)  # the tuple takes this reference over
            PyTuple_SET_ITEM(values, position, <object>value)
        return self.add(values)

    cpdef bint add(self, tuple values) except -1:
        if len(values) != self.count:
            raise ValueError("every slot needs a value")
        cdef list held = None
        cdef Py_ssize_t position
        self.check_idle()
        self.busy = True
        try:
            for position in range(self.count):
                if not self.take_directly(position, values[position]):
                    held = self.convert(position, values[position], held)
            self.append()
        finally:
            self.busy = False
        return self.rows >= self.row_limit or self.size >= self.size_limit

    def extend(self, tuple columns not None, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t size):
        return self.encode_rows(columns, start, stop, size, True)

    def check(self, tuple columns not None, Py_ssize_t start, Py_ssize_t stop):
        self.encode_rows(columns, start, stop, 0, False)

    def contents(self, cnp.ndarray buffer, cnp.ndarray starts, Py_ssize_t position, size_t planes):
        cdef Py_ssize_t at, rows = vector_size(starts, INT64)
        cdef cnp.ndarray joined = new_vector(UINT8, vector_size(buffer, UINT8)), bounds = np.zeros(rows + 1, np.int64)
        cdef uint64_t size = 0
        cdef const Given *given
        self.check_idle()
        if not 0 <= position < self.count or planes < 1:
            raise IndexError(position)
        given = &self.given[position]
        for at in range(rows):
            take_record(self, buffer, integers_of(starts)[at], self.given)
            if given.codec == RAW:
                if given.stored % planes or given.stored > cnp.PyArray_DIM(joined, 0) - size:
                    raise ValueError("no record there")
                split_planes(bytes_of(joined) + size, given.data, given.stored, planes)
                size += given.stored
            integers_of(bounds)[at + 1] = size
        return joined[:size], bounds

    def add_compressed(self, cnp.ndarray buffer, cnp.ndarray starts, compressed):
        cdef Py_ssize_t at, position
        cdef list held, fields = list(compressed)
        cdef Py_buffer *frame
        cdef Given *given
        vector_size(buffer, UINT8)
        self.check_idle()
        self.busy = True
        try:
            for at in range(vector_size(starts, INT64)):
                take_record(self, buffer, integers_of(starts)[at], self.given)
                held = []
                for position, codec, frames in fields:
                    if not 0 <= position < self.count:
                        raise IndexError(position)
                    view = PyMemoryView_GetContiguous(frames[at], PyBUF_READ, b"C")
                    held.append(view)
                    frame, given = PyMemoryView_GET_BUFFER(view), &self.given[position]
                    if given.codec == RAW and 4 <= frame.len < <Py_ssize_t>given.stored + 4:
                        given.codec, given.data, given.stored = <uint8_t>codec, <uint8_t *>frame.buf + 4, frame.len - 4
                self.append()
        finally:
            self.busy = False

    def truncate(self, Py_ssize_t rows):
        self.check_idle()
        if not 0 <= rows <= self.rows:
            raise IndexError(rows)
        self.rows, self.size = rows, integers_of(self.bounds)[rows]

    def drain(self):
        self.check_idle()
        drained = self.buffer[: self.size], self.bounds[: self.rows + 1].copy()
        self.buffer, self.rows, self.size = new_vector(UINT8, 0), 0, 0
        return drained

    def stamp(self, cnp.ndarray buffer, cnp.ndarray starts, uint32_t first_row):
        cdef Py_ssize_t at
        cdef int64_t start
        cdef size_t checked
        vector_size(buffer, UINT8)
        if not cnp.PyArray_ISWRITEABLE(buffer):
            raise TypeError("the buffer is read-only")
        for at in range(vector_size(starts, INT64)):
            start = integers_of(starts)[at]
            checked = head_size(self, width_at(self, buffer, start)) - 4
            rf_store(bytes_of(buffer) + start + 4, first_row + at, 4)
            rf_store(bytes_of(buffer) + start + checked, rf_crc(bytes_of(buffer) + start, checked), 4)

    cdef inline int check_idle(self) except -1:
        if self.busy:
            raise RuntimeError("the encoder is in the middle of a record")

    cdef Py_ssize_t encode_rows(
        self, tuple columns, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t size, bint keep
    ) except -1:
        """Do the work of `extend` or, without `keep`, of `check`."""
        cdef list held
        cdef Py_ssize_t position, row
        if len(columns) != self.count:
            raise ValueError("every slot needs a column")
        if not 0 <= start <= stop:
            raise IndexError(start)
        self.check_idle()
        self.busy = True
        try:
            for position in range(self.count):
                if type(columns[position]) is not tuple:
                    open_block(&self.blocks[position], columns[position], self.dtypes[position], stop)
                elif len(<tuple>columns[position]) < stop:
                    raise IndexError(stop)
            for row in range(start, stop):
                if keep and self.size >= size:
                    return row
                self.reached, held = row, None
                for position in range(self.count):
                    column = columns[position]
                    if type(column) is tuple:
                        if not self.take_directly(position, (<tuple>column)[row]):
                            held = self.convert(position, (<tuple>column)[row], held)
                    elif not take_row(&self.fields[position], &self.blocks[position], row, &self.given[position]):
                        held = self.convert(position, contract.value_at(column, row), held)
                if keep:
                    self.append()
            return stop
        finally:
            self.busy = False

    cdef list convert(self, Py_ssize_t position, value, list held):
        """Take a value that must be converted. Return `held`, which keeps one record's converted values alive."""
        if held is None:
            held = []
        owner = self.take_lists(position, value)
        held.append(self.take_converted(position, self.converters[position](value)) if owner is None else owner)
        return held

    cdef cnp.ndarray take_lists(self, Py_ssize_t position, value):
        """Take plain lists of numbers, and return the array that owns their copy, or None if they need the converter."""
        cdef const Field *field = &self.fields[position]
        cdef Given *given = &self.given[position]
        if field.kind != ARRAY or not PyBytes_AS_STRING(self.direct)[position]:
            return None
        cdef cnp.ndarray array = copied_array(value, self.dtypes[position], self.item_types[position])
        if array is None or not take_shape(field, <const int64_t *>cnp.PyArray_DIMS(array), array.ndim, given):
            return None
        given.codec, given.data = RAW, bytes_of(array)
        return array

    cdef bint take_directly(self, Py_ssize_t position, value) except -1:
        """Take a value that has the field's type already. Return False if it needs the converter."""
        cdef const Field *field = &self.fields[position]
        cdef Given *given = &self.given[position]
        if value is None:
            return take_null(field, given)
        if not PyBytes_AS_STRING(self.direct)[position]:
            return False
        given.codec = RAW
        if field.kind == SCALAR:
            if type(value) is self.scalar_types[position]:
                cnp.PyArray_ScalarAsCtype(value, given.item)
                return True
            return take_number(field, value, given)
        if field.kind == ARRAY:
            return type(value) is cnp.ndarray and take_array(field, <cnp.dtype>self.dtypes[position], value, given)
        if field.kind == BYTES and field.extents == 1 and type(value) is bytes:
            given.data, given.stored = <const uint8_t *>PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value)
        elif field.kind == TEXT and field.extents == 2 and type(value) is str and PyUnicode_IS_ASCII(value):
            given.data, given.stored = <const uint8_t *>PyUnicode_DATA(value), len(<str>value)
        else:
            return False
        given.extents[0] = given.extents[1] = given.stored
        return given.stored <= VALUE_BYTES

    cdef object take_converted(self, Py_ssize_t position, value):
        """Take a converter's result, and return the object that owns its bytes."""
        cdef const Field *field = &self.fields[position]
        cdef Given *given = &self.given[position]
        cdef int number
        if value is None:
            if field.null_bit < 0:
                raise ValueError("a null for a field that is not nullable")
            given.codec = NULL_VALUE
        elif field.kind == SCALAR:
            if <size_t>len(<bytes?>value) != field.itemsize:
                raise ValueError("a scalar of the wrong size")
            given.codec = RAW
            memcpy(given.item, PyBytes_AS_STRING(value), field.itemsize)
        else:
            codec, data, extents = value
            if len(extents) != field.extents:
                raise ValueError("the wrong number of extents")
            given.codec = <uint8_t>codec
            for number in range(field.extents):
                given.extents[number] = extents[number]
            value = PyMemoryView_GetContiguous(data, PyBUF_READ, b"C")
            given.data = <const uint8_t *>PyMemoryView_GET_BUFFER(value).buf
            given.stored = PyMemoryView_GET_BUFFER(value).len
        return value

    cdef int append(self) except -1:
        """Append the values that were taken as a record, with the narrowest head that holds its lengths."""
        cdef uint64_t body = 0, widest = 0
        cdef Py_ssize_t position
        cdef int number
        for position in range(self.count):
            if self.fields[position].kind != SCALAR and self.given[position].codec != NULL_VALUE:
                body += self.given[position].stored
                for number in range(self.fields[position].extents):
                    widest = max(widest, self.given[position].extents[number])
        cdef size_t width = 2
        while width < 8 and max(widest, head_size(self, width) + body) >> 8 * width:
            width *= 2
        cdef uint64_t length = head_size(self, width) + body
        self.reserve(length)
        cdef uint8_t *record = bytes_of(self.buffer) + self.size
        cdef PyThreadState *thread = release_gil(body)
        self.lay_out(record, width, length)
        regain_gil(thread)
        self.size += length
        self.rows += 1
        integers_of(self.bounds)[self.rows] = self.size

    cdef int reserve(self, uint64_t length) except -1:
        cdef cnp.ndarray larger
        cdef Py_ssize_t needed = self.size + length
        if needed > cnp.PyArray_DIM(self.buffer, 0):
            # Untouched pages cost nothing, so take at once what the limit is likely to allow.
            larger = new_vector(UINT8, max(needed + self.size, min(self.size_limit, 1 << 22) + (1 << 18)))
            memcpy(bytes_of(larger), bytes_of(self.buffer), self.size)
            self.buffer = larger
        if self.rows + 2 > cnp.PyArray_DIM(self.bounds, 0):
            self.bounds = np.concatenate([self.bounds, self.bounds])

    cdef void lay_out(self, uint8_t *record, size_t width, uint64_t length) noexcept nogil:
        cdef uint8_t *body = record + head_size(self, width)
        cdef uint8_t *at
        cdef const Field *field
        cdef const Given *given
        cdef Py_ssize_t position
        cdef int number
        cdef uint32_t crc
        memset(record, 0, body - record)
        rf_store(record, SYNC | width << 24, 4)
        rf_store(record + 8, length, width)
        for position in range(self.count):
            field, given = &self.fields[position], &self.given[position]
            at = record + place(field, width)
            if given.codec == NULL_VALUE:
                record[8 + width + (field.null_bit >> 3)] |= 1 << (field.null_bit & 7)
            elif field.kind == SCALAR:
                rf_copy_item(at, given.item, field.itemsize)
            else:
                at[0] = given.codec
                rf_store(at + 1, given.stored, width)
                for number in range(field.extents):
                    rf_store(at + 1 + (1 + number) * width, given.extents[number], width)
                crc = rf_copy_crc(body, given.data, given.stored)
                if given.codec == CHUNKED and given.stored >= 4:  # whose checksum is that of its directory
                    crc = rf_crc(body, min(<uint64_t>rf_load32(body), given.stored))
                rf_store(at + 1 + (1 + field.extents) * width, crc, 4)
                body += given.stored
