"""Peers that hold Arrow tables."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks.contenders.base import Contender, Reader
from benchmarks.workloads import Field, Record


class Columnar(Contender):
    writes_columns = True
    has_fixed_size_binary = True

    @abstractmethod
    def write_batch(self, columns: Any) -> None: ...

    def write(self, records: list[Record]) -> None:
        self.write_batch(self._table(records))

    def columns(self) -> Any:
        return self._table(self.workload.records)

    def _table(self, records: list[Record]) -> Any:
        import pyarrow as pa

        columns = [self._column(field, [record[field.name] for record in records]) for field in self.fields]
        return pa.table(columns, [field.name for field in self.fields])

    def _column(self, field: Field, values: list[Any]) -> Any:
        import pyarrow as pa

        if field.form == "fixed":
            buffers = [None, pa.py_buffer(b"".join(values))]
            column = pa.FixedSizeBinaryArray.from_buffers(pa.binary(values[0].nbytes), len(values), buffers)
            return column if self.has_fixed_size_binary else column.cast(pa.binary())
        if field.form in ("scalar", "string"):
            return pa.array(values, pa.type_for_alias(field.type))
        offsets, flat = np.cumsum([0, *map(len, values)], dtype=np.int32), b"".join(values)  # faster than pa.array
        if field.form == "ragged":
            return pa.ListArray.from_arrays(offsets, np.frombuffer(flat, field.dtype))
        return pa.BinaryArray.from_buffers(pa.binary(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(flat)])

    def record_reader(self) -> Callable[[list[Any], int], Record]:
        """From columns, and a row of them."""
        cells = [(field.name, at, _cell_reader(field)) for at, field in enumerate(self.fields)]
        return lambda columns, row: {name: read(columns[at][row]) for name, at, read in cells}

    def batch(self, columns: list[Any]) -> dict[str, Any]:
        return {field.name: self._read(field, column) for field, column in zip(self.fields, columns, strict=True)}

    def _read(self, field: Field, column: Any) -> Any:
        if hasattr(column, "chunks"):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if field.form == "scalar":
            return column.to_numpy(zero_copy_only=False)
        if field.form == "fixed":
            return np.ndarray((len(column), *field.shape), field.dtype, column.buffers()[-1])
        if field.form == "ragged":
            return column.values.to_numpy(), column.offsets.to_numpy()
        return column.to_pylist()


def _cell_reader(field: Field) -> Callable[[Any], Any]:
    if field.form == "fixed":
        shape, dtype = field.shape, np.dtype(field.dtype)
        return lambda cell: np.ndarray(shape, dtype, cell.as_py())
    return (lambda cell: cell.values.to_numpy()) if field.form == "ragged" else (lambda cell: cell.as_py())


class Arrow(Columnar):
    """One memory-mapped record batch."""

    distribution = "pyarrow"

    def write_batch(self, columns: Any) -> None:
        import pyarrow as pa

        with pa.OSFile(self.path, "wb") as file, pa.ipc.new_file(file, columns.schema) as writer:
            writer.write_table(columns)

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        import pyarrow as pa

        whole = pa.ipc.open_file(held.enter_context(pa.memory_map(self.path))).get_batch(0)
        cells = [(field.name, whole[field.name], _cell_reader(field)) for field in self.fields]
        return Reader(
            lambda row: {name: read(column[row]) for name, column, read in cells},
            lambda rows: self.batch(whole.take(rows).columns),
        )


class Lance(Columnar):
    distribution = "pylance"

    def write_batch(self, columns: Any) -> None:
        import lance

        lance.write_dataset(columns, self.path)

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        import lance

        take, record = lance.dataset(self.path).take, self.record_reader()
        return Reader(lambda row: record(take([row]).columns, 0), lambda rows: self.batch(take(rows).columns))


class HuggingFace(Columnar):
    """Read as Arrow tables, which is faster than its NumPy and Python formats."""

    distribution = "datasets"
    has_fixed_size_binary = False

    def write_batch(self, columns: Any) -> None:
        import datasets

        # With no fingerprint given, it hashes the whole table.
        datasets.Dataset(columns, fingerprint="benchmark").save_to_disk(self.path, num_shards=1)

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        import datasets

        dataset, record = datasets.load_from_disk(self.path).with_format("arrow"), self.record_reader()
        return Reader(lambda row: record(dataset[row].columns, 0), lambda rows: self.batch(dataset[rows].columns))
