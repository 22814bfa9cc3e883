"""Refused cases for spec/edits.md and spec/history.md. Each has all its files, so that only its fault refuses it."""

from collections.abc import Iterator
from typing import Any

from . import build
from .build import MISSING, changed, flipped
from .case import FEATURE, VERSION, Case
from .edited import MARKER, SCHEMA, Folder, four_versions, layout, record_file, stamp
from .roaring import Container, array, bucket, row_set, runs, small_set

Files = dict[str, bytes]
TEXT = {"text": "string?"}


def with_manifest(**changes: Any) -> Files:
    folder = Folder()
    return folder.publish([folder.shard()], **changes)


def with_shard(**changes: Any) -> Files:
    folder = Folder()
    return folder.publish([folder.shard(**changes)])


def with_deleted(data: bytes = small_set(1), count: int = 1, manifest: Any = None, **changes: Any) -> Files:
    folder = Folder()
    return folder.publish([folder.shard(deleted=folder.row_set(data, count, **changes))], **manifest or {})


def with_ids(data: bytes = small_set(0, 2, 4), count: int = 3, **changes: Any) -> Files:
    folder = Folder()
    return folder.publish([folder.shard(**{"ids": folder.row_set(data, count), "last_id": 4, **changes})])


def with_layout(schema: dict[str, str], field_ids: list[int], number: Any = 0, **changes: Any) -> Files:
    folder = Folder()
    shard = folder.records("a.rec", schema, [[1] * len(schema)], first_id=0, layout=number)
    return folder.publish([shard], **{"layouts": [layout(schema, field_ids)], **changes})


def with_side(data: bytes = record_file(TEXT, "abc"), name: str = "a.side", **changes: Any) -> Files:
    folder = Folder()
    shard = folder.shard(sides=[folder.add(name, data, layout=0)])
    return folder.publish([shard], layouts=[layout(TEXT, [1])], **changes)


def with_patch(name: str = "a.patch", entry: Any = None, **changes: Any) -> Files:
    folder = Folder()
    patch = changed(folder.records(name, TEXT, "p", layout=0, first_id=0), entry or {})
    return folder.publish([folder.shard()], **{"layouts": [layout(TEXT, [1])], "patches": [patch], **changes})


def with_dropped_audio() -> Files:
    folder, dropped = Folder(), {"gone": "audio"}
    head = build.header(build.fields(dropped), requires=["audio"])
    side = build.shard(head, [build.record(0, values=[build.plain(b"", 0, 0, 0)])])
    shard = folder.shard([0], sides=[folder.add("a.side", side, layout=0)])
    return folder.publish([shard], layouts=[layout(dropped, [5])])


def without(files: Files, name: str) -> Files:
    return changed(files, {name: MISSING})


def with_flip(files: Files, name: str, after: bytes) -> Files:
    """Flip a bit of the byte that follows some bytes."""
    return files | {name: flipped(files[name], files[name].index(after) + len(after))}


def manifest_faults() -> Iterator[tuple[str, str, Files]]:
    no_history = with_deleted(manifest={"writer_requires": MISSING})
    yield "no-history", "It requires a feature of edits, but has no history.", no_history
    yield "writer-requires-text", "`writer_requires` is a string.", with_manifest(writer_requires="history")
    yield "writer-requires-item", "`writer_requires` holds a number.", with_manifest(writer_requires=["history", 1])
    yield "unlisted-deleted", "`requires` lacks `deleted_rows`.", with_deleted(manifest={"requires": []})
    yield "unlisted-layouts", "`requires` lacks `layouts`.", with_side(requires=["side_files"])
    yield "unlisted-audio", "`requires` lacks `audio`, which only a side file has.", with_dropped_audio()
    yield "unlisted-sides", "`requires` lacks `side_files`.", with_side(requires=["layouts"])
    yield "unlisted-patches", "`requires` lacks `patches`.", with_patch(requires=["layouts"])
    yield "no-stamp", "`history` is missing.", with_manifest(history=MISSING)
    yield "stamp-origin", "`origin` is no digest.", with_manifest(history=stamp(origin="A" * 64))
    yield "stamp-no-time", "`time` is missing.", with_manifest(history=stamp(time=MISSING))
    yield "stamp-removal", "`last_removal` is -1.", with_manifest(history=stamp(last_removal=-1))
    yield "stamp-over-limit", "`next_row_id` is 2^63.", with_manifest(history=stamp(next_row_id=2**63))
    yield "no-field-ids", "`field_ids` is missing.", with_manifest(field_ids=MISSING)
    yield "field-ids-few", "A field has no id.", with_manifest(field_ids=[0])
    yield "field-ids-equal", "Two fields have one id.", with_manifest(field_ids=[0, 0])
    yield "field-id-negative", "A field's id is -1.", with_manifest(field_ids=[0, -1])
    yield "field-id-next", "A field's id is `next_field_id`.", with_manifest(field_ids=[0, 10])


def layout_faults() -> Iterator[tuple[str, str, Files]]:
    label = {"label": "uint8"}
    yield "layout-number", "`layout` is past the end of `layouts`.", with_layout(label, [0], number=1)
    yield "layout-negative", "`layout` is -1.", with_layout(label, [0], number=-1)
    yield "layout-type", "A layout gives a field another type.", with_layout({"label": "int8"}, [0])
    yield "layout-nullable", "A field is nullable only in a layout.", with_layout({"label": "uint8?"}, [0])
    shaped = with_manifest(layouts=[layout({"label": "uint8[1]"}, [0])])
    yield "layout-shape", "A layout that no file uses gives a field another shape.", shaped
    yield "layout-ids-equal", "Two fields of a layout have one id.", with_layout(label | {"b": "uint8"}, [0, 0])
    yield "layout-id-next", "A dropped field's id is `next_field_id`.", with_layout(label | {"b": "uint8"}, [0, 10])
    yield "layout-index", "A layout does not index an indexed field.", with_layout(label, [0], index=["label"])
    renamed = with_layout(label, [0], layouts=[layout({"class": "uint8"}, [0])])
    yield "layout-header", "A shard's header has other names than its layout.", renamed
    yield "field-absent", "No file has a field that is not nullable.", with_layout({"gone": "uint8"}, [5])


def id_faults() -> Iterator[tuple[str, str, Files]]:
    yield "no-first-id", "A shard has no `first_id`.", with_shard(first_id=MISSING)
    yield "id-negative", "`first_id` is -1.", with_shard(first_id=-1)
    yield "id-next", "The last row's id is `next_row_id`.", with_shard(first_id=98)
    folder = Folder()
    yield "ids-overlap", "Two shards share an id.", folder.publish([folder.shard(), folder.shard(first_id=2)])
    folder = Folder()
    shards = [folder.shard(**folder.ids(0, 1, 9)), folder.shard(first_id=3)]
    yield "ids-interleave", "A shard's ids lie in a gap of the one before.", folder.publish(shards)
    yield "ids-alone", "`ids` comes without `last_id`.", with_ids(last_id=MISSING)
    yield "last-id-alone", "`last_id` comes without `ids`.", with_shard(last_id=2)
    yield "ids-count", "`ids` has fewer numbers than the shard has records.", with_ids(small_set(0, 4), 2)
    yield "ids-first", "The least of `ids` is not `first_id`.", with_ids(small_set(1, 2, 4))
    yield "ids-last", "The greatest of `ids` is not `last_id`.", with_ids(last_id=5)


def file_faults() -> Iterator[tuple[str, str, Files]]:
    yield "side-suffix", "A side file's name ends in .rec.", with_side(name="b.rec")
    yield "side-rows", "A side file has fewer records than its shard.", with_side(record_file(TEXT, "ab"))
    yield "side-missing", "A side file is missing.", without(with_side(), "a.side")
    yield "side-swapped", "Another side file of the same size.", with_side() | {"a.side": record_file(TEXT, "xyz")}
    yield "side-header", "A side file's schema is not its layout's.", with_side(record_file({"text": "string"}, "abc"))
    damaged = with_flip(with_side(), "a.side", b"\xf5\x52\x9c\2")
    yield "side-record", "A bit of a side file's first record is flipped.", damaged
    yield "patch-suffix", "A patch's name ends in .side.", with_patch("a.side")
    yield "patch-missing", "A patch is missing.", without(with_patch(), "a.patch")
    yield "patch-no-first-id", "A patch has no `first_id`.", with_patch(entry={"first_id": MISSING})
    yield "patch-id-next", "A patch's id is `next_row_id`.", with_patch(entry={"first_id": 100})
    yield "patch-dropped", "A patch has a field that was dropped.", with_patch(layouts=[layout(TEXT, [5])])
    yield "patch-record", "A bit of a patch's record is flipped.", with_flip(with_patch(), "a.patch", b"\xf5\x52\x9c\2")
    folder = Folder()
    both = folder.publish([folder.shard()], patches=[folder.records("a.patch", SCHEMA, [(1, "p")], first_id=0)])
    yield "patch-two-fields", "A patch has two fields.", both


def set_faults() -> Iterator[tuple[str, str, Files]]:
    one = small_set(1)
    yield "suffix", "The file's name does not end in .rows.", with_deleted(name="sets.bin")
    yield "parent", "The path leaves the folder.", with_deleted(path="../set-count/sets.rows")
    yield "missing", "The file is missing.", without(with_deleted(), "sets.rows")
    yield "past-end", "The set ends after the file.", with_deleted(bytes=len(one) + 1)
    yield "checksum", "Another set lies in its place.", with_deleted() | {"sets.rows": small_set(2)}
    yield "checksum-number", "`checksum` is a number.", with_deleted(checksum=1)
    yield "count", "The set has more numbers than `rows`.", with_deleted(small_set(1, 2))
    yield "count-above-rows", "More rows are deleted than the shard has.", with_deleted(small_set(0, 1, 2, 3), 4)
    yield "out-of-range", "A deleted record is past the shard's end.", with_deleted(small_set(3))
    yield "upper-bits", "A deleted record is 2^32 + 1.", with_deleted(row_set(bucket(array(1), upper=1)))
    yield "32-bit", "The set has the 32-bit layout.", with_deleted(one[12:])
    yield "no-bytes", "The set has no bytes.", with_deleted(b"", 0)
    yield "cookie", "The cookie is unknown.", with_deleted(flipped(one, 13))
    yield "cut-short", "The set lacks its last byte.", with_deleted(one[:-1])
    yield "then-junk", "A byte follows the set.", with_deleted(one + b"\0")
    yield "many-buckets", "The set claims 2^31 buckets.", with_deleted(build.uint(2**31, 8) + one[8:])
    yield (
        "many-containers",
        "A bucket claims 2^31 containers.",
        with_deleted(one[:16] + build.uint(2**31, 4) + one[20:]),
    )
    yield "array-falls", "An array's numbers fall.", with_deleted(small_set(2, 1), 2)
    yield "array-repeats", "An array has a number twice.", with_deleted(small_set(1, 1), 2)
    yield "runs-overlap", "Two runs overlap.", with_ids(row_set(bucket(runs(range(2), range(1, 2)))), last_id=2)
    wrapped = row_set(bucket(runs(range(0xFFFF, 0x10001))))
    yield "run-wraps", "A run goes past 65,535.", large_ids(wrapped, 0xFFFF, 0x10000)
    twice = row_set(bucket(array(0), array(5)))
    yield "containers-repeat", "Two containers have one key.", large_ids(twice, 0, 5)
    falling = row_set(bucket(array(0, key=1), array(0)))
    yield "containers-fall", "The containers' keys fall.", large_ids(falling, 0, 2**16)
    falling = row_set(bucket(array(0), upper=1), bucket(array(0)))
    yield "buckets-fall", "The buckets' keys fall.", large_ids(falling, 0, 2**32)
    huge = row_set(bucket(*(Container(key, 2**16, runs(range(2**16)).content, True) for key in range(128))))
    yield "huge", "A set of 2^23 numbers is listed as having one.", with_deleted(huge)


def large_ids(data: bytes, first_id: int, last_id: int) -> Files:
    """A shard of two records with these ids."""
    folder = Folder()
    shard = folder.shard([0, 1], first_id=first_id, last_id=last_id, ids=folder.row_set(data, 2))
    return folder.publish([shard], history=stamp(next_row_id=2**40))


def history_faults() -> Iterator[Case]:
    def case(name: str, reason: str, files: Files, version: int | str, *verdict: str) -> Case:
        """Leave out the files that the versions opened here do not need."""
        unneeded = ("versions/00000001.json", "versions/00000003.json", "v3.rows", "recordfmt-history.rec", ".pending")
        files = changed(files, dict.fromkeys(unneeded, MISSING))
        return Case(f"history-{name}", reason, files, *verdict)._replace(version=version)

    sound, second, stored = four_versions(), "versions/00000002.json", "versions/history.json"
    yield case("expired", "The version is not kept, but its files are there.", four_versions(kept_from=3), 2, "absent")
    yield case("future", "The version is after the latest.", sound, 5, "absent")
    yield case("no-tag", "There is no such tag, though there is such a version.", sound, "2", "absent")
    expired = four_versions(kept_from=3, tags={"old": 2})
    yield case("tag-expired", "A tag names a version that is not kept.", expired, "old", "absent")
    yield case("manifest-gone", "A kept version's manifest is gone.", without(sound, second), 2, "absent")
    yield case("generation", "The file is another version's.", sound | {second: sound["versions/00000003.json"]}, 2)
    yield case("origin", "The file is another dataset's.", sound | {second: with_manifest()["manifest.json"]}, 2)
    yield case("version-flipped", "A bit of `version` is flipped.", with_flip(sound, stored, b'"version": '), 2)
    yield case("format", "`format` is a manifest's.", four_versions(format="recordfmt"), 2)
    yield case("version", "The version is unknown.", four_versions(version=VERSION), 2, "unsupported", str(VERSION))
    yield case("requires", "An unknown feature.", four_versions(requires=[FEATURE]), 2, "unsupported", FEATURE)
    yield case("no-tags", "`tags` is missing.", four_versions(tags=MISSING), 2)
    yield case("tag-text", "A tag's version is a string.", four_versions(tags={"old": "2"}), 2)
    yield case("kept-falls", "`kept` falls.", four_versions(kept_from=4, kept=[2, 1]), 2)
    yield case("kept-late", "`kept` has `kept_from`.", four_versions(kept_from=2, kept=[2]), 2)
    plain = with_manifest(writer_requires=MISSING, generation=3) | {second: with_manifest()["manifest.json"]}
    yield case("none", "A dataset with no history keeps no earlier version.", plain, 2, "absent")
    yield Case("history-marker", "The marker is no shard to read.", MARKER, "unsupported", "history")
    lost = {name: sound[name] for name in (".pending", "a.rec", "recordfmt-history.rec")}
    yield Case("history-done", "No manifest, and a journal whose job is done.", lost, "absent")


def edit_faults() -> Iterator[Case]:
    for name, reason, files in (*manifest_faults(), *layout_faults(), *id_faults(), *file_faults()):
        yield Case(f"edit-{name}", reason, files)
    for name, reason, files in set_faults():
        yield Case(f"set-{name}", reason, files)
    needy = with_side(record_file(TEXT, "abc", requires=[FEATURE]))
    yield Case("edit-side-requires", "Only a side file names an unknown feature.", needy, "unsupported", FEATURE)
    yield from history_faults()
