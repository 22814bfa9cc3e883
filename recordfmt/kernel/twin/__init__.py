"""The kernel in Python: used where there is no compiler, and as the compiled one's oracle in tests."""

from recordfmt.kernel.twin.checksum import crc32c
from recordfmt.kernel.twin.decode import Decoder
from recordfmt.kernel.twin.encode import Encoder
from recordfmt.kernel.twin.order import Permutation, wrap
from recordfmt.kernel.twin.pixels import pack_pixels
from recordfmt.kernel.twin.shards import Shards
from recordfmt.kernel.twin.spans import Spans

__all__ = ["Decoder", "Encoder", "Permutation", "Shards", "Spans", "crc32c", "pack_pixels", "wrap"]
