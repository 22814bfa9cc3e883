"""Parquet files.

`file.py` reads one as batches of Arrow columns, of which `formats/arrow/` makes records. `int96.py` and `delta.py` mend
the batches of Spark's timestamps and of Delta tables. These import pyarrow, so `source.py` imports them only when it
has a file to read.
"""
