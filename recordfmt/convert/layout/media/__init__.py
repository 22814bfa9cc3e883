"""Lay out a source that is loose pictures, sounds or videos in folders, with no table that lists them.

`folders.py` scans the folders, and `meanings.py` decides which are splits, classes or kinds of file. `pairing.py`
matches masks and the like to their pictures, `split_lists.py` reads lists of each split's files, and `doubts.py` looks
for signs of a misreading. `arrange.py` puts these together.
"""
