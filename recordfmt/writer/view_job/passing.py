"""Copying the fields that pass through a map's `update=` as they are stored, beside those that the map computes."""

import dataclasses
import functools
from typing import Self

import numpy as np

from recordfmt.dataset.copying import below_picks
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.plan.scan import Scan
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel.contract import EVERYTHING
from recordfmt.schema import Field, Schema
from recordfmt.writer.stored import stored_columns
from recordfmt.writer.view_job.pieces import Piece, PieceReader


def is_stored_alike(field: Field, target: Field) -> bool:
    """Return whether every value of a field is stored in the same way in the target's."""
    return target in (field, dataclasses.replace(field, nullable=True))


class PassedFields:
    """Completes records that have only a view's computed fields with its stored ones, of which none is unpacked.

    Args:
        plan: A view of only the stored fields, with nothing but picks above its scan.
        target: The schema of the whole records.

    Attributes:
        computed: The target's other fields.
    """

    def __init__(self, plan: Node, target: Schema) -> None:
        assert plan.properties.schema is not None
        self._plan, self._target, names = plan, target, plan.properties.schema.positions
        self._stored = Schema(target.pick(names))
        self.computed = Schema(field for field in target if field.name not in names)
        self._pieces, self._encoder = PieceReader(self.computed), make_encoder(target, packed=True)

    @classmethod
    def find(cls, plan: Node, target: Schema) -> Self | None:
        """Return the copier for a mapped view, or None if it has no field that can be copied."""
        own, stored = plan.properties.schema, plan.properties.catalogs[0].catalog.schema
        if own is None or own.positions.keys() != target.positions.keys():
            return None
        unmapped = plan.unmapped_fields()
        kept = (field for field in stored if field.name in unmapped and own[field.name] == field)
        names = [field.name for field in kept if is_stored_alike(field, target[field.name])]
        if not 0 < len(names) < len(own):
            return None
        passed = plan.project(names, "bytes")
        node, _ = below_picks(passed, ReadRequest(np.arange(0)))
        return cls(passed, target) if isinstance(node, Scan) else None

    def complete(self, piece: Piece, request: ReadRequest) -> Piece:
        """Return the whole records for a piece of computed ones, whose rows are some of the request's."""
        scan, own = below_picks(self._plan, request.for_rows(np.arange(piece.first_row, piece.end_row), None))
        assert isinstance(scan, Scan)
        copied = scan.rows.read(own.rows, functools.partial(stored_columns, scan.reader, self._stored), own.prefetched)
        computed = stored_columns(self._pieces.reader, self.computed, self._pieces.spans(piece.buffer, piece.bounds))
        columns = dict(zip([*self._stored.positions, *self.computed.positions], [*copied, *computed], strict=True))
        self._encoder.extend(tuple(columns[name] for name in self._target.positions), 0, len(own.rows), EVERYTHING)
        return Piece(piece.first_row, *self._encoder.drain())
