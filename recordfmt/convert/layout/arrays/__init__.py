"""Work out how named arrays, in NumPy or HDF5 files, make fields, parts, samples and splits.

`arranging.py` leads from the files to the `Plan` of `plan.py`. On the way, `splitting.py` finds splits in the arrays'
names, and `rows.py` tells fields from side values such as a mean. `series.py` finds like-named arrays, `guessing.py`
decides what they are, and `series_tables.py` makes tables of them. `joining.py` fits the tables of several files
together, and `names.py` reads single names for all of them.
"""
