"""Shrink a row's pictures while it is converted, and keep all else in the row true to them.

`rows.py` tells photos from masks and resizes a whole row, `pictures.py` resizes one file, and `annotations.py` scales
boxes and stored sizes, or refuses values that it cannot scale.
"""

from recordfmt.convert.resizing.rows import ResizeOptions, RowResizer

__all__ = ["ResizeOptions", "RowResizer"]
