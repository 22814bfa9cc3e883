"""`recordfmt.huggingface.dataset`: a `datasets.Dataset` that reads recordfmt's rows when they are asked for."""

import copy
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import datasets
import numpy as np

from recordfmt.arguments import suggestion
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.record import Record
from recordfmt.huggingface.features import Feature, declared_features, feature_of
from recordfmt.huggingface.lazy_transforms import check_row_count, on_batch_of_one, with_names, with_results
from recordfmt.huggingface.rows import DatasetsRow, Transforms, is_pack
from recordfmt.huggingface.stock_guard import check_stock_trainer
from recordfmt.loader.loader import one_dataset
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema.refusal import describe
from recordfmt.torch.padding_guard import trainer_of

# Arguments of `datasets` that only say how to work through a table and where to keep the result.
_CACHE_OPTIONS = (
    "batch_size",
    "cache_file_name",
    "desc",
    "indices_cache_file_name",
    "keep_in_memory",
    "load_from_cache_file",
    "new_fingerprint",
    "num_proc",
    "test_indices_cache_file_name",
    "train_indices_cache_file_name",
    "try_original_type",
    "writer_batch_size",
)
_PROBED_ROWS = 8


def dataset(ds: Dataset | Sequence[Dataset]) -> "LazyDataset":
    """Return a dataset as a `datasets.Dataset`, for `Trainer` and TRL's `SFTTrainer`. Nothing is copied.

    It has a length, random access and `features`. Its `map` runs whenever a row is read, and keeps no results.

    Args:
        ds: A dataset or any view, packs too, or a list of them with one schema.
    """
    if isinstance(ds, LazyDataset):
        return ds
    for member in ds if isinstance(ds, list | tuple) else [ds]:
        if not isinstance(member, Dataset):
            raise ArgumentTypeError(
                f"recordfmt.huggingface.dataset needs a dataset from rf.open, or a list of them, not {describe(member)}"
                "; a loader goes straight to a trainer with TrainerMixin"
            )
    return LazyDataset(one_dataset(ds))


class LazyDataset(datasets.Dataset):  # type: ignore[misc]
    """A `datasets.Dataset` with a recordfmt dataset in place of an Arrow table.

    Only this kind of dataset gives a stock trainer a full shuffle, epochs, and a resume that skips without reading.
    The base class is never initialised, so any of its methods that needs the table fails in `__getattr__`.

    Attributes:
        source: The recordfmt dataset, which has the same rows in the same order.
        transforms: What makes a row of one of its records.
    """

    _split = None

    def __init__(self, source: Dataset) -> None:
        self.source, self.transforms = source, Transforms((DatasetsRow.of(source),))
        self._declared = declared_features(source)
        self._has_packs = is_pack(self._sample)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(datasets.Dataset, name):
            raise AttributeError(
                f"a dataset from recordfmt.huggingface.dataset has no Arrow table, which this call needs (for {name}); "
                "do this to the recordfmt dataset first, give a trainer with TrainerMixin a list of datasets to join "
                "or mix them, or make a copy with datasets.Dataset.from_list(list(rows))"
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_sample", "_info")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore only the attributes, where the base class would also register its table's files."""
        self.__dict__.update(state)

    # Describing

    @functools.cached_property
    def _sample(self) -> Record:
        """The first row, which shows what columns the transforms give. With no row, it has None in each field."""
        return self[0] if len(self) else dict.fromkeys(self._declared)

    @functools.cached_property
    def _info(self) -> Any:
        """What the base class's `features` and `info` read."""
        features = {name: self._declared.get(name) or feature_of(value) for name, value in self._sample.items()}
        return datasets.DatasetInfo(features=datasets.Features(features))

    @property
    def column_names(self) -> list[str]:
        return list(self._sample)

    @property
    def num_rows(self) -> int:
        return len(self.source)

    @property
    def num_columns(self) -> int:
        return len(self._sample)

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_rows, self.num_columns

    @property
    def cache_files(self) -> list[dict[str, str]]:
        return []

    @property
    def format(self) -> dict[str, Any]:
        return {"type": None, "format_kwargs": {}, "columns": self.column_names, "output_all_columns": False}

    # Reading

    def __getitem__(self, key: Any) -> Any:
        """Return a row for a number, a list of values for a column's name, and a dict of lists for several rows."""
        if isinstance(key, str):
            (name,) = self._known(key)
            return [row[name] for row in self]
        if isinstance(key, slice):
            key = range(len(self))[key]
        elif not np.ndim(key):
            return self.transforms(self.source[key])
        rows = self.__getitems__(key)
        return {name: [row[name] for row in rows] for name in self.column_names}

    def __getitems__(self, keys: Sequence[int]) -> list[Record]:
        return list(map(self.transforms, self.source.__getitems__(keys)))

    def __iter__(self) -> Iterator[Record]:
        return map(self.transforms, self.source)

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[dict[str, list[Any]]]:
        """Yield the rows in batches, each a dict of lists."""
        end = len(self) - len(self) % batch_size if drop_last_batch else len(self)
        return (self[start : start + batch_size] for start in range(0, end, batch_size))

    def with_format(self, type: str | None = None, **options: Any) -> Any:
        """Return the rows in another format, which takes a copy in memory. TRL's `packing=True` asks for that."""
        if type is None and not options:
            return self
        if self._has_packs:
            raise ArgumentError("these rows are packs already, which take no other format; with TRL, set packing=False")
        warn_caller(
            f"all {len(self):,} rows are being copied to memory for the format {type!r}; if that is for TRL's "
            "packing=True, write the tokens and use Dataset.pack, which copies nothing"
        )
        return datasets.Dataset.from_list(list(self)).with_format(type, **options)

    # Choosing rows

    def select(self, indices: Iterable[int], **options: Any) -> Self:
        """Return some rows, in the order given."""
        _check_options("select", options)
        if isinstance(indices, range) and indices.step > 0 and 0 <= indices.start <= indices.stop <= len(self):
            return self._with_source(self.source[indices.start : indices.stop : indices.step])
        return self._with_source(self.source.subset(np.fromiter(indices, np.int64)))

    def shuffle(self, seed: int | None = None, **options: Any) -> Self:
        """Return the rows in the order of recordfmt's `shuffle(seed)`. With no seed it is 0, so that ranks agree."""
        _check_options("shuffle", options)
        return self._with_source(self.source.shuffle(seed or 0))

    def train_test_split(
        self,
        test_size: float | None = None,
        train_size: float | None = None,
        shuffle: bool = True,
        *,
        seed: int | None = None,
        **options: Any,
    ) -> Any:
        """Return a `DatasetDict` of two views, "train" and "test". Each size is a count or a fraction of the rows."""
        _check_options("train_test_split", options)
        if self._has_packs:
            raise ArgumentError("pieces of one document would land on both sides; split the dataset before you pack it")
        train, test = _split_sizes(len(self), train_size, test_size)
        rows = self.shuffle(seed) if shuffle else self
        return datasets.DatasetDict(train=rows.select(range(train)), test=rows.select(range(train, train + test)))

    def filter(
        self,
        function: Callable[..., Any],
        *,
        batched: bool = False,
        batch_size: int | None = 1000,
        fn_kwargs: Mapping[str, object] | None = None,
        **options: Any,
    ) -> Self:
        """Return the rows that a function accepts. This reads each row once, and keeps only the numbers."""
        _check_options("filter", options)
        accepts = functools.partial(function, **(fn_kwargs or {}))
        answers: Iterable[object]
        if batched:
            batches = self.iter(batch_size if batch_size and batch_size > 0 else max(len(self), 1))
            answers = itertools.chain.from_iterable(map(accepts, batches))
        else:
            answers = map(accepts, self)
        shown = datasets.utils.tqdm(answers, total=len(self), unit=" examples", desc=options.get("desc") or "Filter")
        is_kept = np.fromiter(map(bool, shown), bool)
        if len(is_kept) != len(self):
            raise ArgumentError(f"a batched filter gave {len(is_kept):,} answers for {len(self):,} rows")
        return self if is_kept.all() else self._with_source(self.source.subset(is_kept))

    # Changing rows

    def map(
        self,
        function: Callable[..., Mapping[str, Any] | None],
        *,
        batched: bool = False,
        remove_columns: str | Sequence[str] | None = None,
        features: Mapping[str, Feature] | None = None,
        fn_kwargs: Mapping[str, object] | None = None,
        **options: Any,
    ) -> Self:
        """Return the rows updated with a function's results. A batched function gets batches of one row."""
        _check_options("map", options)
        bound: Callable[..., Mapping[str, Any] | None] = functools.partial(function, **(fn_kwargs or {}))
        if batched and len(self):
            check_row_count(bound(self[:_PROBED_ROWS]), min(len(self), _PROBED_ROWS))
            bound = functools.partial(on_batch_of_one, bound)
        mapped = self._with_transform(functools.partial(with_results, bound, self._known(remove_columns or ())))
        mapped._declared |= features or {}
        return mapped

    def remove_columns(self, column_names: str | Sequence[str]) -> Self:
        """Return the rows without some columns."""
        removed = self._known(column_names)
        kept = [name for name in self.column_names if name not in removed]
        if self._has_packs and is_pack(self._sample) and (trainer := trainer_of(sys._getframe(1))) is not None:
            # The probed rows include the last, which is where `concat` has its padding.
            probed = np.linspace(0, len(self) - 1, min(len(self), _PROBED_ROWS), dtype=np.int64)
            if len(probed):
                check_stock_trainer(trainer, self.__getitems__(probed.tolist()), kept)
        return self.select_columns(kept)

    def select_columns(self, column_names: str | Sequence[str]) -> Self:
        """Return the rows with only some columns."""
        names = self._known(column_names)
        if self._has_packs and "input_ids" in names and not {"position_ids", "seq_lengths"}.intersection(names):
            warn_caller(
                "packs are losing their 'position_ids', so their documents will see each other; Trainer removes that "
                "column if the model has no such argument"
            )
        return self._with_transform(functools.partial(with_names, {name: name for name in names}))

    def rename_column(self, original_column_name: str, new_column_name: str) -> Self:
        """Return the rows with another name for one column."""
        return self.rename_columns({original_column_name: new_column_name})

    def rename_columns(self, column_mapping: Mapping[str, str]) -> Self:
        """Return the rows with other names for some columns."""
        self._known(list(column_mapping))
        names = {name: column_mapping.get(name, name) for name in self.column_names}
        if names.get("tokens") == names.get("input_ids") == "input_ids" and _has_tokens_twice(self._sample):
            del names["input_ids"]
        if len(set(names.values())) < len(names):
            raise ArgumentError(f"renaming would give two columns one name: {list(names.values())}")
        renamed = self._with_transform(functools.partial(with_names, names))
        renamed._declared = {names[name]: feature for name, feature in self._declared.items() if name in names}
        return renamed

    def _known(self, names: str | Sequence[str]) -> list[str]:
        """Return one name or several as a list, if all are columns."""
        listed = [names] if isinstance(names, str) else list(names)
        for name in listed:
            if name not in self._sample:
                raise SchemaError(f"there is no column {name!r}; {suggestion(name, self._sample)}", field=name)
        return listed

    def _with_source(self, source: Dataset) -> Self:
        chosen = copy.copy(self)
        chosen.source, chosen._sample = source, self._sample
        return chosen

    def _with_transform(self, transform: Callable[[Record], Record]) -> Self:
        """Return the rows after one more transform. A column keeps its feature if the transform leaves it alone."""
        changed, before = copy.copy(self), self._sample
        changed.transforms = self.transforms.then(transform)
        changed._sample = after = transform(before) if len(self) else before
        kept = [name for name in after if name in before and after[name] is before[name]]
        changed._declared = {name: self._declared[name] for name in kept if name in self._declared}
        if "input_ids" in kept and _has_tokens_twice(before) and "tokens" in after and not _has_tokens_twice(after):
            warn_caller("a map changes 'tokens' but not 'input_ids', which is what a model gets; change that instead")
        if self._has_packs and {"input_ids", "seq_lengths"} <= after.keys() and len(self):
            _check_pack_length(after)
        return changed


def _check_options(method: str, options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if name not in _CACHE_OPTIONS and value is not None and value is not False:
            raise ArgumentError(f"{method} of a dataset from recordfmt.huggingface.dataset does not take {name}")


def _split_sizes(rows: int, train_size: float | None, test_size: float | None) -> tuple[int, int]:
    """Return the rows for training and for testing, rounded as by `datasets`. By default a quarter are for testing."""
    if train_size is None and test_size is None:
        test_size = 0.25
    train = math.floor(train_size * rows) if isinstance(train_size, float) else train_size
    test = math.ceil(test_size * rows) if isinstance(test_size, float) else test_size
    train, test = rows - (test or 0) if train is None else train, rows - (train or 0) if test is None else test
    if train < 1 or test < 1 or train + test > rows:
        raise ArgumentError(f"{rows:,} rows cannot be split into {train:,} for training and {test:,} for testing")
    return train, test


def _has_tokens_twice(row: Record) -> bool:
    """Return whether a row's `input_ids` are its `tokens`, as `dataset` makes them."""
    return "tokens" in row and "input_ids" in row and np.array_equal(row["tokens"], row["input_ids"])


def _check_pack_length(row: Record) -> None:
    length = sum(row["seq_lengths"])
    if len(row["input_ids"]) != length:
        raise ArgumentError(
            f"a map changes packs of {length} tokens to {len(row['input_ids'])}; with TRL, set max_length=None"
        )
