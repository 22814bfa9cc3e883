"""FileReader and MindPage."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from recordfmt.arguments import integer
from recordfmt.dataset.dataset import catalog_of
from recordfmt.dataset.opening import open as open_dataset
from recordfmt.errors import ArgumentError, RowError
from recordfmt.format.record import Record
from recordfmt.mindrecord.names import datasets_of
from recordfmt.mindrecord.originals import refuse_original
from recordfmt.schema import Field, Schema
from recordfmt.storage import LocalPath


def _datasets(names: LocalPath | Sequence[LocalPath]) -> list[Path]:
    paths = datasets_of(names)
    for path in paths:
        refuse_original(path)
    return paths


class FileReader:
    """Reads rows in the order written. `num_consumer` and `operator` have no effect."""

    def __init__(
        self,
        file_name: LocalPath | Sequence[LocalPath],
        num_consumer: int = 4,
        columns: Iterable[str] | None = None,
        operator: None = None,
    ) -> None:
        self._dataset = open_dataset(_datasets(file_name), columns or None)
        self._next_row = 0

    def get_next(self) -> Iterator[Record]:
        """The rows that have not been given yet."""
        while self._next_row < len(self._dataset):
            record = self._dataset[self._next_row]
            self._next_row += 1
            yield record

    def len(self) -> int:
        return len(self._dataset)

    def schema(self) -> dict[str, dict[str, Any]]:
        """As `add_schema` takes it."""
        return {field.name: _spelling(field) for field in Schema.parse(self._dataset.schema)}

    def close(self) -> None:
        """Nothing needs closing."""


def _spelling(field: Field) -> dict[str, Any]:
    shape = {} if field.shape is None else {"shape": list(field.shape)}
    return {"type": field.type, **shape, **({"nullable": True} if field.nullable else {})}


class MindPage:
    """Reads the rows of each value of an indexed field, a page at a time."""

    def __init__(self, file_name: LocalPath | Sequence[LocalPath], num_consumer: int = 4) -> None:
        self._dataset = open_dataset(_datasets(file_name))
        self._field: Field | None = None
        self._categories: dict[str, tuple[Any, int]] = {}  # each name's value and rows, in the order of their ids

    @property
    def candidate_fields(self) -> list[str]:
        first, *others = (one.manifest.index for one in catalog_of(self._dataset).catalog.snapshots)
        return [name for name in first if all(name in index for index in others)]

    @property
    def category_field(self) -> str | None:
        return self._field.name if self._field else None

    @category_field.setter
    def category_field(self, name: str) -> None:
        counts, field = self._dataset.counts(name), catalog_of(self._dataset).catalog.schema[name]
        named = {_name(field, value): (value, count) for value, count in counts.items()}
        self._field, self._categories = field, dict(sorted(named.items()))

    def read_category_info(self) -> str:
        """JSON with an `id`, `name` and `count` for each value. Ids follow the names' order as text."""
        key = f"{self._chosen().name}_0"
        listed = enumerate(self._categories.items())
        categories = [{"count": count, "id": number, "name": name} for number, (name, (_, count)) in listed]
        return json.dumps({"categories": categories, "key": key}, separators=(",", ":"), ensure_ascii=False)

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[Record]:
        field = self._chosen()
        if integer("category_id", category_id, 0) >= len(self._categories):
            raise ArgumentError(f"field {field.name!r} has {len(self._categories)} categories, so no id {category_id}")
        return self.read_at_page_by_name(list(self._categories)[category_id], page, num_row)

    def read_at_page_by_name(self, category_name: str, page: int, num_row: int) -> list[Record]:
        field, size = self._chosen(), integer("num_row", num_row, 1)
        if not isinstance(category_name, str) or category_name not in self._categories:
            raise ArgumentError(f"field {field.name!r} has no category named {category_name!r}; names are strings")
        value, count = self._categories[category_name]
        start = integer("page", page, 0) * size
        if start >= count:
            raise RowError(f"category {category_name!r} has {count} rows, so no page {page} of {size}")
        return list(self._dataset.where(**{field.name: value})[start : start + size])

    def _chosen(self) -> Field:
        if self._field is None:
            raise ArgumentError(f"set category_field first, to one of {self.candidate_fields}")
        return self._field


def _name(field: Field, value: Any) -> str:
    """A float32 has no more digits than it was written with. A null gets a name that no text is likely to have."""
    if value is None:
        return "\0null"
    return str(field.dtype.type(value) if field.type in ("float16", "float32") else value)
