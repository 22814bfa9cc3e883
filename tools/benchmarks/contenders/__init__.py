"""Each format, set up to go its fastest. A peer's library is imported only in that peer's own process."""

from benchmarks.contenders.base import Contender
from benchmarks.contenders.byte_stores import ArrayRecord, Bagz, Granular, LitData, Lmdb, Mosaic
from benchmarks.contenders.columnar import Arrow, HuggingFace, Lance
from benchmarks.contenders.limit import MemoryCopy
from benchmarks.contenders.mindrecord import MindRecord
from benchmarks.contenders.ours import Compressed, Recordfmt

OURS, OURS_COMPRESSED, LIMIT = "recordfmt", "recordfmt zstd", "bare copy"
PEERS: dict[str, type[Contender]] = {
    "Arrow": Arrow,
    "ArrayRecord": ArrayRecord,
    "Bagz": Bagz,
    "Granular": Granular,
    "HF-datasets": HuggingFace,
    "Lance": Lance,
    "LitData": LitData,
    "LMDB": Lmdb,
    "MindRecord": MindRecord,
    "MosaicML": Mosaic,
}
CONTENDERS = {OURS: Recordfmt, OURS_COMPRESSED: Compressed, **PEERS, LIMIT: MemoryCopy}
