"""A dataset's versions, and the step from one to the next.

A `Snapshot` is one version, made of `Fragment`s and other `RecordFile`s, and a `Catalog` lays snapshots end to end.
After edits, `numbering` relates its rows to records and row ids, and `routes` says which records make a row.
A `Transaction` makes the next version, `history` finds the earlier ones, and `retention` decides which files may go.
"""
