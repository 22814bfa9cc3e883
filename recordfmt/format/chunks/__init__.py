"""The bytes of a chunked value, which are a directory, a table and the chunks: see spec/chunks.md.

`grid` says which items each chunk holds, `table` packs and checks the directory and the table, `decoding` checks and
decompresses chunks, and `settings` has the chunking that a dataset asks for. Nothing here reads a file.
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
