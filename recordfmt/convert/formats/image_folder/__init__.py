"""Folders of pictures, sounds or videos. `labels.py` numbers the classes, and `source.py` makes records."""
