"""`recordfmt.huggingface.TrainerMixin`."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers

from recordfmt.arguments import choice
from recordfmt.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from recordfmt.huggingface import checkpoints
from recordfmt.huggingface.collation import Collation, ModelNeeds
from recordfmt.huggingface.epochs import EpochKeeper, TrainingBatches
from recordfmt.huggingface.inputs import Input, check_trl_arguments, for_trl, input_of
from recordfmt.huggingface.loading import Ranks, for_training, new_loader, worker_options
from recordfmt.huggingface.rows import ModelRow
from recordfmt.loader.adapter import LoaderHandle
from recordfmt.loader.loader import ON_CHANGE, Loader
from recordfmt.runtime.caller import warn_caller
from recordfmt.samplers import Sampler
from recordfmt.torch import collate
from recordfmt.torch.language_models import TokenCollator, TransformersCollator

if TYPE_CHECKING:
    from transformers import Trainer as _Base
else:
    _Base = object


class TrainerMixin(_Base):  # type: ignore[misc]
    """A mixin with which `Trainer` or TRL's `SFTTrainer` trains from recordfmt's loader, and resumes exactly.

    Name it first, as in `class Trainer(TrainerMixin, transformers.Trainer)`. The `train_dataset` may then be a dataset
    or any view, packs too; a list of them; `recordfmt.huggingface.dataset(ds)`; or a loader. Each checkpoint holds the
    loader's position. With any other dataset, the trainer is unchanged.

    Args:
        *arguments: The trainer's own.
        sampler: What decides each epoch's order, from `recordfmt.samplers`, such as a `Mix` of a list of datasets.
            By default, rows are shuffled.
        changed: What a resume does if the data or the weights of a `Mix` have changed: "error" or "continue", as for
            `Loader.load_state_dict`. By default it is "error", or what a loader was made with.
        **options: The trainer's own.

    Attributes:
        loader: The loader of the latest call of `train`, for its `explain` and `stats`. Before that it is None.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        bases = cls.__mro__[: cls.__mro__.index(TrainerMixin)]
        if transformers.Trainer in bases:
            raise ArgumentTypeError(f"TrainerMixin must come before the trainer among the bases of {cls.__name__}")

    def __init__(
        self, *arguments: Any, sampler: Sampler | None = None, changed: str | None = None, **options: Any
    ) -> None:
        if changed is not None:
            choice("changed", changed, ON_CHANGE)
        self.loader: Loader | None = None
        self._sampler, self._changed, self._is_trl = sampler, changed, _is_sft_trainer(type(self))
        self._resumes_from: Path | None = None
        self._run_saver: checkpoints.RunSaver | None = None
        self._has_checked_model = False

        # Both trainers have these first, and in this order.
        given = dict(zip(("model", "args", "data_collator", "train_dataset", "eval_dataset"), arguments, strict=False))
        if twice := given.keys() & options.keys():
            raise ArgumentTypeError(f"the trainer got {twice.pop()} twice")
        given |= options
        if given.get("data_collator") is collate:  # which would pad labels with 0, and give no attention_mask
            given["data_collator"] = None
        has_users_collator = given.get("data_collator") is not None
        found = input_of(given.get("train_dataset"))
        if found is None and (sampler is not None or changed is not None):
            raise ArgumentError("sampler and changed need a train_dataset from recordfmt")
        if found is not None and found.loader is not None and sampler is not None:
            raise ArgumentError("the train_dataset is a loader, which has a sampler of its own")
        if self._is_trl:
            if found is not None:
                check_trl_arguments(given.get("args"), found.dataset)
            given |= {name: for_trl(given[name]) for name in ("train_dataset", "eval_dataset") if name in given}
        leading = [given.pop(name) for name in list(given)[: min(len(arguments), 5)]]
        super().__init__(*leading, *arguments[5:], **given)
        self._default_collator = None if has_users_collator else self.data_collator

    # Training

    def train(
        self, resume_from_checkpoint: str | os.PathLike[str] | bool | None = None, *more: Any, **options: Any
    ) -> Any:
        """Train as `Trainer.train` does. `True` resumes from the latest checkpoint whose saving was finished."""
        if input_of(self.train_dataset) is None:
            return super().train(resume_from_checkpoint, *more, **options)
        if resume_from_checkpoint is True:
            self._resumes_from = checkpoints.latest_finished(self.args)
        elif resume_from_checkpoint:
            self._resumes_from = Path(resume_from_checkpoint)
            checkpoints.saved_step(self._resumes_from)  # so that an unfinished one is refused before it is loaded
        try:
            return super().train(self._resumes_from and str(self._resumes_from), *more, **options)
        finally:
            self._resumes_from = None
            self._remove_callbacks()

    def get_train_dataloader(self) -> Any:
        """Return this rank's batches, from the checkpoint's position on if training is being resumed."""
        found = input_of(self.train_dataset)
        if found is None:
            return super().get_train_dataloader()
        args, ranks = self.args, self._ranks()
        batch_size = super().get_total_train_batch_size(args) // args.gradient_accumulation_steps // ranks.size
        loader = found.loader
        if loader is None:
            loader = new_loader(found.dataset, self._sampler, batch_size, ranks, args)
        loader = for_training(loader, self._collation(found), ranks, args)
        if self._resumes_from is None:
            loader.count_steps(args.gradient_accumulation_steps, first=1)
        else:
            checkpoints.restore(loader, self._resumes_from, self._changed, args)
        return TrainingBatches(loader, args.gradient_accumulation_steps)

    def set_initial_training_values(self, args: transformers.TrainingArguments, dataloader: Any) -> tuple[Any, ...]:
        """Return the sizes of Trainer's loop, with epochs that only the loader ends: see `epochs`."""
        if input_of(self.train_dataset) is None:
            values: tuple[Any, ...] = super().set_initial_training_values(args, dataloader)
            return values
        if not isinstance(dataloader, TrainingBatches):
            raise ArgumentError("a subclass replaces get_train_dataloader, so TrainerMixin cannot save its position")
        done = 0 if self._resumes_from is None else checkpoints.saved_step(self._resumes_from)
        accumulation, first_epoch = args.gradient_accumulation_steps, dataloader.loader.epoch
        if args.max_steps > 0:
            max_steps, steps_in_epoch = args.max_steps, math.ceil(len(dataloader) / accumulation)
            epochs = math.ceil(dataloader.epochs_trained + (max_steps - done) / steps_in_epoch)
            loops = max(max_steps - done, 0)  # which is enough, however short an epoch is
        else:
            max_steps = dataloader.updates_until(args.num_train_epochs) + (0 if args.ignore_data_skip else done)
            epochs = math.ceil(args.num_train_epochs)
            loops = epochs - first_epoch if max_steps > done else 0
        self._remove_callbacks()  # `auto_find_batch_size` comes here again
        self.loader, self._run_saver = dataloader.loader, checkpoints.RunSaver(dataloader)
        self.callback_handler.callbacks[:0] = EpochKeeper(dataloader, epochs), self._run_saver
        beyond_the_end, rows = max(max_steps, done) + 1, self.get_total_train_batch_size(args)
        if batch_size := LoaderHandle(dataloader.loader).batch_size:
            rows = batch_size * accumulation * self._ranks().size
        examples, batches_in_epoch = len(dataloader.dataset), beyond_the_end * accumulation
        return loops, beyond_the_end, examples, max_steps * rows, rows, batches_in_epoch, max_steps

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Return the batches that are left of an epoch. The loader is at the right one already."""
        if isinstance(dataloader, TrainingBatches):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def training_step(self, model: torch.nn.Module, inputs: Any, *more: Any, **options: Any) -> Any:
        """Train on a batch, after checking once that the model keeps packed documents apart."""
        self._check_model(inputs)
        return super().training_step(model, inputs, *more, **options)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model and, in a checkpoint, the position after the batches that it was trained on."""
        # A user's own call may name a checkpoint that is finished, and must stay so.
        if _internal_call and self._run_saver is not None and output_dir is not None:
            self._run_saver.before_weights(Path(output_dir), self.args, self.state)
        super().save_model(output_dir, _internal_call)

    def _remove_callbacks(self) -> None:
        self._run_saver = None
        self.remove_callback(EpochKeeper)
        self.remove_callback(checkpoints.RunSaver)

    # Evaluating

    def evaluate(self, eval_dataset: Any = None, *more: Any, **options: Any) -> Any:
        """Evaluate as the trainer does, also on a dataset from recordfmt."""
        return super().evaluate(for_trl(eval_dataset) if self._is_trl else eval_dataset, *more, **options)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """Return this rank's batches of a dataset, which the trainer gathers into each row once, in order."""
        given = self.eval_dataset if eval_dataset is None else eval_dataset
        found = input_of(self.eval_dataset[given] if isinstance(given, str) else given)
        return super().get_eval_dataloader(eval_dataset) if found is None else self._in_order(found)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """Return this rank's batches for `predict`, as `get_eval_dataloader` does."""
        found = input_of(for_trl(test_dataset) if self._is_trl else test_dataset)
        return super().get_test_dataloader(test_dataset) if found is None else self._in_order(found)

    def prediction_step(self, model: torch.nn.Module, inputs: Any, *more: Any, **options: Any) -> Any:
        """Evaluate a batch, after checking once that the model keeps packed documents apart."""
        self._check_model(inputs)
        return super().prediction_step(model, inputs, *more, **options)

    def _in_order(self, found: Input) -> Any:
        """Return torch's loader as Accelerate shares it out, since only that has its repeats cut from the results."""
        # Trainer asks for a new loader at each evaluation, so workers that stayed would pile up.
        options: dict[str, Any] = worker_options(self.args) | {"persistent_workers": False}
        rows: Any = found.dataset
        return self.accelerator.prepare(
            torch.utils.data.DataLoader(rows, self.args.eval_batch_size, collate_fn=self._collation(found), **options)
        )

    # Batches

    def _ranks(self) -> Ranks:
        if self.get_sp_size() > 1:
            raise UnsupportedError("TrainerMixin does not support DeepSpeed's sequence parallelism")
        sharing_rows = self.get_tp_size() * self.get_cp_size()
        return Ranks(self.args.world_size // sharing_rows, self.args.process_index // sharing_rows)

    def _collation(self, found: Input) -> Callable[[list[Any]], Any]:
        """Return the function that makes a batch of a dataset's records."""
        collator, is_users = self.data_collator, self.data_collator is not self._default_collator
        needs = ModelNeeds.of(self)
        if found.loader is not None and (loaders_own := _collate_of(found.loader)) is not None:
            if is_users:
                raise ArgumentError("the loader has a collate function and the trainer a data_collator; pass one")
            return Collation(ModelRow.of(found.dataset), needs, loaders_own, is_users=True, takes_records=True)
        if not isinstance(collator, TokenCollator):  # which picks its own fields
            collator = self._get_collator_with_removed_columns(collator)
        return Collation(found.make_row, needs, collator, is_users, is_prepared=self._is_trl)

    def _check_model(self, inputs: Any) -> None:
        """At the first batch of packs, raise if the model would let their documents see each other."""
        if self._has_checked_model or "cu_seq_lens_q" not in inputs:
            return
        if self.get_cp_size() > 1:
            raise UnsupportedError("context parallelism would let the documents of a pack see each other")
        if ModelNeeds.of(self).is_causal:
            try:
                with torch.random.fork_rng(devices=[]):
                    TransformersCollator().check(self.model)
            except ArgumentError as error:
                if self.data_collator is self._default_collator:
                    raise
                warn_caller(str(error))
        self._has_checked_model = True


def _is_sft_trainer(trainer: type) -> bool:
    """Return whether the mixin lies over TRL's `SFTTrainer`. Raise if it lies over a trainer that it would break."""
    bases = trainer.__mro__[trainer.__mro__.index(TrainerMixin) + 1 :]
    if transformers.Trainer not in bases:
        raise ArgumentTypeError("TrainerMixin needs a trainer, as in: class T(TrainerMixin, transformers.Trainer)")
    if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
        raise UnsupportedError(f"TrainerMixin needs a later transformers than {transformers.__version__}")
    of_trl = [base.__name__ for base in bases if base.__module__.startswith("trl.")]
    for base in bases[: bases.index(transformers.Trainer)]:
        has_own_order = bool({"get_train_dataloader", "_get_train_sampler"} & vars(base).keys())
        if has_own_order or (base.__name__ in of_trl and "SFTTrainer" not in of_trl):
            raise UnsupportedError(
                f"{base.__name__} chooses its own rows, so leave out TrainerMixin and give it "
                "recordfmt.huggingface.dataset(ds)"
            )
    return bool(of_trl)


def _collate_of(loader: Loader) -> Callable[[list[Any]], Any] | None:
    """Return the function with which a user's loader makes batches, unless those are the usual ones."""
    chosen = getattr(loader, "collate_fn", None) or LoaderHandle(loader).collate
    return None if chosen is collate else chosen
