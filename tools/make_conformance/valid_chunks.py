"""Valid cases for spec/chunks.md."""

from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from spec.reader import Shard

from . import build, valid_edits, written
from .assembled import write_files, write_lone
from .build import Value, fields, frame, header, plain, record, shard
from .chunked import Chunk, chunked, chunked_bytes, cut
from .edited import SCHEMA, Folder, layout, record_file, row
from .examples import DICTIONARY
from .expected import write_expected
from .written import noise, png

REQUIRES = {"requires": ["chunks"]}


def write_values(folder: Path, about: str, columns: dict[str, tuple[str, list[Any]]], **head: Any) -> None:
    """Write a lone shard from columns of a type and, for each row, a value and how it is stored."""
    schema = {name: type_text for name, (type_text, _) in columns.items()}
    rows = list(zip(*(pairs for _, pairs in columns.values()), strict=True))
    records = [record(number, values=[stored for _, stored in pairs]) for number, pairs in enumerate(rows)]
    values = [dict(zip(schema, (value for value, _ in pairs), strict=True)) for pairs in rows]
    write_lone(folder, about, schema, values, shard(header(fields(schema), **REQUIRES, **head), records))


def chunk_codecs_of(built: Shard) -> set[int]:
    values = [
        built.chunked(field, slot)
        for number in range(built.rows)
        for field, slot in zip(built.schema, built.slots(number), strict=True)
        if slot and slot.codec == 3
    ]
    return {entry.codec for value in values for entry in value.page(0)}


def chunks_example(folder: Path) -> None:
    grid = np.array([[1, 2, 3], [4, 5, 6]], "u1")
    stored = chunked([2, 3], [2, 2], cut(grid, [2, 2]))
    write_values(folder, "The example of spec/chunks.md.", {"grid": ("uint8[-1,-1]", [(grid, stored)])})


def chunks_written(folder: Path) -> None:
    def volume(*shape: int) -> Any:
        return np.arange(np.prod(shape), dtype="<i2").reshape(shape) * 257 - 99

    columns: dict[str, tuple[str, list[Any]]] = {
        "label": ("uint8", [0, 1, 2, 3]),
        "volume": ("int16[-1,-1,-1]?", [volume(5, 3, 7), None, volume(4, 0, 9), volume(1, 2, 3)]),
        "fixed": ("bool[3,5]", [np.arange(15).reshape(3, 5) % (k + 2) == 0 for k in range(4)]),
        "blob": ("bytes?", [noise(0, 50), b"", None, noise(1, 32)]),
    }
    about = "Chunks at every edge, beside null, empty and one-chunk values. The index has their lengths."
    chunks = {"volume": (2, 2, 3), "fixed": (2, -1), "blob": 16}
    (built,) = written.write(folder, about, columns, chunks=chunks, index=["label"])
    assert chunk_codecs_of(built) == {0}


def zstd_chunks(folder: Path) -> None:
    counts = np.arange(40 * 50, dtype="<i8").reshape(40, 50) * 3 + 10**12
    columns: dict[str, tuple[str, list[Any]]] = {
        "counts": ("int64[-1,-1]", [counts, counts[:17, :33]]),
        "blob": ("bytes", [b"to be or not " * 40 + noise(0, 300), noise(1, 300)]),
    }
    about = "Chunks that the writer compressed, and some that did not shrink."
    options = {"chunks": {"counts": (16, 32), "blob": 256}, "compression": "zstd"}
    (built,) = written.write(folder, about, columns, lone=True, **options)
    assert chunk_codecs_of(built) == {0, 1, 2}, chunk_codecs_of(built)


def chunks_codecs(folder: Path) -> None:
    waves = (np.arange(30).reshape(3, 2, 5) * (1.5 - 2j)).astype("<c8")
    shapes = ([2, 1, 3], [3, 2, 5], [1, 1, 1], [3, 1, 1])
    stored = [chunked([3, 5], shape, cut(waves, shape, codecs=(2, 0, 1))) for shape in shapes]
    blob = b"ab\0\0\0cabcdefab"
    frames = [Chunk(frame([b"ab", 3, b"c"], 6), 1), Chunk(frame([b"abcdef"], 6), 2), Chunk(b"ab")]
    blobs = [chunked([14], [6], frames), plain(blob), Value(frame([blob], 14), [14], 1), chunked_bytes(blob, 14)]
    columns: dict[str, tuple[str, list[Any]]] = {
        "waves": ("complex64[-1,2,-1]", [(waves, value) for value in stored]),
        "blob": ("bytes", [(blob, value) for value in blobs]),
    }
    about = "Each codec in one value; another chunk shape in each row; values of one chunk; a field with a dictionary."
    write_values(folder, about, columns, dictionaries={"blob": DICTIONARY})


def chunks_pages(folder: Path) -> None:
    grid = np.frombuffer(noise(0, 3 * 341), "u1").reshape(3, 341)
    stored = chunked([3, 341], [1, 2], cut(grid, [1, 2]))
    columns: dict[str, tuple[str, list[Any]]] = {
        "grid": ("uint8[-1,-1]", [(grid, stored)]),
        "blob": ("bytes", [(noise(1, 256), chunked_bytes(noise(1, 256), 1))]),
    }
    write_values(folder, "Tables of two pages and one entry, and of exactly one page.", columns)


def chunks_other_types(folder: Path) -> None:
    number, deep = np.array(-2, "<i4"), np.arange(3, dtype="u1").reshape((1,) * 31 + (3,))
    steps, words, image = [1] * 31 + [2], ["é", "", "word"], png(2, 3)
    columns: dict[str, tuple[str, list[Any]]] = {
        "0-d": ("int32[]", [(number, chunked([], [], cut(number, [], codecs=[2])))]),
        "32-d": (f"uint8[{'1,' * 31}-1]", [(deep, chunked([3], steps, cut(deep, steps)))]),
        "string": ("string", [("é漢😀", chunked_bytes("é漢😀".encode(), 3, 3, codecs=(0, 1)))]),
        "strings": ("string[-1]", [(words, chunked_bytes(msgpack.packb(words), 4, 3))]),
        "msgpack": ("msgpack", [({"key": 1.5}, chunked_bytes(msgpack.packb({"key": 1.5}), 5))]),
        "image": ("image", [(image, chunked_bytes(image, 32, 2, 3))]),
    }
    write_values(folder, "Codec 3 for the types that the library never chunks. Characters are cut in two.", columns)


def write_blob(folder: Path, about: str, features: dict[str, Any], listed: dict[str, Any], **further: Any) -> None:
    schema = dict.fromkeys("abcdef", "bytes") | {"grid": "uint8[1,1]"}
    values = [chunked_bytes(b"sound", 2), *[plain(b"")] * 5, Value(b"\1")]
    data = shard(header(fields(schema), **features), [record(0, values=values)])
    manifest = build.manifest(fields(schema), [build.entry(data)], **listed)
    write_files(folder, {"data.rec": data, "manifest.json": manifest})
    records = [dict.fromkeys(schema, b"") | {"a": b"sound", "grid": [[1]]}]
    write_expected(folder, about, ".", schema, records, **further)


def chunks_settings(folder: Path) -> None:
    junk = {"a": "16kB", "b": 0, "c": 2**30 + 1, "d": True, "e": [1.5], "f": None, "grid": [0], "no such field": 4}
    about = "Settings of other forms, which a reader passes over."
    write_blob(folder, about, REQUIRES | {"chunks": 7}, REQUIRES | {"chunks": junk})


def chunks_unlisted(folder: Path) -> None:
    write_blob(folder, "A chunked value, though no `requires` lists `chunks`.", {}, {}, may_refuse=True)


def chunks_edited(path: Path) -> None:
    def text(words: str) -> tuple[Value]:
        return (chunked_bytes(words.encode(), 4, len(words), codecs=(0, 1)),)

    folder, old = Folder(), {"old name": "string?"}
    side = record_file(old, [text("deleted"), text("from a side file"), (None,), text("patched")], **REQUIRES)
    shards = [folder.shard(range(4), sides=[folder.add("a.side", side, layout=0)], deleted=folder.numbers(0))]
    shards.append(folder.add("b.rec", record_file(SCHEMA, [(4, *text(row(4)[1]))], **REQUIRES), first_id=4))
    patch = folder.add("a.patch", record_file(old, [text("from a patch")], **REQUIRES), layout=0, first_id=3)
    requires = ["deleted_rows", "layouts", "side_files", "patches", "chunks"]
    files = folder.publish(shards, layouts=[layout(old, [1])], patches=[patch], requires=requires)
    rows = {1: (1, "from a side file"), 2: (2, None), 3: (3, "from a patch"), 4: row(4)}
    valid_edits.write(
        path, "Chunked values in a shard, and in a side file and a patch of a renamed field.", files, rows
    )


CASES = [
    *(chunks_example, chunks_written, zstd_chunks, chunks_codecs, chunks_pages, chunks_other_types),
    *(chunks_settings, chunks_unlisted, chunks_edited),
]
