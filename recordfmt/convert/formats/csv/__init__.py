"""CSV and TSV files.

`dialect.py` splits lines into rows, `layout.py` finds a file's dialect and header, `column_types.py` infers the types,
and `source.py` puts them together.
"""
