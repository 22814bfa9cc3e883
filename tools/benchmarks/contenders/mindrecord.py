"""MindRecord, whose batches come from a pipeline of threads that is told the order beforehand."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks.contenders.base import Contender, Reader
from benchmarks.workloads import BATCH, Field, Record


def _type(field: Field) -> dict[str, Any]:
    if field.form == "scalar":
        return {"type": "int32" if field.dtype == "bool" else field.dtype}
    if field.form == "ragged":
        return {"type": field.dtype, "shape": [-1]}
    return {"type": "string" if field.form == "string" else "bytes"}  # it has no uint8


def _value(field: Field, array: Any) -> Any:
    """A value, or a column of one shape, from the array that MindSpore gives."""
    if field.form == "fixed":
        return array.view(field.dtype).reshape(*array.shape[:-1], *field.shape)
    if field.form in ("bytes", "image"):
        return array.tobytes()
    return array.item() if field.form == "string" else array


class MindRecord(Contender):
    distribution = "mindspore"

    def write(self, records: list[Record]) -> None:
        from mindspore.mindrecord import FileWriter

        casts = [(field.name, np.ndarray.tobytes) for field in self.fields if field.form == "fixed"]
        casts += [(field.name, int) for field in self.fields if field.dtype == "bool"]
        writer = FileWriter(self.path, 1)
        writer.add_schema({field.name: _type(field) for field in self.fields})
        writer.add_index(["label"])  # or it would index every scalar and string
        for start in range(0, len(records), 1000):
            chunk = records[start : start + 1000]
            writer.write_raw_data([record | {name: cast(record[name]) for name, cast in casts} for record in chunk])
        writer.commit()

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        from mindspore.dataset import MindDataset, SubsetSampler

        names = [field.name for field in self.fields]
        stacks = all(field.form in ("scalar", "fixed") for field in self.fields)
        sampler = SubsetSampler(np.concatenate(batches).tolist())
        pipeline = MindDataset(self.path, names, num_parallel_workers=2, sampler=sampler)
        pipeline = pipeline.batch(BATCH) if stacks else pipeline

        def forever() -> Iterator[list[Any]]:
            epochs = pipeline.create_tuple_iterator(num_epochs=-1, output_numpy=True, do_copy=False)
            held.callback(epochs.stop)
            while True:
                yield from epochs

        delivered = forever()
        at_random = functools.cache(lambda: MindDataset(self.path, names, shuffle=False))

        def record(arrays: Any) -> Record:
            return {field.name: _value(field, array) for field, array in zip(self.fields, arrays, strict=True)}

        def take(_: Any) -> dict[str, Any]:
            if stacks:
                return record(next(delivered))
            columns = zip(*itertools.islice(delivered, BATCH), strict=True)
            return {
                field.name: _value(field, np.array(column))
                if field.form in ("scalar", "fixed")
                else [_value(field, array) for array in column]
                for field, column in zip(self.fields, columns, strict=True)
            }

        return Reader(lambda row: record(at_random()[row]), take)
