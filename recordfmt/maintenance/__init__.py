"""Work on whole datasets: merge, reindex, verify, repair and summarize.

`verify` and `repair` share the rest: `inventory` says which shards there should be, `examine` tells the intact records
of one shard from the damaged ones, and `scan` finds records where the offset table is lost.
"""
