"""Detection of plain batches on whose padding a model of `transformers` would train.

A plain batch pads every field with 0 and marks that in `<name>_mask`. Such a model accepts those masks and ignores
them. Other code may read them, so making such a batch gives at most a warning. It is an error only when `Trainer` hands
one to a loss that is known to ignore them.
"""

import inspect
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

import torch

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import SchemaError
from recordfmt.runtime.caller import warn_caller
from recordfmt.torch.token_rows import IGNORED

_STOCK_PACKAGES = ("transformers", "transformers_modules", "trl")  # the second holds models' code from the Hub
REMEDY = "for a causal language model, collate with recordfmt.torch.TransformersCollator()"


def check_when_made(batch: Mapping[str, Any]) -> None:
    """Warn if the program uses models of transformers, and one that is given this batch would count wrong labels."""
    if "labels" in batch and "transformers.modeling_utils" in sys.modules and (mistake := _wrong_labels(batch)):
        warn_caller(f"in a model of transformers, {mistake}")


def check_when_copied(batch: Mapping[str, Any], caller: FrameType) -> None:
    """Raise or warn if `caller`, which is copying the batch, is a Trainer that would misread it.

    Trainer calls nothing of a batch but its constructor, and that happens in the main process, whoever made the batch.
    """
    trainer = trainer_of(caller)
    if trainer is None or not has_stock_loss(trainer):
        return
    model = _base_model(trainer)
    if _has_packs(trainer, batch) and "position_ids" not in inspect.signature(model.forward).parameters:
        raise SchemaError(
            f"{type(model).__name__} takes no position_ids, so it would train across a pack's documents; train it on "
            "documents that are not packed or, if that is meant, select only the tokens of the packs",
            field="position_ids",
        )
    if mistake := _wrong_labels(batch):
        raise SchemaError(f"under Trainer, {mistake}", field="labels")
    if doubt := _unmasked_padding(batch):
        warn_caller(f"under Trainer, {doubt}")


def trainer_of(frame: FrameType) -> Any:
    """Return the Trainer whose own method a frame is running, or None."""
    return frame.f_locals.get("self") if frame.f_globals.get("__name__") == "transformers.trainer" else None


def _base_model(trainer: Any) -> Any:
    """Return a trainer's model without PEFT's wrapper."""
    return getattr(trainer.model, "get_base_model", lambda: trainer.model)()


def has_stock_loss(trainer: Any) -> bool:
    """Return whether no code of the user's has a chance to apply the masks."""
    if getattr(trainer, "compute_loss_func", None) is not None:
        return False
    forward = type(_base_model(trainer)).forward
    functions = (forward, trainer.compute_loss, trainer.training_step, trainer._prepare_inputs)
    return all(getattr(function, "__module__", "").partition(".")[0] in _STOCK_PACKAGES for function in functions)


def _has_packs(trainer: Any, batch: Mapping[str, Any]) -> bool:
    """Return whether the rows are packs, even if Trainer has removed their bounds as fields that the model lacks."""
    data = trainer.train_dataset
    if isinstance(data, Dataset) and plan_of(data).properties.packs and data.schema is not None:
        return "position_ids" in data.schema
    return "cu_seq_lens_q" in batch


def _wrong_labels(batch: Mapping[str, Any]) -> str | None:
    """Return what is wrong, and the remedy, if the labels count padding or cross from one document to the next."""
    labels, is_data, positions = (_matrix(batch, name) for name in ("labels", "labels_mask", "position_ids"))
    if labels is None or labels.is_floating_point() or "input_ids" not in batch:
        return None
    is_counted = labels.long() != IGNORED
    if is_data is not None and is_data.shape == labels.shape and (is_counted & is_data.logical_not()).any():
        return (
            f"the padding of 'labels' would count in the loss; {REMEDY}, and for another model pass "
            "pad={'labels': {'value': -100}}"
        )
    if positions is not None and positions.shape == labels.shape and (is_counted & (positions == 0))[:, 1:].any():
        return f"the 'labels' of a pack's padding and of its documents' first tokens would count in the loss; {REMEDY}"
    return None


def _unmasked_padding(batch: Mapping[str, Any]) -> str | None:
    """Return what is wrong, and the remedy, if attention may reach padding. A causal model's does not, on the right."""
    is_data = _matrix(batch, "input_ids_mask")
    if is_data is None or "attention_mask" in batch or is_data.all():
        return None
    return (
        f"attention may reach the padding of 'input_ids', as the batch has no 'attention_mask'; {REMEDY}, and for "
        "another model store a field 'attention_mask' of ones"
    )


def _matrix(batch: Mapping[str, Any], name: str) -> torch.Tensor | None:
    value = batch.get(name)
    return value if isinstance(value, torch.Tensor) and not value.is_nested and value.ndim == 2 else None
