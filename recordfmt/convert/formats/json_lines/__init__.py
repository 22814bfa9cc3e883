"""JSON Lines and other JSON files.

`stream.py` walks a JSON text in bounded memory, `shapes.py` decides where in each file the rows are, `rows.py` finds
them there, and `source.py` makes records of them.
"""

from recordfmt.convert.formats.json_lines.source import JsonLinesSource

__all__ = ["JsonLinesSource"]
