"""What reading and writing Arrow share: nested arrays, times as text, and the column that a field came from.

Every module here imports pyarrow, so import them only when there is Arrow data.
"""
