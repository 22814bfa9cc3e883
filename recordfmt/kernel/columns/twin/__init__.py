"""The loops over indexes and columns in Python: the fallback with no compiler, and the oracle in tests."""

from recordfmt.kernel.columns.twin.arranging import scatter_by_key as scatter_by_key
from recordfmt.kernel.columns.twin.arranging import swap_or_not as swap_or_not
from recordfmt.kernel.columns.twin.arranging import unshuffle as unshuffle
from recordfmt.kernel.columns.twin.bitmap import BitmapReader as BitmapReader
from recordfmt.kernel.columns.twin.hashing import distinct_hashes as distinct_hashes
from recordfmt.kernel.columns.twin.hashing import hash_texts as hash_texts
from recordfmt.kernel.columns.twin.hashing import mix_word as mix_word
from recordfmt.kernel.columns.twin.hashing import mix_words as mix_words
from recordfmt.kernel.columns.twin.pages import cell_objects as cell_objects
from recordfmt.kernel.columns.twin.pages import leaf_cells as leaf_cells
from recordfmt.kernel.columns.twin.sorting import sort_by_keys as sort_by_keys
