"""Valid cases for spec/edits.md and spec/history.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zstandard

from . import build
from .assembled import write_files
from .build import MISSING, Value, fields
from .edited import SCHEMA, Folder, four_versions, history_file, layout, record_file, row, sha256, stamp
from .expected import encoded_rows, write_expected
from .roaring import array, bitmap, bucket, row_set, runs

TEXT = {"text": "string?"}
LABEL = {"label": "uint8"}
LABELS_OF_VERSIONS = {1: [0, 1, 2], 2: [1, 2], 3: [2], 4: [0, 1, 2]}


def write(
    path: Path,
    about: str,
    files: dict[str, bytes],
    rows: dict[int, Sequence[Any]],
    schema: dict[str, str] = SCHEMA,
    **further: Any,
) -> None:
    """Write a case whose `rows` are given by their ids."""
    write_files(path, files)
    records = [dict(zip(schema, values, strict=True)) for values in rows.values()]
    write_expected(path, about, ".", schema, records, row_ids=" ".join(map(str, rows)), **further)


def rows_of(*labels: int) -> dict[int, Sequence[Any]]:
    return {label: row(label) for label in labels}


def deleted_rows(path: Path) -> None:
    folder = Folder()
    folder.files["sets.rows"] = b"bytes that nothing lists"
    shards = [
        folder.shard(range(5), deleted=folder.numbers(0, 2, 4)),
        folder.shard([5, 6], "all.rec", first_id=5, deleted=folder.numbers(0, 1)),
        folder.shard([], "empty.rec", first_id=7),
        folder.shard(range(7, 14), "runs.rec", first_id=7),
        folder.shard([14], "none.rec", first_id=14, deleted=folder.row_set(row_set(), 0, "sub/other.rows")),
        folder.shard(range(5), first_id=20, deleted=folder.row_set(row_set(bucket(array(1), run_cookie=True)), 1)),
    ]
    shards[3]["deleted"] = folder.row_set(row_set(bucket(runs(range(1, 3), range(4, 7)))), 5)
    rows = rows_of(1, 3, 7, 10, 14) | {20 + label: row(label) for label in (0, 2, 3, 4)}
    about = "Array and run containers, an empty set, a shard with no row left, and one file listed with two sets."
    write(path, about, folder.publish(shards), rows)


def deleted_bitmap(path: Path) -> None:
    folder, kept = Folder(), [1, 63, 64, 4099]
    deleted = [record for record in range(4101) if record not in kept]
    listed = folder.row_set(row_set(bucket(bitmap(deleted))), len(deleted))
    rows = [(record % 256 if record in kept else 0,) for record in range(4101)]
    shards = [
        folder.records("a.rec", LABEL, rows, first_id=0, deleted=listed),
        folder.records("a.rec", LABEL, rows, first_id=5000),
    ]
    shards[1]["deleted"] = folder.row_set(row_set(bucket(array(*deleted[:-1]))), 4096)
    expected = {record: rows[record] for record in kept} | {5000 + record: rows[record] for record in [*kept, 4100]}
    files = folder.publish(shards, LABEL, history=stamp(next_row_id=10_000))
    write(path, "The smallest bitmap container, and the largest array container.", files, expected, LABEL)


def row_ids(path: Path) -> None:
    folder, large = Folder(), 2**32
    ids = [3, 4, *(key << 16 for key in (1, 2, 3)), large - 1, large, large + 2**16 + 1, 2**62, 2**62 + 1]
    data = row_set(
        bucket(runs(range(3, 5)), *(array(0, key=key) for key in (1, 2, 3)), array(0xFFFF, key=0xFFFF)),
        bucket(array(0), array(1, key=1), upper=1),
        bucket(runs(range(2)), upper=2**30),
    )
    listed = {"first_id": ids[0], "last_id": ids[-1], "ids": folder.row_set(data, len(ids))}
    shards = [
        folder.shard(range(10), **listed, deleted=folder.numbers(1)),
        folder.shard([10, 11], "b.rec", first_id=2**63 - 3),
    ]
    patched = folder.row_set(row_set(bucket(array(0), upper=1), bucket(array(1), upper=2**30)), 2)
    patch = folder.records("a.patch", TEXT, ["x", "y"], layout=0, first_id=large, last_id=ids[-1], ids=patched)
    files = folder.publish(shards, history=stamp(next_row_id=2**63 - 1), layouts=[layout(TEXT, [1])], patches=[patch])
    rows = {row_id: row(label) for label, row_id in enumerate([*ids, 2**63 - 3, 2**63 - 2]) if label != 1}
    about = "Ids with gaps, beyond 2^32 and up to the limit; several buckets; runs with offsets and without."
    write(path, about, files, rows | {large: (6, "x"), ids[-1]: (9, "y")})


def layouts(path: Path) -> None:
    folder = Folder()
    swapped, older = {"label": "string?", "text": "uint8"}, {"text": "string", "class": "uint8"}
    shards = [
        folder.records("swapped.rec", swapped, [("a", 1)], first_id=0, layout=1),
        folder.records("older.rec", older, [("dropped", 2)], first_id=1, layout=0),
        folder.shard([3], first_id=2),
    ]
    described = [layout(older, [1, 7], index=["text", "class"]), layout(swapped, [2, 7], index=["text"])]
    files = folder.publish(shards, field_ids=[7, 2], index=["label"], layouts=described)
    about = "Fields match by id: swapped names, a dropped field whose name is used again, and null for an absent one."
    write(path, about, files, {0: (1, "a"), 1: (2, None), 2: row(3)})


def side_files(path: Path) -> None:
    folder, added, dropped = Folder(), {"old name": "uint8"}, {"gone": "int8"}
    schema = SCHEMA | {"score": "uint8"}
    sides = [
        folder.records("1.side", added | TEXT, [(1, "old"), (2, "old"), (3, "old")], layout=1),
        folder.records("2.side", TEXT, [("deleted",), (None,), ("new",)], layout=2),
        folder.records("3.side", dropped, [(0,)] * 3, layout=3),
    ]
    shards = [
        folder.shard(layout=0, sides=sides, deleted=folder.numbers(0)),
        folder.records("b.rec", dropped, [(0,)], first_id=3, layout=3),
    ]
    shards[1]["sides"] = [folder.records("4.side", schema, [(7, "whole", 8)])]
    described = [layout(SCHEMA, [0, 1]), layout(added | TEXT, [2, 1]), layout(TEXT, [1]), layout(dropped, [5])]
    about = "The last side file with a field wins, with a null too; one has the manifest's own layout."
    rows = {1: (1, None, 2), 2: (2, "new", 3), 3: (7, "whole", 8)}
    write(path, about, folder.publish(shards, schema, layouts=described), rows, schema)


def patches(path: Path) -> None:
    folder = Folder()
    shards = [
        folder.shard(range(4), sides=[folder.records("a.side", TEXT, ["s"] * 4, layout=1)], deleted=folder.numbers(2)),
        folder.records("b.rec", LABEL, [(10,), (11,)], first_id=10, layout=0),
    ]
    listed = [
        folder.records("1.patch", TEXT, ["a", "b", "c", "d", "e"], layout=1, **folder.ids(0, 1, 2, 7, 11)),
        folder.records("2.patch", LABEL, [(50,), (51,)], layout=0, first_id=3),
        folder.records("3.patch", TEXT, [(None,)], layout=1, first_id=1),
        folder.records("4.patch", TEXT, [], layout=1, first_id=0),
    ]
    files = folder.publish(shards, layouts=[layout(LABEL, [0]), layout(TEXT, [1])], patches=listed)
    about = "The last patch wins, over a side file and an absent field too; ids that no row has; an empty patch."
    write(path, about, files, {0: (0, "a"), 1: (1, None), 3: (50, "s"), 10: (10, None), 11: (11, "e")})


def patch_without_layout(path: Path) -> None:
    folder = Folder()
    shards = [folder.records("a.rec", LABEL, [(1,), (2,)], first_id=0)]
    files = folder.publish(shards, LABEL, patches=[folder.records("a.patch", LABEL, [(9,)], first_id=1)])
    write(path, "A patch of a dataset's only field needs no layout.", files, {0: (1,), 1: (9,)}, LABEL)


def zstd_side_dictionaries(path: Path) -> None:
    folder = Folder()

    def compressed(name: str, phrase: str, count: int, **changes: Any) -> dict[str, Any]:
        dictionary = zstandard.train_dictionary(256, [f"{phrase} {k}".encode() for k in range(200)])
        stored = zstandard.ZstdCompressor(dict_data=dictionary).compress(phrase.encode())[4:]
        rows = [(Value(stored, [len(phrase)] * 2, codec=1),)] * count
        return folder.add(
            name, record_file({"old": "string?"}, rows, dictionaries={"old": dictionary.as_bytes()}), **changes
        )

    first, second = "a side file has a dictionary of its own", "and so does each patch, under the stored name"
    shards = [folder.shard([0, 1], sides=[compressed("a.side", first, 2, layout=0)])]
    patch = compressed("a.patch", second, 1, layout=0, first_id=1)
    files = folder.publish(shards, layouts=[layout({"old": "string?"}, [1])], patches=[patch])
    write(path, "Dictionaries in a side file and a patch of a renamed field.", files, {0: (0, first), 1: (1, second)})


def edit_keys_without_history(path: Path) -> None:
    folder = Folder()
    shard = folder.shard(first_id=50, layout=9, deleted=folder.numbers(0), sides="junk")
    files = folder.publish([shard], requires=[], writer_requires=MISSING, history=1, field_ids=[], patches=[1])
    write(path, "Without `history` in `writer_requires`, the keys of edits are unknown keys.", files, rows_of(0, 1, 2))


def unknown_writer_requires(path: Path) -> None:
    folder = Folder()
    shard = folder.shard(deleted=folder.numbers(1))
    files = folder.publish([shard], writer_requires=["feature-from-the-future", "history"])
    write(path, "An unknown entry in `writer_requires` does not stop a reader.", files, rows_of(0, 2))


def unknown_edit_keys(path: Path) -> None:
    folder = Folder()
    side = folder.records("a.side", TEXT, ["a", "b", "c"], layout=0, first_id="junk", deleted="junk", later=1)
    patch = folder.records("a.patch", TEXT, ["p"], layout=0, first_id=2, deleted="junk", sides="junk")
    shard = folder.shard(sides=[side], deleted=folder.numbers(1, later=1))
    files = folder.publish([shard], history=stamp(later=1), layouts=[layout(TEXT, [1], later=1)], patches=[patch])
    about = "Unknown keys in the stamp, a layout and a set, and a shard's keys in other files' entries."
    write(path, about, files, {0: (0, "a"), 2: (2, "p")})


def unused_edits(path: Path) -> None:
    folder = Folder()
    shard = folder.shard(sides=[], **folder.ids(0, 1, 2))
    files = folder.publish([shard], requires=["deleted_rows"], layouts=[layout(TEXT, [1])], patches=[])
    about = "Empty arrays need no `requires` entry; an entry, a layout and a set of ids that are not needed."
    write(path, about, files, rows_of(0, 1, 2))


def write_history(path: Path, about: str, files: dict[str, bytes], kept: list[int], tags: dict[str, int]) -> None:
    versions = [
        {
            "version": version,
            "row_ids": " ".join(map(str, LABELS_OF_VERSIONS[version])),
            "rows": encoded_rows(SCHEMA, [dict(zip(SCHEMA, row(k), strict=True)) for k in LABELS_OF_VERSIONS[version]]),
        }
        for version in kept
    ]
    write(path, about, files, rows_of(*LABELS_OF_VERSIONS[kept[-1]]), versions=versions, tags=tags)


def history(path: Path) -> None:
    tags = {"first": 1, "3": 4, "é": 3}
    files = four_versions(kept_from=3, kept=[1], tags=tags, later=1) | {"v5.rows": b"an unfinished job's"}
    about = "Kept versions and tags. Version 1 has no stamp, and version 2 is expired though its files are there."
    write_history(path, about, files, [1, 3, 4], tags)


def history_crlf(path: Path) -> None:
    files = four_versions(tags={"first": 1})
    files |= {name: data.replace(b"\n", b"\r\n") for name, data in files.items() if name.endswith(".json")}
    write_history(path, "CR LF line ends do not change a manifest's origin.", files, [1, 2, 3, 4], {"first": 1})


def history_lost(path: Path) -> None:
    files = four_versions()
    del files["versions/history.json"]
    files["versions/00000002.json"] = Folder().publish([])["manifest.json"]
    files["versions/00000003.json"] = files["versions/00000003.json"][:-1]
    about = "With no `history.json`, the sound manifests that have the latest one's origin are kept."
    write_history(path, about, files, [1, 4], {})


def history_of_another(path: Path) -> None:
    files = four_versions(origin="b" * 64, kept_from=4, tags={"stale": 4})
    write_history(path, "A `history.json` with another origin is ignored.", files, [1, 2, 3, 4], {})


def history_of_a_tag(path: Path) -> None:
    folder = Folder()
    manifest = build.manifest(fields(SCHEMA), [folder.shard(first_id=MISSING)])
    stored = history_file(sha256(manifest), tags={"first": 1, "published meanwhile": 2})
    files = folder.files | {"manifest.json": manifest, "versions/history.json": stored}
    about = "A tag starts a history with no stamp. What lies beyond the latest version is ignored."
    write_history(path, about, files, [1], {"first": 1})


def history_damaged(path: Path) -> None:
    files = four_versions() | dict.fromkeys(["versions/history.json", "versions/00000003.json", ".pending"], b"junk")
    write(path, "The latest version needs no file of the history.", files, rows_of(0, 1, 2))


CASES = [
    *(deleted_rows, deleted_bitmap, row_ids, layouts, side_files, patches, patch_without_layout),
    *(zstd_side_dictionaries, edit_keys_without_history, unknown_writer_requires, unknown_edit_keys, unused_edits),
    *(history, history_crlf, history_lost, history_of_another, history_of_a_tag, history_damaged),
]
