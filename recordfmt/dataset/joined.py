"""Several datasets end to end, as a loader takes them."""

import contextlib
import copy
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from recordfmt.dataset import collate
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.draws import Draws
from recordfmt.dataset.source import Source
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.schema.classes import class_difference
from recordfmt.table.snapshot import check_same_schema


class _JoinedSource(Source):
    """Only for its indexes, which need one schema where the members' maps may have made theirs agree."""

    @property
    def indexes(self) -> Any:
        check_same_schema(self.parts)
        return super().indexes


@contextlib.contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"recordfmt: in dataset {number} of the loader's list")
        raise


class Joined(Dataset):
    def __init__(self, members: Sequence[Dataset]) -> None:
        if not members:
            raise ArgumentError("the list of datasets is empty")
        self._members = list(members)
        spellings = [member.schema for member in members]
        declared = [(number, Schema.parse(one)) for number, one in enumerate(spellings) if one is not None]
        for number, schema in declared[1:]:
            if difference := declared[0][1].difference(schema, f"dataset {declared[0][0]}", f"dataset {number}"):
                raise SchemaError(f"the schemas differ: {difference}; select or map makes them agree")
        unmapped = [(number, one) for number, one in enumerate(members) if one._recipe(True) == one._recipe(False)]
        if difference := class_difference((f"dataset {number}", one.metadata) for number, one in unmapped):
            warnings.warn(f"{difference}; a map can give them the same labels", RuntimeWarning, stacklevel=3)
        self._spelling = None if None in spellings else spellings[0]
        self._starts = np.cumsum([0, *map(len, members)], dtype=np.int64)
        self._stored_starts = np.cumsum([0, *(member._source.length for member in members)], dtype=np.int64)
        self._source = _JoinedSource([part for member in members for part in member._source.parts], mmap=False)
        self._length = int(self._starts[-1])
        self._partitions = "".join(member._partitions for member in members)
        self._random_maps = max(member._random_maps for member in members)

    @property
    def schema(self) -> dict[str, str] | None:
        return copy.copy(self._spelling)

    def _share(self, rows: Integers) -> Iterator[tuple[int, Integers, Integers]]:
        """Each member that has some of the rows, where they are among `rows`, and where in the member."""
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        for number in np.unique(owners).tolist() or [0]:
            places = np.flatnonzero(owners == number)
            yield number, places, rows[places] - self._starts[number]

    def _records(self, rows: Integers, draws: Draws | None) -> list[Record]:
        records: dict[int, Record] = {}
        for number, places, own in self._share(rows):
            with _naming(number):
                found = self._members[number]._records(own, draws.pick(places) if draws else None)
            records.update(zip(places.tolist(), found, strict=True))
        return [records[at] for at in range(len(rows))]

    def _batch(self, rows: Integers, draws: Draws | None) -> Batch:
        if self._spelling is None:
            return collate.by_values(self._records(rows, draws), rows)
        shares = list(self._share(rows))
        batches = []
        for number, places, own in shares:
            with _naming(number):
                batches.append(self._members[number]._batch(own, draws.pick(places) if draws else None))
        return collate.join(batches, np.argsort(np.concatenate([places for _, places, _ in shares])))

    def _reads(self, rows: Integers) -> Iterator[tuple[Dataset, Integers]]:
        for number, _, own in self._share(rows):
            yield from self._members[number]._reads(own)

    def _stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        stored = np.empty_like(rows)
        for number, places, own in self._share(rows):
            stored[places] = self._members[number]._stored_rows(own, field) + self._stored_starts[number]
        return stored

    def _project(self, columns: str | Iterable[str] | None, images: str | None) -> Dataset:
        names = columns if columns is None or isinstance(columns, str) else list(columns)
        return Joined([member._project(names, images) for member in self._members])

    def _recipe(self, maps: bool) -> str:
        return f"[{', '.join(member._recipe(maps) for member in self._members)}]"

    def _part_sizes(self) -> list[int] | None:
        return list(map(len, self._members))
