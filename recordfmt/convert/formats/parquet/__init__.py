"""Parquet files.

`columns.py` maps Arrow's types to fields, `conventions.py` handles what pandas and Hugging Face add, and `source.py`
reads the files. The first two import pyarrow, so `source.py` imports them only when it has a file to read.
"""
