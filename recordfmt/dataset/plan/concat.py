"""The node behind a list of datasets, as a loader takes one: their rows end to end."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from recordfmt.dataset import collate
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.properties import Properties
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema.classes import class_difference, class_names
from recordfmt.schema.images import mode_of
from recordfmt.table.catalog import merged_metadata

if TYPE_CHECKING:
    from recordfmt.index.rowset import RowSet


def concatenate(members: Sequence[Node]) -> "Concat":
    """Return the node for a list of datasets, after checking that their schemas and classes agree."""
    if not members:
        raise ArgumentError("the list of datasets is empty")
    named = {f"dataset {number}": member.properties for number, member in enumerate(members)}
    schemas = [(name, one.schema) for name, one in named.items() if one.schema is not None]
    for name, schema in schemas[1:]:
        if difference := schemas[0][1].difference(schema, schemas[0][0], name):
            raise SchemaError(f"the schemas differ: {difference}; select or map makes them agree")
    labelled = (name for name, member in zip(named, members, strict=True) if _has_stored_labels(member))
    metadata = ((name, merged_metadata(named[name].snapshots)) for name in labelled)
    if difference := class_difference(metadata):
        warn_caller(f"{difference}; a map can give them the same labels")
    return Concat(members)


def _has_stored_labels(node: Node) -> bool:
    """Return whether the class names in a view's metadata still hold, as no map has made the labels."""
    properties = node.properties
    if not properties.is_mapped:
        return True
    labels = class_names(list(properties.catalogs[0].catalog.schema), merged_metadata(properties.snapshots))
    return bool(labels) and node.unmapped_fields().issuperset(labels)


class Concat(Node):
    """Shares each request out among its children, the *members*, and puts their answers back in order."""

    def __init__(self, members: Sequence[Node]) -> None:
        self.children = tuple(members)
        own = [member.properties for member in members]
        self._starts = np.cumsum([0, *(one.length for one in own)], dtype=np.int64)
        self._stored_starts = np.cumsum([0, *(one.stored_length for one in own)], dtype=np.int64)
        has_schema = all(one.schema is not None for one in own)
        self.properties = Properties(
            length=int(self._starts[-1]),
            schema=own[0].schema if has_schema else None,
            catalogs=tuple(catalog for one in own for catalog in one.catalogs),
            images=own[0].images if all(one.images == own[0].images for one in own) else None,
            rgb_fields=tuple(name for name in own[0].rgb_fields if has_schema and _may_all_be_rgb(own, name)),
            transforms={name: text for one in own for name, text in one.transforms.items()},
            is_whole=all(one.is_whole for one in own),
            member_lengths=tuple(one.length for one in own),
            is_mapped=any(one.is_mapped for one in own),
            random_maps=max(one.random_maps for one in own),
            is_shuffled=any(one.is_shuffled for one in own),
            partitions="".join(one.partitions for one in own),
            windows=tuple(settings for one in own for settings in one.windows),
            packs=tuple(settings for one in own for settings in one.packs),
            holds_row_lists=any(one.holds_row_lists for one in own),
        )

    def records(self, request: ReadRequest) -> list[Record]:
        records: dict[int, Record] = {}
        for number, places, own in self._requests(request):
            with _naming_member(number):
                records.update(zip(places.tolist(), self.children[number].records(own), strict=True))
        return [records[at] for at in range(len(request.rows))]

    def batch(self, request: ReadRequest) -> Batch:
        schema = self.properties.schema
        if schema is None:
            return collate.by_values(self.records(request), request.rows)
        batches, all_places = [], []
        for number, places, own in self._requests(request):
            with _naming_member(number):
                batch = self.children[number].batch(own)
                batches.append(collate.with_rgb_fields(schema, batch, self.properties.rgb_fields))
            all_places.append(places)
        return collate.join(batches, np.argsort(np.concatenate(all_places)))

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        streams = {number: self.children[number].stream(own) for number, _, own in self._requests(request)}

        def next_record(number: int) -> Record:
            with _naming_member(number):
                return next(streams[number])

        return map(next_record, self._members_of(request.rows).tolist())

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        for number, _, own_rows in self.shares(rows):
            yield self.children[number], own_rows

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        stored = np.empty_like(rows)
        for number, places, own_rows in self.shares(rows):
            stored[places] = self.children[number].stored_rows(own_rows, field) + self._stored_starts[number]
        return stored

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        from recordfmt.index.rowset import RowSetBuilder

        builder = RowSetBuilder()
        for member, start in zip(self.children, self._starts.tolist(), strict=False):
            builder.add_set(member.matching_rows(select), start)
        return builder.finish()

    def random_key(self, rows: Integers) -> RandomKey:
        return RandomKey(0, 0, rows)

    def identity(self, with_maps: bool = False) -> str:
        try:
            return f"[{', '.join(member.identity(with_maps) for member in self.children)}]"
        except RecursionError:  # a loader asks this first, so it is the loader that goes too deep that is refused
            raise ArgumentError("the lists of datasets are nested too deeply; give the loader one flat list") from None

    def with_children(self, children: Sequence[Node]) -> Node:
        return Concat(children)

    def excerpt(self, rows: Integers) -> Node:
        if not self.properties.holds_row_lists:
            return self
        members = list(self.children)
        for number, _, own_rows in self.shares(rows):
            members[number] = members[number].excerpt(own_rows)
        return Concat(members)

    def _members_of(self, rows: Integers) -> Integers:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def shares(self, rows: Integers) -> Iterator[tuple[int, Integers, Integers]]:
        """Yield each member that has some of the rows: its number, their places in `rows`, and its own rows."""
        members = self._members_of(rows)
        for number in np.unique(members).tolist() or [0]:  # an empty batch takes its form from the first member
            places = np.flatnonzero(members == number)
            yield number, places, rows[places] - self._starts[number]

    def _requests(self, request: ReadRequest) -> Iterator[tuple[int, Integers, ReadRequest]]:
        key = request.random_key
        for number, places, own_rows in self.shares(request.rows):
            yield number, places, request.for_rows(own_rows, key and key.pick(places))


@contextlib.contextmanager
def _naming_member(number: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"recordfmt: in dataset {number} of the loader's list")
        raise


def _may_all_be_rgb(members: Sequence[Properties], name: str) -> bool:
    return all(mode_of(one.images, name) in ("rgb", None) for one in members)
