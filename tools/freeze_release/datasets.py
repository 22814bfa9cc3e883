"""How each frozen dataset is written, and the checks that it holds what it was given."""

import collections
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import recordfmt as rf
from freeze_release import contents, images
from freeze_release.contents import SAMPLES, SAMPLES_INDEX, Record, samples

METADATA = {"classes": ["cat", "dog", "émeu", "fox"], "origin": {"year": 2026, "share": 0.5, "notes": [None, True]}}


@dataclass(frozen=True)
class Case:
    """A dataset of `record(id)` for each of `ids`. It is written in one job, or in two that `joined_by` joins."""

    schema: dict[str, str]
    record: Callable[[int], Record]
    ids: Sequence[int]
    options: dict[str, Any] = field(default_factory=dict)
    joined_by: str | None = None  # "append", "merge" or "overwrite"

    def write(self, path: Path) -> None:
        half = len(self.ids) // 2
        if self.joined_by == "append":
            self._write(path, self.ids[:half])
            self.append(path, self.ids[half:])
        elif self.joined_by == "merge":
            with tempfile.TemporaryDirectory() as parts:
                self._write(Path(parts, "a"), self.ids[:half])
                self._write(Path(parts, "b"), self.ids[half:])
                rf.merge([Path(parts, "a"), Path(parts, "b")], path)
        elif self.joined_by == "overwrite":
            self._write(path, self.ids[half:])
            self._write(path, self.ids, mode="overwrite")
        else:
            self._write(path, self.ids)

    def append(self, path: Path, ids: Iterable[int]) -> None:
        rf.write(path, map(self.record, ids), mode="append")

    def _write(self, path: Path, ids: Iterable[int], **more: Any) -> None:
        rf.write(path, map(self.record, ids), self.schema, **self.options, **more)


_INDEXED = {"index": SAMPLES_INDEX, "metadata": METADATA}
CASES = {
    "scalars": Case(contents.SCALARS, contents.scalars, range(14)),
    "tensors": Case(contents.TENSORS, contents.tensors, range(10), {"index": ["list_uint64", "optional_list"]}),
    "objects": Case(contents.OBJECTS, contents.objects, range(12), {"index": ["text", "blob", "words"]}),
    "compressed": Case(contents.COMPRESSIBLE, contents.compressible, range(192), {"compression": "zstd", "index": []}),
    "one-field-compressed": Case(
        contents.COMPRESSIBLE, contents.compressible, range(4), {"compression": {"run": "zstd"}, "index": []}
    ),
    "samples": Case(SAMPLES, samples, range(48), _INDEXED | {"shard_rows": 20}),
    "appended": Case(SAMPLES, samples, range(100, 124), _INDEXED, "append"),
    "merged": Case(SAMPLES, samples, range(200, 212), _INDEXED, "merge"),
    "overwritten": Case(SAMPLES, samples, range(300, 306), _INDEXED, "overwrite"),
    "empty": Case(SAMPLES, samples, range(0), _INDEXED),
}
# A library encodes part of these, so their bytes may change with its version.
ENCODED_BY_LIBRARIES = ("compressed", "one-field-compressed", "images")


def write_all(folder: str | Path) -> None:
    for name, case in CASES.items():
        case.write(Path(folder, name))
    images.write(Path(folder, "images"))


def check_all(folder: str | Path) -> list[str]:
    """Check each dataset that `write_all` wrote, and return the names of those checked."""
    for name, case in CASES.items():
        check(case, Path(folder, name), case.ids)
    images.check(Path(folder, "images"))
    return [*CASES, "images"]


def more_ids(case: Case) -> range:
    """Return the ids of the rows that tests append."""
    return range(len(case.ids) + 50, len(case.ids) + 53)


def append_to_copies(folder: str | Path, copies: str | Path) -> None:
    shutil.copytree(folder, copies)
    for name, case in CASES.items():
        case.append(Path(copies, name), more_ids(case))


def check(case: Case, path: Path, ids: Sequence[int], mmap: bool = True) -> None:
    """Assert that a dataset has exactly these rows, that its indexes agree with them, and that it verifies."""
    dataset, records = rf.open(path, mmap=mmap), [case.record(n) for n in ids]
    assert dataset.schema == case.schema
    assert dataset.metadata == case.options.get("metadata", {})
    assert exact(list(dataset)) == exact(records)
    _check_batch(dataset.take(np.arange(len(ids))[::-1]), records[::-1], case.schema)
    _check_lengths(dataset, records)
    _check_queries(dataset, records)
    report = rf.verify(path)
    assert (report.problems, report.rows, report.unfinished_job) == ([], len(ids), False)


def exact(value: Any) -> Any:
    """Return a value that equals another's only if types, shapes and bits do. NaN equals NaN, and -0.0 is not 0.0."""
    if isinstance(value, dict):
        return [(key, exact(item)) for key, item in value.items()]
    if isinstance(value, list):
        return [exact(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    return type(value).__name__, repr(value)


def _check_batch(batch: dict[str, Any], records: list[Record], schema: dict[str, str]) -> None:
    assert list(batch) == list(schema)
    for name, column in batch.items():
        if isinstance(column, np.ndarray):
            data, nulls = np.asarray(column), np.ma.getmaskarray(column)
            values = [data[at, ...] if "[" in schema[name] else data[at].item() for at in range(len(data))]
            values = [None if null.any() else value for value, null in zip(values, nulls, strict=True)]
        else:
            values = list(column)
        assert exact(values) == exact([record[name] for record in records]), name


def _check_lengths(dataset: rf.Dataset, records: list[Record]) -> None:
    for name, kind in dataset.schema.items():
        if kind.count("-1") == 1 or kind.rstrip("?") in ("string", "bytes"):
            expected = [None if record[name] is None else len(record[name]) for record in records]
            assert dataset.lengths(name).tolist() == expected, name


# For each schema, conditions with what they mean in Python.
_CONDITIONS: list[tuple[dict[str, str], str, Callable[[Record], bool]]] = [
    (contents.SCALARS, "bool = 1 AND int8 <= 0", lambda r: r["bool"] and r["int8"] <= 0),
    (contents.SCALARS, "uint64 > 9223372036854775807", lambda r: r["uint64"] >= 2**63),
    (contents.SCALARS, "isnan(float32)", lambda r: np.isnan(r["float32"])),
    (contents.SCALARS, "float16 < 1 OR bfloat16 = 1.5", lambda r: r["float16"] < 1 or r["bfloat16"] == 1.5),
    (contents.SCALARS, '"optional float64" IS NULL', lambda r: r["optional float64"] is None),
    (contents.TENSORS, "7 IN list_uint64", lambda r: 7 in r["list_uint64"].tolist()),
    (contents.TENSORS, "len(boxes) = 2", lambda r: len(r["boxes"]) == 2),
    (contents.OBJECTS, "'epoch' IN words", lambda r: "epoch" in r["words"]),
    (contents.OBJECTS, "text = '' OR blob = x'0001'", lambda r: r["text"] == "" or r["blob"] == b"\0\1"),
    (contents.COMPRESSIBLE, "len(run) > 50", lambda r: len(r["run"]) > 50),
    (SAMPLES, "label = 1 AND weight >= 0.25", lambda r: r["label"] == 1 and r["weight"] >= 0.25),
    (SAMPLES, "9 IN tokens OR speaker IS NULL", lambda r: 9 in r["tokens"] or r["speaker"] is None),
]


def _check_queries(dataset: rf.Dataset, records: list[Record]) -> None:
    for schema, sql, matches in _CONDITIONS:
        if schema == dataset.schema:
            found = [record["id"] for record in dataset.where(sql)]
            assert found == [record["id"] for record in records if matches(record)], sql
    if dataset.schema == SAMPLES:
        for name in ("label", "speaker"):
            assert dataset.counts(name) == collections.Counter(record[name] for record in records)
        tokens = (token for record in records for token in record["tokens"].tolist())
        assert dataset.counts("tokens") == collections.Counter(tokens)
