# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled part of JPEG decoding. Its names are documented in native.pyi."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uintptr_t
from libc.string cimport memset


cdef extern from "compiled/libjpeg.h" nogil:
    ctypedef struct rf_decompress:
        unsigned image_width, image_height
        int components

    ctypedef struct rf_jpeg:
        rf_decompress state

    bint rf_jpeg_link(void **functions)
    bint rf_jpeg_open(rf_jpeg *jpeg, const uint8_t *file, size_t size)
    void rf_jpeg_close(rf_jpeg *jpeg)
    bint rf_jpeg_start(rf_jpeg *jpeg, bint own_huffman, unsigned reduction, unsigned *left, unsigned *width)
    bint rf_jpeg_read(rf_jpeg *jpeg, unsigned top, unsigned height, uint8_t *pixels)

cdef extern from "compiled/pixels.h" nogil:
    void rf_copy_pixels(uint8_t *, const uint8_t *, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t)

cdef enum:
    WIDEST_BLOCK = 32  # in pixels: 8 for each of up to 4 samples of brightness to one of colour

cdef bint is_linked = False


def link(addresses):
    global is_linked
    cdef void *functions[9]
    if not is_linked:  # or another thread may be decoding
        for number in range(9):
            functions[number] = <void *><uintptr_t>addresses[number]
        is_linked = rf_jpeg_link(functions)
    return is_linked


def read_header(bytes file not None, bint own_huffman):
    cdef Jpeg jpeg = Jpeg.__new__(Jpeg)
    jpeg.file, jpeg.own_huffman = file, own_huffman
    if not (is_linked and rf_jpeg_open(&jpeg.decoder, <const uint8_t *>PyBytes_AS_STRING(file), len(file))):
        return None
    jpeg.width, jpeg.height = jpeg.decoder.state.image_width, jpeg.decoder.state.image_height
    jpeg.is_grey, jpeg.is_ready = jpeg.decoder.state.components == 1, True
    return jpeg


@cython.final
cdef class Jpeg:
    cdef rf_jpeg decoder
    cdef bytes file  # which the decoder points into
    cdef bint is_ready, own_huffman
    cdef readonly unsigned width, height
    cdef readonly bint is_grey

    def __dealloc__(self):
        rf_jpeg_close(&self.decoder)

    def decode_into(self, uint8_t[::1] pixels not None):
        cdef unsigned left = 0, width = self.width
        cdef bint went_well
        if <size_t>pixels.shape[0] != <size_t>3 * self.width * self.height:
            raise ValueError("expected room for three bytes of each pixel")
        self.use_up()
        with nogil:
            went_well = rf_jpeg_start(&self.decoder, self.own_huffman, 1, &left, &width)
            went_well = went_well and rf_jpeg_read(&self.decoder, 0, self.height, &pixels[0])
            rf_jpeg_close(&self.decoder)
        return went_well

    def decode_region(self, unsigned reduction, unsigned left, unsigned top, unsigned right, unsigned bottom):
        cdef unsigned width = right - left
        cdef bint went_well
        cdef uint8_t *start
        if reduction not in (1, 2, 4, 8):
            raise ValueError("an image can be reduced 1, 2, 4 or 8 times")
        cdef unsigned columns = (self.width - 1) // reduction + 1, rows = (self.height - 1) // reduction + 1
        if not (left < right <= columns and top < bottom <= rows):
            raise ValueError("the region must lie within the reduced image")
        self.use_up()
        # Room for the widest block that may be added on the left, so that the GIL is released only once.
        cdef unsigned most = min(width + WIDEST_BLOCK - 1, right)
        pixels = PyBytes_FromStringAndSize(NULL, <Py_ssize_t>3 * most * (bottom - top))
        start = <uint8_t *>PyBytes_AS_STRING(pixels)
        with nogil:
            went_well = rf_jpeg_start(&self.decoder, self.own_huffman, reduction, &left, &width) and width <= most
            went_well = went_well and rf_jpeg_read(&self.decoder, top, bottom - top, start)
            if went_well:
                memset(start + <size_t>3 * width * (bottom - top), 0, <size_t>3 * (most - width) * (bottom - top))
            rf_jpeg_close(&self.decoder)
        return (pixels, left, width) if went_well else None

    cdef int use_up(self) except -1:
        if not self.is_ready:
            raise ValueError("a Jpeg can be decoded only once")
        self.is_ready = False
        return 0


def copy_pixels(uint8_t[:, :, ::1] to not None, const uint8_t[:, :, :] view not None):
    if not (to.shape[0] == view.shape[0] and to.shape[1] == view.shape[1] and to.shape[2] == view.shape[2] == 3):
        raise ValueError("expected two RGB images of one size")
    if view.strides[2] != 1:
        raise ValueError("a pixel's bytes must be adjacent")
    rf_copy_pixels(&to[0, 0, 0], &view[0, 0, 0], view.shape[0], view.shape[1], view.strides[0], view.strides[1])
