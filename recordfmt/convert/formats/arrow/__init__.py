"""Tables of Arrow columns: what Parquet and Arrow IPC files share, and the reader of IPC files.

`source.py` makes records of any `TableFile`, and `ipc.py` is the source of IPC files. `survey.py` finds the fields that
hold the files' columns, with `file_columns.py` for Hugging Face's images and audio. Most modules import pyarrow, so
the sources import them only when there is a file to read.
"""
