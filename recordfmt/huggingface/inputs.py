"""What a trainer may be given as a dataset, and the stand-in for it through which TRL's preparation is learned."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError
from recordfmt.format.record import Record
from recordfmt.huggingface.lazy_dataset import LazyDataset
from recordfmt.huggingface.rows import ModelRow
from recordfmt.loader.loader import Loader, one_dataset


class Input(NamedTuple):
    """One of a trainer's datasets.

    Attributes:
        dataset: The records.
        make_row: What makes a row for the collator of each.
        loader: The user's own loader of them, if that is what was given.
    """

    dataset: Dataset
    make_row: Callable[[Record], Record]
    loader: Loader | None = None


def input_of(given: object) -> Input | None:
    """Return what a trainer's `train_dataset` or `eval_dataset` holds, or None if it is not from recordfmt."""
    if isinstance(given, LazyDataset):
        return Input(given.source, given.steps, given.loader if isinstance(given, StandIn) else None)
    if isinstance(given, Loader):
        return Input(given.dataset, ModelRow.of(given.dataset), given)
    members = given if isinstance(given, list | tuple) else [given]
    if not any(isinstance(member, Dataset | LazyDataset) for member in members):
        return None
    dataset = one_dataset(given if isinstance(given, Dataset) else list(map(_source, members)))
    return Input(dataset, ModelRow.of(dataset))


def _source(member: Any) -> Any:
    if not isinstance(member, LazyDataset):
        return member
    if len(member.steps.functions) > 1:
        raise ArgumentError(
            "the datasets of a list must not be mapped one by one; map the recordfmt datasets, or pass the list to "
            "recordfmt.huggingface.dataset and map that"
        )
    return member.source


def for_trl(given: Any) -> Any:
    """Return a dataset, or a dict of them, with a `StandIn` for each that is from recordfmt."""
    if isinstance(given, dict):
        return {name: for_trl(one) for name, one in given.items()}
    found = input_of(given)
    if found is None:
        return given
    stand_in = StandIn(found.dataset)
    if isinstance(given, LazyDataset):
        stand_in.__dict__.update(vars(given))
    stand_in.loader = found.loader
    return stand_in


class StandIn(LazyDataset):
    """The dataset that TRL prepares under the mixin. It keeps TRL's maps, and leaves the rows to the loader.

    Attributes:
        loader: The user's own loader, if that is what the trainer was given.
    """

    loader: Loader | None = None

    def map(self, *arguments: Any, **options: Any) -> Self:
        """Keep a map, unless the rows are packs: those have their labels, and must not be cut."""
        return self if self._has_packs else super().map(*arguments, **options)

    def filter(self, *arguments: Any, **options: Any) -> Self:
        """Keep all rows. TRL would read the whole dataset to drop those with no label, which add nothing to a loss."""
        return self

    def shuffle(self, *arguments: Any, **options: Any) -> Self:
        """Keep the order, which is the sampler's to decide."""
        return self
