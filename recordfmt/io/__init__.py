"""From a stored row's number to the bytes of its records, on a local disk or at a URL.

`row_reader` finds the records that make up a row, and `shard_set` finds their bytes.
"""
