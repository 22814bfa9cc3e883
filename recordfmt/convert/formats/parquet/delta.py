"""See one Parquet file of a Delta table as the table's log describes it."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from recordfmt.arrow.nesting import is_list, map_entries, with_entries, with_items
from recordfmt.convert.formats.arrow.table_file import TableFile
from recordfmt.convert.layout.recorded import DeltaFile


class DeltaTableFile(TableFile):
    """A file with the table's columns of today, which may have been added, renamed or dropped since it was written."""

    def __init__(self, stored: TableFile, entry: DeltaFile) -> None:
        self._stored, self._columns, self.deleted_rows = stored, entry.columns, entry.deleted_rows
        empty = {column.name: pa.nulls(0, column.type) for column in stored.schema}
        self.schema = pa.record_batch(_members(empty, self._columns, 0)).schema.with_metadata(
            stored.schema.metadata or {}
        )

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self._stored.batches():
            stored = dict(zip(batch.schema.names, batch.columns, strict=True))
            self.met_far_date = self._stored.met_far_date
            yield pa.record_batch(_members(stored, self._columns, batch.num_rows))

    def count_rows(self) -> int:
        return self._stored.count_rows()


def _members(stored: Mapping[str, pa.Array], described: list[dict[str, Any]], rows: int) -> dict[str, pa.Array]:
    """Return the columns of a file, or the members of a struct, under the table's names. Delta ignores their case."""
    by_name = {name.lower(): array for name, array in stored.items()}
    members = {}
    for member in described:
        array = by_name.get(member["metadata"].get("delta.columnMapping.physicalName", member["name"]).lower())
        members[member["name"]] = pa.nulls(rows) if array is None else _renamed(array, member["type"])
    return members


def _renamed(array: pa.Array, described: str | dict[str, Any]) -> pa.Array:
    """Return an array in which the structs at every depth have the table's members."""
    if isinstance(described, str):
        return array
    if pa.types.is_struct(array.type):
        stored = dict(zip((member.name for member in array.type), array.flatten(), strict=True))
        members = _members(stored, described["fields"], len(array))
        return pa.StructArray.from_arrays(list(members.values()), list(members), mask=array.is_null())
    if pa.types.is_map(array.type):
        keys, values = map_entries(array)
        return with_entries(array, keys, _renamed(values, described["valueType"]))
    return with_items(array, _renamed(array.flatten(), described["elementType"])) if is_list(array.type) else array
