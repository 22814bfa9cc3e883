"""The tables of a search file, and the filter of its words: see spec/search.md."""

import re
import zlib
from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

SHARED_TABLES = (
    "CREATE TABLE shard (id TEXT, rows INTEGER)",
    "CREATE TABLE filters (field INTEGER PRIMARY KEY, blocks BLOB)",
)
BLOCK = np.dtype("<u8")  # of a filter
_WORD_BYTES = 32768  # FTS5 cuts a longer word, in a text as in a query
_WORDS_PER_BLOCK = 3  # with five bits for each, about one absent word in 700 passes
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SHIFTS = np.array([58, 52, 46, 40, 34], np.uint64)


def words_table(position: int) -> str:
    """Return the name of the FTS5 table for the field at a position of the record file's schema."""
    return f"words_{position}_fts"


def words_table_statement(position: int) -> str:
    """Return the SQL that creates a field's table, which keeps neither the text nor the sizes that ranking needs."""
    return f"CREATE VIRTUAL TABLE {words_table(position)} USING FTS5 (words, tokenize=ascii, content='', columnsize=0)"


def are_statements_of_search_file(statements: Iterable[object], positions: Iterable[int]) -> bool:
    """Return whether the column `sql` of `sqlite_master` is just what a search file for these fields has."""
    expected = list(SHARED_TABLES)
    for position in positions:
        table = words_table(position)
        expected += [
            words_table_statement(position),
            f"CREATE TABLE '{table}_data'(id INTEGER PRIMARY KEY, block BLOB)",
            f"CREATE TABLE '{table}_idx'(segid, term, pgno, PRIMARY KEY(segid, term)) WITHOUT ROWID",
            f"CREATE TABLE '{table}_config'(k PRIMARY KEY, v) WITHOUT ROWID",
        ]
    return sorted(map(_tokens, statements)) == sorted(map(_tokens, expected))


def _tokens(statement: object) -> list[str]:
    return re.findall(r"\w+|\S", str(statement), re.ASCII)


def word_hashes(words: Collection[bytes]) -> Hashes:
    """Return the hash of each word, which is given in UTF-8."""
    return np.fromiter((zlib.crc32(word[:_WORD_BYTES]) for word in words), np.uint64, len(words))


def bit_masks(hashes: Hashes) -> Hashes:
    """Return the bits that each word sets in its block of a filter. That block is its hash modulo their number."""
    bits = np.uint64(1) << ((hashes * _MULTIPLIER) >> _SHIFTS[:, None] & np.uint64(63))
    return np.asarray(np.bitwise_or.reduce(bits))


def word_filter(pieces: Collection[Hashes]) -> bytes:
    """Return the Bloom filter of all distinct words of a field, whose hashes come in pieces."""
    blocks = np.zeros(sum(map(len, pieces)) // _WORDS_PER_BLOCK + 1, BLOCK)
    for hashes in pieces:
        np.bitwise_or.at(blocks, (hashes % np.uint64(len(blocks))).astype(np.intp), bit_masks(hashes))
    return blocks.tobytes()
