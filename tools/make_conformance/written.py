"""Valid cases that the library's writer makes."""

import hashlib
import math
import struct
import zlib
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import recordfmt as rf
from spec.reader import Shard
from spec.reader.schema import FLOAT8

from .build import nested
from .expected import dtype, write_expected

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]
NAN, INF = math.nan, math.inf


def png(height: int, width: int) -> bytes:
    """A grey image in a stored deflate block, whose bytes no library's version can change."""
    pixels = b"".join(b"\0" + bytes(range(row, row + width)) for row in range(height))
    block = b"\x78\x01\x01" + struct.pack("<HH", len(pixels), len(pixels) ^ 0xFFFF) + pixels
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),
        b"IDAT" + block + struct.pack(">I", zlib.adler32(pixels)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def noise(label: object, size: int) -> bytes:
    return hashlib.shake_128(str(label).encode()).digest(size)


def extremes(type_name: str) -> list[Any]:
    """Six values of a numeric type."""
    if type_name == "bool":
        return [False, True, True, False, False, True]
    if type_name in INTEGERS:
        limits = np.iinfo(type_name)
        return [0, 1, limits.min, limits.max, limits.max // 2 + 1, -1 if limits.min else limits.max // 2]
    if type_name in FLOATS:
        float_limits = ml_dtypes.finfo(dtype(type_name))
        return [-0.0, NAN, -INF, float(float_limits.max), float(float_limits.smallest_subnormal), 1.5]
    return [0j, 1 + 2j, complex(-0.0, NAN), complex(INF, -INF), complex(NAN, -0.0), -1.5j]


def write(
    folder: Path, about: str, columns: dict[str, tuple[str, list[Any]]], lone: bool = False, **options: Any
) -> list[Shard]:
    """Write columns of (type, values). `lone` keeps the shard alone, since even an empty index takes 16 kB."""
    schema = {name: type_text for name, (type_text, _) in columns.items()}
    rows = zip(*(values for _, values in columns.values()), strict=True)
    records = [dict(zip(schema, row, strict=True)) for row in rows]
    rf.write(folder, records, schema, **{"index": [], **options})
    for name in (".lock", ".pending"):
        (folder / name).unlink(missing_ok=True)
    if lone:
        (shard,) = folder.glob("*.rec")
        for path in set(folder.iterdir()) - {shard}:
            path.unlink()
        shard.rename(folder / "data.rec")
    write_expected(folder, about, "data.rec" if lone else ".", schema, records, options.get("metadata"))
    return [Shard(path) for path in sorted(folder.glob("*.rec"))]


def widths_of(shard: Shard) -> list[int]:
    return [shard.read(shard.offset(row) + 3, 1)[0] for row in range(shard.rows)]


def codecs_of(shard: Shard) -> set[tuple[int, bool]]:
    """Give each (codec, whether the field has a dictionary) that occurs."""
    return {
        (slot.codec, field.name in shard.dictionaries)
        for row in range(shard.rows)
        for field, slot in zip(shard.schema, shard.slots(row), strict=True)
        if slot and not field.is_scalar
    }


def scalars(folder: Path) -> None:
    columns = {name: (name, extremes(name)) for name in NUMBERS}
    write(folder, "A scalar of each numeric type, with its extremes.", columns, lone=True)


def arrays(folder: Path) -> None:
    columns = {}
    for name in NUMBERS:
        items = np.array(extremes(name), dtype(name))
        columns[f"{name} 0-d"] = f"{name}[]", [items[k, ...] for k in (1, 2, 3)]
        columns[f"{name} fixed"] = f"{name}[2,3]", [np.roll(items, k).reshape(2, 3) for k in range(3)]
        columns[f"{name} variable"] = f"{name}[-1]", [items, items[:0], items[3:4]]
    for name, type_text, shapes in [
        ("boxes", "float32[-1,4]", [(2, 4), (0, 4), (1, 4)]),
        ("two extents", "int16[-1,2,-1]", [(3, 2, 1), (0, 2, 5), (1, 2, 0)]),
        ("always empty", "int32[0]", [(0,)] * 3),
        ("32 dimensions", f"uint8[{'1,' * 31}-1]", [(1,) * 31 + (size,) for size in (2, 0, 1)]),
    ]:
        item_type = type_text.partition("[")[0]
        columns[name] = type_text, [np.arange(math.prod(shape), dtype=item_type).reshape(shape) for shape in shapes]
    payloads = np.array([0x7FC00001, 0xFFC00000, 0x7F800001], "<u4").view("<f4")
    columns["NaN payloads"] = "float32[-1]", [payloads, payloads[1:], payloads[2:]]
    write(folder, "Arrays of each numeric type: 0-d, fixed, variable and empty.", columns, lone=True)


def float8(folder: Path) -> None:
    columns: dict[str, tuple[str, list[Any]]] = {}
    for name in FLOAT8:
        items, float_limits = np.arange(256, dtype="u1").view(dtype(name)), ml_dtypes.finfo(dtype(name))
        columns[name] = f"{name}?", [float(float_limits.max), float(items[1]), NAN, None]
        columns[f"{name} bytes"] = f"{name}[-1]", [items[:128], items[:0], items[128:], items[:0]]
    write(folder, "Every byte of each 8-bit float. The index has their values.", columns, index=list(columns))


def other_types(folder: Path) -> None:
    objects = [
        {"text": "a\0é", "bin": b"\0\xff", "numbers": [0, -1, 2**64 - 1, -(2**63), 0.1, -0.0, NAN, INF]},
        {1: None, None: True, b"key": False, 2.5: {}, "": []},
        "",
        0,
    ]
    columns: dict[str, tuple[str, list[Any]]] = {
        "string": ("string", ["", "a\0b\0", "é漢😀\U0010ffff", "\ufeffe\u0301\r\n"]),
        "bytes": ("bytes", [b"", b"\0", bytes(range(256)), b"\xf5\x52\x9c\x02RFMT"]),
        "image": ("image", [png(1, 1), png(2, 3), png(3, 2), png(1, 4)]),
        "msgpack": ("msgpack", objects),
        "strings": ("string[-1]", [[], [""], ["a\0", "😀", "x" * 32], list("abcdefghijklmnop")]),
        "byte strings": ("bytes[-1]", [[], [b""], [b"\0", b"\xff\xfe"], [bytes(256)]]),
        "images": ("image[-1]", [[], [png(1, 1)], [png(2, 1), png(1, 2)], []]),
    }
    write(folder, "Each type that is not numeric.", columns, lone=True)


def nullable(folder: Path) -> None:
    # Zeros and empty values, which a careless reader takes for null.
    present: dict[str, Any] = {
        "bool": False,
        "int64": 0,
        "float32": NAN,
        "complex64": 0j,
        "string": "",
        "bytes": b"",
        "msgpack": [],
        "image": png(1, 1),
        "int8[]": np.zeros((), "i1"),
        "int16[2]": np.zeros(2, "i2"),
        "float64[-1,2]": np.zeros((0, 2)),
        "string[-1]": [],
        "bytes[-1]": [b""],
        "image[-1]": [],
    }
    columns: dict[str, tuple[str, list[Any]]] = {}
    for k, (type_text, value) in enumerate(present.items()):
        # Each field is null in its own pattern of rows, so no two bits can be mistaken for each other.
        columns[type_text] = f"{type_text}?", [value, None, *(None if k >> bit & 1 else value for bit in range(4))]
        if k in (0, 5):
            columns[f"required {k}"] = "uint8", list(range(6))
    write(folder, "Two bytes of null bits, with required fields among the nullable ones.", columns, lone=True)


def deep_nesting(folder: Path) -> None:
    about = "A msgpack value nested to the limit of 128 levels."
    write(folder, about, {"value": ("msgpack", [nested(128)])}, lone=True)


def widths(folder: Path) -> None:
    columns: dict[str, tuple[str, list[Any]]] = {
        "hollow": ("uint8[0,-1]", [np.zeros((0, size), "u1") for size in (2**16 - 1, 2**16, 2**32 - 1, 2**32, 1)]),
        "bytes": ("bytes", [b"a", b"b", b"c", b"d", bytes(range(256)) * 257]),
    }
    (shard,) = write(folder, "W of 2, 4 and 8, forced by an extent or by the record's length.", columns, lone=True)
    assert widths_of(shard) == [2, 4, 4, 8, 4], widths_of(shard)


def zstd(folder: Path) -> None:
    columns: dict[str, tuple[str, list[Any]]] = {
        "text": ("string", ["to be or not " * 20, "", "é" * 70_000]),
        "noise": ("bytes", [noise(row, 40) for row in range(3)]),
        "counts": ("int64[-1]", [np.arange(size) * 3 + 10**12 for size in (100, 0, 1000)]),
        "words": ("string[-1]?", [["again"] * 30, None, []]),
    }
    (shard,) = write(folder, "Codecs 0, 1 and 2 with no dictionary.", columns, lone=True, compression="zstd")
    assert codecs_of(shard) == {(0, False), (1, False), (2, False)}, codecs_of(shard)


def zstd_dictionary(folder: Path) -> None:
    lines = [f"Sample {noise(row, 2).hex()} was drawn from the training split of a corpus." for row in range(300)]
    columns = {"line": ("string", [*lines, ""])}
    about = "A dictionary that the writer trained."
    (shard,) = write(folder, about, columns, lone=True, compression={"line": "zstd"})
    assert codecs_of(shard) == {(0, True), (1, True)}, codecs_of(shard)


def several_shards(folder: Path) -> None:
    columns: dict[str, tuple[str, list[Any]]] = {
        "label": ("int32", [7, 8, 9]),
        "note": ("string?", ["first", None, "last"]),
    }
    metadata = {"source": "é😀", "sizes": [1, 2.5, None], "checksum": "00000000"}
    shards = write(folder, "Two shards, and metadata.", columns, shard_rows=2, metadata=metadata)
    assert [shard.rows for shard in shards] == [2, 1]


def no_rows(folder: Path) -> None:
    assert write(folder, "A manifest that lists no shard.", {"label": ("int32", [])}) == []


def field_names(folder: Path) -> None:
    names = ["a", "A", "", '"it\'s" `a` [b];', "_row", "_OFFSET", "a\0b", "_0_a", "_len_a", "_len2_", "_height_x"]
    names += ["_width_", "_rows", "_length_", "rowid", "select", "É", "é", "e\u0301", "a.b/c\\d\n", "😀"]
    columns: dict[str, tuple[str, list[Any]]] = {name: ("string", [f"{k}", "x" * k]) for k, name in enumerate(names)}
    columns[names[3]] = "string[-1]", [["x"], []]
    index = ["a", names[3], "_row"]
    write(folder, "Awkward field names, and the column names they get in an index.", columns, index=index)


def indexed(folder: Path) -> None:
    columns: dict[str, tuple[str, list[Any]]] = {
        "flag": ("bool", [True, False, True, False]),
        "id": ("uint64?", [2**63 - 1, 2**63, 2**64 - 1, None]),
        "score": ("float32?", [0.1, NAN, -INF, None]),
        "coarse": ("bfloat16", [1.5, -0.0, NAN, INF]),
        "text": ("string?", ["é\0😀", "007", "", None]),
        "key": ("bytes", [b"", b"\0", b"007", b"\xff"]),
        "tags": ("int64[-1]?", [[3, -(2**63), 3], [], None, [0]]),
        "pair": ("float16[2]", [[NAN, NAN], [0.5, NAN], [-0.0, 65504.0], [2.0, 1.0]]),
        "words": ("string[-1]", [["b", "a", "b"], [], [""], ["1.0"]]),
    }
    index = list(columns)
    columns["grid"] = "int8[-1,2,-1]?", [np.ones((1, 2, 3), "i1"), None, np.ones((0, 2, 1), "i1"), None]
    columns["image"] = "image?", [png(2, 3), None, None, None]
    columns["images"] = "image[-1]", [[], [png(1, 1)], [], []]
    columns["object"] = "msgpack", [1, "é", [], {"a": 1}]
    write(folder, "Indexed scalars, strings and lists, and each kind of length column.", columns, index=index)


def indexed_paths(folder: Path) -> None:
    singles = [False, True, 1, -(2**63), 2**63, 2**64 - 1, 1.0, NAN, -INF, "1", "é\0", b"", b"\6", {}, None]
    objects: list[Any] = [{"x": value} for value in singles]
    objects += [{"x": []}, {"x": [1, None, [True, "a"], {}]}, [{"x": 1}, {"y": 2}, {"x": [1, 3]}], [{"y": 1}], "x"]
    objects += [{"X": 1, "a.b": {"": 2}, b"x": 3}, None]
    columns: dict[str, tuple[str, list[Any]]] = {"n": ("uint8", list(range(len(objects)))), "m": ("msgpack?", objects)}
    about = "Indexed paths into a msgpack field, with each kind of cell."
    write(folder, about, columns, index=["n", "m.x", "m.X", 'm."a.b".""'])


CASES = [
    *(scalars, arrays, float8, other_types, nullable, deep_nesting, widths, zstd, zstd_dictionary),
    *(several_shards, no_rows, field_names, indexed, indexed_paths),
]
