"""The node that decodes stored files with the transforms that `rf.open` was given, such as a crop of each image."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.errors import ArgumentError
from recordfmt.format.record import Batch, Record, Unreadable
from recordfmt.kernel.contract import Integers
from recordfmt.media.transform import BadFile, Files, FileTransform
from recordfmt.runtime.timing import SPENT
from recordfmt.schema import Field, Schema
from recordfmt.schema.handles import FAILED_READ
from recordfmt.schema.images import ImageModes, mode_of

if TYPE_CHECKING:
    from recordfmt.index.rowset import RowSet


class Transform(Node):
    """Replaces some fields of its child's rows, which are files, with arrays.

    Args:
        child: Gives the files undecoded. If it reads an earlier version, it may lack some fields.
        transforms: The transform of each field that has one.
        names: The fields to give, in order. The child may have further ones, which only a transform reads.
    """

    def __init__(self, child: Node, transforms: Mapping[str, FileTransform], names: Sequence[str]) -> None:
        assert child.properties.schema is not None
        self.child, self.children, self._stored = child, (child,), child.properties.schema
        self._requested = transforms, names
        self._names = [name for name in names if name in self._stored.positions] or list(self._stored.positions)
        self._transforms = {name: transforms[name] for name in self._names if name in transforms}
        self._inputs = {source for name, one in self._transforms.items() for source in one.inputs(name)}
        self._draws = max((one.draws for one in self._transforms.values()), default=0)
        self._schema = Schema(map(self._result_field, self._names))
        self.properties = child.properties._replace(
            schema=self._schema,
            transforms={name: repr(one) for name, one in self._transforms.items()},
            random_maps=child.properties.random_maps + (self._draws > 0),
        )

    def batch(self, request: ReadRequest) -> Batch:
        batch = self.child.batch(request)
        batch |= self._columns(batch, request)
        return {name: batch[name] for name in self._names}

    def records(self, request: ReadRequest) -> list[Record]:
        records = self.child.records(request)
        files = {name: [record[name] for record in records] for name in self._inputs}
        for name, column in self._columns(files, request).items():
            for at, record in enumerate(records):
                record[name] = None if record[name] is None else _own_row(column, at)
        return [{name: record[name] for name in self._names} for record in records]

    def row_bytes(self) -> int:
        results = (self._schema[name] for name in self._transforms)
        return self.child.row_bytes() + sum(map(self._result_bytes, results))

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        yield self.child, rows

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        return self.child.matching_rows(select)

    def identity(self, with_maps: bool = False) -> str:
        return self.child.identity(with_maps)

    def with_children(self, children: Sequence[Node]) -> Node:
        return Transform(children[0], *self._requested)

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> Node:
        """Return the same rows with only these fields. `images` does not apply to a field that has a transform."""
        if names is not None:
            self._schema.pick([name for name in names if name in self._stored.positions])  # refuses a hidden input
            if not names:
                raise ArgumentError("select at least one field")
        kept = self._names if names is None else list(dict.fromkeys(names))
        transforms = {name: self._transforms[name] for name in kept if name in self._transforms}
        inputs = [source for name, one in transforms.items() for source in one.inputs(name)]
        if images is not None:
            pictures = (field.name for field in self._stored if field.type == "image")
            images = {name: "bytes" if name in inputs else mode_of(images, name) for name in pictures}
        child = self.child.project(list(dict.fromkeys([*kept, *inputs])), images)
        return Transform(child, transforms, kept) if transforms else child

    def without_handles(self, kept: Collection[str] = ()) -> Node:
        return super().without_handles({*kept, *self._inputs})

    def _result_field(self, name: str) -> Field:
        stored = self._stored[name]
        return self._transforms[name].result_field(stored) if name in self._transforms else stored

    def _result_bytes(self, field: Field) -> int:
        """Return a rough size of one result. Where that varies, it is taken to be ten times the stored row's."""
        if field.varies:
            return 10 * self.properties.stored_row_bytes
        return field.dtype.itemsize * math.prod(field.shape or ())

    def _columns(self, files: Files, request: ReadRequest) -> Batch:
        """Return the column that each transform makes of the requested rows' files."""
        start, rows = time.perf_counter(), request.rows
        if self._draws:
            uniforms = (request.random_key or self.child.random_key(rows)).uniforms(self._draws)
        else:
            uniforms = np.empty((len(rows), 0))
        columns, earlier_failure = {}, FAILED_READ.error
        for name, transform in self._transforms.items():
            try:
                columns[name] = transform.column(self._stored[name], files, uniforms[:, : transform.draws])
            except BadFile as bad:
                field = bad.field or name
                unreadable = Unreadable(0, field, f"field {field!r} holds {bad.problem}", bad.is_damage)
                scan, stored_rows = next(self.origins(rows[bad.at : bad.at + 1]))
                raise scan.rows.row_error(stored_rows.item(), unreadable) from bad.__cause__
            finally:
                FAILED_READ.raise_unless(earlier_failure)
        SPENT.decoding += time.perf_counter() - start
        return columns


def _own_row(column: Any, at: int) -> Any:
    """Return one row of a column, which does not keep the other rows' memory alive."""
    row = np.asarray(column[at])
    return row if len(column) == 1 else row.copy()
