"""Valid cases assembled from the specification: what a reader must accept though the library never writes it."""

from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import zstandard

from spec.reader import Shard

from . import build
from .build import Value, fields, frame, header, plain, record, shard
from .expected import write_expected
from .written import codecs_of, widths_of

SCHEMA = {"label": "uint8", "text": "string"}
RECORDS = [{"label": 1, "text": "one"}, {"label": 2, "text": "two"}]


def small_shard(head: bytes) -> bytes:
    return shard(head, [record(0, b"\1", [plain(b"one", 3)]), record(1, b"\2", [plain(b"two", 3)])])


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def write_lone(
    folder: Path, about: str, schema: dict[str, str], records: list[dict[str, Any]], data: bytes, **further: Any
) -> Shard:
    write_files(folder, {"data.rec": data})
    write_expected(folder, about, "data.rec", schema, records, **further)
    return Shard(folder / "data.rec")


def needless_widths(folder: Path) -> None:
    data = [record(row, b"\1", [plain(b"one", 3)], width=width) for row, width in enumerate((8, 2, 4))]
    about = "One record at each W: a reader accepts a W that is larger than it need be."
    built = write_lone(folder, about, SCHEMA, RECORDS[:1] * 3, shard(header(fields(SCHEMA)), data))
    assert widths_of(built) == [8, 2, 4]


def lone_empty_shard(folder: Path) -> None:
    write_lone(folder, "A lone shard with no rows.", SCHEMA, [], shard(header(fields(SCHEMA)), []))


def empty_and_repeated_shards(folder: Path) -> None:
    full, empty = small_shard(header(fields(SCHEMA))), shard(header(fields(SCHEMA)), [])
    files = {"z.rec": empty, "sub-folder/v1.0/A_b.rec": full, "a.rec": empty, "again.rec": full}
    entries = [build.entry(data, path=path, index_path=path.replace(".rec", ".db")) for path, data in files.items()]
    manifest = build.manifest(fields(SCHEMA), entries, generation=5)
    write_files(folder, files | {"manifest.json": manifest, "unlisted.rec": full, ".pending": b"torn"})
    about = "Empty shards, an id listed twice, a nested path, and files that are no part of the dataset."
    write_expected(folder, about, ".", SCHEMA, RECORDS * 2)


def unknown_keys(folder: Path) -> None:
    later = {"any": [1, None, "thing"]}
    # The two schemas differ in their unknown keys and in the order of keys, and are still equal.
    in_header = [dict(reversed(field.items())) | {"unit": "m"} for field in fields(SCHEMA)]
    in_manifest = [field | {"doc": later} for field in fields(SCHEMA)]
    data = small_shard(header(in_header, later=later))
    manifest = build.manifest(in_manifest, [build.entry(data, later=later)], later=later)
    write_files(folder, {"data.rec": data, "manifest.json": manifest})
    about = "Unknown keys in the manifest, a shard's entry, the header and the fields."
    write_expected(folder, about, ".", SCHEMA, RECORDS)


def crlf_manifest(folder: Path) -> None:
    data, metadata = small_shard(header(fields(SCHEMA))), {"escaped": "a\r\nb", "deep": build.nested(127)}
    manifest = build.manifest(fields(SCHEMA), [build.entry(data)], metadata=metadata)
    write_files(folder, {"data.rec": data, "manifest.json": manifest.replace(b"\n", b"\r\n")})
    about = "A manifest with CR LF line ends, whose metadata is nested to the limit."
    write_expected(folder, about, ".", SCHEMA, RECORDS, metadata)


def ignored_bytes(folder: Path) -> None:
    schema = {"text": "string?", "grid": "int32[-1,-1]?", "pair": "int16[2]?"}
    junk = [Value(b"", extents, codec=9, checksum=1) for extents in ([2**64 - 1, 7], [2**63, 2**63], [])]
    data = shard(header(fields(schema)), [record(0, values=junk, null_bits=b"\7", width=8)])
    about = "Nulls whose descriptors hold junk everywhere but in the stored length."
    write_lone(folder, about, schema, [dict.fromkeys(schema)], data)


def msgpack_forms(folder: Path) -> None:
    schema = {"value": "msgpack", "words": "string[-1]", "blobs": "bytes[-1]"}
    objects = {
        b"\xc0": None,
        b"\xca\x3f\xc0\0\0": 1.5,
        b"\xd3" + bytes(7) + b"\1": 1,
        b"\xdf\0\0\0\1\xda\0\1k\xdc\0\0": {"k": []},
    }
    lists = [plain(b"\xdd\0\0\0\1\xdb\0\0\0\1a", 1), plain(b"\xdc\0\1\xc6\0\0\0\1b", 1)]
    data = [record(row, values=[plain(content), *lists]) for row, content in enumerate(objects)]
    records = [{"value": value, "words": ["a"], "blobs": [b"b"]} for value in objects.values()]
    about = "MessagePack that is not in its shortest form, a float 32, and nil in a field that is not nullable."
    write_lone(folder, about, schema, records, shard(header(fields(schema)), data))


def planes(array: np.ndarray[Any, Any]) -> bytes:
    return array.view("u1").reshape(-1, array.itemsize).T.tobytes()


def frame_forms(folder: Path) -> None:
    schema = {"bytes": "bytes", "waves": "complex64[-1]"}
    waves = np.array([1 + 2j, 3 - 4j, 0.1j], "<c8")
    values = [
        [Value(frame([b"ab", 3, b"c"], 6), [6], 1), Value(frame([waves.tobytes()], 24), [3], 1)],
        [Value(frame([b"abc"], 3), [3], 2), Value(frame([planes(waves)], 24), [3], 2)],
    ]
    records = [{"bytes": b"ab\0\0\0c", "waves": waves}, {"bytes": b"abc", "waves": waves}]
    data = shard(header(fields(schema)), [record(row, values=pair) for row, pair in enumerate(values)])
    about = "Frames that do not shrink or have several blocks; byte planes of bytes and of complex items."
    write_lone(folder, about, schema, records, data)


def zstd_dictionary_forms(folder: Path) -> None:
    schema = {"counts": "uint32[-1]"}
    arrays = [np.arange(start, start + 40, dtype="<u4") * 1001 for start in range(100)]
    dictionary = zstandard.train_dictionary(1024, [*map(planes, arrays), *(array.tobytes() for array in arrays)])
    values = [Value(arrays[0].tobytes(), [40])]
    for codec, content in ((1, arrays[0].tobytes()), (2, planes(arrays[0]))):
        for extras in (False, True):
            compressor = zstandard.ZstdCompressor(dict_data=dictionary, write_dict_id=extras, write_checksum=extras)
            values.append(Value(compressor.compress(content)[4:], [40], codec))
    head = header(fields(schema), dictionaries={"counts": dictionary.as_bytes()})
    data = shard(head, [record(row, values=[value]) for row, value in enumerate(values)])
    about = "Each codec in a field with a dictionary; frames with and without its id and their own checksum."
    built = write_lone(folder, about, schema, [{"counts": arrays[0]}] * len(values), data)
    assert codecs_of(built) == {(0, True), (1, True), (2, True)}


def repeated_keys(folder: Path) -> None:
    body = build.header_body(fields(SCHEMA))
    data = small_shard(build.raw_header(b"\x85\xa8requires\x91\xa5first" + body[1:]))
    start = build.manifest_start(fields(SCHEMA), [build.entry(data)]).replace(b"{\n", b'{\n"shards": [],\n')
    write_files(folder, {"data.rec": data, "manifest.json": build.sealed_manifest(start)})
    write_expected(folder, "Of a key that is repeated, the last counts.", ".", SCHEMA, RECORDS, may_refuse=True)


def header_forms(folder: Path) -> None:
    rest = build.header_body(fields(SCHEMA), requires=build.MISSING, later={1: b"bin", None: 1.5})[1:]
    body = b"\xdf\0\0\0\5" + rest + b"\xda\0\x08requires\xdc\0\0"
    about = "A header whose MessagePack is not in its shortest form, with `requires` last."
    write_lone(folder, about, SCHEMA, RECORDS, small_shard(build.raw_header(body)))


def path_twice(folder: Path) -> None:
    data = small_shard(header(fields(SCHEMA)))
    manifest = build.manifest(fields(SCHEMA), [build.entry(data, index_bytes=0)] * 2, index=["label"])
    write_files(folder, {"data.rec": data, "manifest.json": manifest})
    about = "One path listed twice, by a writer that makes no index."
    write_expected(folder, about, ".", SCHEMA, RECORDS * 2)


def rules_for_writers(folder: Path) -> None:
    window_of_256_mib = b"\x90"
    wide = frame([b"one"], 3)
    values = [Value(wide[:1] + window_of_256_mib + wide[2:], [3, 3], 1), plain(b"b")]
    schema, index = SCHEMA | {"blob": "bytes"}, ["text", "label", "text"]
    dictionaries = {"blob": b"has no magic", "no such field": b""}
    head = header(fields(schema), index=index, dictionaries=dictionaries, later=msgpack.ExtType(5, b"x"))
    data = shard(head, [record(0, b"\1", values)])
    changes = {"generation": 0, "compression": {"text": "lz4"}, "index": index}
    write_files(
        folder, {"data.rec": data, "manifest.json": build.manifest(fields(schema), [build.entry(data)], **changes)}
    )
    about = (
        "Broken rules that bind only writers: `generation`, `compression`, the order of `index`, a frame's window, "
        "dictionaries that no value uses, and an extension type under an unknown key."
    )
    write_expected(folder, about, ".", schema, [RECORDS[0] | {"blob": b"b"}], may_refuse=True)


CASES = [
    *(needless_widths, lone_empty_shard, empty_and_repeated_shards, unknown_keys, crlf_manifest, ignored_bytes),
    *(msgpack_forms, frame_forms, zstd_dictionary_forms, repeated_keys, header_forms, path_twice, rules_for_writers),
]
