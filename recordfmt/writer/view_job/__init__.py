"""What `rf.write` does with a dataset or a view, which may take days and many processes.

`job` runs it. It cuts the view into runs of rows that depend on nothing but the view, and has `encoding` turn each
into `pieces` of records, here or in worker processes. One writer stores those in order. `passing` copies the fields
that a map leaves alone, `inferring` finds a schema, `spool` keeps computed records until their shard is sealed,
`provenance` says whether an earlier job wrote the same view, and `recheck` whether its functions still give the same
rows.
"""
