"""The largest sizes and counts that the format allows: see "Limits" in spec/README.md."""

VALUE_BYTES = 1 << 40  # one value, uncompressed
ITEM_BYTES = (1 << 32) - 1  # one item of a list, or one string within a msgpack value
FIELDS = 1 << 16
NAME_BYTES = 4096  # a field's name, in UTF-8
DIMENSIONS = 32
NESTING = 128  # levels of maps and arrays in a msgpack value or in metadata, the outermost included
SHARD_ROWS = (1 << 32) - 1
DATASET_ROWS = (1 << 63) - 1
HEADER_BYTES = 64 << 20  # the body of a shard's header
MANIFEST_BYTES = 256 << 20
INDEXED_FIELDS = 1000
CHUNK_BYTES = 1 << 30  # one chunk of a value, uncompressed
CHUNKS = (1 << 32) - 1  # in one value
ZSTD_RATIO = 1 << 15  # a value's size divided by that of its zstd frame
