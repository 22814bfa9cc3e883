"""The bytes of a chunked value, which are a directory, a table and the chunks: see spec/chunks.md.

`grid` says which items each chunk holds, `table` packs and checks the directory and the table, and `decoding` checks
and decompresses chunks. Nothing here reads a file. It is imported only when a chunked value is met.
"""

from recordfmt.format.chunks.decoding import check_value, decode_value, decompress_chunk
from recordfmt.format.chunks.grid import ChunkGrid
from recordfmt.format.chunks.table import ENTRY, PAGE_CHUNKS, Directory, directory_size, pack_table
from recordfmt.kernel.contract import ChunkDamage

__all__ = [
    "ENTRY",
    "PAGE_CHUNKS",
    "ChunkDamage",
    "ChunkGrid",
    "Directory",
    "check_value",
    "decode_value",
    "decompress_chunk",
    "directory_size",
    "pack_table",
]
