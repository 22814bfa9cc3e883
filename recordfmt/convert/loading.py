"""Load a source's items, and pass their records on while setting bad rows aside."""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from recordfmt.convert.outcome import Conversion, Skipped
from recordfmt.convert.source import BadInput, Item, Record, Source
from recordfmt.errors import SchemaError
from recordfmt.format.record.encoder import make_encoder
from recordfmt.runtime.ahead import map_ahead
from recordfmt.schema import Schema
from recordfmt.schema.conform import in_schema_order

_PREFETCH_BYTES = 64 << 20
_ITEMS_PER_PROGRESS_CALL = 64
_SKIPPED_ROWS_KEPT = 100

# An item's place, with its record or with the error that loading it raised. A plain tuple, as one is made for each row.
LoadedItem = tuple[str, Record | BadInput]


class BadRowPolicy(NamedTuple):
    """What a conversion does with a bad row: stop, or leave it out and count it in `outcome`."""

    skip: bool
    on_skip: Callable[[Skipped], None] | None
    outcome: Conversion

    def reject(self, place: str, reason: str) -> None:
        """Raise `BadInput` for a bad row, or record that it was skipped."""
        row = Skipped(place, reason.removeprefix(f"{place}: "))
        if not self.skip:
            raise BadInput(f"{row} (--skip-bad leaves such rows out)") from None
        self.outcome.skipped_rows += 1
        if len(self.outcome.skipped) < _SKIPPED_ROWS_KEPT:
            self.outcome.skipped.append(row)
        if self.on_skip is not None:
            self.on_skip(row)


def items_with_progress(source: Source, progress: Callable[[int, int | None], None] | None) -> Iterator[Item]:
    """Yield the source's items, calling `progress` at intervals and once at the end."""
    done = 0
    for done, item in enumerate(source.items(), 1):
        yield item
        if progress is not None and done % _ITEMS_PER_PROGRESS_CALL == 0:
            progress(done, source.total)
    if progress is not None:
        progress(done, done)


def load_items(items: Iterator[Item], workers: int) -> Generator[LoadedItem, None, None]:
    """Yield the items loaded, in their order. With several workers, threads load them ahead of the caller."""
    if workers == 1:
        yield from map(_load, items)
    else:
        yield from map_ahead(_load, items, workers, _PREFETCH_BYTES)


def _load(item: Item) -> LoadedItem:
    try:
        return item.place, item.load()
    except BadInput as error:
        return item.place, error


def write_records(
    loaded: Iterator[LoadedItem], write: Callable[[Record], None], bad_rows: BadRowPolicy, limit: int | None = None
) -> int:
    """Pass records to `write` until it has accepted `limit` of them or none is left, and return how many it accepted.

    A row is bad if it failed to load, or if `write` raises `SchemaError` for it.
    """
    accepted = 0
    while accepted != limit and (item := next(loaded, None)):
        place, record = item
        if isinstance(record, BadInput):
            bad_rows.reject(place, str(record))
            continue
        try:
            write(record)
            accepted += 1
        except SchemaError as error:
            bad_rows.reject(place, str(error).removeprefix(f"row {error.row}: "))
    return accepted


def dry_run_writer(schema: Schema) -> Callable[[Record], None]:
    """Return a function that refuses the same records as a writer with this schema, but stores nothing."""
    encoder = make_encoder(schema)

    def write(record: Record) -> None:
        encoder.add(in_schema_order(schema, record))
        encoder.truncate(0)

    return write
