"""Work on whole datasets: merge, compact, expire, purge, reindex, verify, repair and summarize.

`verify` and `repair` share the rest: `inventory` says which files there should be, `examine` tells the intact records
of one file from the damaged ones, and `scan` finds records where the offset table is lost. After edits, `losses` works
out which rows the damage costs, and `salvage` joins the others from what is left.
"""
