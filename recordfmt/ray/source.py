"""recordfmt.ray.read."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import ray.data
from ray.data.block import BlockMetadata

from recordfmt.arguments import choice
from recordfmt.dataset import opening
from recordfmt.dataset.dataset import Dataset, plan_of, project
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.ray.options import check_names
from recordfmt.ray.tables import arrow_schema, to_table
from recordfmt.schema import Field, Schema
from recordfmt.schema.images import MODES
from recordfmt.storage import Location, StorageOptions
from recordfmt.table.catalog import mean_row_bytes

_STEP_BYTES = 16 << 20
_STEP_ROWS = 256  # where sizes vary, the rows so far do not say how large the next are
_PIXELS_PER_STORED_BYTE = 8  # a guess, between PNG and JPEG


def read(
    path_or_dataset: Location | Sequence[Location] | Dataset,
    columns: str | Iterable[str] | None = None,
    where: str | Mapping[str, Any] | None = None,
    params: Any = (),
    images: str | None = None,
    mmap: bool = True,
    *,
    storage_options: StorageOptions = None,
    **ray_options: Any,
) -> Any:
    """A `ray.data.Dataset` of a path, a list of paths or a view, which tasks read in parallel.

    `where` is SQL, with `params`, or a dict of the keywords of `Dataset.where`. `images`, `mmap` and
    `storage_options` are those of `rf.open`: images are "rgb" by default, and a view's stay as it was opened. Other
    options are those of `ray.data.read_datasource`.
    """
    check_names(ray_options, read, ray.data.read_datasource)
    choice("images", images, (*MODES, None))
    if not isinstance(path_or_dataset, Dataset):
        dataset = opening.open(path_or_dataset, mmap=mmap, storage_options=storage_options)
    elif not mmap and any(one.memory_maps for one in plan_of(path_or_dataset).properties.catalogs):
        raise ArgumentError("a view is read as it was opened; pass mmap=False to rf.open")
    else:
        dataset = path_or_dataset
    dataset = project(_matching(dataset, where, params), columns, images)
    return ray.data.read_datasource(RecordfmtDatasource(dataset), **ray_options)


def _matching(dataset: Dataset, where: Any, params: Any) -> Dataset:
    if isinstance(where, str):
        return dataset.where(where, params)
    if not isinstance(where, Mapping | None):
        raise ArgumentTypeError(f"where is SQL such as 'label > ?' or a dict such as {{'label': 3}}, not {where!r}")
    if len(params):
        raise ArgumentError("params needs a `where` in SQL")
    return dataset.where(**where) if where else dataset


class RecordfmtDatasource(ray.data.Datasource):  # type: ignore[misc]
    """Shares out runs of rows, whatever the number of shard files."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset, self._arrow_schema = dataset, arrow_schema(dataset)
        schema = Schema.parse(dataset.schema)
        self._sizes_vary = not all(map(_is_fixed, schema))
        self._row_bytes = _fixed_bytes(schema) + (_varying_bytes(dataset, schema) if self._sizes_vary else 0)

    def estimate_inmemory_data_size(self) -> int:
        return self._row_bytes * len(self._dataset)

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[Any]:
        block_bytes = (data_context or ray.data.DataContext.get_current()).target_max_block_size
        step_bytes = min(block_bytes or _STEP_BYTES, _STEP_BYTES)
        length = len(self._dataset)
        count = max(min(parallelism, length), 1)  # with no task, Ray would not know an empty dataset's schema
        bounds = itertools.pairwise(length * number // count for number in range(count + 1))
        return [self._task(range(start, stop)[:per_task_row_limit], step_bytes) for start, stop in bounds]

    def _task(self, rows: range, step_bytes: int) -> Any:
        dataset, schema = _excerpt(self._dataset, rows), self._arrow_schema
        most_rows = _STEP_ROWS if self._sizes_vary else max(step_bytes // max(self._row_bytes, 1), 1)
        first_rows = 1 if self._sizes_vary else most_rows

        def read_rows() -> Iterator[Any]:  # it must not refer to `self`, which holds the whole view
            start, step = rows.start, first_rows
            while start < rows.stop:
                table = to_table(dataset.take(np.arange(start, min(start + step, rows.stop))), schema)
                start += step
                step = max(min(step * step_bytes // max(table.nbytes, 1), 4 * step, most_rows), 1)
                yield table

        size = len(rows) * self._row_bytes
        metadata = BlockMetadata(num_rows=len(rows), size_bytes=size, input_files=None, exec_stats=None)
        return ray.data.ReadTask(read_rows, metadata, schema=schema)


def _excerpt(dataset: Dataset, rows: range) -> Dataset:
    """Return a copy in which only `rows` can be read, so that a view's long list of rows is not sent to every task."""
    plan = plan_of(dataset)
    if len(rows) == len(dataset) or not plan.properties.holds_row_lists:
        return dataset
    return Dataset(plan.excerpt(np.arange(rows.start, rows.stop)))


def _is_fixed(field: Field) -> bool:
    return field.is_numeric and -1 not in (field.shape or ())


def _fixed_bytes(schema: Schema) -> int:
    """With a byte of mask for each item that may be None, and an offset for each value that is no scalar."""
    items = sum((f.dtype.itemsize + f.nullable) * math.prod(f.shape or ()) for f in schema if _is_fixed(f))
    return items + 8 * sum(not field.is_scalar for field in schema)


def _varying_bytes(dataset: Dataset, schema: Schema) -> int:
    """A guess from the manifest alone, which does not say how a record's bytes are shared among its fields."""
    catalogs = [one.catalog for one in plan_of(dataset).properties.catalogs]
    record_bytes = mean_row_bytes(catalogs)
    growth = _PIXELS_PER_STORED_BYTE if any(field.type == "image" for field in schema) else 1
    return max(record_bytes - _fixed_bytes(catalogs[0].schema), 0) * growth
