# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled kernel. It must give the same results as the package `twin`, where each public name is documented.

Stored bytes are never trusted: a length is checked against its buffer before use, and read from the buffer only once.
"""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pystate cimport PyThreadState
from cpython.ref cimport Py_INCREF, PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memmove, memset

import os
import weakref

import numpy as np

from recordfmt import limits
from recordfmt.kernel import contract
from recordfmt.kernel.contract import Column, Damage

cdef extern from "compiled/crc32c.h" nogil:
    ctypedef struct rf_upcoming:
        const uint8_t *data
        size_t size
    const char *rf_crc_name
    void rf_crc_init()
    uint32_t rf_crc_best(uint32_t state, uint8_t *to, const uint8_t *source, size_t size)
    uint32_t rf_crc_portable(uint32_t state, uint8_t *to, const uint8_t *source, size_t size)
    uint32_t rf_crc(const uint8_t *data, size_t size)
    uint32_t rf_copy_crc(uint8_t *to, const uint8_t *source, size_t size)
    uint32_t rf_copy_crc_before(uint8_t *to, const uint8_t *source, size_t size, rf_upcoming next)
    uint32_t rf_stream_crc(uint8_t *to, const uint8_t *source, size_t size)
    uint32_t rf_load32(const uint8_t *at)
    uint64_t rf_load64(const uint8_t *at)
    uint64_t rf_load(const uint8_t *at, size_t width)
    void rf_store(uint8_t *at, uint64_t value, size_t width)
    void rf_copy_item(uint8_t *to, const void *source, size_t size)
    void rf_join_planes(uint8_t *to, const uint8_t *planes, size_t items, size_t itemsize)
    void rf_prefetch(const void *address)
    void rf_prefetch_from(rf_upcoming next, size_t at)

cdef extern from "compiled/system.h" nogil:
    uint64_t rf_nanoseconds()
    void rf_touch(const uint8_t *address)
    void rf_readahead(int descriptor, uint64_t start, uint64_t size)
    int rf_open(const char *path)
    void rf_close(int descriptor)
    size_t rf_take_turn(size_t *counter)
    void rf_run_twice(void *(*work)(void *) noexcept nogil, void *argument)
    bint rf_read(int descriptor, uint8_t *to, uint64_t start, uint64_t size)
    void rf_expect_allocations(size_t total)

cdef extern from "Python.h":
    int PyBUF_READ
    object PyMemoryView_GetContiguous(object source, int access, char order)
    Py_buffer *PyMemoryView_GET_BUFFER(object view)
    bint PyUnicode_IS_ASCII(object text)
    void *PyUnicode_DATA(object text)
    PyThreadState *PyEval_SaveThread() nogil
    void PyEval_RestoreThread(PyThreadState *state) nogil

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp *shape, cnp.dtype dtype, int fortran)
    object PyArray_Zeros(int ndim, cnp.npy_intp *shape, cnp.dtype dtype, int fortran)
    object PyArray_GETITEM(cnp.ndarray array, const char *item)

cnp.import_array()
rf_crc_init()

CRC_INSTRUCTIONS = rf_crc_name.decode()

cdef extern from "compiled/bits.h" nogil:
    int rf_count_bits(uint64_t word)
    int rf_lowest_bit(uint64_t word)
    int rf_select_bit(uint64_t word, int rank)

include "compiled/buffers.pxi"
include "compiled/layout.pxi"
include "compiled/order.pxi"
include "compiled/spans.pxi"
include "compiled/ranges.pxi"
include "compiled/plain.pxi"
include "compiled/shards.pxi"
include "compiled/router.pxi"
include "compiled/heads.pxi"
include "compiled/joins.pxi"
include "compiled/values.pxi"
include "compiled/chunked.pxi"
include "compiled/decode.pxi"
include "compiled/chunk_entries.pxi"
include "compiled/gather.pxi"
include "compiled/pixels.pxi"
include "compiled/lists.pxi"
include "compiled/encode.pxi"
include "compiled/examples.pxi"
include "compiled/elias_fano.pxi"
include "compiled/best_fit.pxi"
include "compiled/packing.pxi"


def crc32c(data, uint32_t crc=0, *, bint portable=False):
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    cdef PyThreadState *thread = release_gil(view.len)
    if portable:
        crc = ~rf_crc_portable(~crc, NULL, <uint8_t *>view.buf, view.len)
    else:
        crc = ~rf_crc_best(~crc, NULL, <uint8_t *>view.buf, view.len)
    regain_gil(thread)
    PyBuffer_Release(&view)
    return crc
