"""The summaries that a snapshot lists: reading them, and keeping them up to date in a job.

`reader` reads one. `job` decides which a new version has, and `packing` writes one from others and from what `spool`
holds of new record files. `index/summaries` works that out, and uses summaries to skip indexes.
"""
