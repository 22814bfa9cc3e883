"""The formats that can change a dataset without rewriting it, each with all of its ways to make an edit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import recordfmt as rf
from benchmarks.contenders.columnar import Lance
from benchmarks.workloads import Workload

Ids = NDArray[np.int64]
Columns = dict[str, Any]
# An edit takes an open dataset, and returns its new version. Its other arguments are, by its kind: for "delete", the
# addresses of rows; for "update", those and one new `label`; and for "add", a `logit` for each row.
Edit = Callable[..., Any]


class Editor(ABC):
    """A format's calls. A row's id is its number in the workload."""

    syncs: bool
    ways: dict[str, dict[str, Edit]]  # by kind of edit, and by name; the first of a kind is the usual one

    def __init__(self, workload: Workload) -> None:
        self.workload = workload

    @abstractmethod
    def write(self, folder: Path) -> None: ...

    @abstractmethod
    def open(self, folder: Path) -> Any: ...

    @abstractmethod
    def ids(self, dataset: Any) -> Ids:
        """Return the id of each row, in the dataset's order."""

    @abstractmethod
    def addresses(self, live: Ids, ids: Ids) -> Ids:
        """Return what an edit takes for the unedited rows `ids`, in a dataset whose sorted ids are `live`."""

    @abstractmethod
    def numbers(self, dataset: Any, name: str) -> NDArray[Any]:
        """Return all of a scalar field."""

    @abstractmethod
    def batch_reader(self, dataset: Any) -> Callable[[Any], Columns]:
        """Return a function from row numbers to a batch of all fields."""


class RecordfmtEditor(Editor):
    syncs = True

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.ways = {
            "delete": {"recordfmt": lambda dataset, rows: rf.delete(dataset.subset(rows))},
            "update": {"recordfmt": lambda dataset, rows, label: rf.update(dataset.subset(rows), {"label": label})},
            "add": {"recordfmt": lambda dataset, logits: rf.add_fields(dataset, {"logit": logits})},
        }

    def write(self, folder: Path) -> None:
        with rf.Writer(folder, self.workload.schema, shard_rows=self.workload.shard_rows) as writer:
            writer.write_batch(self.workload.columns)

    def open(self, folder: Path) -> rf.Dataset:
        return rf.open(folder)

    def ids(self, dataset: rf.Dataset) -> Ids:
        return dataset.row_ids()

    def addresses(self, live: Ids, ids: Ids) -> Ids:
        return np.searchsorted(live, ids)

    def numbers(self, dataset: rf.Dataset, name: str) -> NDArray[Any]:
        return dataset.select([name]).take(np.arange(len(dataset)))[name]

    def batch_reader(self, dataset: rf.Dataset) -> Callable[[Any], Columns]:
        return dataset.take


class LanceEditor(Editor):
    """Lance, with a column `key` of the ids for its joins. A workload is one fragment, so `_rowid` is the id too."""

    syncs = False

    def __init__(self, workload: Workload) -> None:
        import lance
        import pyarrow

        super().__init__(workload)
        self._lance, self._arrow = lance, pyarrow
        self.ways = {
            "delete": {
                "Lance, `delete` by `_rowid`": lambda dataset, ids: _delete(dataset, "_rowid", ids),
                "Lance, `delete` by key": lambda dataset, ids: _delete(dataset, "key", ids),
                "Lance, `merge_insert`": self._delete_by_join,
                "Lance, fragment's `delete_rows`": self._delete_in_fragment,
            },
            "update": {
                "Lance, `update` by `_rowid`": lambda dataset, ids, label: _update(dataset, "_rowid", ids, label),
                "Lance, `update` by key": lambda dataset, ids, label: _update(dataset, "key", ids, label),
                "Lance, `merge_insert`": self._update_by_join,
                "Lance, fragment's `update_columns`": self._update_in_fragment,
            },
            "add": {"Lance, `add_columns`": self._add_from_reader, "Lance, `merge`": self._add_by_join},
        }

    def write(self, folder: Path) -> None:
        table = Lance(folder, self.workload).columns()
        self._lance.write_dataset(table.append_column("key", [np.arange(len(table))]), folder)

    def open(self, folder: Path) -> Any:
        return self._lance.dataset(folder)

    def ids(self, dataset: Any) -> Ids:
        return self.numbers(dataset, "key")

    def addresses(self, live: Ids, ids: Ids) -> Ids:
        return ids

    def numbers(self, dataset: Any, name: str) -> NDArray[Any]:
        return dataset.to_table([name])[name].to_numpy()

    def batch_reader(self, dataset: Any) -> Callable[[Any], Columns]:
        convert = Lance(Path(dataset.uri), self.workload).batch

        def take(rows: Any) -> Columns:
            table = dataset.take(rows)
            added = {"logit": table["logit"].to_numpy()} if "logit" in table.column_names else {}
            return convert([table[name] for name in self.workload.schema]) | added

        return take

    def _delete_by_join(self, dataset: Any, ids: Ids) -> Any:
        dataset.merge_insert("key").when_matched_delete().execute(self._arrow.table({"key": ids}))
        return dataset

    def _delete_in_fragment(self, dataset: Any, ids: Ids) -> Any:
        fragment = dataset.get_fragment(0).delete_rows(ids.tolist())
        return self._commit(dataset, self._lance.LanceOperation.Delete([fragment], [], ""))

    def _update_by_join(self, dataset: Any, ids: Ids, label: int) -> Any:
        table = self._arrow.table({"key": ids, "label": np.full(len(ids), label)})
        dataset.merge_insert("key").when_matched_update_all().execute(table)
        return dataset

    def _update_in_fragment(self, dataset: Any, ids: Ids, label: int) -> Any:
        table = self._arrow.table({"_rowid": ids.astype(np.uint64), "label": np.full(len(ids), label)})
        fragment, fields = dataset.get_fragment(0).update_columns(table)
        operation = self._lance.LanceOperation.Update(updated_fragments=[fragment], fields_modified=fields)
        return self._commit(dataset, operation)

    def _add_from_reader(self, dataset: Any, logits: NDArray[Any]) -> Any:
        dataset.add_columns(self._arrow.table({"logit": logits}).to_reader(), batch_size=len(logits))
        return dataset

    def _add_by_join(self, dataset: Any, logits: NDArray[Any]) -> Any:
        dataset.merge(self._arrow.table({"key": np.arange(len(logits)), "logit": logits}), "key")
        return dataset

    def _commit(self, dataset: Any, operation: Any) -> Any:
        return self._lance.LanceDataset.commit(dataset, operation, read_version=dataset.version)


def _delete(dataset: Any, column: str, ids: Ids) -> Any:
    dataset.delete(_among(column, ids))
    return dataset


def _update(dataset: Any, column: str, ids: Ids, label: int) -> Any:
    dataset.update({"label": str(label)}, _among(column, ids))
    return dataset


def _among(column: str, ids: Ids) -> str:
    return f"{column} IN ({','.join(map(str, ids.tolist()))})"
