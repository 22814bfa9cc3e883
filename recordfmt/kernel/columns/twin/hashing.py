"""The hash of text and bytes in a summary's filter: see "Hashes" in spec/summaries.md."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_WORD = (1 << 64) - 1


def mix_word(word: int) -> int:
    """Return the hash of an unsigned 64-bit integer. No two have the same."""
    word = (word + 0x9E3779B97F4A7C15) & _WORD
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _WORD
    return word ^ word >> 31


def mix_words(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return `mix_word` of each item of a contiguous array."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def hash_texts(texts: Sequence[str | bytes | None]) -> tuple[NDArray[np.uint64], bytes, bytes]:
    """Hash the items of a list that are not None. A `str` stands for its UTF-8.

    Returns:
        The hashes in order, and the bytes of the least and of the greatest item, which are empty if there is none.
    """
    encoded = [text.encode() if isinstance(text, str) else text for text in texts if text is not None]
    hashes = []
    for data in encoded:
        state = mix_word(len(data))
        for (word,) in struct.iter_unpack("<Q", data + bytes(-len(data) % 8)):
            state = mix_word(state ^ word)
        hashes.append(state)
    return np.array(hashes, np.uint64), min(encoded, default=b""), max(encoded, default=b"")


def distinct_hashes(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return each item of a contiguous array once, in rising order. It is quickest if they are evenly spread."""
    return np.unique(hashes)
