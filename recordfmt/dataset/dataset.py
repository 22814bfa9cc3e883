"""What every dataset can do. The views that its methods give derive from it, and so are imported when used."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np

from recordfmt.arguments import flag, integer, partition
from recordfmt.dataset.draws import Draws
from recordfmt.dataset.rows import Listed, Picking, Shuffled, Stride, chunks, many_rows, one_row, sliced_rows
from recordfmt.dataset.source import Source
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from recordfmt.dataset.windows import Windows
    from recordfmt.index.columns import Labels


class Records(list[Record]):
    """Keeps what decides a batch's form, which the records' own values do not show."""

    schema: dict[str, str] | None = None
    pictures: Collection[str] = ()


class Dataset(ABC):
    """Rows that can be read in any order. `rf.open` gives one, and so does each view of one.

    A dataset never changes. Threads may share it, and it survives fork and pickle.
    """

    _length: int
    _source: Source  # the stored rows behind this dataset's
    _is_whole = False  # whether row i comes from stored row i, for all stored rows
    _partitions = ""  # which `shard` views lie on the way here
    _is_shuffled = False
    _random_maps = 0
    _windows: "Windows | None" = None  # the last such view on the way here

    @property
    @abstractmethod
    def schema(self) -> dict[str, str] | None:
        """Each field's name and type, as `rf.Writer` takes them. None after a `map` that was given no schema."""

    @property
    def metadata(self) -> dict[str, Any]:
        """What the writer was given as `metadata`."""
        return self._source.metadata()

    def _record(self, row: int) -> Record:
        return self._records(np.array([row], np.int64), None)[0]

    @abstractmethod
    def _records(self, rows: Integers, draws: Draws | None) -> list[Record]: ...

    @abstractmethod
    def _batch(self, rows: Integers, draws: Draws | None) -> Batch: ...

    @abstractmethod
    def _reads(self, rows: Integers) -> Iterator[tuple["Dataset", Integers]]:
        """The stored datasets that reading these rows will ask, and for which of their own."""

    @abstractmethod
    def _project(self, columns: str | Iterable[str] | None, images: str | None) -> "Dataset":
        """The same rows with other fields or another form of images. None changes nothing."""

    @abstractmethod
    def _recipe(self, maps: bool) -> str:
        """Says which rows these are, in which order, in the same words in every process and at every path."""

    @abstractmethod
    def _stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        """The stored rows that these come from, and that hold their values of `field` if one is named."""

    def _are_among(self, rows: Integers, stored: Integers) -> Any:
        """Which of `rows` come only from these stored rows, which are sorted and not none."""
        own = self._stored_rows(rows)
        return stored[np.minimum(np.searchsorted(stored, own), len(stored) - 1)] == own

    def _draws(self, rows: Integers) -> Draws:
        """For a random map over this dataset, when no loader or later shuffle gives any."""
        return Draws(0, 0, rows)

    def _pictures(self) -> Collection[str]:
        """The image fields that are read as RGB, and so make a Ragged."""
        return ()

    def _part_sizes(self) -> list[int] | None:
        """The lengths of the datasets that were joined to make this one, if they still follow each other whole."""
        return None

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        fields = ", ".join(f"{name!r}: {kind}" for name, kind in (self.schema or {}).items())
        return f"<recordfmt.Dataset of {self._length} rows {{{fields or '...'}}} from {self._recipe(maps=True)}>"

    def _repr_html_(self) -> str:
        """For notebooks."""
        from recordfmt.viewer.notebook import table

        return table(self)

    def __iter__(self) -> Iterator[Record]:
        if self._source.is_remote:
            from recordfmt.dataset.remote.ahead import records

            return records(self)
        return map(self._record, range(self._length))

    @overload
    def __getitem__(self, key: SupportsIndex) -> Record: ...
    @overload
    def __getitem__(self, key: slice) -> "Dataset": ...
    def __getitem__(self, key: Any) -> Any:
        """One record as a dict, or a view of a slice of the rows."""
        if type(key) is int and 0 <= key < self._length:
            return self._record(key)
        if isinstance(key, slice):
            return Picked(self, Stride(sliced_rows(key, self._length)))
        return self._record(one_row(key, self._length))

    def __getitems__(self, rows: Any) -> list[Record]:
        """For torch's DataLoader."""
        records = Records(self._records(many_rows(rows, self._length), None))
        records.schema, records.pictures = self.schema, self._pictures()
        return records

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """For pandas, Polars, DuckDB and whatever else reads Arrow streams."""
        from recordfmt.export.arrow import stream

        return stream(self, requested_schema)

    def take(self, rows: Any) -> Batch:
        """These rows as a batch: a dict of columns."""
        if isinstance(rows, int | np.integer):
            raise ArgumentTypeError(
                f"take needs a list of row numbers, as in take([{rows}]); for the first {rows} rows use ds[:{rows}]"
            )
        return self._batch(many_rows(rows, self._length), None)

    def subset(self, rows: Any) -> "Dataset":
        """A view of these rows, in this order. They may repeat, or be given as a mask over all rows."""
        return Picked(self, Listed(many_rows(rows, self._length)))

    def select(self, columns: str | Iterable[str]) -> "Dataset":
        """A view of these fields, in this order. The others are not read."""
        return self._project(columns, None)

    def shuffle(self, seed: int = 0, epoch: int = 0) -> "Dataset":
        """A view of all rows, in an order that depends only on their number, `seed` and `epoch`."""
        return Picked(
            self, Shuffled(self._length, integer("seed", seed), integer("epoch", epoch), partitions=self._partitions)
        )

    def shard(self, num_shards: int, shard_id: int) -> "Dataset":
        """A view of every `num_shards`-th row, from row `shard_id` on. It has nothing to do with shard files."""
        count, number = partition(num_shards, shard_id)
        view = self[number::count]
        view._partitions += f"/{number} of {count}" * (count > 1)
        return view

    def where(self, sql: str | None = None, params: Any = (), /, **equals: Any) -> "Dataset":
        """A view of the rows whose stored, indexed fields meet a SQL condition and equal the keywords.

        A keyword's value may be a list, of which any will do. On a list field, a keyword means "contains".
        """
        from recordfmt.index.selection import select_rows

        if sql is None and "sql" in equals and "sql" not in self._source.schema.positions:
            sql = equals.pop("sql")
        if sql is not None and "params" in equals and "params" not in self._source.schema.positions:
            params = equals.pop("params")
        if not isinstance(sql, str) and (sql is not None or not equals):
            raise ArgumentTypeError("where takes a SQL condition such as 'label > ?', or keywords such as label=3")
        rows = select_rows(self._source.indexes, sql, params, equals).rows.to_array()
        if len(rows) and not self._is_whole:
            rows = np.concatenate([rows[:0], *(own[self._are_among(own, rows)] for own in chunks(self._length))])
        return Picked(self, Listed(rows))

    def counts(self, field: str) -> dict[Any, int]:
        """How many rows have each value of a stored, indexed field or, for a list, contain it."""
        from recordfmt.index.columns import counts_of_all_rows

        if self._is_whole:
            return counts_of_all_rows(self._source.indexes, field)
        labels = self._labels(field)
        return dict(zip(labels.values, np.bincount(labels.codes).tolist(), strict=True))

    def lengths(self, field: str) -> Any:
        """Each row's stored length of a field whose size varies, from the index.

        The array is [rows, k] for k varying dimensions and for an image's height and width, and masked where a
        nullable field is None.
        """
        from recordfmt.index.columns import lengths

        return lengths(self._source.indexes, field, self._stored_rows(np.arange(self._length), field))

    def _labels(self, field: str) -> "Labels":
        from recordfmt.index.columns import labels

        return labels(self._source.indexes, field, self._stored_rows(np.arange(self._length), field))

    def _groups(self, field: str) -> "Labels":
        """As `_labels`, with one for each row."""
        if self._source.schema[field].shape is not None:
            raise SchemaError(f"field {field!r} is a list, where each row needs one value", field=field)
        return self._labels(field)

    def split(
        self, fractions: Sequence[float], seed: int = 0, shuffle: bool = True, by: str | None = None
    ) -> list["Dataset"]:
        """Views that share out all rows, by fractions that sum to 1 or by counts that sum to the length.

        With `by`, all rows with one value of that indexed field go to the same view.
        """
        from recordfmt.dataset.split import split

        return split(self, fractions, integer("seed", seed), flag("shuffle", shuffle), by)

    def windows(self, size: int, stride: int = 1, by: str | None = None) -> "Dataset":
        """A view in which each row is `size` consecutive rows stacked, and the next starts `stride` rows later.

        No window spans a gap in the stored rows, or a change in the indexed field `by`.
        """
        from recordfmt.dataset.windows import Windows

        return Windows(self, integer("size", size, 1), integer("stride", stride, 1), by)

    def map(self, fn: Callable[[Record], Any], schema: Mapping[str, Any] | None = None) -> "Dataset":
        """A view of `fn(record)`. With a schema, results are checked against it, and it decides a batch's form."""
        from recordfmt.dataset.mapped import Mapped

        return Mapped(self, fn, schema, random=False)

    def random_map(
        self, fn: Callable[[Record, "np.random.Generator"], Any], schema: Mapping[str, Any] | None = None
    ) -> "Dataset":
        """As `map`, of `fn(record, rng)`. The generator depends only on seed, epoch and position in the epoch."""
        from recordfmt.dataset.mapped import Mapped

        return Mapped(self, fn, schema, random=True)


class View(Dataset):
    """Inherits what is known of its parent's rows."""

    def __init__(self, parent: Dataset, length: int) -> None:
        self._parent, self._length, self._source = parent, length, parent._source
        self._partitions, self._is_shuffled = parent._partitions, parent._is_shuffled
        self._random_maps, self._windows = parent._random_maps, parent._windows

    def _reads(self, rows: Integers) -> Iterator[tuple[Dataset, Integers]]:
        return self._parent._reads(rows)


class Picked(View):
    """Some of the parent's rows. Picking again adds a step and not a view, so that no depth of it overflows a stack."""

    def __init__(self, parent: Dataset, picking: Picking) -> None:
        super().__init__(parent, len(picking))
        self._is_shuffled |= isinstance(picking, Shuffled)
        self._steps: tuple[Picking, ...] = (picking,)  # from this view's rows towards the parent's
        if isinstance(parent, Picked):
            self._parent, self._steps = parent._parent, _chain(picking, parent._steps)

    @property
    def schema(self) -> dict[str, str] | None:
        return self._parent.schema

    def _pictures(self) -> Collection[str]:
        return self._parent._pictures()

    def _pick(self, rows: Integers) -> Integers:
        for step in self._steps:
            rows = step.many(rows)
        return rows

    def _record(self, row: int) -> Record:
        if self._random_maps:
            return super()._record(row)
        for step in self._steps:
            row = step.one(row)
        return self._parent._record(row)

    def _records(self, rows: Integers, draws: Draws | None) -> list[Record]:
        return self._parent._records(self._pick(rows), draws or self._own_draws(rows) if self._random_maps else None)

    def _batch(self, rows: Integers, draws: Draws | None) -> Batch:
        return self._parent._batch(self._pick(rows), draws or self._own_draws(rows) if self._random_maps else None)

    def _reads(self, rows: Integers) -> Iterator[tuple[Dataset, Integers]]:
        return self._parent._reads(self._pick(rows))

    def _own_draws(self, rows: Integers) -> Draws | None:
        for step in self._steps:
            if isinstance(step, Shuffled) and step.purpose == "shuffle":
                return Draws(step.seed, step.epoch, rows, step.partitions)
            rows = step.many(rows)
        return None

    def _draws(self, rows: Integers) -> Draws:
        return self._own_draws(rows) or self._parent._draws(self._pick(rows))

    def _stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        return self._parent._stored_rows(self._pick(rows), field)

    def _are_among(self, rows: Integers, stored: Integers) -> Any:
        return self._parent._are_among(self._pick(rows), stored)

    def _project(self, columns: str | Iterable[str] | None, images: str | None) -> Dataset:
        view = copy.copy(self)
        view._parent = self._parent._project(columns, images)
        return view

    def _recipe(self, maps: bool) -> str:
        return self._parent._recipe(maps) + "".join(map(repr, reversed(self._steps)))


def _chain(step: Picking, later: tuple[Picking, ...]) -> tuple[Picking, ...]:
    if isinstance(step, Stride) and isinstance(later[0], Stride):
        return later[0].picked_by(step), *later[1:]
    return step, *later
