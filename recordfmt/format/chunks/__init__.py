"""The bytes of a chunked value, which are a directory, a table and the chunks: see spec/chunks.md.

`grid` says which items each chunk holds, `table` packs and checks the directory and the table, `decoding` checks and
decompresses chunks, and `settings` has the chunking that a dataset asks for. Nothing here reads a file. To read a part:

    directory = Directory(first_bytes, checksum, stored_length, shape, item_size)  # `directory_size` says how many
    for number in directory.grid.chunks_in(box).tolist():
        page, at = divmod(number, PAGE_CHUNKS)
        entries = directory.parse_page(page, stored[slice(*directory.page_range(page))])
        codec, offset, length, checksum = entries[at].item()
        content = decode_chunk(directory.grid, number, codec, checksum, stored[offset : offset + length])
"""

from recordfmt.format.chunks.decoding import check_value, decode_chunk, decode_value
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
    "decode_chunk",
    "decode_value",
    "directory_size",
    "pack_table",
]
