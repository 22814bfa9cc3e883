"""Work out how a source is laid out: which files belong, in what order, in which split, and what folders' names mean.

`tree.py` walks the paths that the user has named, and `decision.py` holds the result. The other modules each lead from
one to the other: `declared.py` where the tool that wrote the files has left a record of them, `file_sets.py` for any
other files of one format, and the rest for formats that are arrangements of folders. `splits.py` serves them all.
"""
