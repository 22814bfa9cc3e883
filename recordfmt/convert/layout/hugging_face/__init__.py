"""Lay out the folders that Hugging Face's tools write.

`saved.py` is for what the `datasets` library saves or caches, and `repository.py` for a repository as it is cloned or
downloaded, whose README.md `card.py` reads. `features.py` reads the description of the columns that all of them have,
and `by_path.py` tells a table whose images lie beside it.
"""
