"""Writing records into a dataset.

A record passes through these classes, in order:

1. `Writer` checks it, and the kernel's encoder turns it into bytes.
2. `RollingWriter` compresses the encoded records, and starts a new fragment whenever one is full.
3. `FragmentWriter` hands them to a `ShardWriter` and to an index builder.
4. A `Transaction`, of the `table` package, makes each finished fragment a checkpoint, and publishes them all.
"""
