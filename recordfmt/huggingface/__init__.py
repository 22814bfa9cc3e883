"""The Hugging Face adapter: a dataset as a `datasets.Dataset`, and a mixin for `Trainer` and TRL's `SFTTrainer`.

- `rows` turns a record into the row that a model or a collator expects, and `features` gives those rows' types.
- `lazy_dataset` is the `datasets.Dataset` that reads such rows when they are asked for. `lazy_transforms` applies
  its maps, and `stock_guard` checks what a trainer without the mixin makes of its packs.
- `trainer` is the mixin. `inputs` tells its kinds of dataset apart, `collation` makes its batches of rows, `loading`
  builds its loader, `epochs` fits that loader into Trainer's loop, and `checkpoints` saves and finds its position.
"""

from recordfmt.extras import needs_extra

with needs_extra("huggingface"):
    # torch comes first, so that its absence is reported with this extra and not with that of `recordfmt.torch`.
    import torch  # noqa: F401

    from recordfmt.huggingface.lazy_dataset import dataset
    from recordfmt.huggingface.trainer import TrainerMixin

__all__ = ["TrainerMixin", "dataset"]
