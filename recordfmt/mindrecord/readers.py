"""`FileReader` and `MindPage`, MindRecord's two ways to read."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from recordfmt.arguments import integer
from recordfmt.dataset.dataset import catalog_of
from recordfmt.dataset.opening import open as open_dataset
from recordfmt.errors import ArgumentError, RowError, SchemaError
from recordfmt.format.record import Record
from recordfmt.mindrecord.names import datasets_of
from recordfmt.mindrecord.originals import refuse_original
from recordfmt.schema import Field, Schema
from recordfmt.storage import LocalPath


class FieldSpelling(TypedDict):
    """A field's type as MindRecord spells it, such as `{"type": "int64", "shape": [-1]}`."""

    type: str
    shape: NotRequired[list[int]]
    nullable: NotRequired[bool]


def _datasets(names: LocalPath | Sequence[LocalPath]) -> list[Path]:
    """Return the folders that the names stand for, after refusing any file that MindSpore wrote."""
    paths = datasets_of(names)
    for path in paths:
        refuse_original(path)
    return paths


class FileReader:
    """A reader of all rows, in the order in which they were written.

    Args:
        file_name: The dataset's folder, one of its numbered names such as `data0`, or a list of either.
        num_consumer: Has no effect.
        columns: The fields to read. The default is all.
        operator: Has no effect.
    """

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
        """Yield the rows that this reader has not yielded yet, until it is closed."""
        while self._next_row < len(self._dataset):
            record = self._dataset[self._next_row]
            self._next_row += 1
            yield record

    def len(self) -> int:
        """Return the number of rows in the dataset."""
        return len(self._dataset)

    def schema(self) -> dict[str, FieldSpelling]:
        """Return each field's name and type, as `FileWriter.add_schema` takes them."""
        return {field.name: _spelling(field) for field in Schema.parse(self._dataset.schema)}

    def close(self) -> None:
        """End the reading, so that a loop over `get_next` stops. `len` and `schema` still answer."""
        self._next_row = len(self._dataset)


def _spelling(field: Field) -> FieldSpelling:
    spelling: FieldSpelling = {"type": field.type}
    if field.shape is not None:
        spelling["shape"] = list(field.shape)
    if field.nullable:
        spelling["nullable"] = True
    return spelling


class MindPage:
    """A reader of the rows of each *category*, or value of an indexed field, a page at a time.

    Set `category_field` first.

    Args:
        file_name: The dataset's folder, one of its numbered names such as `data0`, or a list of either.
        num_consumer: Has no effect.
    """

    def __init__(self, file_name: LocalPath | Sequence[LocalPath], num_consumer: int = 4) -> None:
        self._dataset = open_dataset(_datasets(file_name))
        self._field: Field | None = None
        # Each category's name, with its value and its number of rows, in the order of their ids.
        self._categories: dict[str, tuple[object, int]] = {}

    @property
    def candidate_fields(self) -> list[str]:
        """The indexed fields, any of which can be the `category_field`."""
        first, *others = (one.manifest.index for one in catalog_of(self._dataset).catalog.snapshots)
        return [name for name in first if isinstance(name, str) and all(name in index for index in others)]

    @property
    def category_field(self) -> str | None:
        """The indexed field whose values are the categories, or None until it is set."""
        return self._field.name if self._field else None

    @category_field.setter
    def category_field(self, name: str) -> None:
        field = catalog_of(self._dataset).catalog.schema[name]
        if name not in self.candidate_fields:  # as in MindRecord, though a query would scan it
            raise SchemaError(f"field {name!r} is not indexed; `recordfmt reindex --add` can index it", field=name)
        counts = self._dataset.counts(name)
        named = {_category_name(field, value): (value, count) for value, count in counts.items()}
        self._field, self._categories = field, dict(sorted(named.items()))

    def read_category_info(self) -> str:
        """Return JSON with an `id`, `name` and `count` for each category. Ids follow the names' order as text."""
        key = f"{self._require_field().name}_0"
        listed = enumerate(self._categories.items())
        categories = [{"count": count, "id": number, "name": name} for number, (name, (_, count)) in listed]
        return json.dumps({"categories": categories, "key": key}, separators=(",", ":"), ensure_ascii=False)

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[Record]:
        """Return one page of a category's rows.

        Args:
            category_id: The category's `id` in `read_category_info`.
            page: The page's number, from 0.
            num_row: The rows in a page. The last page may have fewer.
        """
        field = self._require_field()
        if integer("category_id", category_id, 0) >= len(self._categories):
            raise ArgumentError(f"field {field.name!r} has {len(self._categories)} categories, so no id {category_id}")
        return self.read_at_page_by_name(list(self._categories)[category_id], page, num_row)

    def read_at_page_by_name(self, category_name: str, page: int, num_row: int) -> list[Record]:
        """Return one page of a category's rows.

        Args:
            category_name: The category's `name` in `read_category_info`: its value as text.
            page: The page's number, from 0.
            num_row: The rows in a page. The last page may have fewer.
        """
        field, size = self._require_field(), integer("num_row", num_row, 1)
        if not isinstance(category_name, str) or category_name not in self._categories:
            raise ArgumentError(f"field {field.name!r} has no category named {category_name!r}; names are strings")
        value, count = self._categories[category_name]
        start = integer("page", page, 0) * size
        if start >= count:
            raise RowError(f"category {category_name!r} has {count} rows, so no page {page} of {size}")
        return list(self._dataset.where(**{field.name: value})[start : start + size])

    def _require_field(self) -> Field:
        if self._field is None:
            raise ArgumentError(f"set category_field first, to one of {self.candidate_fields}")
        return self._field


def _category_name(field: Field, value: object) -> str:
    """Return a value as text, with no more digits than its type has. None gets a name that text is unlikely to have."""
    if value is None:
        return "\0null"
    return str(field.dtype.type(value) if field.type in ("float16", "float32") else value)
