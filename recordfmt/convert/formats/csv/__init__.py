"""CSV and TSV files.

`dialect.py` splits lines into rows, `structure.py` finds a file's dialect and header, `column_types.py` infers the
types, `remarks.py` words what the user should know of a file, and `source.py` puts them together.
"""
