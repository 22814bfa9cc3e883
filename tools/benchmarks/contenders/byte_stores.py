"""Peers that hold each record as one packed value. Those that also have typed fields are slower with them."""

import importlib
import importlib.util
import struct
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.contenders.base import Contender, Reader
from benchmarks.contenders.packing import packing
from benchmarks.workloads import Record, Workload


class ByteStore(Contender):
    borrowed = False

    def __init__(self, folder: Path, workload: Workload) -> None:
        super().__init__(folder, workload)
        layout = packing(workload, self.borrowed)
        self.pack, self.unpack, self.collate = layout.pack, layout.unpack, layout.collate

    def reader(self, one: Callable[[int], Any], many: Callable[[Any], list[Any]] | None = None) -> Reader:
        unpack, collate = self.unpack, self.collate
        many = many or (lambda rows: list(map(one, rows.tolist())))
        return Reader(lambda row: unpack(one(row)), lambda rows: collate(many(rows)))


class Lmdb(ByteStore):
    distribution = "lmdb"
    cold_setups = ("default", "read ahead")
    borrowed = True
    key = struct.Struct(">Q").pack

    def write(self, records: list[Record]) -> None:
        import lmdb

        with lmdb.open(self.path, map_size=1 << 36) as store, store.begin(write=True) as transaction:
            pairs = zip(map(self.key, range(len(records))), map(self.pack, records), strict=True)
            transaction.cursor().putmulti(pairs, append=True)

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        import lmdb

        store = held.enter_context(lmdb.open(self.path, readonly=True, lock=False, readahead=setup == "read ahead"))
        views = len(self.fields) == 2  # slicing many fields is faster from bytes
        fetch, key, unpack, collate = store.begin(buffers=views).get, self.key, self.unpack, self.collate
        return Reader(
            lambda row: unpack(fetch(key(row))), lambda rows: collate(list(map(fetch, map(key, rows.tolist()))))
        )


class Bagz(ByteStore):
    distribution = "bagz"
    warm_setups = ("1 thread", "2 threads")
    cold_setups = ("1 thread", "16 threads", "100 threads")

    def write(self, records: list[Record]) -> None:
        import bagz

        with bagz.Writer(f"{self.path}.bag") as writer:
            for data in map(self.pack, records):
                writer.write(data)

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        import bagz

        threads = int(setup.split()[0])
        options = bagz.Reader.Options(limits_storage=bagz.LimitsStorage.IN_MEMORY, max_parallelism=threads)
        reader = bagz.Reader(f"{self.path}.bag", options)
        return self.reader(reader.__getitem__, reader.read_indices)


class ArrayRecord(ByteStore):
    distribution = "array-record"
    warm_setups = ("0 threads",)
    cold_setups = ("0 threads", "16 threads")

    def write(self, records: list[Record]) -> None:
        from array_record.python.array_record_module import ArrayRecordWriter

        writer = ArrayRecordWriter(self.path, "group_size:1,uncompressed")
        for data in map(self.pack, records):
            writer.write(data)
        writer.close()

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        from array_record.python.array_record_module import ArrayRecordReader

        options = f"readahead_buffer_size:0,max_parallelism:{setup.split()[0]}"
        reader = ArrayRecordReader(self.path, options, file_reader_buffer_size=4096)
        held.callback(reader.close)
        return self.reader(lambda row: reader.read([row])[0], lambda rows: reader.read(rows.tolist()))


class Granular(ByteStore):
    distribution = "granular"

    def write(self, records: list[Record]) -> None:
        import granular

        every = max(1, (1 << 20) * len(self.workload) // self.workload.bytes)  # it joins all that it holds to flush
        with granular.BagWriter(f"{self.path}.bag") as writer:
            for row, data in enumerate(map(self.pack, records)):
                writer.append(data, flush=not row % every)

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        import granular

        return self.reader(held.enter_context(granular.BagReader(f"{self.path}.bag")).__getitem__)


def import_mosaic(module: str) -> ModuleType:
    """A module of `streaming.base`, without the two `__init__` files that import torchvision and transformers."""
    for package in ("streaming", "streaming.base"):
        if package not in sys.modules:
            if (spec := importlib.util.find_spec(package)) is None:
                raise ModuleNotFoundError(f"No module named {package!r}")
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"streaming.base.{module}")


class Mosaic(ByteStore):
    distribution = "mosaicml-streaming"

    def write(self, records: list[Record]) -> None:
        with import_mosaic("format").MDSWriter(out=self.path, columns={"data": "bytes"}) as writer:
            for data in map(self.pack, records):
                writer.write({"data": data})

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        fetch = import_mosaic("local").LocalDataset(self.path).get_item
        return self.reader(lambda row: fetch(row)["data"])


class LitData(ByteStore):
    distribution = "litdata"
    borrowed = True

    def write(self, records: list[Record]) -> None:
        from litdata.streaming import Cache

        cache = Cache(self.path, chunk_bytes="64MB")
        for row, data in enumerate(map(self.pack, records)):
            cache[row] = data
        cache.done()
        cache.merge()

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        from litdata import StreamingDataset

        # By default it decodes hundreds of neighbours with each row.
        return self.reader(StreamingDataset(self.path, batch_decode=0).__getitem__)
