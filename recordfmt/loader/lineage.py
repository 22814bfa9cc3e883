"""How a saved state describes the versions that it is from, and how such a version is found again."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from recordfmt.format.entries import ShardEntry
from recordfmt.format.index import renamed_index
from recordfmt.format.manifest import Manifest
from recordfmt.schema import Schema
from recordfmt.table.catalog import Catalog
from recordfmt.table.snapshot import Snapshot, published_snapshot

_ORIGIN_DIGITS = 8


class Mark(NamedTuple):
    """What a state keeps of one dataset's version. Its text is in users' checkpoints, so that form must stay readable.

    Attributes:
        version: The version's number, or 0 if it has none, as a lone shard.
        shards: The number of its shards.
        rows: The number of its rows.
        first_id: The row id of its first record.
        end_id: One more than that of its last.
        content: A digest of `Snapshot.identity`.
        origin: The start of `Manifest.origin`, which all versions in one history share.
        catalog: `Catalog.identity` if the dataset was opened in a list of paths. Otherwise that equals `content`.
    """

    version: int
    shards: int
    rows: int
    first_id: int
    end_id: int
    content: str
    origin: str
    catalog: str

    @classmethod
    def of(cls, snapshot: Snapshot, catalog: str = "") -> Self:
        """Return the mark of a version."""
        manifest = snapshot.manifest
        counts = (snapshot.version or 0, len(manifest.shards), manifest.rows, *_id_bounds(manifest))
        return cls(*counts, _content(snapshot), (manifest.origin or "")[:_ORIGIN_DIGITS], catalog)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the mark that `str` gave this text for, or raise ValueError."""
        *counts, content, origin, catalog = text.split(":")
        if not all(count.isdecimal() and int(count) < 1 << 63 for count in counts):
            raise ValueError(text)
        version, shards, rows, first_id, end_id = map(int, counts)
        return cls(version, shards, rows, first_id, end_id, content, origin, catalog)

    def __str__(self) -> str:
        return ":".join(map(str, self))

    def shares_ids_with(self, other: "Mark") -> bool:
        """Return whether two versions of one dataset may have a row in common. After an overwrite they have none."""
        return not (self.rows and other.rows) or (self.first_id < other.end_id and other.first_id < self.end_id)


def marks_of(catalog: Catalog) -> list[Mark]:
    """Return the mark of each of a catalog's snapshots."""
    return [Mark.of(one, catalog.identity if len(catalog.snapshots) > 1 else "") for one in catalog.snapshots]


class Found(NamedTuple):
    """A version with the content that a mark describes."""

    snapshot: Snapshot
    can_be_opened: bool  # False if it was put together from the files of a later version


def find(mark: Mark, present: Snapshot) -> Found | None:
    """Return the marked version of the dataset that `present` is another version of, if its files are still there.

    A version that is not kept lives on in a later one that still starts with its shards.
    """

    def is_marked(snapshot: Snapshot) -> bool:  # an overwrite may write the same shards again, but with other ids
        return _id_bounds(snapshot.manifest) == (mark.first_id, mark.end_id) and _content(snapshot) == mark.content

    for kept in _kept_versions(mark.version, present):
        if is_marked(kept):
            return Found(kept, True)
        for manifest in _earlier_forms(kept.manifest, mark.shards):
            if is_marked(snapshot := Snapshot(present.folder, manifest)):
                return Found(snapshot, False)
    return None


def keeps(present: Snapshot, version: int) -> bool:
    """Return whether the dataset that `present` is a version of keeps one with this number."""
    return next(_kept_versions(version, present)).version == version


def _kept_versions(wanted: int, present: Snapshot) -> Iterator[Snapshot]:
    """Yield the versions that are kept, the nearest to `wanted` first, and then the present one."""
    from recordfmt.table.history import read_history, read_version

    folder = present.folder
    latest = None if present.version is None else published_snapshot(folder)
    if latest is not None and latest.manifest.origin == present.manifest.origin:
        history = read_history(folder, latest.manifest)
        kept = history.versions(latest.manifest.generation) if history else []
        for version in sorted(kept, key=lambda version: abs(version - wanted)):
            if manifest := read_version(folder, latest.manifest, version):
                yield Snapshot(folder, manifest)
    yield present


def _earlier_forms(manifest: Manifest, count: int) -> Iterator[Manifest]:
    """Yield the manifest without the shards after the first `count`, and then also without any edit."""
    shards = manifest.shards[:count]
    yield dataclasses.replace(manifest, shards=shards)
    if manifest.requires and shards:
        layout = shards[0].layout or manifest.layout
        if all((one.layout or manifest.layout) == layout for one in shards):
            yield dataclasses.replace(
                manifest,
                schema=layout.schema,
                index=layout.indexed,
                stored_field_ids=layout.field_ids,
                shards=tuple(one._replace(layout=None, deleted=None, sides=()) for one in shards),
                patches=(),
            )


def new_names(earlier: Manifest, present: Manifest) -> dict[str, str]:
    """Return the present name of each field that has been renamed since, by its earlier name."""
    by_id = dict(zip(present.field_ids, present.schema.positions, strict=True))
    pairs = zip(earlier.schema.positions, earlier.field_ids, strict=True)
    return {name: by_id[field_id] for name, field_id in pairs if by_id.get(field_id, name) != name}


def renamed(snapshot: Snapshot, names: dict[str, str]) -> Snapshot:
    """Return a version with other names for some fields, as `rename_fields` would have published it."""
    from recordfmt.format.history import History
    from recordfmt.table.stamping import with_stamp

    if not names:
        return snapshot
    manifest = with_stamp(snapshot.manifest, History(snapshot.manifest.origin or "", "", snapshot.manifest.generation))
    # A field that was dropped since must make way if another has taken its name.
    names = {name: f"{name} (dropped)" for name in names.values()} | names

    def with_layouts(entries: Sequence[ShardEntry]) -> tuple[ShardEntry, ...]:
        return tuple(
            one._replace(layout=one.layout or manifest.layout, sides=with_layouts(one.sides)) for one in entries
        )

    changed = dataclasses.replace(
        manifest,
        schema=Schema(dataclasses.replace(field, name=names.get(field.name, field.name)) for field in manifest.schema),
        index=renamed_index(manifest.index, {name: names.get(name, name) for name in manifest.schema.positions}),
        shards=with_layouts(manifest.shards),
        patches=with_layouts(manifest.patches),
    )
    return Snapshot(snapshot.folder, changed)


def _content(snapshot: Snapshot) -> str:
    return hashlib.sha256(snapshot.identity.encode()).hexdigest()[:16]


def _id_bounds(manifest: Manifest) -> tuple[int, int]:
    shards = [entry for entry in manifest.shards if entry.rows]
    if not shards or shards[0].first_id is None or shards[-1].last_id is None:
        return 0, manifest.rows
    return shards[0].first_id, shards[-1].last_id + 1
