"""Lay out a Delta table by its log. Its folder also holds the files of every earlier version until it is vacuumed."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname

import numpy as np
from pyroaring import BitMap64

from recordfmt.convert.layout.recorded import DeltaFile, RecordedLayout, listed_path
from recordfmt.convert.source import BadInput, Part
from recordfmt.extras import needs_extra

if TYPE_CHECKING:
    import pyarrow as pa
    from deltalake import DeltaTable

_LOG = "_delta_log"
_WAY_ON = "write the table out as plain Parquet with the tool that made it"
# A table may only be read by one who knows all of its reader features. Variants are refused where a column has one.
_KNOWN_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_KNOWN_FEATURES |= {"typeWidening", "typeWidening-preview", "variantType", "variantType-preview"}


def is_delta_table(folder: Path) -> bool:
    """Return whether a folder has a Delta log."""
    return (folder / _LOG).is_dir()


def delta_layout(folder: Path) -> RecordedLayout:
    """Return the files of a table's latest version, in order of their paths, with the log's partition values."""
    with needs_extra("delta"):
        import pyarrow as pa
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(folder.absolute().as_uri())
        partition_names = table.metadata().partition_columns
        columns = [one for one in json.loads(table.schema().to_json())["fields"] if one["name"] not in partition_names]
        _refuse_unknown_features(table, folder, columns)
        actions = pa.table(table.get_add_actions())
        files = [listed_path(folder, unquote(path), folder / _LOG) for path in actions["path"].to_pylist()]
        deleted_rows = _deleted_rows(table, actions, files, folder)
    except (DeltaError, OSError, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0]
        raise BadInput(f"{folder}: the log of this Delta table cannot be read: {reason}") from None

    layout = RecordedLayout([], notes=[f"read version {table.version()} of the Delta table {folder}"])
    # They are text, like those of other partitioned tables.
    values = actions.flatten()
    partitions = {name: values[f"partition.{name}"].cast(pa.string()).to_pylist() for name in partition_names if files}
    for position, file in sorted(enumerate(files), key=lambda entry: entry[1].parts):
        layout.parts.append(Part(file, partitions=tuple((name, texts[position]) for name, texts in partitions.items())))
        layout.delta_files[file] = DeltaFile(columns, deleted_rows.get(file, BitMap64()))
    return layout


def _refuse_unknown_features(table: "DeltaTable", folder: Path, columns: list[dict[str, Any]]) -> None:
    unknown = sorted(set(table.protocol().reader_features or ()) - _KNOWN_FEATURES)
    if table.metadata().configuration.get("delta.columnMapping.mode") == "id":
        unknown.append("column mapping by id")
    if re.search('[Tt]ype": "variant"', json.dumps(columns)):
        unknown.append("variant columns")
    if unknown:
        raise BadInput(f"the Delta table {folder} uses {' and '.join(unknown)}, which cannot be read; {_WAY_ON}")


def _deleted_rows(table: "DeltaTable", actions: "pa.Table", files: list[Path], folder: Path) -> dict[Path, BitMap64]:
    """Return the rows that a deletion vector takes out, for each file that has one."""
    import pyarrow as pa

    if "deletion_vector" not in actions.column_names:
        return {}
    vectors = {file: one for file, one in zip(files, actions["deletion_vector"].to_pylist(), strict=True) if one}
    if any(vector["storageType"] == "p" for vector in vectors.values()):
        raise BadInput(f"the Delta table {folder} has deletion vectors outside its folder; {_WAY_ON}")
    by_real_path = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            rows = np.flatnonzero(~np.asarray(kept.values, bool))
            by_real_path[os.path.realpath(url2pathname(urlparse(uri).path))] = BitMap64(rows.tolist())
    deleted = {file: by_real_path.get(os.path.realpath(file), BitMap64()) for file in vectors}
    for file, vector in vectors.items():
        if len(deleted[file]) != vector["cardinality"]:
            raise BadInput(f"{file}: its deletion vector does not have as many rows as the Delta table's log says")
    return deleted
