"""The refused cases. Each breaks one rule, and has valid checksums unless a checksum is its subject."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spec.reader import crc32c

from . import build
from .assembled import SCHEMA, small_shard, write_files
from .build import MISSING, Value, fields, flipped, frame, header, plain, raw_header, record, shard
from .case import FEATURE, FROM_DICTIONARY, SIXTEEN, VERSION, ZEROS_64_MIB, Case
from .edited import journal
from .expected import json_lines
from .refused_chunks import chunk_faults
from .refused_edits import edit_faults

FIELDS = fields(SCHEMA)
SOUND = small_shard(header(FIELDS))


# Faults within a record. They share one shard, which also shows that each leaves the other rows readable.

RECORD_SCHEMA = {
    "flag": "bool",
    "flags": "bool[-1]",
    "grid": "int32[-1,-1]",
    "text": "string",
    "object": "msgpack",
    "words": "string[-1]",
    "blobs": "bytes[-1]",
    "pair": "int16[2]?",
    "blob": "bytes",
}
SOUND_VALUES = {
    "flags": Value(b"\1", [1]),
    "grid": Value(bytes(4), [1, 1]),
    "text": plain(b"a", 1),
    "object": plain(b"\1"),
    "words": plain(b"\x90", 0),
    "blobs": plain(b"\x90", 0),
    "pair": Value(bytes(4)),
    "blob": plain(b"sound"),
}

# Name: (reason, what differs from a sound record).
RECORD_FAULTS: dict[str, tuple[str, dict[str, Any]]] = {
    "sync-word": ("The sync word is wrong.", {"sync": b"\xf5\x52\x9d"}),
    "width-3": ("W is 3.", {"width": 3}),
    "head-checksum": ("A bit of a scalar is flipped.", {"flip": 11}),
    "value-checksum": ("A bit of a value is flipped.", {"flip": -1}),
    "frame-checksum": ("A sound frame has the wrong checksum.", {"blob": Value(SIXTEEN, [16], 1, checksum=1)}),
    "empty-checksum": ("The checksum of no bytes is not 0.", {"blob": Value(b"", [0], checksum=1)}),
    "row-number": ("The head has another row's number.", {"row": 0}),
    "offset-of-other-row": ("The offset is that of row 0.", {"offset": None}),
    "offset-in-header": ("The offset lies within the header.", {"offset": 0}),
    "offset-past-end": ("The offset is 2^64 - 1.", {"offset": 2**64 - 1}),
    "length-too-long": ("The record's length is more than its parts.", {"length_error": 1}),
    "length-too-short": ("The record's length is less than its parts.", {"length_error": -1}),
    "lengths-wrap": (
        "The lengths add up only modulo 2^64.",
        {"width": 8, "text": Value(b"a", [2**63 + 1, 1], length=2**63 + 1), "blob": Value(b"", [2**63], length=2**63)},
    ),
    "value-past-end": ("A value claims 1 GiB.", {"width": 4, "blob": Value(b"x", [2**30], length=2**30)}),
    "size-above-stored": ("With codec 0, the extents give 1 GiB.", {"grid": Value(bytes(4), [2**14, 2**14])}),
    "size-below-stored": ("With codec 0, the size is less than the stored length.", {"blob": Value(b"ab", [1])}),
    "fixed-size": ("A fixed array lacks an item.", {"pair": Value(bytes(2))}),
    "size-wraps": ("The size is 4 modulo 2^64.", {"width": 8, "grid": Value(bytes(4), [2**62 + 1, 1])}),
    "empty-over-limit": ("An empty array's shape is over the limit.", {"width": 8, "grid": Value(b"", [0, 2**38 + 1])}),
    "null-with-bytes": ("A null has stored bytes.", {"null_bits": b"\1"}),
    "codec-4": ("The codec is unknown, and no `requires` announces it.", {"blob": Value(SIXTEEN, [16], 4)}),
    "frame-states-more": (
        "A frame of 64 MiB, where the head says 16 bytes.",
        {"blob": Value(frame(ZEROS_64_MIB, 2**26), [16], 1)},
    ),
    "frame-holds-more": (
        "A frame of 64 MiB that, like the head, says 16 bytes.",
        {"blob": Value(frame(ZEROS_64_MIB, 16), [16], 1)},
    ),
    "frame-holds-less": ("A frame holds less than it states.", {"blob": Value(frame([bytes(15)], 16), [16], 1)}),
    "frame-states-less": ("A frame states less than the head.", {"blob": Value(SIXTEEN, [17], 1)}),
    "frame-states-no-size": ("A frame states no size.", {"blob": Value(frame([bytes(16)], None), [16], 1)}),
    "size-above-ratio": (
        "Head and frame agree on 1 GiB, over 32,768 times the stored length.",
        {"width": 4, "blob": Value(frame([2**17], 2**30), [2**30], 1)},
    ),
    "frame-cut-short": ("A frame lacks its last byte.", {"blob": Value(SIXTEEN[:-1], [16], 1)}),
    "frame-then-junk": ("A byte follows the frame.", {"blob": Value(SIXTEEN + b"\0", [16], 1)}),
    "two-frames": (
        "An empty frame follows the frame.",
        {"blob": Value(SIXTEEN + b"\x28\xb5\x2f\xfd" + frame([b""], 0), [16], 1)},
    ),
    "empty-frame": ("Content of size 0 has codec 1.", {"blob": Value(frame([b""], 0), [0], 1)}),
    "no-frame": ("Codec 1 with no stored bytes.", {"blob": Value(b"", [0], 1)}),
    "bool-scalar": ("A bool scalar is 2.", {"scalars": b"\2"}),
    "bool-item": ("An item of a bool array is 2.", {"flags": Value(b"\1\2", [2])}),
    "bool-item-in-frame": ("An item of a compressed bool array is 2.", {"flags": Value(frame([b"\2"], 1), [1], 1)}),
    "utf8-invalid": ("A string holds the byte FF.", {"text": plain(b"a\xff", 2)}),
    "utf8-overlong": ("A string holds an overlong NUL.", {"text": plain(b"\xc0\x80", 1)}),
    "utf8-surrogate": ("A string holds a surrogate.", {"text": plain(b"\xed\xa0\x80", 1)}),
    "utf8-in-list": ("A string of a list is not UTF-8.", {"words": plain(b"\x91\xa1\xff", 1)}),
    "utf8-in-msgpack": ("A str of a msgpack value is not UTF-8.", {"object": plain(b"\xa1\xff")}),
    "msgpack-extension": ("An extension type.", {"object": plain(b"\x91\xd4\x05\0")}),
    "msgpack-empty-extension": ("An extension type with no data.", {"object": plain(b"\xc7\0\x05")}),
    "msgpack-timestamp": ("The timestamp extension type.", {"object": plain(b"\x91\xd6\xff\0\0\0\1")}),
    "msgpack-array-key": ("An array as a map's key.", {"object": plain(b"\x81\x90\1")}),
    "msgpack-map-key": ("A map as a map's key.", {"object": plain(b"\x81\x80\1")}),
    "msgpack-129-arrays": ("Arrays nested to 129 levels.", {"object": plain(b"\x91" * 128 + b"\x90")}),
    "msgpack-129-maps": ("Maps nested to 129 levels.", {"object": plain(b"\x81\0" * 128 + b"\x80")}),
    "msgpack-2000-arrays": ("Arrays nested to 2,000 levels.", {"object": plain(b"\x91" * 1999 + b"\x90")}),
    "msgpack-no-object": ("A msgpack value is empty.", {"object": plain(b"")}),
    "msgpack-two-objects": ("A msgpack value holds two objects.", {"object": plain(b"\1\2")}),
    "msgpack-byte-c1": ("The byte that MessagePack never uses.", {"object": plain(b"\xc1")}),
    "msgpack-long-array": ("An array claims 2^28 items.", {"object": plain(b"\xdd\x10\0\0\0\1")}),
    "list-long": ("A list claims 2^28 items.", {"width": 4, "words": plain(b"\xdd\x10\0\0\0\xa0", 2**28)}),
    "list-not-array": ("A list is a str.", {"words": plain(b"\xa1a", 1)}),
    "list-bin-for-str": ("A list of strings holds a bin.", {"words": plain(b"\x91\xc4\1a", 1)}),
    "list-str-for-bin": ("A list of bytes holds a str.", {"blobs": plain(b"\x91\xa1a", 1)}),
    "list-nil": ("A list holds nil.", {"words": plain(b"\x91\xc0", 1)}),
    # Last, so that the value runs on into the offset table; its checksum covers that byte too.
    "value-in-table": ("A value ends within the offset table.", {"overrun": True}),
}


def faulty_record(number: int, changes: dict[str, Any]) -> bytes:
    parts = {"row": number, "scalars": b"\1", "null_bits": b"\0"} | SOUND_VALUES | changes
    values = [parts.pop(name) for name in SOUND_VALUES]
    flip = parts.pop("flip", None)
    data = record(values=values, **parts)
    return data if flip is None else flipped(data, flip)


def record_faults() -> tuple[bytes, list[dict[str, Any]]]:
    head = header(fields(RECORD_SCHEMA))
    records, offsets, listed = [faulty_record(0, {})], {}, []
    for name, (reason, fault) in RECORD_FAULTS.items():
        changes = dict(fault)
        if changes.pop("overrun", False):
            records.append(faulty_record(len(records), {}))
            changes["blob"] = Value(b"", [1], length=1, checksum=crc32c(build.uint(len(head), 8)[:1]))
        if "offset" in changes:
            offset = changes.pop("offset")
            offsets[len(records)] = len(head) if offset is None else offset
        listed.append({"name": name, "path": "records.rec", "row": len(records), "kind": "damaged", "reason": reason})
        if name == "empty-checksum":  # which has no part to read
            listed[-1]["whole_only"] = True
        records.append(faulty_record(len(records), changes))
    return shard(head, records, offsets), listed


# Faults of a whole shard. A fault of the header is in both copies, since a reader may use either.


def shard_faults() -> Iterator[Case]:
    body, head = build.header_body(FIELDS), header(FIELDS)
    newer = raw_header(body, version=VERSION)
    unsupported = {"kind": "unsupported", "mentions": str(VERSION)}
    yield Case("shard-version", "The version is unknown.", small_shard(newer), **unsupported)
    other = raw_header(b"no MessagePack", version=VERSION) + bytes(100)
    yield Case("shard-version-first", "An unknown version with another body and no trailer.", other, **unsupported)
    later = small_shard(header(fields({"label": "float8", "text": "string"}), requires=[FEATURE]))
    yield Case("shard-requires", "An unknown feature, which brings a new type.", later, "unsupported", FEATURE)

    for name, reason, faulty in [
        ("magic", "The magic is wrong.", raw_header(body, magic=b"\x89REC\n\n\x1a\n")),
        ("checksum", "A bit of a field's name is flipped.", flipped(head, head.index(b"label"))),
        ("version-flipped", "A bit of the version is flipped.", flipped(head, 9)),
        ("requires-flipped", "A bit of `requires` is flipped.", flipped(head, head.index(b"requires") + 8)),
        ("requires-item", "`requires` holds a number.", header(FIELDS, requires=[1])),
        ("requires-text", "`requires` is a str.", header(FIELDS, requires=FEATURE)),
        ("over-limit", "The body claims 4 GiB.", raw_header(body, length=2**32 - 1)),
        ("past-end", "The body claims 64 MiB.", raw_header(body, length=2**26)),
        ("not-map", "The body is an array.", raw_header(b"\x90")),
        ("two-objects", "A byte follows the body's map.", raw_header(body + b"\0")),
        ("no-requires", "`requires` is missing.", header(FIELDS, requires=MISSING)),
        ("dictionary-str", "A dictionary is a str.", header(FIELDS, dictionaries={"text": "not bin at all"})),
    ]:
        yield Case(f"header-{name}", reason, small_shard(faulty))

    rows = [record(0, b"\1", [plain(b"one", 3)])]
    raw = shard(
        header(FIELDS, dictionaries={"text": b"no magic"}), [record(0, b"\1", [Value(FROM_DICTIONARY, [8, 8], 1)])]
    )
    yield Case("dictionary-raw", "A value needs a dictionary that has no magic.", raw)
    yield Case("shard-no-bytes", "The file is empty.", b"")
    yield Case("shard-cut-short", "The file lacks its last byte.", SOUND[:-1])
    yield Case("shard-gap", "There is a byte too many before the trailer.", SOUND[:-64] + b"\0" + SOUND[-64:])
    yield Case("trailer-magic", "The magic is wrong.", flipped(SOUND, -1))
    yield Case("trailer-checksum", "A bit of the id is flipped.", flipped(SOUND, -20))
    yield Case("trailer-rows", "The rows, 2^32 - 1, do not fit the file.", shard(head, rows, rows=2**32 - 1))
    yield Case("trailer-rows-wrap", "The file's size is right modulo 2^64.", shard(head, rows, rows=2**61 + 1))
    yield Case("trailer-table", "The table starts within the header.", shard(head, [], rows=1, table=len(head) - 8))
    yield Case(
        "trailer-header-size",
        "The sizes add up, but the header's is wrong.",
        shard(head, rows, rows=2, header_size=len(head) - 8),
    )


def schema_faults() -> Iterator[Case]:
    def field(**changes: Any) -> dict[str, Any]:
        return build.changed(FIELDS[0], changes)

    for name, reason, schema in [
        ("no-fields", "There are no fields.", []),
        ("field-not-map", "A field is a string.", ["uint8"]),
        ("same-name", "Two fields have one name.", [field(), field()]),
        ("long-name", "A name has 4,097 bytes, in fewer code points.", [field(name="é" * 2048 + "a")]),
        ("name-bin", "A name is a bin.", [field(name=b"label")]),
        ("unknown-type", "A type is unknown, and no `requires` announces it.", [field(type="float8")]),
        ("float8-unlisted", "`requires` lacks `float8`.", [field(type="float8_e5m2")]),
        ("audio-unlisted", "`requires` lacks `audio`.", [field(type="audio")]),
        ("video-unlisted", "`requires` lacks `video`.", [field(type="video")]),
        ("no-shape", "A field has no `shape`.", [field(shape=MISSING)]),
        ("nullable-integer", "`nullable` is 1.", [field(nullable=1)]),
        ("size-minus-2", "A size is -2.", [field(shape=[-2])]),
        ("size-bool", "A size is true.", [field(shape=[True])]),
        ("33-dimensions", "An array has 33 dimensions.", [field(shape=[1] * 33)]),
        ("over-limit", "A fixed shape is over the limit on a value.", [field(shape=[0, 2**20, 2**20 + 1])]),
        ("string-fixed", "A string has the shape [2].", [field(type="string", shape=[2])]),
        ("bytes-0-d", "Bytes have the shape [].", [field(type="bytes", shape=[])]),
        ("msgpack-list", "A msgpack field has the shape [-1].", [field(type="msgpack", shape=[-1])]),
    ]:
        # No rows, so that nothing but the schema can be the cause.
        yield Case(f"schema-{name}", reason, shard(header(schema), []))
    for name, other in (("audio", "video"), ("video", "audio")):
        listed = shard(header([field(type=name, shape=[-1])], requires=[name]), [])
        yield Case(f"schema-{name}-list", f"A field of the type `{name}` has the shape [-1].", listed)
        wrong = shard(header([field(type=name)], requires=[other]), [])
        yield Case(f"schema-{name}-as-{other}", f"`requires` has `{other}` in place of `{name}`.", wrong)


# Faults of a folder.


def folder_faults() -> Iterator[Case]:
    def alone(**changes: Any) -> dict[str, bytes]:
        return {"manifest.json": build.manifest(**{"schema": FIELDS, "shards": [], **changes})}

    def listing(data: bytes = SOUND, file: str = "data.rec", **changes: Any) -> dict[str, bytes]:
        return alone(shards=[build.entry(data, **changes)]) | {file: data}

    def edited(old: bytes, new: bytes) -> dict[str, bytes]:
        return {"manifest.json": build.sealed_manifest(build.manifest_start(FIELDS, []).replace(old, new))}

    yield Case("pending", "A journal and no manifest.", {".pending": journal({"job": "create"})}, "unfinished")
    yield Case("no-manifest", "A folder with a shard, but no manifest or journal.", {"data.rec": SOUND}, "absent")

    bare = {"manifest.json": build.sealed_manifest(b'{"format": "recordfmt", "version": %d, ' % VERSION)}
    later = alone(requires=[FEATURE], schema=fields({"label": "float8"}))
    needy = listing(small_shard(header(FIELDS, requires=[FEATURE])))
    yield Case("manifest-version", "The version is unknown.", alone(version=VERSION), "unsupported", str(VERSION))
    yield Case("manifest-version-first", "An unknown version with no other key.", bare, "unsupported", str(VERSION))
    yield Case("manifest-requires", "An unknown feature, which brings a new type.", later, "unsupported", FEATURE)
    yield Case("listed-requires", "Only the shard names an unknown feature.", needy, "unsupported", FEATURE)
    for name, head, mentions in [
        ("requires", header(FIELDS, requires=[FEATURE]), FEATURE),
        ("version", raw_header(build.header_body(FIELDS), version=VERSION), str(VERSION)),
    ]:
        files = listing(small_shard(head)[:-64] + bytes(64), rows=2, id="1" * 64)
        reason = f"A shard with an unknown `{name}` has another trailer."
        yield Case(f"listed-{name}-trailer", reason, files, "unsupported", mentions)

    sound, known = alone()["manifest.json"], alone(requires=["patches"])["manifest.json"]
    for name, reason, files in [
        ("checksum", "A bit of a field's name is flipped.", {"manifest.json": flipped(sound, sound.index(b"label"))}),
        ("version-flipped", "A bit of `version` is flipped.", {"manifest.json": sound.replace(b": 1,", b": 3,", 1)}),
        (
            "requires-flipped",
            "A bit of `requires` is flipped.",
            {"manifest.json": flipped(known, known.index(b"patch"))},
        ),
        ("version-text", "`version` is a string.", alone(version="2")),
        ("version-float", "`version` is 1.0.", alone(version=1.0)),
        ("version-bool", "`version` is true.", alone(version=True)),
        ("requires-text", "`requires` is a string.", alone(requires=FEATURE)),
        ("requires-item", "`requires` holds a number after an unknown feature.", alone(requires=[FEATURE, 1])),
        ("format-first", "Another `format` with an unknown version.", alone(format="other", version=VERSION)),
        ("bom", "A byte order mark comes first.", edited(b"{\n", b"\xef\xbb\xbf{\n")),
        ("ending", "The last LF is missing.", {"manifest.json": sound[:-1]}),
        ("not-json", "A comma is missing.", edited(b"[],\n", b"[]\n")),
        ("nan", "NaN is not JSON.", alone(metadata={"x": float("nan")})),
        ("not-utf8", "A name holds the byte FF.", edited(b"label", b"\xff")),
        ("surrogate", "A name is an escaped lone surrogate.", edited(b"label", rb"\ud800")),
        ("format", "`format` is another's.", alone(format="other")),
        ("no-shards", "`shards` is missing.", alone(shards=MISSING)),
        ("same-name", "Two fields have one name.", alone(schema=FIELDS[:1] * 2)),
        ("float8-unlisted", "`requires` lacks `float8`.", alone(schema=fields({"label": "float8_e5m2"}))),
        ("audio-unlisted", "`requires` lacks `audio`.", alone(schema=fields({"clip": "audio"}))),
        ("video-unlisted", "`requires` lacks `video`.", alone(schema=fields({"film": "video"}))),
        (
            "audio-indexed",
            "`index` names an audio field.",
            alone(schema=fields({"a": "audio"}), index=["a"], requires=["audio"]),
        ),
        ("index-unknown", "`index` names no field.", alone(index=["absent"])),
        (
            "path-type",
            "`index_paths` has a path into a field that is not msgpack.",
            alone(index_paths=[["label", "a"]]),
        ),
        ("path-no-key", "A path has no key.", alone(schema=fields({"m": "msgpack"}), index_paths=[["m"]])),
        ("path-number", "A path's key is a number.", alone(schema=fields({"m": "msgpack"}), index_paths=[["m", 0]])),
        ("129-levels", "`metadata` is nested to 129 levels.", alone(metadata={"x": build.nested(128)})),
        (
            "2000-levels",
            "`metadata` is nested to 2,000 levels.",
            edited(b'"metadata": {}', b'"metadata": {"x": ' + b"[" * 1999 + b"]" * 1999 + b"}"),
        ),
        ("negative-rows", "A shard has -1 rows.", alone(shards=[build.entry(SOUND, rows=-1)])),
    ]:
        yield Case(f"manifest-{name}", reason, files)

    # Where it can, a bad path leads to the right shard, so that a reader which follows it fails the case.
    outside = "../listed-rows/data.rec"
    for name, reason, files in [
        ("parent", "A path leaves the folder.", alone(shards=[build.entry(SOUND, path=outside)])),
        ("absolute", "A path is absolute.", alone(shards=[build.entry(SOUND, path="/data.rec")])),
        ("backslash", "A path has backslashes.", alone(shards=[build.entry(SOUND, path=outside.replace("/", "\\"))])),
        ("hidden", "A part starts with a dot.", listing(file=".data.rec", path=".data.rec")),
        ("suffix", "A path does not end in .rec.", listing(file="data.bin", path="data.bin")),
        ("index-parent", "An index's path leaves the folder.", listing(index_path="../data.db")),
    ]:
        yield Case(f"path-{name}", reason, files)

    swapped = shard(header(FIELDS), [record(row, b"\3", [plain(b"six", 3)]) for row in range(2)])
    assert len(swapped) == len(SOUND)
    yield Case("listed-swapped", "Another shard of the same size and rows.", listing() | {"data.rec": swapped})
    yield Case("listed-rows", "The shard has more rows than listed.", listing(rows=1))
    yield Case("listed-bytes", "The shard's size is not as listed.", listing(bytes=len(SOUND) + 1))
    yield Case("listed-id-case", "The id is in upper case.", listing(id=build.entry(SOUND)["id"].upper()))
    yield Case("listed-missing", "The shard's file is missing.", alone(shards=[build.entry(SOUND)]))
    signed = small_shard(header(fields(SCHEMA | {"label": "int8"})))
    yield Case("listed-schema", "The shard's schema is not the manifest's.", listing(signed))


def generate(root: Path) -> None:
    listed = []
    for data, cases in (record_faults(), chunk_faults()):
        (root / cases[0]["path"]).write_bytes(data)
        listed += cases
    for case in (*shard_faults(), *schema_faults(), *folder_faults(), *edit_faults()):
        if isinstance(case.data, bytes):
            path = f"{case.name}.rec"
            (root / path).write_bytes(case.data)
        else:
            path = case.name
            write_files(root / path, case.data)
        further = {key: value for key in ("mentions", "version") if (value := getattr(case, key)) is not None}
        listed.append({"name": case.name, "path": path, "kind": case.kind, "reason": case.reason, **further})
    (root / "cases.json").write_bytes(f"{json_lines(listed)}\n".encode())
