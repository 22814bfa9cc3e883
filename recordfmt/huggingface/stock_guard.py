"""Detection of a trainer without the mixin that would train across the documents of packs, or on their padding.

The dataset gets its chance when such a trainer has it remove the columns that the model does not take.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import transformers

from recordfmt.errors import ArgumentError
from recordfmt.format.record import Record
from recordfmt.huggingface.collation import ModelNeeds, has_own_mask, keeps_bounds
from recordfmt.runtime.caller import warn_caller
from recordfmt.torch.padding_guard import has_stock_loss
from recordfmt.torch.token_rows import IGNORED

_USE_MIXIN = "or put recordfmt.huggingface.TrainerMixin before the trainer, which mends such batches"


def check_stock_trainer(trainer: transformers.Trainer, packs: Sequence[Record], columns: Sequence[str]) -> None:
    """Make one batch as a trainer will, and raise if it is wrong. Warn instead if the user's code may still mend it.

    Args:
        trainer: A trainer without the mixin.
        packs: Some rows of its dataset.
        columns: The columns that it passes on to its collator.
    """
    collator = getattr(trainer.data_collator, "__name__", type(trainer.data_collator).__name__)
    try:
        batch = trainer.data_collator([{name: pack[name] for name in columns} for pack in packs])
    except ValueError as error:
        if "attention_mask" not in str(error):
            raise
        raise ArgumentError(
            f"{collator} would give packs an attention_mask, with which their documents see each other; pass "
            f"data_collator=recordfmt.torch.TransformersCollator(), {_USE_MIXIN}"
        ) from error
    has_bounds = "position_ids" in columns or "seq_lengths" in columns  # or the dataset has warned of that
    if not (has_bounds and ModelNeeds.of(trainer).is_causal and isinstance(batch, Mapping) and "input_ids" in batch):
        return
    if mistake := _mistake(batch, packs, collator) or _cache_mistake(trainer, batch, columns):
        if has_stock_loss(trainer):
            raise ArgumentError(f"{mistake}, {_USE_MIXIN}")
        warn_caller(f"{mistake}, {_USE_MIXIN}")
    elif _has_flash_attention(trainer) and len(batch["input_ids"]) > 1 and "cu_seq_lens_q" not in batch:
        warn_caller(
            "with flash attention, the documents of a pack see each other unless a batch has one row; pass "
            f"data_collator=recordfmt.torch.TransformersCollator(), {_USE_MIXIN}"
        )


def _has_flash_attention(trainer: transformers.Trainer) -> bool:
    return "flash" in str(getattr(getattr(trainer.model, "config", None), "_attn_implementation", ""))


def _mistake(batch: Mapping[str, Any], packs: Sequence[Record], collator: str) -> str | None:
    """Return what is wrong with a collator's batch of packs, and a remedy."""
    if not keeps_bounds(batch, packs):
        return (
            f"the documents of a pack would see each other, as the batches of {collator} have an attention_mask, or "
            "no position_ids that restart with each document; pass data_collator=recordfmt.torch.TransformersCollator()"
        )
    if batch.get("labels") is None:
        return None
    is_counted = np.asarray(batch["labels"]) != IGNORED
    is_counted[..., 0] = False  # the model shifts the labels
    is_first = np.asarray(batch["position_ids"]) == 0 if "position_ids" in batch else False
    predictable = sum(np.count_nonzero(pack["position_ids"]) for pack in packs)
    if is_counted.sum() > predictable or (is_counted & is_first).any():
        return (
            "the padding of packs or their documents' first tokens would count in the loss; keep the labels that the "
            "dataset gives"
        )
    return None


def _cache_mistake(trainer: transformers.Trainer, batch: Mapping[str, Any], columns: Sequence[str]) -> str | None:
    """Return what is wrong if the model keeps a cache, with which it ignores the restarts of the positions."""
    is_trl = "seq_lengths" in columns  # which turns the cache off by itself
    if not is_trl and not has_own_mask(batch) and batch.get("use_cache", trainer.args.use_cache):
        return "with use_cache=True the documents of a pack would see each other; leave it False"
    return None
