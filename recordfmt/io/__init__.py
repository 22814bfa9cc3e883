"""Getting the bytes of rows out of shards, wherever those lie. Nothing here decodes a value."""
