"""Load a source's items, and pass their records on while setting bad rows aside."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from recordfmt.convert.checks import EmptinessCheck
from recordfmt.convert.outcome import Conversion, Skipped
from recordfmt.convert.shaping import ShapedSource
from recordfmt.convert.source import BadInput, Item, Record
from recordfmt.errors import SchemaError, UnfinishedError
from recordfmt.format.record.encoder import make_encoder
from recordfmt.runtime.ahead import map_ahead
from recordfmt.schema import Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.writer.writer import Writer

_PREFETCH_BYTES = 64 << 20
_ITEMS_PER_PROGRESS_CALL = 64
_SKIPPED_ROWS_KEPT = 100
_ROWS_IN_A_DRY_RUN = 1000

Progress = Callable[[int, int | None], None]
# An item's place, with its record or with the error that loading it raised. A plain tuple, as one is made for each row.
LoadedItem = tuple[str, Record | BadInput]


class BadRowPolicy(NamedTuple):
    """What a conversion does with a bad row: stop, or leave it out and count it in `outcome`."""

    skip: bool
    on_skip: Callable[[Skipped], None] | None
    outcome: Conversion
    as_named: Callable[[str], str]  # spells the sources in a text as the user named them

    def reject(self, place: str, reason: str) -> None:
        """Raise `BadInput` for a bad row, or record that it was skipped."""
        row = Skipped(self.as_named(place), self.as_named(reason.removeprefix(f"{place}: ")))
        if not self.skip:
            raise BadInput(f"{row} (--skip-bad leaves such rows out)") from None
        self.outcome.skipped_rows += 1
        if len(self.outcome.skipped) < _SKIPPED_ROWS_KEPT:
            self.outcome.skipped.append(row)
        if self.on_skip is not None:
            self.on_skip(row)


class RowFlow:
    """The passage of a source's rows into a writer or, in a dry run, into nothing. It counts them in the outcome."""

    def __init__(
        self, source: ShapedSource, schema: Schema, bad_rows: BadRowPolicy, workers: int, progress: Progress | None
    ) -> None:
        self._source, self._schema, self._bad_rows, self._workers = source, schema, bad_rows, workers
        self._outcome = bad_rows.outcome
        self._items = counted_items(source, progress, self._outcome.splits)
        self._emptiness = EmptinessCheck(schema, {*source.added_fields, *source.reader.may_be_empty})

    def write(self, writer: Writer, destination: object, may_have_skipped: bool) -> None:
        """Write the rows that the writer's checkpoints do not cover yet."""
        self._outcome.resumed_rows = writer.rows
        # A resumed run first passes the items that the checkpoints cover. If no row was skipped, there is one item for
        # each row written. Otherwise only loading and checking the items again tells which of them became rows.
        rows_to_replay = writer.rows if may_have_skipped else 0
        passed = sum(1 for _ in itertools.islice(self._items, writer.rows - rows_to_replay))
        with contextlib.closing(load_items(self._items, self._workers)) as loaded:
            passed += write_records(loaded, self._checked(dry_run_writer(self._schema)), self._bad_rows, rows_to_replay)
            if passed < writer.rows:
                raise UnfinishedError(
                    f"{destination} has {writer.rows:,} rows already, but its sources only {passed:,}"
                )
            write_records(loaded, self._checked(writer.write), self._bad_rows)
        self._outcome.rows = writer.rows
        self._refuse_if_all_are_bad(writer.rows)

    def try_sample(self) -> None:
        """Count all the rows, and load and check the first of them and some at even steps."""
        step = max((self._source.total or 0) // _ROWS_IN_A_DRY_RUN, 1)

        def sample() -> Iterator[Item]:
            for position, item in enumerate(self._items):
                self._outcome.rows += 1
                if position < _ROWS_IN_A_DRY_RUN or position % step == 0:
                    yield item

        with contextlib.closing(load_items(sample(), self._workers)) as loaded:
            good_rows = write_records(loaded, self._checked(dry_run_writer(self._schema)), self._bad_rows)
        self._outcome.rows -= self._outcome.skipped_rows
        self._refuse_if_all_are_bad(good_rows)

    def warnings(self) -> list[str]:
        """Return the sentences on what is suspicious in the rows that have passed."""
        return self._emptiness.warnings()

    def _checked(self, write: Callable[[Record], None]) -> Callable[[Record], None]:
        def write_and_count(record: Record) -> None:
            write(record)
            self._emptiness.add(record)

        return write_and_count

    def _refuse_if_all_are_bad(self, good_rows: int) -> None:
        if self._outcome.skipped and not good_rows:
            raise BadInput(f"every row is bad, so nothing was published; the first is {self._outcome.skipped[0]}")


def counted_items(source: ShapedSource, progress: Progress | None, splits: dict[str, int]) -> Iterator[Item]:
    """Yield the source's items, counting them by split, and calling `progress` at intervals and at the end."""
    done = 0
    for part in source.parts:
        done_before = done
        for item in source.read(part):
            yield item
            done += 1
            if progress is not None and done % _ITEMS_PER_PROGRESS_CALL == 0:
                progress(done, source.total)
        if source.split_field and part.split and done > done_before:
            splits[part.split] = splits.get(part.split, 0) + done - done_before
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
