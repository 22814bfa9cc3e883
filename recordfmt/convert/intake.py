"""Load items and batches, and pass their rows to a writer while setting bad ones aside."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from recordfmt.convert.checks import EmptinessCheck
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.media_pass import CountedRecord
from recordfmt.convert.source import BadInput, BadValue, Batch, BatchColumn, Item
from recordfmt.errors import SchemaError
from recordfmt.runtime.ahead import size_of

_VALUES_TO_MEASURE = 16

# An item with its record, or a batch with its columns, or either with the error that loading it raised. It is a plain
# tuple, as one is made for each row.
Loaded = tuple[Item | Batch, Mapping[str, Any] | BadInput]


class Output(Protocol):
    """What takes the rows. Each method takes all that it is given, or else nothing, and raises `SchemaError`."""

    def write(self, record: Mapping[str, object], /) -> None: ...
    def write_batch(self, columns: Mapping[str, object], /) -> None: ...


class _LoadedColumns(dict[str, BatchColumn]):
    """A batch's columns, which tell `map_ahead` their size. Measuring every value would take as long as loading it."""

    @property
    def nbytes(self) -> int:
        return sum(map(_estimated_size, self.values()))


def _estimated_size(column: BatchColumn) -> int:
    if not isinstance(column, list):
        return size_of(column)
    step = max(len(column) // _VALUES_TO_MEASURE, 1)
    return size_of(column[::step]) * step


def load(piece: Item | Batch) -> Loaded:
    """Load an item or a batch."""
    try:
        return piece, _LoadedColumns(piece.load()) if isinstance(piece, Batch) else piece.load()
    except BadInput as error:
        return piece, error


def as_loaded(item: Item) -> Item:
    """Load an item, and return one that only hands the result over. It can be pickled if its record can."""
    try:
        return Item.ready(item.place, item.load())._replace(files=item.files)
    except BadInput as error:
        return Item.bad(item.place, str(error))


class Intake:
    """The way from loaded items and batches to an output. A row is bad if it fails to load, or the output refuses it.

    Args:
        output: What takes the good rows.
        emptiness: What counts the good rows, and their Nones.
        media_counts: What counts the work on the good rows' files.
        reject: What to call with the place of each bad row and the reason.
    """

    def __init__(
        self, output: Output, emptiness: EmptinessCheck, media_counts: Counter[str], reject: Callable[[str, str], None]
    ) -> None:
        self._output, self._emptiness, self._media_counts, self._reject = output, emptiness, media_counts, reject

    def add(self, piece: Item | Batch, content: Mapping[str, Any] | BadInput) -> None:
        """Pass on the rows of what `load` has returned."""
        if isinstance(piece, Batch):
            self._add_batch(piece, content)
        elif isinstance(content, BadInput):
            self._reject(_place(piece, content.field if isinstance(content, BadValue) else None), str(content))
        else:
            try:
                self._output.write(content)
            except SchemaError as error:
                self._reject(_place(piece, error.field), str(error).removeprefix(f"row {error.row}: "))
            else:
                self._emptiness.add(content)
                if type(content) is CountedRecord:
                    self._media_counts.update(content.counts)

    def _add_batch(self, batch: Batch, columns: Mapping[str, Any] | BadInput) -> None:
        if not isinstance(columns, BadInput):
            try:
                self._output.write_batch(columns)
            except SchemaError:
                pass  # the pieces tell which rows are bad, and why
            else:
                self._emptiness.add_columns(columns, batch.rows)
                return
        for piece in batch.pieces():
            self.add(*load(piece))


def _place(item: Item, field: str | None) -> str:
    """Return a bad row's place, with the files of the field that is at fault."""
    files = (item.files or {}).get(field or "")
    return f"{item.place} ({short_list(list(map(str, files)))})" if files else item.place
