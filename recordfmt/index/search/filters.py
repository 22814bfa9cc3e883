"""The word filters of many search files in one array, so that a search for a rare word opens few of the files."""

from collections.abc import Collection, Sequence

import numpy as np

from recordfmt import cache
from recordfmt.format.search import bit_masks, word_hashes
from recordfmt.index.search.files import SearchFiles
from recordfmt.table.catalog import Catalog


class WordFilters:
    """Says which of some record files may have all of some words in a field. The filters are in the machine's cache.

    Args:
        catalog: The record files.
        files: Their search files for the field.
        numbers: The files to speak for.
        position: That of the field in the catalog's schema.
    """

    def __init__(self, catalog: Catalog, files: SearchFiles, numbers: Sequence[int], position: int) -> None:
        def build(draft: cache.Draft) -> None:
            sizes = []
            for blocks in map(files.word_filter, files.ahead(numbers)):
                draft.append("blocks", blocks)
                sizes.append(len(blocks))
            draft.append("sizes", np.array(sizes, np.int64))

        listed = list(map(catalog.file, numbers))
        own_positions = [file.positions().index(position) for file in listed]
        digests = tuple(file.entry.search.sha256 if file.entry.search else file.entry.id for file in listed)
        # Even a few rows in each file are worth keeping, as it is opening the files that takes the time.
        entry = cache.arrays(cache.Key(f"word filters of fields {own_positions}", digests), build, cache.LEAST_ROWS)
        self._blocks, self._sizes = entry["blocks"], np.array(entry["sizes"].whole())
        self._numbers, self._starts = numbers, np.cumsum(self._sizes) - self._sizes

    def may_have(self, words: Collection[str]) -> list[int]:
        """Return the numbers of the files that may have all the words. No other file has them."""
        hashes, places = word_hashes([word.encode() for word in words]), np.arange(len(self._sizes))
        for own_hash, mask in zip(hashes.tolist(), bit_masks(hashes), strict=True):
            blocks = self._blocks.take(self._starts[places] + own_hash % self._sizes[places])
            places = places[blocks & mask == mask]
        return [self._numbers[place] for place in places.tolist()]
