# Making arrays of Python lists of numbers.
#
# Lists and their items are borrowed, which is safe because no Python code runs during a walk. Some may run between the
# walk that measures a value and the one that copies it, so the second checks every type and length again.

cdef extern from "compiled/floats.h":
    bint rf_to_float32(uint8_t *to, double wide, bint rounding)
    bint rf_to_float16(uint8_t *to, double wide, bint rounding)
    bint rf_to_bfloat16(uint8_t *to, double wide, bint rounding)

cdef extern from "Python.h":
    bint is_list "PyList_CheckExact"(PyObject *value)
    bint is_tuple "PyTuple_CheckExact"(PyObject *value)
    bint is_int "PyLong_CheckExact"(PyObject *value)
    bint is_float "PyFloat_CheckExact"(PyObject *value)
    bint is_bool "PyBool_Check"(PyObject *value)
    Py_ssize_t length_of "PySequence_Fast_GET_SIZE"(PyObject *sequence)
    PyObject **items_of "PySequence_Fast_ITEMS"(PyObject *sequence)
    double float_value "PyFloat_AS_DOUBLE"(PyObject *value)
    long long int_value "PyLong_AsLongLongAndOverflow"(PyObject *value, int *overflow)
    unsigned long long unsigned_value "PyLong_AsUnsignedLongLong"(PyObject *value)
    PyObject *PyErr_Occurred()
    void PyErr_Clear()
    PyObject *Py_None
    PyObject *Py_True

cdef enum:
    UNSUPPORTED, AS_INTEGER, AS_FLOAT64, AS_FLOAT32, AS_FLOAT16, AS_BFLOAT16  # a bool is an integer from 0 to 1

cdef struct ItemType:
    int form
    size_t size
    int64_t low, high  # of an integer. For uint64, `low` is 0 and `high` stands for 2^64 - 1.
    bint rounding
    void *only  # the Python type that every item must have, or NULL

cdef cnp.dtype FLOAT64 = np.dtype(np.float64)
cdef int64_t EXACT_INTEGERS = contract.EXACT_INTEGERS


cdef ItemType item_type_of(cnp.dtype dtype, bint rounding):
    cdef ItemType item = ItemType(UNSUPPORTED, dtype.itemsize, 0, 1, rounding, NULL)
    cdef int number = dtype.type_num
    if dtype.byteorder == c">":
        return item
    if number == cnp.NPY_BOOL:
        item.form = AS_INTEGER
    elif cnp.PyTypeNum_ISINTEGER(number):
        item.form, item.high = AS_INTEGER, INT64_MAX >> (64 - 8 * item.size)
        if cnp.PyTypeNum_ISSIGNED(number):
            item.low = -item.high - 1
        elif item.size < 8:
            item.high = 2 * item.high + 1
    elif number == cnp.NPY_DOUBLE:
        item.form = AS_FLOAT64
    elif number == cnp.NPY_FLOAT:
        item.form = AS_FLOAT32
    elif number == cnp.NPY_FLOAT16:
        item.form = AS_FLOAT16
    elif item.size == 2 and (<object>dtype).type.__name__ == "bfloat16":
        item.form = AS_BFLOAT16
    return item


cdef inline bint is_sequence(PyObject *value) noexcept:
    return is_list(value) or is_tuple(value)


cdef int measure(PyObject *value, cnp.npy_intp *shape, PyObject **first) noexcept:
    """Find the shape that a value's first items give it, and its first number or NULL. Return its dimensions, or 0."""
    cdef int ndim = 0
    cdef double size = 1
    while value != NULL and is_sequence(value):
        if ndim == DIMENSIONS:
            return 0
        shape[ndim] = length_of(value)
        size *= shape[ndim] or 1
        value = items_of(value)[0] if shape[ndim] else NULL
        ndim += 1
    first[0] = value
    return ndim if 8 * size <= VALUE_BYTES else 0


cdef uint8_t *copy_lists(uint8_t *to, PyObject *value, const cnp.npy_intp *shape, int ndim, ItemType *item) noexcept:
    """Copy nested lists of this shape, and return the end of the copy. Return NULL if they need the general path."""
    cdef Py_ssize_t at
    if not is_sequence(value) or length_of(value) != shape[0]:
        return NULL
    if ndim == 1:
        if item.form == AS_INTEGER:
            return copy_integers(to, items_of(value), shape[0], item[0])
        return copy_floats(to, items_of(value), shape[0], item[0])
    for at in range(shape[0]):
        to = copy_lists(to, items_of(value)[at], shape + 1, ndim - 1, item)
        if to == NULL:
            break
    return to


cdef inline bint has_other_type(PyObject *value, const ItemType *item) noexcept:
    return item.only != NULL and <void *>value.ob_type != item.only


cdef uint8_t *copy_integers(uint8_t *to, PyObject **values, Py_ssize_t count, ItemType item) noexcept:
    cdef Py_ssize_t at
    cdef PyObject *value
    cdef int64_t number
    cdef int overflow
    for at in range(count):
        value = values[at]
        if has_other_type(value, &item) or not (is_int(value) or is_bool(value)):
            return NULL
        if is_bool(value):  # with no branch on which it is, as a mask may be random
            rf_store(to, value == Py_True, item.size)
            to += item.size
            continue
        number = int_value(value, &overflow)
        if overflow > 0 and item.size == 8 and item.low == 0:
            number = <int64_t>unsigned_value(value)
            if number == -1 and PyErr_Occurred():
                PyErr_Clear()
                return NULL
        elif overflow or not item.low <= number <= item.high:
            return NULL
        rf_store(to, number, item.size)
        to += item.size
    return to


cdef uint8_t *copy_floats(uint8_t *to, PyObject **values, Py_ssize_t count, ItemType item) noexcept:
    cdef Py_ssize_t at
    cdef PyObject *value
    cdef int64_t number
    cdef int overflow
    cdef double wide
    for at in range(count):
        value = values[at]
        if is_float(value):
            wide = float_value(value)
        elif item.only == NULL and (is_int(value) or is_bool(value)):
            number = int_value(value, &overflow)
            if overflow or not -EXACT_INTEGERS <= number <= EXACT_INTEGERS:
                return NULL
            wide = number
        else:
            return NULL
        if item.form == AS_FLOAT64:
            memcpy(to, &wide, 8)
        elif not narrow_float(to, wide, item.form, item.rounding and is_float(value)):
            return NULL
        to += item.size
    return to


cdef inline bint narrow_float(uint8_t *to, double wide, int form, bint rounding) noexcept:
    if form == AS_FLOAT32:
        return rf_to_float32(to, wide, rounding)
    return rf_to_float16(to, wide, rounding) if form == AS_FLOAT16 else rf_to_bfloat16(to, wide, rounding)


cdef cnp.ndarray copied_array(value, cnp.dtype dtype, ItemType item):
    """Do the work of `array_from_lists`. With no dtype, `item` is ignored."""
    cdef cnp.npy_intp[DIMENSIONS] shape
    cdef PyObject *first
    cdef int ndim = measure(<PyObject *>value, shape, &first)
    cdef void *only
    cdef cnp.ndarray array
    if not ndim:
        return None
    if dtype is None:
        if first == NULL or not (is_int(first) or is_float(first) or is_bool(first)):
            return None
        only, dtype = first.ob_type, INT64 if is_int(first) else FLOAT64 if is_float(first) else BOOL
        item = item_type_of(dtype, False)
        item.only = only
    if item.form == UNSUPPORTED:
        return None
    try:
        array = new_array(dtype, ndim, shape, False)
    except MemoryError:  # the first items may promise far more than the others hold
        return None
    return array if copy_lists(bytes_of(array), <PyObject *>value, shape, ndim, &item) != NULL else None


def array_from_lists(value, cnp.dtype dtype=None, bint rounding=False):
    return copied_array(value, dtype, item_type_of(BOOL if dtype is None else dtype, rounding))


def column_from_lists(rows, cnp.dtype dtype not None, tuple declared not None, bint rounding):
    cdef ItemType item = item_type_of(dtype, rounding)
    cdef int ndim = len(declared) if len(declared) <= DIMENSIONS else 0, axis
    if item.form == UNSUPPORTED or not ndim or not is_sequence(<PyObject *>rows):
        return None
    cdef tuple held = tuple(rows)  # which nothing can shorten
    cdef Py_ssize_t row, count = len(held)
    cdef cnp.ndarray shapes = new_table(count, ndim), offsets = new_vector(INT64, count + 1)
    cdef cnp.ndarray nulls = new_vector(BOOL, count), values
    cdef cnp.npy_intp *table = <cnp.npy_intp *>integers_of(shapes)
    cdef int64_t *starts = integers_of(offsets)
    cdef cnp.npy_intp[DIMENSIONS] wanted
    cdef int64_t size
    for axis in range(ndim):
        wanted[axis] = declared[axis]
    starts[0] = 0
    for row in range(count):
        bytes_of(nulls)[row] = held[row] is None
        size = measure_row(<PyObject *>held[row], wanted, ndim, table + row * ndim)
        if size < 0 or starts[row] >> 56:
            return None
        starts[row + 1] = starts[row] + size
    try:
        values = new_vector(dtype, starts[count])
    except MemoryError:
        return None
    for row in range(count):
        if held[row] is not None and not copy_lists(
            bytes_of(values) + starts[row] * item.size, <PyObject *>held[row], table + row * ndim, ndim, &item
        ):
            return None
    return Column(values, offsets, shapes, nulls)


cdef int64_t measure_row(PyObject *value, const cnp.npy_intp *wanted, int ndim, cnp.npy_intp *shape) noexcept:
    """Fill in the shape of a row, and return how many numbers it has. Return -1 if the shape is not as wanted."""
    cdef cnp.npy_intp[DIMENSIONS] found
    cdef PyObject *first = NULL
    cdef int axis, own = measure(value, found, &first)
    cdef int64_t size = value != Py_None
    cdef double room = 8
    if value != Py_None and (not own or own > ndim or (own < ndim and first != NULL)):
        return -1
    for axis in range(ndim):
        shape[axis] = found[axis] if axis < own else max(wanted[axis], 0)
        room *= shape[axis] or 1
        if 0 <= wanted[axis] != shape[axis] or room > VALUE_BYTES:
            return -1
        size *= shape[axis]
    return size
