"""The source of a MindSpore pipeline, which turns a loader's batches into tuples of arrays."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

from mindspore.dataset import GeneratorDataset
from numpy.typing import NDArray

from recordfmt.arguments import integer
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.loader.adapter import BatchCounter, LoaderHandle
from recordfmt.loader.dense import Padding
from recordfmt.loader.schedule import Cursor
from recordfmt.loader.signature import ColumnSpec, Signature
from recordfmt.loader.state import LoaderState
from recordfmt.ragged import Ragged
from recordfmt.schema.fields import ML_TYPES

Item = tuple[NDArray[Any], ...]  # a batch or a record, with an array for each column
Purpose = Literal["iterating", "measuring"]


class Feed:
    """The loader and its bookkeeping, shared by the copies of a dataset that MindSpore makes for each pipeline."""

    def __init__(self, handle: LoaderHandle, pad: Padding | None, gives_records: bool) -> None:
        self.handle, self._gives_records = handle, gives_records
        self.signature = Signature(handle, pad, keep_ragged=gives_records)
        for name, column in self.signature.columns.items():
            _check_column(name, column, gives_records)
        self.purpose: Purpose | None = None  # of the pipeline being built, if a counting stage is building it
        self.uncountable: BatchCounter | None = None  # an iteration whose items do not show the position within it
        self._driven: BatchCounter | None = None  # the latest iteration of `drive_loader`

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @contextlib.contextmanager
    def building(self, purpose: Purpose) -> Iterator[None]:
        """Tell the `FeedDataset` of any pipeline that is built within the block what that pipeline is for."""
        before, self.purpose = self.purpose, purpose
        try:
            yield
        finally:
            self.purpose = before

    def epochs(self) -> Callable[[], Iterator[Item]]:
        """Return a function that reads the next epoch at each call, from the loader's position on. Nothing moves."""
        upcoming = self.handle.start

        def read_epoch() -> Iterator[Item]:
            nonlocal upcoming
            start, upcoming = upcoming, Cursor(upcoming.epoch + 1)
            yield from map(self._item, self.handle.read(start))

        return read_epoch

    def drive_loader(self) -> Iterator[Item]:
        """Yield an epoch, moving the loader as it is read. This serves pipelines at whose end nothing counts."""
        batches = iter(self.handle.loader)
        self._driven = self.handle.latest_counter()
        yield from map(self._item, batches)

    def state_dict(self, batches: int | None) -> LoaderState:
        """Return the loader's state, or raise if the pipeline hides how much the training loop has taken."""
        if self._driven is not None and self._driven.is_latest:
            raise ArgumentError(
                "the place is unknown after zip, concat or data sinking, where MindSpore reads epochs ahead unseen; "
                "save the epoch's number, and resume with set_epoch"
            )
        if self.uncountable is None or not self.uncountable.is_latest or self.uncountable.is_stale:
            return self.handle.loader.state_dict(batches)
        if batches is None:
            raise ArgumentError(
                "a stage of the pipeline reorders, repeats or leaves out rows, so that its items do not show the "
                "place; save between epochs, or pass batches=, the number of the loader's that were used up"
            )
        return self.uncountable.state_after(integer("batches", batches, 0))

    def _item(self, batch: object) -> Item:
        arrays, item = self.signature(batch), []
        for name, column in self.signature.columns.items():
            array = arrays[name]
            if self._gives_records:
                array = array.values.reshape(array.shapes[0]) if isinstance(array, Ragged) else array[0, ...]
            item.append(_text_array(name, array, column) if column.is_text else array)
        return tuple(item)


class FeedDataset(GeneratorDataset):  # type: ignore[misc]
    """The first stage of a pipeline, which reads from a `Feed`."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed.drive_loader, list(feed.signature.columns), shuffle=False)
        self._feed = feed

    def pre_parse(self, getter_mode: bool) -> None:
        """Choose how a new pipeline reads. MindSpore calls this on the copy that it has made for that pipeline.

        Args:
            getter_mode: Whether MindSpore builds the pipeline only to learn its shapes, types or length.
        """
        super().pre_parse(getter_mode)
        feed = self._feed
        self.source = feed.epochs() if getter_mode or feed.purpose else feed.drive_loader
        # MindSpore enforces a length that it is told, and a resumed epoch is shorter.
        self.source_len = -1 if feed.purpose == "iterating" else len(feed.handle.loader)


def _check_column(name: str, column: ColumnSpec, gives_records: bool) -> None:
    """Raise if MindSpore has no array for a column."""
    if column.is_ragged and not gives_records:
        raise SchemaError(
            f"field {name!r} holds lists of text, which make no array in a batch; leave it out with select, join each "
            "with map, or pass no batch_size",
            field=name,
        )
    if column.dtype.kind == "c" or column.dtype.name in ML_TYPES:
        instead = "a pair of floats" if column.dtype.kind == "c" else "float32, which holds it exactly"
        raise SchemaError(
            f"field {name!r} is {column.dtype}, which MindSpore's datasets lack; map it to {instead}", field=name
        )


def _text_array(name: str, objects: NDArray[Any], column: ColumnSpec) -> NDArray[Any]:
    """Return an array of str or bytes objects as the fixed-width text that MindSpore takes."""
    array = objects.astype(column.dtype)
    if array.tolist() != objects.tolist():
        raise SchemaError(
            f"field {name!r} has a value that ends in NUL, which MindSpore would cut off; map it to uint8[-1]",
            field=name,
        )
    return array
