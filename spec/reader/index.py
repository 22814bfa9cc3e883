"""index.md: the tables that a record file's index must have."""

import re
import sqlite3
import struct
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from .conventions import parsing, require
from .schema import FLOAT8, ITEM_FORMATS, Field, Indexed, Numbers, float8_value
from .shard import Shard


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


def column_names(schema: list[Field]) -> list[str]:
    folded = [field.name.encode().lower() for field in schema]  # bytes.lower() folds ASCII alone.
    counts = Counter(folded)
    prefixes = rb"[0-9]+|len[0-9]*|height|width"
    if any(field.type in ("audio", "video") for field in schema):
        prefixes += rb"|seconds|rate|frames|channels"
    reserved = re.compile(rb"(|_row|_offset)\Z|_(%s)_" % prefixes)
    return [
        f"_{position}_" + field.name.replace("\0", "")
        if counts[name] > 1 or b"\0" in name or reserved.match(name)
        else field.name
        for position, (field, name) in enumerate(zip(schema, folded, strict=True))
    ]


def index_items(field: Field, value: Any) -> list[Any]:
    if not isinstance(value, Numbers):
        return [] if value is None else value if isinstance(value, list) else [value]
    items = [item for (item,) in struct.iter_unpack("<" + ITEM_FORMATS[field.type], value.content)]
    if field.type in FLOAT8:
        return [float8_value(field.type, item) for item in items]
    if field.type == "bfloat16":
        return [struct.unpack("<f", struct.pack("<I", item << 16))[0] for item in items]
    return [f"{item:020d}" if field.type == "uint64" and item >= 2**63 else item for item in items]


def length_cells(field: Field, extents: list[int]) -> dict[str, float]:
    """Give a value's cells by the prefixes of their length columns, in the order of those."""

    def quotient(dividend: float, divisor: float) -> float:
        return float(dividend) / float(divisor) if divisor else 0.0

    if field.type == "audio":
        size, frames, rate, channels = extents
        return {"len": size, "seconds": quotient(frames, rate), "frames": frames, "rate": rate, "channels": channels}
    if field.type == "video":
        size, height, width, frames, microseconds = extents
        seconds, mean_rate = quotient(microseconds, 1e6), round(quotient(frames * 1e9, microseconds)) / 1000
        return {"len": size, "seconds": seconds, "frames": frames, "rate": mean_rate, "height": height, "width": width}
    return {prefix: extent for prefix, extent in zip(field.extent_columns, extents, strict=True) if prefix}


def follow(value: Any, keys: list[str]) -> Any:
    if type(value) is list:
        items = []
        results = [result for item in value if (result := follow(item, keys)) is not None]
        for result in results:
            items += result if type(result) is list else [result]
        return items if results or not keys else None
    if not keys:
        return value
    return follow(value.get(keys[0]), keys[1:]) if type(value) is dict else None


def path_cell(value: Any) -> Any:
    if type(value) is bool:
        return bytes([value])
    if type(value) is float and value != value:
        return b"\2"
    if type(value) is int and value >= 2**63:
        return b"\3" + str(value).zfill(20).encode()
    if type(value) is bytes:
        return b"\4" + value
    return {dict: b"\5", list: b"\6"}.get(type(value), value)


def index_tables(shard: Shard, indexed: Indexed, offsets: bool) -> tuple[dict[str, Table], set[tuple[str, str, str]]]:
    """Give the tables of a shard's index, and its B-trees as (name, table, column)."""
    rows, names = range(shard.rows), column_names(shard.schema)
    values, slots = [shard.row(row) for row in rows], [shard.slots(row) for row in rows]
    records: dict[str, list[Any]] = {"_row": list(rows), "_offset": [shard.offset(row) for row in rows]}
    tables = {"shard": Table(["id", "rows"], [(shard.id, shard.rows)]), "nans": Table(["field", "_row"], [])}
    trees = set()
    for position, (field, name) in enumerate(zip(shard.schema, names, strict=True)):
        if field.name not in indexed:
            continue
        found = [(row, item) for row in rows for item in index_items(field, values[row][field.name])]
        tables["nans"].rows.extend((position, row) for row, item in found if item != item)
        items = [(row, None if item != item else item) for row, item in found]
        if field.shape is None:
            records[name] = list(map(dict(items).get, rows))
            trees.add((f"by_{position}", "records", name))
        else:
            tables[f"items_{name}"] = Table(["_row", "value"], items)
            trees.add((f"by_{position}", f"items_{name}", "value"))
    for field_name, *keys in (path for path in indexed if isinstance(path, tuple)):
        position = [field.name for field in shard.schema].index(field_name)
        name = "_".join([f"_{position}_path", *(key.encode().hex() for key in keys)])
        results = [follow(values[row][field_name], keys) for row in rows]
        records[name] = list(map(path_cell, results))
        items = [(row, path_cell(item)) for row in rows if type(results[row]) is list for item in results[row]]
        tables[f"items_{name}"] = Table(["_row", "value"], items)
        trees |= {(f"by{name}", "records", name), (f"by{name}_items", f"items_{name}", "value")}
    for position, (field, name) in enumerate(zip(shard.schema, names, strict=True)):
        cells = [length_cells(field, slot.extents) if (slot := head[position]) else {} for head in slots]
        prefixes = length_cells(field, [0] * len(field.extent_columns))
        lengths = {f"_{prefix}_{name}": [own.get(prefix) for own in cells] for prefix in prefixes}
        if len(records) + len(lengths) > 2000:
            break
        records |= lengths
    if not offsets:
        del records["_offset"]
    tables["records"] = Table(list(records), list(zip(*records.values(), strict=True)))
    return tables, trees


def check_index(path: Path, shard: Shard, indexed: Indexed, offsets: bool = True) -> None:
    """Refuse an index that differs from its file's records. That of a side file or a patch has no `offsets`."""
    tables, trees = index_tables(shard, indexed, offsets)
    with parsing("index"), closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        others = database.execute("SELECT type, name FROM sqlite_master WHERE type != 'index'")
        require(set(others) == {("table", name) for name in tables}, "the index has the wrong tables")
        found_trees = database.execute(
            "SELECT m.name, m.tbl_name, i.name FROM sqlite_master m, pragma_index_info(m.name) i WHERE type = 'index'"
        )
        require(set(found_trees) == trees, "the index has the wrong B-trees")
        for name, table in tables.items():
            cursor = database.execute('SELECT * FROM "{}" NOT INDEXED'.format(name.replace('"', '""')))
            if name == "records" and not offsets and cursor.description[0][0] != "_row":  # it may be the last
                table = Table([*table.columns[1:], "_row"], [(*row[1:], row[0]) for row in table.rows])
            require([column[0] for column in cursor.description] == table.columns, f"wrong columns in {name!r}")
            arrange = Counter if name == "nans" else list  # The rows of `nans` are in no set order.
            require(arrange(cursor) == arrange(table.rows), f"wrong rows in {name!r}")
