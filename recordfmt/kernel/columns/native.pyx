# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled loops over indexes and columns. They must give the same results as the package `twin`."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

cnp.import_array()

include "compiled/arranging.pxi"
include "compiled/bitmap.pxi"
include "compiled/hashing.pxi"
include "compiled/pages.pxi"
include "compiled/sorting.pxi"
