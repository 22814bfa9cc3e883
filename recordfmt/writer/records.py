"""Going through the records that `rf.write` is given, whatever holds them and whether they are dicts or tuples."""

import itertools
from collections.abc import Iterator
from typing import Any

from recordfmt.errors import SchemaError
from recordfmt.schema.refusal import describe


def is_indexed(records: object) -> bool:
    """Return whether to go through `records` by index. A torch dataset need not be iterable, nor raise IndexError."""
    has_index = hasattr(records, "__getitem__") and hasattr(records, "__len__")
    return has_index and (isinstance(records, list | tuple) or not hasattr(records, "__iter__"))


def from_row(records: Any, start: int) -> Iterator[Any]:
    """Return an iterator over the records from number `start` on, which is where a resumed job goes on."""
    if is_indexed(records):
        count = len(records)
        rest: Iterator[Any] = map(records.__getitem__, range(start, count))
    else:
        rest = iter(records)
        count = sum(1 for _ in itertools.islice(rest, start))
    check_resumable(count, start)
    return rest


def check_resumable(count: int, start: int) -> None:
    """Raise SchemaError if there are fewer records than the job has written already."""
    if count < start:
        raise SchemaError(f"the job to resume has {start:,} rows already, but there are only {count:,} records")


def as_mapping(record: Any, names: list[str] | None, row: int) -> Any:
    """Return a record as a mapping. A tuple needs `names`, the schema's fields, unless it is a named tuple."""
    if hasattr(record, "_asdict") and (names is None or set(names) == set(record._fields)):
        return record._asdict()
    if hasattr(record, "keys") or (names is not None and not isinstance(record, tuple | list)):
        return record
    if names is None:
        raise SchemaError(
            f"row {row}: cannot infer field names from {describe(record)}; for tuples, pass a schema in their order, "
            "as in schema={'image': 'uint8[28,28]', 'label': 'int64'}",
            row=row,
        )
    if len(record) != len(names):
        raise SchemaError(f"row {row}: expected {len(names)} values, for {names}, got {len(record)}", row=row)
    for own, name in zip(getattr(record, "_fields", ()), names, strict=False):
        if own != name and own in names:
            raise SchemaError(f"row {row}: the tuple has {own!r} where the schema has {name!r}", row=row, field=name)
    return dict(zip(names, record, strict=True))
