"""The making of a batch for a trainer's model from records, with or without the user's collator."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from transformers.trainer_utils import unwrap_peft_model

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Record
from recordfmt.huggingface.rows import has_loss_mask, is_pack
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema.handles import refuse_handles
from recordfmt.torch.language_models import TokenCollator, TransformersCollator
from recordfmt.torch.token_rows import COMPANIONS, IGNORED, LOSS_MASKS, masked_labels

Collator = Callable[[list[Record]], Any]
_LABELS = ("labels", "label", "label_ids")  # Trainer's default collator gives them all the first name
# The columns that a causal model's batch is made of, and the class labels that it has no use for.
_TOKEN_COLUMNS = frozenset({"input_ids", "tokens", "seq_lengths", *_LABELS, *COMPANIONS, *LOSS_MASKS})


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

    @classmethod
    def of(cls, trainer: transformers.Trainer) -> "ModelNeeds":
        """Return the needs of a trainer's model."""
        model = unwrap_peft_model(trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False))
        is_transformers = isinstance(model, transformers.PreTrainedModel)
        is_causal = is_transformers and model.can_generate() and not model.config.is_encoder_decoder
        # A classifier finds a row's last token by its own idea of padding, so that counts before the tokenizer's.
        tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
        pads = (getattr(owner, "pad_token_id", None) for owner in (getattr(model, "config", None), tokenizer))
        pad = next((pad for pad in pads if pad is not None and pad >= 0), 0)
        trainer._set_signature_columns_if_needed()  # a subclass may keep more columns than the model takes
        arguments = {*inspect.signature(model.forward).parameters, *trainer._signature_columns}
        return cls(is_transformers, is_causal, pad, arguments if trainer.args.remove_unused_columns else None)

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
        if not self.is_users:
            refuse_handles(rows[0])
        has_packs = is_pack(rows[0]) and "input_ids" in rows[0]
        if has_packs:
            rows = [_without(row, "attention_mask") for row in rows]
        elif self.model.is_causal and not self.is_prepared and any(map(has_loss_mask, rows)):
            rows = [row | {"labels": masked_labels(row)} for row in rows]
        if not self.takes_records:
            self._check_has_input(rows[0])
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

    def _check_has_input(self, row: Record) -> None:
        """Raise if Trainer is to remove every column of a row but its labels."""
        removes = self.model.arguments is not None and not isinstance(self.collator, TokenCollator)
        if removes and not self.is_prepared and not any(map(self.model.takes, row.keys() - _LABELS)):
            raise SchemaError(
                f"the model takes none of the fields {', '.join(map(repr, row))} as its input; with map, tokenise a "
                "text or name the tokens 'input_ids', or set remove_unused_columns=False if a data_collator does that"
            )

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
        fillers = dict.fromkeys(("input_ids", "decoder_input_ids"), self.model.pad)
        fillers |= {"labels": IGNORED, "label_ids": IGNORED}
        taken = filter(self.model.takes, names)
        columns = {name: _padded([row[name] for row in rows], fillers.get(name, 0)) for name in taken}
        if "label_ids" in columns and "labels" not in columns:
            columns["labels"] = columns.pop("label_ids")  # under that name, arrays of classes would be made floats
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


def has_own_mask(batch: Mapping[str, Any]) -> bool:
    """Return whether a batch has a mask for each pair of tokens, which alone decides what they see."""
    return getattr(batch.get("attention_mask"), "ndim", 0) > 2


def keeps_bounds(batch: Mapping[str, Any], packs: Sequence[Record]) -> bool:
    """Return whether a collator's batch, of any shape, tells a model where the documents of some packs begin."""
    if batch.get("attention_mask") is not None:
        return has_own_mask(batch)
    documents = sum(int(np.max(pack["segment_ids"])) for pack in packs)
    return "position_ids" in batch and int((batch["position_ids"] == 0).sum()) >= documents


def _kept_apart(batch: dict[str, Any], packs: list[Record]) -> dict[str, Any]:
    """Return a user's batch of packs with no attention or loss across documents, and no loss on padding.

    The collators of `transformers` take a pack for one document, and add a mask that makes a model do so too.
    """
    right = TransformersCollator()(packs)
    if batch["input_ids"].shape != right["input_ids"].shape:
        if keeps_bounds(batch, packs):
            return batch | {"use_cache": False}
        raise ArgumentError(
            "the data_collator reshapes packs and loses the bounds of their documents; leave it out, or have it give "
            "position_ids that restart with each document, and no attention_mask"
        )
    if batch.get("labels") is not None:
        _warn_of_lost_separator(batch["labels"], right)
        batch["labels"] = batch["labels"].masked_fill(right["labels"] == IGNORED, IGNORED)
    if has_own_mask(batch):
        return batch
    return _without(batch, "attention_mask") | _without(right, "input_ids", "labels")


def _warn_of_lost_separator(labels: torch.Tensor, right: Mapping[str, Any]) -> None:
    """Warn if all that a collator takes out of the loss is one token that ends documents."""
    is_lost = (labels == IGNORED) & (right["labels"] != IGNORED)
    is_last = right["position_ids"].roll(-1, 1) == 0
    lost = right["input_ids"][is_lost].unique()
    if len(lost) == 1 and (is_lost & is_last).any():
        warn_caller(
            f"the data_collator takes token {int(lost)} out of the loss, so the model does not learn to end a "
            "document; that happens if the tokenizer pads with the separator, and packs need no data_collator"
        )


def _without_padding(batch: dict[str, Any], packs: list[Record]) -> dict[str, Any]:
    """Return a user's batch of packs for a model that is not causal, with no attention to padding or loss on it."""
    is_token = torch.from_numpy(np.stack([pack["segment_ids"] for pack in packs]) != 0)
    if getattr(batch.get("labels"), "shape", None) == is_token.shape:
        batch["labels"] = batch["labels"].masked_fill(~is_token, IGNORED)
    if not has_own_mask(batch):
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
