"""A quick use of each part that touches the operating system. Every built wheel must pass it."""

import gc
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import recordfmt as rf
from recordfmt import kernel

SCHEMA = {"id": "int64", "tokens": "int32[-1]", "data": "bytes"}


def record(row: int) -> dict:
    """Line ends and 0x1A would not survive a file opened as text, and the large values are written by other threads."""
    return {"id": row, "tokens": np.arange(row % 9), "data": b"\r\n\x1a\n" * (100_000 if row % 50 == 0 else row)}


def check(path: Path, rows: range) -> None:
    assert rf.verify(path).ok
    for mmap in (True, False):
        dataset = pickle.loads(pickle.dumps(rf.open(path, mmap=mmap)))
        with ThreadPoolExecutor(2) as pool:
            assert [one["data"] for one in pool.map(dataset.__getitem__, range(len(dataset)))] == [
                record(row)["data"] for row in rows
            ]
        assert sorted(row for batch in rf.Loader(dataset, 32, shuffle=True) for row in batch["id"]) == list(rows)
        assert [one["tokens"].tolist() for one in dataset.where(id=rows[3])] == [list(range(rows[3] % 9))]


def write_and_resume(path: Path) -> None:
    try:
        with rf.Writer(path, SCHEMA, shard_rows=60) as writer:
            for row in range(70):
                writer.write(record(row))
            rf.Writer(path, SCHEMA, resume=False)
    except rf.LockedError:
        with rf.Writer(path, resume=True) as writer:
            assert writer.rows == 60
            writer.write_batch({name: [record(row)[name] for row in range(60, 100)] for name in SCHEMA})
    else:
        raise AssertionError("two writers had one folder")


def main() -> None:
    assert kernel.crc32c(b"123456789") == 0xE3069283
    with tempfile.TemporaryDirectory() as scratch:
        first, second, both = (Path(scratch, name) for name in ("première 数据", "second", "both"))
        write_and_resume(first)
        rf.write(first, map(record, range(100, 120)), mode="append")
        check(first, range(120))
        rf.write(second, map(record, range(5)), SCHEMA)
        rf.write(second, map(record, range(120, 200)), SCHEMA, mode="overwrite", compression="zstd")
        rf.merge([first, second], both)
        check(both, range(200))
        assert not list(Path(scratch).glob("*/.*"))
        gc.collect()  # Windows cannot delete a file that is mapped
    print(f"recordfmt {rf.__version__} works, with the {kernel.NAME} kernel")


if __name__ == "__main__":
    main()
