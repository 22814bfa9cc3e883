"""What release 1 makes of datasets that have a history or indexed paths. All of this runs in release 1's process."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.maintenance.reindex import reindex
from recordfmt.maintenance.repair import repair

SCHEMA = {"n": "int64", "text": "string"}
_RECORD = {"n": 99, "text": "by release 1"}


def _outcome(action: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    try:
        return {"result": action(*arguments)}
    except rf.Error as error:
        return {"error": type(error).__name__, "message": str(error)}


def _rows(path: str) -> list[Any]:
    return list(rf.open(path))


def _repaired(path: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as scratch:
        repair(path, f"{scratch}/repaired")
        return _rows(f"{scratch}/repaired")


def _merged(path: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as scratch:
        rf.merge([path], f"{scratch}/merged")
        return _rows(f"{scratch}/merged")


def read_each(paths: list[str]) -> list[dict[str, Any]]:
    """Return the rows, or the error, that each way of reading gives for each dataset."""
    warnings.simplefilter("ignore")
    ways = {"open": _rows, "repair": _repaired, "merge": _merged}
    return [{name: _outcome(way, path) for name, way in ways.items()} for path in paths]


def change_each(paths: list[str]) -> list[dict[str, Any]]:
    """Run every job that changes a dataset on each, and return how each ended."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        part, table = f"{scratch}/part", Path(scratch, "table.csv")
        rf.write(part, [_RECORD], SCHEMA)
        table.write_text("n,text\n99,by release 1\n")
        jobs = {
            "append": lambda path: rf.write(path, [_RECORD], SCHEMA, mode="append"),
            "resume": lambda path: rf.write(path, [_RECORD], SCHEMA, mode="append", resume=True),
            "overwrite": lambda path: rf.write(path, [_RECORD], SCHEMA, mode="overwrite", resume=False),
            "merge": lambda path: rf.merge([part], path, mode="overwrite"),
            "reindex": lambda path: reindex(path, ["text"]),
            "repair": lambda path: repair(part, path).saved,
            "convert": lambda path: convert(table, path, mode="overwrite", resume=False).rows,
        }
        return [{name: _outcome(job, path) for name, job in jobs.items()} for path in paths]


def append(path: str) -> None:
    """Add one row."""
    rf.write(path, [_RECORD], mode="append")


def append_first_row(path: str) -> None:
    """Add the first row once more, whatever the schema is."""
    rf.write(path, _rows(path)[:1], mode="append")


def matching(path: str, condition: str) -> list[Any]:
    """Return the rows that meet a condition, even if an index has to be built again for that."""
    warnings.simplefilter("ignore")
    return list(rf.open(path).where(condition))
