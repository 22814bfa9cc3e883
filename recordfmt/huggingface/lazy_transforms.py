"""The transforms with which `map` and the renaming of columns work on one row, as `datasets` does on a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from recordfmt.errors import SchemaError
from recordfmt.format.record import Record


def check_row_count(columns: Mapping[str, Any] | None, rows: int) -> None:
    """Raise unless a batched function has given as many rows as it got."""
    for name, column in (columns or {}).items():
        if len(column) != rows:
            raise SchemaError(
                f"a lazy map must give one row for each, and gave {len(column)} of {name!r} for {rows}; to join "
                "documents, use Dataset.pack",
                field=name,
            )


def on_batch_of_one(function: Callable[..., Mapping[str, Any] | None], row: Record) -> Record:
    """Return what a batched function gives for one row."""
    batch = {name: [value] for name, value in row.items()}
    columns = function(batch)
    check_row_count(columns, 1)
    results = {name: column[0] for name, column in (columns or {}).items()}
    if columns is not batch:
        return results
    row.clear()  # the function gave back what it was given, and `with_results` must see that too
    row.update(results)
    return row


def with_results(function: Callable[..., Mapping[str, Any] | None], removed: Sequence[str], row: Record) -> Record:
    """Return a row as `datasets` maps it: a removed column stays only if the function gives a new one of that name."""
    given = dict(row)
    result = function(given)
    kept = {name: value for name, value in given.items() if name not in removed}
    return kept if result is None or result is given else kept | dict(result)


def with_names(names: Mapping[str, str], row: Record) -> Record:
    """Return the columns that are keys of `names`, under its values."""
    return {new: row[old] for old, new in names.items()}
