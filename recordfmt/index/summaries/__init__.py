"""Summaries of what each index holds, by which a query skips the indexes that cannot match.

- `collecting` works out a record file's summary, as its index is built or from a finished one. `table/summaries`
  stores that.
- `catalog` has `Summaries`, which queries ask. It keeps a `column` for each field, on which `conditions` tests a tree.
- `deriving` stands in for the summaries that a dataset lacks, with ones in the machine's cache.
"""
