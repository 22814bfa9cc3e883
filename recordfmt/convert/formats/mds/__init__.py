"""MosaicML's MDS. `shard_file.py` cuts a shard into values, `encodings.py` decodes them, and `source.py` makes rows."""

from recordfmt.convert.formats.mds.source import MdsSource

__all__ = ["MdsSource"]
