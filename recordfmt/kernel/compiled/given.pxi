# Taking users' values for a record without calling Python. A `take_` function fills in a `Given`, or returns False
# if the value needs its converter.

cdef struct Given:
    int codec
    const uint8_t *data
    uint64_t stored
    uint64_t item[2]  # a scalar
    uint64_t extents[DIMENSIONS]

cdef struct Block:
    # The arrays of a `Column`, as pointers. With no offsets, every row has the first shape.
    const uint8_t *data
    const int64_t *offsets
    const int64_t *shapes
    const uint8_t *nulls
    int64_t items
    int ndim


cdef bint take_number(const Field *field, value, Given *given) except -1:
    cdef int overflow, bits = 8 * field.itemsize
    cdef int64_t number
    cdef double wide
    cdef float narrow
    if type(value) is int and (field.letter == c"i" or field.letter == c"u"):
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        given.item[0] = number
        if field.letter == c"u":
            return not overflow and number >= 0 and (bits == 64 or number >> bits == 0)
        return not overflow and -1 <= number >> (bits - 1) <= 0
    if type(value) is float and field.letter == c"f":
        wide = PyFloat_AS_DOUBLE(value)
        if bits == 64:
            memcpy(given.item, &wide, 8)
            return True
        if bits == 32 and fabs(wide) <= FLT_MAX:
            narrow = <float>wide
            memcpy(given.item, &narrow, 4)
            return True
    if type(value) is bool and field.letter == c"b":
        given.item[0] = value is True
        return True
    return False


cdef inline bint take_shape(const Field *field, const int64_t *shape, int ndim, Given *given) noexcept:
    cdef int axis, number = 0
    cdef uint64_t stored = field.unit
    cdef double room = field.room  # an empty array's other dimensions have a limit too
    if ndim != field.ndim or field.extents != field.varying:
        return False
    for axis in range(ndim):
        if field.shape[axis] < 0 and shape[axis] >= 0:
            given.extents[number] = shape[axis]
            stored *= given.extents[number]
            room *= given.extents[number] or 1
            number += 1
        elif field.shape[axis] < 0 or field.shape[axis] != shape[axis]:
            return False
    given.stored = stored
    return room <= VALUE_BYTES


cdef bint take_array(const Field *field, cnp.dtype dtype, cnp.ndarray array, Given *given) noexcept:
    given.data = bytes_of(array)
    return (
        cnp.PyArray_IS_C_CONTIGUOUS(array)
        and cnp.PyArray_EquivTypes(array.descr, dtype)
        and field.letter != c"b"  # a view may hold bytes other than 0 and 1
        and take_shape(field, <const int64_t *>cnp.PyArray_DIMS(array), cnp.PyArray_NDIM(array), given)
    )


cdef inline bint take_null(const Field *field, Given *given) noexcept:
    given.codec = NULL_VALUE
    return field.null_bit >= 0


cdef inline bint take_row(const Field *field, const Block *block, Py_ssize_t row, Given *given) noexcept:
    cdef int64_t start, end
    if block.nulls != NULL and block.nulls[row]:
        return take_null(field, given)
    if not take_shape(field, block.shapes + (0 if block.offsets == NULL else row * block.ndim), block.ndim, given):
        return False
    if block.offsets == NULL:
        given.data = block.data + row * given.stored
    else:
        start, end = block.offsets[row], block.offsets[row + 1]
        if not 0 <= start <= end <= block.items or <uint64_t>(end - start) * field.itemsize != given.stored:
            return False
        given.data = block.data + start * field.itemsize
    if field.kind == SCALAR:
        rf_copy_item(<uint8_t *>given.item, given.data, field.itemsize)
    given.codec = RAW
    return True


cdef int open_block(Block *block, column, cnp.dtype dtype, Py_ssize_t rows) except -1:
    """Check once that `take_row` stays within the column's arrays, for that many rows."""
    cdef cnp.ndarray values, offsets, shapes, nulls
    values, offsets, shapes, nulls = column
    if values is None or not cnp.PyArray_IS_C_CONTIGUOUS(values) or not cnp.PyArray_EquivTypes(values.descr, dtype):
        raise TypeError(f"expected contiguous values of {dtype}")
    block.data, block.items = bytes_of(values), cnp.PyArray_SIZE(values)
    block.offsets, block.nulls = NULL, NULL
    if nulls is not None:
        if vector_size(nulls, BOOL) < rows:
            raise IndexError(rows)
        block.nulls = bytes_of(nulls)
    if offsets is None:
        if cnp.PyArray_NDIM(values) < 1 or cnp.PyArray_DIM(values, 0) < rows:
            raise IndexError(rows)
        block.shapes, block.ndim = <const int64_t *>cnp.PyArray_DIMS(values) + 1, cnp.PyArray_NDIM(values) - 1
        return 0
    if shapes is None or cnp.PyArray_NDIM(shapes) != 2 or not cnp.PyArray_ISCARRAY_RO(shapes) or shapes.descr != INT64:
        raise TypeError("expected a contiguous table of shapes")
    if vector_size(offsets, INT64) <= rows or cnp.PyArray_DIM(shapes, 0) < rows:
        raise IndexError(rows)
    block.offsets, block.shapes, block.ndim = integers_of(offsets), integers_of(shapes), cnp.PyArray_DIM(shapes, 1)


cdef int take_record(Layout layout, cnp.ndarray buffer, int64_t start, Given *values) except -1:
    """Fill in all the values of a record that an encoder made."""
    cdef size_t width = width_at(layout, buffer, start)
    cdef const uint8_t *record = bytes_of(buffer) + start
    cdef const uint8_t *at
    cdef uint64_t used = head_size(layout, width), available = cnp.PyArray_DIM(buffer, 0) - start
    cdef const Field *field
    cdef Given *given
    cdef Py_ssize_t position
    cdef int number
    for position in range(layout.count):
        field, given = &layout.fields[position], &values[position]
        at = record + place(field, width)
        given.codec, given.data, given.stored = RAW, record + used, 0
        if field.null_bit >= 0 and record[8 + width + (field.null_bit >> 3)] >> (field.null_bit & 7) & 1:
            given.codec = NULL_VALUE
        elif field.kind == SCALAR:
            rf_copy_item(<uint8_t *>given.item, at, field.itemsize)
        else:
            given.codec, given.stored = at[0], rf_load(at + 1, width)
            for number in range(field.extents):
                given.extents[number] = rf_load(at + 1 + (1 + number) * width, width)
            if given.stored > available - used:
                raise ValueError("no record there")
            used += given.stored


cdef inline size_t width_at(Layout layout, cnp.ndarray buffer, int64_t start) except 0:
    cdef Py_ssize_t size = cnp.PyArray_DIM(buffer, 0)
    cdef size_t width = bytes_of(buffer)[start + 3] if 0 <= start <= size - 4 else 0
    if not is_width(width) or head_size(layout, width) > <size_t>(size - start):
        raise ValueError("no head there")
    return width


cdef inline void split_planes(uint8_t *to, const uint8_t *content, size_t size, size_t planes) noexcept nogil:
    cdef size_t plane, item, items = size // planes
    if planes == 1:
        memcpy(to, content, size)
        return
    for plane in range(planes):
        for item in range(items):
            to[plane * items + item] = content[item * planes + plane]
