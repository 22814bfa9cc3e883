"""Export a dataset with Arrow's own types for nested values, fixed sizes, images and labels: `Dataset.to_arrow`.

A stream's types are fixed before its first row, and must hold every row. So `reader.py` first has each column of
`columns.py` settle its type, which may take a look at all its values. `inference.py` finds the type of `msgpack`
values, `building.py` makes plain arrays of them, and `casting.py` gives any plain array its final type. `features.py`
describes the result for Hugging Face.
"""
