"""Store the files that a table's columns name.

`finding.py` leads from a cell to a file, and `fields.py` from a column to a field. `attachments.py` joins the two for
a whole table. It serves `--files`, in `source.py`, and the folders that are recognised by their tables.
"""

from recordfmt.convert.attaching.source import open_with_files

__all__ = ["open_with_files"]
