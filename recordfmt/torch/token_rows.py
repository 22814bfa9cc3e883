"""A batch of packs or of single documents as one rectangle of tokens, with the places where documents begin."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.loader.fetch import VALID
from recordfmt.ragged import Ragged

IGNORED = -100  # the label that torch's cross entropy and transformers leave out of the loss
COMPANIONS = ("labels", "position_ids", "segment_ids", "attention_mask")  # fields with an item for each token
LOSS_MASKS = ("loss_mask", "completion_mask", "assistant_masks")  # fields that are 0 at tokens with no loss


@dataclass(frozen=True)
class TokenRows:
    """A rectangle of tokens, divided into *sequences* as for `cu_seqlens`.

    A sequence is a document, a piece of one, or a stretch of padding. None spans rows.

    Attributes:
        input_ids: The tokens, as `[rows, length]`.
        labels: What each token counts as in the loss: `IGNORED` for padding and for a document's first token, which
            nothing in that document comes before. They are not shifted.
        is_token: False for padding.
        bounds: Where each sequence starts in the rows laid end to end, and then where the last one ends.
        is_packed: Whether the data says where documents begin within a row.
    """

    input_ids: NDArray[np.int64]
    labels: NDArray[np.int64]
    is_token: NDArray[np.bool_]
    bounds: NDArray[np.int64]
    is_packed: bool

    @property
    def longest_sequence(self) -> int:
        """The length of the longest sequence, be it of padding."""
        return int(np.diff(self.bounds).max(initial=0))

    def position_ids(self) -> NDArray[np.int64]:
        """Return each token's place in its document, from 0. Padding has 0, which any table of positions holds."""
        positions = np.arange(self.input_ids.size, dtype=np.int64).reshape(self.input_ids.shape)
        positions -= self._spread(self.bounds[:-1])
        positions[~self.is_token] = 0
        return positions

    def segment_ids(self) -> NDArray[np.int32]:
        """Return the number of each token's document within its row, from 1. Padding has 0."""
        starts, length = self.bounds[:-1], max(self.input_ids.shape[1], 1)
        is_document = self.is_token.ravel()[starts]
        so_far = np.cumsum(is_document, dtype=np.int32)
        in_earlier_rows = (so_far - is_document)[starts % length == 0]
        return self._spread((so_far - in_earlier_rows[starts // length]) * is_document)

    def sequence_numbers(self) -> NDArray[np.int32]:
        """Return the number of each token's sequence within the batch, from 0."""
        return self._spread(np.arange(len(self.bounds) - 1, dtype=np.int32))

    def _spread(self, of_each_sequence: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(of_each_sequence, np.diff(self.bounds)).reshape(self.input_ids.shape)


def token_rows(
    batch: Batch, field: str, pad: int, length: int | None, multiple_of: int | None, cut: int | None
) -> TokenRows:
    """Return the tokens of a batch of columns. The arguments after it are those of the collators."""
    check_has_tokens(field, batch)
    whole = _as_ragged(field, batch[field])
    tokens = _cut(whole, cut)
    is_stored = _stored_places(field, tokens, length, multiple_of)

    def beside_tokens(name: str) -> NDArray[Any]:
        return _rectangle(_cut(_aligned(name, batch[name], field, whole), cut), is_stored)

    input_ids = _rectangle(tokens, is_stored).astype(np.int64)
    if pad:
        input_ids[~is_stored] = pad
    given = {name: beside_tokens(name) for name in COMPANIONS if name in batch}

    is_token = is_stored.copy()
    for name in given.keys() & {"segment_ids", "attention_mask"}:
        is_token &= given[name] != 0
    is_first = _first_places(is_token, given.get("segment_ids"), given.get("position_ids"))

    labels = given.get("labels", input_ids).astype(np.int64)
    labels[is_first | ~is_token] = IGNORED
    for name in batch.keys() & LOSS_MASKS:
        labels[beside_tokens(name) == 0] = IGNORED
    if VALID in batch:
        labels[~batch[VALID]] = IGNORED
    bounds = np.append(np.flatnonzero(is_first), is_first.size)
    return TokenRows(input_ids, labels, is_token, bounds, is_packed="segment_ids" in given or "position_ids" in given)


def masked_labels(row: Record, field: str = "input_ids") -> NDArray[np.int64]:
    """Return a row's labels, or else its tokens, with `IGNORED` wherever one of `LOSS_MASKS` is 0."""
    labels = np.asarray(row.get("labels", row[field]), np.int64)
    for name in LOSS_MASKS:
        if row.get(name) is not None:
            if np.shape(row[name]) != labels.shape:
                raise SchemaError(
                    f"field {name!r} has the shape {list(np.shape(row[name]))} in a row of {labels.size} tokens",
                    field=name,
                )
            labels = np.where(row[name], labels, IGNORED)
    return labels


def check_has_tokens(field: str, names: Collection[str]) -> None:
    """Raise unless the field of tokens is among the names of a record or a batch."""
    if field not in names:
        raise SchemaError(
            f"the records have no field {field!r} of tokens; {suggestion(field, names)} (under transformers' Trainer, "
            "only the model's arguments get through unless remove_unused_columns=False)",
            field=field,
        )


def _cut(column: Ragged, longest: int | None) -> Ragged:
    """Return a column of sequences without their items beyond the first `longest`."""
    if longest is None or not (column.shapes > longest).any():
        return column
    shapes = np.minimum(column.shapes, longest)
    return Ragged(column.pad(cut=longest)[column.mask(cut=longest)], np.append(0, np.cumsum(shapes)), shapes)


def _stored_places(field: str, tokens: Ragged, length: int | None, multiple_of: int | None) -> NDArray[np.bool_]:
    """Return the mask of the places in the rectangle that the stored rows fill."""
    lengths = tokens.shapes[:, 0]
    if length is None and multiple_of is None and len(lengths) and (lengths == lengths[0]).all():
        return np.ones((len(lengths), lengths[0]), bool)  # as for packs; it saves a pass over the batch
    try:
        return tokens.mask(length, multiple_of)
    except ArgumentError as error:
        raise SchemaError(f"field {field!r}: {error}, or pack the documents", field=field) from None


def _first_places(
    is_token: NDArray[np.bool_], segments: NDArray[Any] | None, positions: NDArray[Any] | None
) -> NDArray[np.bool_]:
    """Return the mask of the places at which a sequence starts."""
    is_first = np.ones_like(is_token)
    is_first[:, 1:] = is_token[:, 1:] != is_token[:, :-1]
    if segments is not None:
        is_first[:, 1:] |= (segments[:, 1:] != segments[:, :-1]) & is_token[:, 1:]
    if positions is not None:
        restarts = (positions[:, 1:] != positions[:, :-1] + 1) | (positions[:, 1:] == 0)  # in uint8, 255 + 1 is 0
        is_first[:, 1:] |= restarts & is_token[:, 1:]
    return is_first


def _as_ragged(name: str, column: object) -> Ragged:
    """Return a column with a sequence of integers in each row as a Ragged, which shares its memory."""
    if isinstance(column, np.ndarray) and column.ndim == 2:
        lengths, values = np.full(len(column), column.shape[1]), np.asarray(column).ravel()
        if hasattr(column, "mask"):  # a nullable field, in which None is an empty document
            is_null = np.ma.getmaskarray(column).all(axis=1)
            lengths[is_null], values = 0, np.asarray(column)[~is_null].ravel()
    elif isinstance(column, Ragged) and len(column.declared) == 1:
        lengths, values = column.shapes[:, 0], column.values
    else:
        raise SchemaError(
            f"field {name!r} must have a sequence of integers in each row, one for each token", field=name
        )
    if values.dtype.kind not in "iub" and name not in LOSS_MASKS:  # which may be weights
        raise SchemaError(f"field {name!r} must hold integers, not {values.dtype.name}", field=name)
    return Ragged(values, np.append(0, np.cumsum(lengths)), lengths[:, None])


def _aligned(name: str, column: object, field: str, tokens: Ragged) -> Ragged:
    """Return a companion of the tokens as a Ragged, if it has as many items as they in each row."""
    companion = _as_ragged(name, column)
    differing = np.flatnonzero(companion.shapes != tokens.shapes)
    if len(differing):
        row = differing[0]
        raise SchemaError(
            f"row {row} of the batch has {companion.shapes[row, 0]} items in {name!r}, and {tokens.shapes[row, 0]} in "
            f"{field!r}; they must be equally many",
            field=name,
        )
    return companion


def _rectangle(column: Ragged, is_stored: NDArray[np.bool_]) -> NDArray[Any]:
    """Return a column's values at the places that `is_stored` marks, and 0 at the others. It may share their memory."""
    if column.values.size == is_stored.size:
        return column.values.reshape(is_stored.shape)
    padded = np.zeros(is_stored.shape, column.values.dtype)
    padded[is_stored] = column.values
    return padded
