"""Making a batch of packed rows from the documents that were read."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel
from recordfmt.dataset.packing.layouts import Segments
from recordfmt.dataset.packing.settings import token_value
from recordfmt.dataset.plan.properties import PackSettings
from recordfmt.index.lengths import NO_LENGTH
from recordfmt.kernel.contract import Integers
from recordfmt.ragged import Ragged
from recordfmt.schema import Field


class Tokens(NamedTuple):
    """One field of some documents, as one flat array."""

    values: NDArray[Any]
    starts: Integers  # of each document in `values`
    lengths: Integers  # along its first axis, or NO_LENGTH where it is None

    @classmethod
    def of(cls, column: Ragged | NDArray[Any]) -> "Tokens":
        """Return a batch's column in this form."""
        if isinstance(column, Ragged):
            lengths = column.shapes[:, 0]
            lengths = lengths if column.nulls is None else np.where(column.nulls, NO_LENGTH, lengths)
            return cls(np.ascontiguousarray(column.values), column.offsets[:-1], lengths)
        size = math.prod(column.shape[1:])
        nulls = np.ma.getmaskarray(column).reshape(len(column), size).any(axis=1)
        starts = np.arange(len(column)) * size
        return cls(np.ascontiguousarray(column).ravel(), starts, np.where(nulls, NO_LENGTH, column.shape[1]))


class Source(NamedTuple):
    """Documents that were read together, and the segments that are taken from them."""

    fields: dict[str, Tokens]
    segments: Integers | slice  # which of the batch's
    documents: Integers  # for each of those, its document's index here


class FieldFiller:
    """Fills one field's packed rows with tokens, separators and padding."""

    def __init__(self, field: Field, settings: PackSettings) -> None:
        assert field.shape
        self._name, self._shape = field.name, (settings.length, *field.shape[1:])
        self._items_per_token = math.prod(field.shape[1:])
        self._pad = token_value("pad", field, settings.pads[field.name])
        separators = settings.separators
        self._separator = None if separators is None else token_value("separator", field, separators[field.name])
        self.field = Field(field.name, field.type, self._shape)

    def fill(self, rows: int, segments: Segments, lengths: Integers, sources: Sequence[Source]) -> NDArray[Any]:
        """Return the field's column. `lengths` has the length of each segment's document, without a separator."""
        length, items = self._shape[0], self._items_per_token
        column = np.full((rows * length, *self._shape[1:]), self._pad)
        targets, starts, counts = segments.places * length + segments.offsets, segments.starts, segments.counts
        if self._separator is not None:
            counts = np.minimum(counts, lengths - starts)
            column[(targets + counts)[counts < segments.counts]] = self._separator
        if items != 1:
            targets, starts, counts = targets * items, starts * items, counts * items
        for fields, own, documents in sources:
            tokens = fields[self._name]
            first_items = tokens.starts[documents] + starts[own]
            kernel.copy_runs(column.ravel(), targets[own], tokens.values, first_items, counts[own])
        return column.reshape(rows, *self._shape)
