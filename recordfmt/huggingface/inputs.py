"""What a trainer may be given as a dataset, and the stand-in for it through which TRL's preparation is learned."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Record
from recordfmt.huggingface.lazy_dataset import LazyDataset, dataset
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
        return Input(given.source, given.transforms, given.loader if isinstance(given, StandIn) else None)
    if isinstance(given, Loader):
        return Input(given.dataset, ModelRow.of(given.dataset), given)
    members = given if isinstance(given, list | tuple) else [given]
    if not any(isinstance(member, Dataset | LazyDataset) for member in members):
        return None
    records = one_dataset(given if isinstance(given, Dataset) else _sources(members))
    return Input(records, ModelRow.of(records))


def _sources(members: Sequence[Any]) -> list[Any]:
    """Return a list's datasets as recordfmt's. If one has a map, all give the rows of `dataset`, so that they agree."""
    if any(isinstance(member, LazyDataset) and len(member.transforms.functions) > 1 for member in members):
        sources = [rows.source.map(rows.transforms) for rows in map(dataset, members)]
    else:
        sources = [member.source if isinstance(member, LazyDataset) else member for member in members]
    if one_dataset(sources).schema is None:
        _check_same_columns(sources)
    return sources


def _check_same_columns(sources: Sequence[Dataset]) -> None:
    """Raise unless mapped datasets begin with the same columns. TRL takes the first row's format for that of all."""
    firsts = {number: ModelRow.of(source)(source[0]) for number, source in enumerate(sources) if len(source)}
    for (number, row), (next_number, next_row) in itertools.pairwise(firsts.items()):
        if row.keys() != next_row.keys():
            raise SchemaError(
                f"dataset {number} of the list has the columns {sorted(row)}, and dataset {next_number} has "
                f"{sorted(next_row)}; map them to the same ones"
            )


def check_trl_arguments(args: object, records: Dataset) -> None:
    """Raise if an `SFTConfig` asks for what the mixin would not do with a dataset."""
    if getattr(args, "packing", False):
        raise ArgumentError("packing=True would copy the dataset; leave it False, and pass ds.pack(...)")
    packed_fields = ModelRow.of(records).packed_fields
    if packed_fields and getattr(args, "assistant_only_loss", False):
        raise ArgumentError(
            "assistant_only_loss=True is for rows of messages; leave it False, and pack a field 'assistant_masks' with "
            "the tokens, which then always applies"
        )
    if "completion_mask" in packed_fields and getattr(args, "completion_only_loss", None) is False:
        raise ArgumentError(
            "the 'completion_mask' of packs always applies; for completion_only_loss=False, pack the tokens without it"
        )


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
