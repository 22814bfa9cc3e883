"""From a stored row's number to the bytes of its record, on a local disk or at a URL. Start at shard_set.py."""
