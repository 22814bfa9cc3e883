"""Turning runs of a view's rows into encoded records. Workers do this."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from recordfmt.dataset import copying
from recordfmt.dataset.iteration import request_for
from recordfmt.dataset.plan.concat import Concat
from recordfmt.dataset.plan.map import Map
from recordfmt.dataset.plan.map_batches import BatchResult, MapBatches
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.plan.scan import Scan
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch
from recordfmt.kernel.contract import EVERYTHING
from recordfmt.schema import Schema
from recordfmt.writer.encoded import RecordBuffer
from recordfmt.writer.records import as_mapping
from recordfmt.writer.sampling import InferredSchema
from recordfmt.writer.stored import ValueCopier
from recordfmt.writer.view_job.inferring import SampleRow, sample_rows
from recordfmt.writer.view_job.passing import PassedFields, is_stored_alike, passed_fields
from recordfmt.writer.view_job.pieces import Piece

_PIECE_BYTES = 1 << 20  # of records that are encoded one by one


class Target(NamedTuple):
    """What to encode records as.

    Attributes:
        schema: The writer's schema.
        names: Its fields in the order that the user gave, which is that of a record that is a tuple.
        inferred: How the schema was inferred, if it was. No value may then be rounded to fit.
        chunked: The names of the fields that the writer chunks, whose stored chunks a copy need not join.
    """

    schema: Schema
    names: list[str]
    inferred: InferredSchema | None
    chunked: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Task:
    """One run of rows for a worker to encode or, with no target, to give as a sample."""

    rows: range
    target: Target | None

    def __str__(self) -> str:
        return f"rows {self.rows[0]} to {self.rows[-1]} of the view"


class TaskRunner:
    """What a worker process calls with each `Task` for one view."""

    def __init__(self, plan: Node) -> None:
        self._plan = plan
        self._encoder: ViewEncoder | None = None  # all of a job's tasks that have a target have the same

    def __call__(self, task: Task) -> list[SampleRow] | list[Piece]:
        if task.target is None:
            return list(sample_rows(self._plan, request_for(task.rows)))
        if self._encoder is None:
            self._encoder = ViewEncoder(self._plan, task.target)
        return list(self._encoder.encode(request_for(task.rows)))


def _plan_to_read(plan: Node, target: Schema) -> Node:
    """Return the plan with its images as stored files, unless a map decides their form or the target wants pixels."""
    images = [field.name for field in plan.properties.schema or () if field.type == "image"]
    wants_pixels = any(field.name in images and field.is_numeric for field in target)
    return plan if wants_pixels or not plan.decodes_images() else plan.project(None, "bytes")


class ViewEncoder:
    """An encoder of a view's rows that takes the quickest way: as stored values, as columns, or one by one.

    Attributes:
        plan: The plan that requests are for.
    """

    def __init__(self, plan: Node, target: Target) -> None:
        plan = plan.without_handles()
        self.plan = _plan_to_read(plan, target.schema)
        self._schema, self._names, self._inferred, self._chunked = target
        self._copier: ValueCopier | None = None
        self._records = RecordBuffer(target.schema, rounding=target.inferred is None)
        passed = passed_fields(plan, target.schema)
        self._passed = PassedFields(plan, passed, target.schema, target.chunked) if passed else None

    def encode(self, request: ReadRequest) -> Iterator[Piece]:
        """Yield the records of a request for consecutive rows."""
        first_row, (node, own) = int(request.rows[0]), copying.below_picks(self.plan, request)
        would_fetch_twice = self.plan.properties.is_remote and request.prefetched is None
        if self._passed is not None and not would_fetch_twice:
            for piece in self._computed.encode(request):
                yield from self._passed.complete(piece, request)
        elif self.plan.decodes_images():
            yield from self.encode_records(first_row, self._with_files(request))
        elif isinstance(node, Scan) and _has_types_of(node, self._schema):
            yield self._copy(first_row, node, own)
        elif isinstance(node, MapBatches):
            yield self._encode_columns(first_row, node.result(own).columns)
        elif isinstance(node, Map | Concat) or node.properties.windows or node.properties.schema is None:
            yield from self.encode_records(first_row, node.stream(own))
        else:
            yield self._encode_columns(first_row, node.batch(own))

    def encode_records(self, first_row: int, records: Iterable[Any]) -> Iterator[Piece]:
        """Yield some records in pieces. An error is raised only after the records that come before it."""
        row = first_row
        try:
            for record in records:
                mapping = record if type(record) is dict else as_mapping(record, self._names, row)
                try:
                    self._records.write(mapping)
                except SchemaError as error:
                    raise self._refusal(error, row, mapping) from None
                row += 1
                if self._records.size >= _PIECE_BYTES:
                    yield Piece(first_row, *self._records.drain())
                    first_row = row
        except Exception:
            if row > first_row:
                yield Piece(first_row, *self._records.drain())
            raise
        if row > first_row:
            yield Piece(first_row, *self._records.drain())

    def _with_files(self, request: ReadRequest) -> Iterator[Any]:
        """Yield the records with the stored file for each image that no map has changed."""
        for row, (record, ledger, _) in enumerate(copying.rows_to_copy(self.plan, request), int(request.rows[0])):
            mapping = as_mapping(record, self._names, row)
            yield copying.with_files(mapping, ledger.unchanged_files(mapping), self._schema)

    def _encode_columns(self, first_row: int, columns: Batch) -> Piece:
        try:
            self._records.write_batch(columns)
        except SchemaError as error:
            at = error.row or 0
            raise self._refusal(error, first_row + at, BatchResult(columns, {}).records()[at]) from None
        return Piece(first_row, *self._records.drain())

    def _copy(self, first_row: int, scan: Scan, request: ReadRequest) -> Piece:
        if self._copier is None:  # the plan has only this scan below its picks
            chunked = [self._schema.positions[name] for name in self._chunked]
            self._copier = ValueCopier(scan.opened.shards, self._schema, chunked)
        columns = scan.rows.read(request.rows, self._copier.columns, request.prefetched)
        self._copier.encoder.extend(columns, 0, len(request.rows), EVERYTHING)
        return Piece(first_row, *self._copier.encoder.drain())

    @functools.cached_property
    def _computed(self) -> "ViewEncoder":
        """The encoder of the fields that `_passed` does not copy."""
        assert self._passed is not None
        schema = self._passed.computed
        names = list(schema.positions)
        return ViewEncoder(self.plan.project(names), Target(schema, names, self._inferred))

    def _refusal(self, error: SchemaError, row: int, record: Mapping[str, object]) -> SchemaError:
        located = SchemaError(f"row {row}: {error}", row=row, field=error.field)
        return located if self._inferred is None else self._inferred.with_advice(located, record)


def _has_types_of(scan: Scan, target: Schema) -> bool:
    """Return whether a scan has just the target's fields, and every value of them is stored in it the same way."""
    own = scan.properties.schema
    assert own is not None
    return own.positions.keys() == target.positions.keys() and all(
        is_stored_alike(field, target[field.name]) for field in own
    )
