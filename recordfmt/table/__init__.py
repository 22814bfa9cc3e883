"""A dataset's versions, and the step from one to the next.

A `Snapshot` is one version, made of `Fragment`s, and a `Catalog` lays snapshots end to end. A `Transaction` makes the
next version, and `retention` decides which files it may delete.
"""
