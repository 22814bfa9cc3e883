"""Copying the fields that pass through a map's `update=` as they are stored, beside those that the map computes."""

import dataclasses
from collections.abc import Collection, Iterator

import numpy as np

from recordfmt.dataset.plan.node import STREAM_BYTES, Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.format.record.encoder import as_encoded, make_encoder
from recordfmt.io.row_reader import open_rows
from recordfmt.kernel.contract import EVERYTHING
from recordfmt.schema import Field, Schema
from recordfmt.writer.stored import ValueCopier, stored_columns
from recordfmt.writer.view_job.pieces import Piece, PieceReader


def is_stored_alike(field: Field, target: Field) -> bool:
    """Return whether every value of a field is stored in the same way in the target's."""
    return target in (field, dataclasses.replace(field, nullable=True))


def passed_fields(plan: Node, target: Schema) -> list[str]:
    """Return the fields of a mapped view that can be copied from the one stored row behind each of its rows."""
    properties, own = plan.properties, plan.properties.schema
    if not properties.is_mapped or properties.windows or properties.packs or len(properties.catalogs) > 1:
        return []
    if own is None or own.positions.keys() != target.positions.keys():
        return []  # the encoder of whole records says which field is wrong
    untouched = plan.unmapped_fields().difference(properties.transforms)
    stored = (field for field in properties.catalogs[0].catalog.schema if field.name in untouched)
    return [field.name for field in stored if is_stored_alike(field, target[field.name])]


class PassedFields:
    """Completes records that have only a view's computed fields with its stored ones, of which none is unpacked.

    Args:
        plan: The view.
        names: Its `passed_fields`.
        target: The schema of the whole records.
        chunked: The fields that the writer chunks. Their stored chunks stay as they are.

    Attributes:
        computed: The target's other fields.
    """

    def __init__(self, plan: Node, names: list[str], target: Schema, chunked: Collection[str]) -> None:
        self._plan, self._names, self._target = plan, names, target
        self.computed = Schema(field for field in target if field.name not in names)
        self._pieces = PieceReader(self.computed)
        (opened,), chunked = plan.properties.catalogs, [name for name in names if name in chunked]
        self._rows = open_rows(opened.shards, opened.catalog.schema.pick(names), "bytes")
        self._copier = ValueCopier(opened.shards, Schema(target.pick(names)), list(map(names.index, chunked)))
        converters = {target.positions[name]: as_encoded for name in chunked}
        self._encoder = make_encoder(target, packed=True, own_converters=converters)
        self._run_rows = max(STREAM_BYTES // plan.properties.stored_row_bytes, 1)

    def complete(self, piece: Piece, request: ReadRequest) -> Iterator[Piece]:
        """Yield the whole records for a piece of computed ones, whose rows are some of the request's."""
        for start in range(0, piece.end_row - piece.first_row, self._run_rows):
            bounds, first_row = piece.bounds[start : start + self._run_rows + 1], piece.first_row + start
            rows = self._plan.stored_rows(first_row + np.arange(len(bounds) - 1))
            copied = self._rows.read(rows, self._copier.columns, request.prefetched)
            computed = stored_columns(self._pieces.reader, self.computed, self._pieces.spans(piece.buffer, bounds))
            columns = dict(zip([*self._names, *self.computed.positions], [*copied, *computed], strict=True))
            self._encoder.extend(tuple(columns[name] for name in self._target.positions), 0, len(rows), EVERYTHING)
            yield Piece(first_row, *self._encoder.drain())
