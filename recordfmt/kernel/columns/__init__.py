"""The kernel's loops over indexes and whole columns, for queries and samplers.

Like the rest of the kernel they exist twice, and are documented in `twin`. They are a module of their own so that
reading rows loads them only after many scattered edits.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from recordfmt import kernel

if TYPE_CHECKING:
    from recordfmt.kernel.columns import twin as _loops
else:
    _loops = import_module(f"{__name__}.{'native' if kernel.NAME == 'compiled' else 'twin'}")

leaf_cells = _loops.leaf_cells
cell_objects = _loops.cell_objects
sort_by_keys = _loops.sort_by_keys
BitmapReader = _loops.BitmapReader
mix_word = _loops.mix_word
mix_words = _loops.mix_words
hash_texts = _loops.hash_texts
scatter_by_key = _loops.scatter_by_key
swap_or_not = _loops.swap_or_not
unshuffle = _loops.unshuffle
distinct_hashes = _loops.distinct_hashes
