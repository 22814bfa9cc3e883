"""The making of a batch for a trainer's model from records, with or without the user's collator."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers

from recordfmt.errors import ArgumentError
from recordfmt.format.record import Record
from recordfmt.huggingface.rows import LOSS_MASKS, has_loss_mask, is_pack, masked_labels
from recordfmt.runtime.caller import warn_caller
from recordfmt.torch.language_models import TransformersCollator
from recordfmt.torch.token_rows import COMPANIONS, IGNORED

Collator = Callable[[list[Record]], Any]
# The columns that a causal model's batch is made of, and the class labels that it has no use for.
_TOKEN_COLUMNS = frozenset({"input_ids", "tokens", "label", "label_ids", "seq_lengths", *COMPANIONS, *LOSS_MASKS})


@dataclass(frozen=True)
class ModelNeeds:
    """What a batch depends on in the model.

    Attributes:
        is_transformers: Whether it is a model of `transformers`, and so has that library's conventions.
        is_causal: Whether it is such a model, and predicts each token from those before it.
        pad: The token that fills up a short row.
        arguments: The columns that it takes, or None to give it all.
    """

    is_transformers: bool
    is_causal: bool
    pad: int
    arguments: Collection[str] | None

    def takes(self, name: str) -> bool:
        """Return whether a column goes into the batch. `tokens` is there as `input_ids` already."""
        return name != "tokens" if self.arguments is None else name in self.arguments


@dataclass(frozen=True)
class Collation:
    """The collate function of a trainer's loaders.

    Attributes:
        make_row: Turns a record into a row.
        model: What the model needs.
        collator: Makes a batch of rows: the user's, or else the trainer's default.
        is_users: Whether the user chose `collator`, so that it gets every batch.
        is_prepared: Whether TRL has given the rows labels, so that its collator is right for all but packs.
        takes_records: Whether `collator` is a loader's own, and so is given the records as they are.
    """

    make_row: Callable[[Record], Record]
    model: ModelNeeds
    collator: Collator
    is_users: bool
    is_prepared: bool = False
    takes_records: bool = False

    def __call__(self, records: Sequence[Record]) -> Any:
        rows = list(map(self.make_row, records))
        has_packs = is_pack(rows[0]) and "input_ids" in rows[0]
        if has_packs:
            rows = [_without(row, "attention_mask") for row in rows]
        elif self.model.is_causal and not self.is_prepared and has_loss_mask(rows[0]):
            rows = [row | {"labels": masked_labels(row)} for row in rows]
        if self.is_users:
            batch = self.collator(list(records) if self.takes_records else rows)
            return self._guarded(batch, rows if has_packs else None)
        if has_packs and not self.model.is_causal:
            raise ArgumentError(
                "packs need a causal language model of transformers; for any other model, pass a data_collator that "
                "keeps their documents apart, such as one of recordfmt.torch"
            )
        if "input_ids" not in rows[0] or (self.is_prepared and not has_packs):
            return self.collator(rows)
        return self._causal_batch(rows) if self.model.is_causal else self._padded_batch(rows)

    def _causal_batch(self, rows: list[Record]) -> Any:
        batch = TransformersCollator(pad=self.model.pad)(rows)
        others = [name for name in rows[0] if name not in _TOKEN_COLUMNS and not self.is_prepared]
        batch.update(self._stacked(rows, others))
        return batch

    def _padded_batch(self, rows: list[Record]) -> Any:
        """Return the batch of a model that is given its labels, such as a classifier or an encoder and decoder."""
        if "attention_mask" not in rows[0] and np.ndim(rows[0]["input_ids"]) == 1:
            rows = [row | {"attention_mask": np.ones(len(row["input_ids"]), np.int64)} for row in rows]
        return self._stacked(rows, list(rows[0]))

    def _stacked(self, rows: list[Record], names: list[str]) -> Any:
        """Return those of some columns that the model takes as tensors, with vectors padded to the longest."""
        fillers = {"input_ids": self.model.pad, "decoder_input_ids": self.model.pad, "labels": IGNORED}
        taken = filter(self.model.takes, names)
        columns = {name: _padded([row[name] for row in rows], fillers.get(name, 0)) for name in taken}
        padded = [{name: column[at] for name, column in columns.items()} for at in range(len(rows))]
        return transformers.default_data_collator(padded)

    def _guarded(self, batch: Any, packs: list[Record] | None) -> Any:
        """Return a user's batch, mended if it is of packs. Warn if it would train a language model on padding."""
        if not self.model.is_transformers or not isinstance(batch, Mapping) or "input_ids" not in batch:
            return batch
        if packs is not None:
            return _kept_apart(dict(batch), packs) if self.model.is_causal else _without_padding(dict(batch), packs)
        if self.model.is_causal and _has_loss_on_padding(batch):
            warn_caller(f"the model is being trained on padding, as the collator's labels there are not {IGNORED}")
        return batch


def _kept_apart(batch: dict[str, Any], packs: list[Record]) -> dict[str, Any]:
    """Return a user's batch of packs with no attention or loss across documents, and no loss on padding.

    The collators of `transformers` take a pack for one document, and add a mask that makes a model do so too.
    """
    right = TransformersCollator()(packs)
    has_own_mask = getattr(batch.get("attention_mask"), "ndim", 0) > 2
    if batch["input_ids"].shape != right["input_ids"].shape:
        documents = sum(int(np.max(pack["segment_ids"])) for pack in packs)
        restarts = int((batch["position_ids"] == 0).sum()) if "position_ids" in batch else 0
        if has_own_mask or (restarts >= documents and batch.get("attention_mask") is None):
            return batch
        raise ArgumentError(
            "the data_collator reshapes packs and loses the bounds of their documents; leave it out, or have it give "
            "position_ids that restart with each document, and no attention_mask"
        )
    if "labels" in batch:
        batch["labels"] = batch["labels"].masked_fill(right["labels"] == IGNORED, IGNORED)
    if has_own_mask:
        return batch
    return _without(batch, "attention_mask") | _without(right, "input_ids", "labels")


def _without_padding(batch: dict[str, Any], packs: list[Record]) -> dict[str, Any]:
    """Return a user's batch of packs for a model that is not causal, with no attention to padding or loss on it."""
    is_token = torch.from_numpy(np.stack([pack["segment_ids"] for pack in packs]) != 0)
    if getattr(batch.get("labels"), "shape", None) == is_token.shape:
        batch["labels"] = batch["labels"].masked_fill(~is_token, IGNORED)
    if getattr(batch.get("attention_mask"), "ndim", 0) <= 2:
        warn_caller(
            "the documents of a pack see each other, as the model is not causal; to keep them apart, have the "
            "data_collator make an attention_mask of four dimensions"
        )
        if batch["input_ids"].shape == is_token.shape:
            batch["attention_mask"] = is_token.long()
    return batch


def _has_loss_on_padding(batch: Mapping[str, object]) -> bool:
    labels, mask = batch.get("labels"), batch.get("attention_mask")
    if not isinstance(labels, torch.Tensor) or not isinstance(mask, torch.Tensor) or labels.shape != mask.shape:
        return False
    return bool((labels[mask == 0] != IGNORED).any())


def _padded(values: list[Any], filler: int) -> list[Any]:
    """Return a column's vectors filled up at their ends to one length. Any other column stays as it is."""
    if np.ndim(values[0]) != 1 or len(lengths := set(map(len, values))) == 1:
        return values
    longest = np.asarray(max(values, key=len))
    padded = np.full((len(values), max(lengths)), filler, np.float32 if longest.dtype.kind == "f" else np.int64)
    for row, value in zip(padded, values, strict=True):
        row[: len(value)] = value
    return list(padded)


def _without(row: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in names}
