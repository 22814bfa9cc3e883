"""Folders of image files. `walking.py` lists them, `labels.py` numbers the classes, and `source.py` makes records."""
