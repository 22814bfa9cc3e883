"""A warning for packs that go straight to a `Trainer` of transformers, which takes each row for one document.

Such a trainer calls nothing of recordfmt but `Dataset.__getitems__`, so it is looked for on the stack, and never
imported. A worker process that is not forked has no trainer on its stack.
"""

import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recordfmt.dataset.packing.settings import POSITION_IDS
from recordfmt.runtime.caller import warn_caller

_TRAINER_MODULE = "transformers.trainer"
_IGNORED = -100  # the label that has no loss


def warn_of_stock_trainer(packs: object, records: Sequence[object]) -> None:
    """Warn if a trainer with a collator of transformers is reading these records of a packed view wrongly."""
    trainer = _calling_trainer()
    if not any(getattr(trainer, name, None) is packs for name in ("train_dataset", "eval_dataset")):
        return
    has_mixin = any(base.__module__.startswith("recordfmt.") for base in type(trainer).__mro__)
    if has_mixin or not getattr(trainer.data_collator, "__module__", "").startswith("transformers."):
        return
    # Only the default collator passes rows on as they are. The others add a mask, which hides the documents' bounds.
    is_default = "default" in getattr(trainer.data_collator, "__name__", type(trainer.data_collator).__name__).lower()
    bounded = [record for record in records if isinstance(record, Mapping) and POSITION_IDS in record]
    if bounded and (not is_default or any(map(_is_misread, bounded))):
        warn_caller(
            "Trainer takes each of these packs for one document, so it learns from their padding and across their "
            "documents; pass data_collator=recordfmt.torch.TransformersCollator(), or put "
            "recordfmt.huggingface.TrainerMixin before the trainer"
        )


def _calling_trainer() -> Any:
    """Return the nearest Trainer that has a method on the stack, or None."""
    if _TRAINER_MODULE in sys.modules:
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals.get("__name__") == _TRAINER_MODULE and "self" in frame.f_locals:
                return frame.f_locals["self"]
    return None


def _is_misread(pack: Mapping[str, Any]) -> bool:
    """Return whether a pack has an attention mask, or a label on padding or at the start of a later document."""
    labels, positions = np.asarray(pack.get("labels")), np.asarray(pack[POSITION_IDS])
    has_wrong_label = labels.shape == positions.shape and ((labels != _IGNORED) & (positions == 0))[..., 1:].any()
    return bool(has_wrong_label) or pack.get("attention_mask") is not None
