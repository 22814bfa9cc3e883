# The schema and the layout of a head, as C structs. The constants mirror those of contract.py.

cdef enum:
    SCALAR, ARRAY, BYTES, TEXT

cdef enum:
    NULL_VALUE = -1, RAW, ZSTD, ZSTD_PLANES, CHUNKED

cdef enum:
    INTACT, OUTSIDE, NO_SYNC, HEAD_CHECKSUM, WRONG_ROW, LENGTHS, CODEC, SIZE, CHECKSUM, FRAME, CONTENT, CHUNK

cdef enum:
    DIMENSIONS = 32

cdef uint32_t SYNC = int.from_bytes(contract.SYNC, "little")
cdef uint32_t ZSTD_MAGIC = int.from_bytes(contract.ZSTD_MAGIC, "little")
cdef uint64_t VALUE_BYTES = limits.VALUE_BYTES
cdef uint64_t ZSTD_RATIO = limits.ZSTD_RATIO

cdef struct Field:
    int kind
    char letter  # NumPy's kind of dtype
    int ndim
    int extents
    int varying  # how many of the extents are sizes of varying axes
    Py_ssize_t null_bit  # -1 unless the field is nullable
    size_t itemsize
    size_t fixed_before
    size_t lengths_before
    uint64_t unit  # the item size times the fixed dimensions
    uint64_t room  # the same with each 0 counted as 1, for checking the limit on a value's size
    cnp.npy_intp shape[DIMENSIONS]


@cython.internal
cdef class Layout:
    """The fields of a schema, which encoders and decoders share. See `Layout` in contract.py."""

    cdef Field *fields
    cdef Py_ssize_t count
    cdef size_t fixed, lengths
    cdef list names, dtypes

    def __cinit__(self, slots, *arguments):
        layout = contract.Layout(slots)
        self.count = len(slots)
        self.fields = <Field *>allocate(self.count, sizeof(Field))
        self.fixed, self.lengths = layout.fixed, layout.lengths
        self.names, self.dtypes = [], []
        cdef Field *field
        for position in range(self.count):
            slot = slots[position]
            field = &self.fields[position]
            self.names.append(slot.name)
            self.dtypes.append(<cnp.dtype?>slot.dtype)
            field.kind, field.letter, field.itemsize = slot.kind, ord(slot.dtype.kind), slot.dtype.itemsize
            field.ndim, field.extents, field.varying = len(slot.shape), slot.extents, slot.shape.count(-1)
            field.null_bit = layout.null_bits.get(position, -1)
            field.fixed_before, field.lengths_before = layout.places[position]
            if field.ndim > DIMENSIONS or not field.varying <= field.extents <= DIMENSIONS or field.itemsize > 16:
                raise ValueError(f"impossible slot: {slot}")
            unit = room = slot.dtype.itemsize
            for axis, size in enumerate(slot.shape):
                field.shape[axis] = size
                unit, room = unit * abs(size), room * max(size, 1)
            field.unit, field.room = unit, room

    def __dealloc__(self):
        PyMem_Free(self.fields)


cdef inline size_t head_size(Layout layout, size_t width) noexcept nogil:
    return 12 + width + layout.fixed + layout.lengths * width


cdef inline size_t place(const Field *field, size_t width) noexcept nogil:
    return 8 + width + field.fixed_before + field.lengths_before * width


cdef inline bint is_width(size_t width) noexcept nogil:
    return width == 2 or width == 4 or width == 8
