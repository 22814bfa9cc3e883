"""Arrays as rows. `array_file.py` and `source.py` are for NumPy's .npy and .npz files.

The rest also serves HDF5: `table_source.py` reads the tables that `layout/arrays` has planned, `values.py` turns dtypes
into types and chunks into values, and `side_values.py` puts what is not rows into the metadata.
"""
