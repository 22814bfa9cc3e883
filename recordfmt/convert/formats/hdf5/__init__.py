"""HDF5 files, read with h5py. `walking.py` finds a file's arrays, `arrays.py` reads them, and `writers.py` knows the
conventions of the programs that write HDF5 in ways of their own.
"""

from recordfmt.convert.formats.hdf5.source import Hdf5Source

__all__ = ["Hdf5Source"]
