"""Load items and batches, and pass their rows to a writer while setting bad ones aside."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from recordfmt.convert.checks import EmptinessCheck
from recordfmt.convert.source import BadInput, Batch, BatchColumn, Item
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


class Intake:
    """The way from loaded items and batches to an output. A row is bad if it fails to load, or the output refuses it.

    Args:
        output: What takes the good rows.
        emptiness: What counts the good rows, and their Nones.
        reject: What to call with the place of each bad row and the reason.
    """

    def __init__(self, output: Output, emptiness: EmptinessCheck, reject: Callable[[str, str], None]) -> None:
        self._output, self._emptiness, self._reject = output, emptiness, reject

    def add(self, piece: Item | Batch, content: Mapping[str, Any] | BadInput) -> None:
        """Pass on the rows of what `load` has returned."""
        if isinstance(piece, Batch):
            self._add_batch(piece, content)
        elif isinstance(content, BadInput):
            self._reject(piece.place, str(content))
        else:
            try:
                self._output.write(content)
            except SchemaError as error:
                self._reject(piece.place, str(error).removeprefix(f"row {error.row}: "))
            else:
                self._emptiness.add(content)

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
