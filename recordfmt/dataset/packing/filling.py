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
    bounds: Integers  # where each document starts in `values`, and then where the last ends
    lengths: Integers  # along each one's first axis, or NO_LENGTH where it is None

    @classmethod
    def of(cls, column: Ragged | NDArray[Any]) -> "Tokens":
        """Return a batch's column in this form."""
        if isinstance(column, Ragged):
            lengths = column.shapes[:, 0]
            lengths = lengths if column.nulls is None else np.where(column.nulls, NO_LENGTH, lengths)
            return cls(np.ascontiguousarray(column.values), np.ascontiguousarray(column.offsets), lengths)
        size = math.prod(column.shape[1:])
        nulls = np.ma.getmaskarray(column).reshape(len(column), size).any(axis=1)
        bounds = np.arange(len(column) + 1) * size
        return cls(np.ascontiguousarray(column).ravel(), bounds, np.where(nulls, NO_LENGTH, column.shape[1]))

    def last(self) -> "Tokens":
        """Return only the last document."""
        return Tokens(self.values, self.bounds[-2:], self.lengths[-1:])


class ReadDocuments(NamedTuple):
    """Documents that were read together, and the segments that are taken from them."""

    fields: dict[str, Tokens]
    indices: Integers  # for each of the batch's segments, its document's index here, or a negative number


class FieldFiller:
    """A maker of one field's packed rows, from tokens, separators and padding."""

    def __init__(self, field: Field, settings: PackSettings) -> None:
        assert field.shape
        self._name, self._shape = field.name, (settings.length, *field.shape[1:])
        items = math.prod(field.shape[1:])  # in one token
        self._pad = np.full(items, token_value("pad", field, settings.pads[field.name]))
        self._separator = None
        if settings.separators is not None:
            self._separator = np.full(items, token_value("separator", field, settings.separators[field.name]))
        self.field = Field(field.name, field.type, self._shape)

    def fill(self, rows: int, segments: Segments, reads: Sequence[ReadDocuments]) -> NDArray[Any]:
        """Return the field's column in a batch of so many rows."""
        column = kernel.padded_rows(rows, self._shape[0], segments.places, segments.counts, self._pad)
        for fields, indices in reads:
            values, bounds, _ = fields[self._name]
            kernel.copy_segments(column, segments, indices, values, bounds, self._separator)
        return column.reshape(rows, *self._shape)
