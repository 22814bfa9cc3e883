"""Parquet. Files are read twice, since only the values tell whether there are nulls, and which lists make arrays."""

import contextlib
import dataclasses
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from recordfmt.convert.common.table_files import is_table, listed, names_and_labels, table_files
from recordfmt.convert.common.text_cells import cell_reader
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions
from recordfmt.errors import SchemaError
from recordfmt.export.description import Description
from recordfmt.extras import needs_extra
from recordfmt.schema import Field
from recordfmt.schema.classes import class_names

if TYPE_CHECKING:
    from recordfmt.convert.formats.parquet.columns import ArrowColumn
    from recordfmt.convert.formats.parquet.extras import Extras

_SUFFIXES = (".parquet", ".pq")
_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 1024


class ParquetSource(Source):
    name = "parquet"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        self._notes: list[str] = []
        self._partitions = {
            file: _partition(file, path) for path in paths for file in table_files([path], _SUFFIXES, self._notes)
        }
        self._files = table_files(paths, _SUFFIXES, [])
        self._columns: dict[str, ArrowColumn] = {}
        self._exported: dict[str, str] | None = None
        self.total, self.notes = 0, self._notes
        exports = []
        for file in self._files:
            with _opened(file) as parquet:
                self.total += parquet.metadata.num_rows
                exports.append(_export_description(file, parquet.schema_arrow))
        first = exports[0]
        if first and all(one and one.schema == first.schema for one in exports):
            self._adopt(first, [one.metadata for one in exports if one])
        elif any(exports):
            odd = next(file for file, one in zip(self._files, exports, strict=True) if one != first)
            raise BadInput(f"{self._files[0]} and {odd} were not exported with the same schema")
        else:
            self._scan(options.types)
        # Decimals and the values in folders' names come as text.
        given = {name: Field.parse(name, kind) for name, kind in options.types.items()}
        self._numbers = {
            name: (field, cell_reader(field, None))
            for name, field in given.items()
            if field.is_scalar and self.schema.get(name) in ("string", "string?")
        }

    @staticmethod
    def recognises(path: Path) -> bool:
        if not path.is_file():
            return is_table(path, _SUFFIXES)
        with path.open("rb") as file:
            return path.suffix.lower() in _SUFFIXES or file.read(5) == b"PAR1\x15"

    def items(self) -> Iterator[Item]:
        for file in self._files:
            with _opened(file) as parquet:
                for row, record in enumerate(self._records(parquet, file)):
                    yield Item(f"{file}, row {row}", partial(self._load, record))

    def _load(self, record: dict[str, Any]) -> dict[str, Any]:
        for name, (field, read) in self._numbers.items():
            try:
                record[name] = None if record[name] is None else read(record[name])
            except ValueError:
                raise BadInput(f"field {name!r}: expected {field}, got {reprlib.repr(record[name])}") from None
        return record

    def _records(self, parquet: Any, file: Path) -> Iterator[dict[str, Any]]:
        if self._exported is not None:
            from recordfmt.export.arrow import from_arrow

            for batch in _batches(parquet):
                yield from from_arrow(batch, self._exported)
            return
        rest = dict.fromkeys(self.schema) | self._partitions[file]
        for batch in _extras(parquet).columns(_batches(parquet)):
            columns = [self._columns[name].values(column) for name, column in batch.items()]
            yield from (rest | dict(zip(batch, values, strict=True)) for values in zip(*columns, strict=True))

    def _adopt(self, export: Description, metadata: list[dict[str, Any]]) -> None:
        self.schema = self._exported = export.schema
        self.index, self.indexes_scalars, self.metadata = export.indexed, False, export.metadata
        if any(one != self.metadata for one in metadata):
            self._notes.append(f"the files' metadata differ; that of {self._files[0]} is kept")

    def _scan(self, given: Mapping[str, str]) -> None:
        from recordfmt.convert.formats.parquet.columns import ArrowColumn

        images: set[str] = set()
        periods: dict[str, str] = {}
        classes: dict[str, list[str]] = {}
        for file in self._files:
            with _opened(file) as parquet:
                names = parquet.schema_arrow.names
                if len(set(names)) < len(names):
                    raise BadInput(f"{file} has two columns named {max(names, key=names.count)!r}")
                extras = _extras(parquet)
                for name, kind in extras.types().items():
                    self._columns.setdefault(name, ArrowColumn(name)).meet(kind, file)
                for batch in extras.columns(_batches(parquet)):
                    for name, column in batch.items():
                        self._columns[name].see(column)
            images.update(extras.images)
            periods |= extras.periods
            for name, own in extras.classes.items():
                if classes.setdefault(name, own) != own:
                    raise BadInput(f"{file}: field {name!r} has other classes than in the files before it")
        self.schema = {name: column.spelling(self.total or 0) for name, column in self._columns.items()}
        for name in images:
            self.schema[name] = str(dataclasses.replace(Field.parse(name, self.schema[name]), type="image"))
        self.metadata = _as_metadata(classes, self.schema)
        partitions = self._partitions.values()
        for name in dict.fromkeys(name for one in partitions for name in one if name not in self._columns):
            self.schema[name] = "string" + "?" * any(one.get(name) is None for one in partitions)
        self.index = [name for name in self.schema if name not in self._columns] + names_and_labels(self.schema)
        kept = {name: column.change for name, column in self._columns.items() if column.change}
        kept |= {name: f"{kind} as a count from 1970" for name, kind in periods.items()}
        if changes := [f"{name!r} ({change})" for name, change in kept.items() if name not in given]:
            self._notes.append(f"kept in full, under other types: {listed(changes)}")


def _extras(parquet: Any) -> "Extras":
    from recordfmt.convert.formats.parquet.extras import Extras

    return Extras(parquet.schema_arrow, parquet.metadata.num_rows)


def _as_metadata(classes: dict[str, list[str]], schema: dict[str, str]) -> dict[str, Any]:
    """A field's class names, under the key that would be shown for that field."""
    fields = [Field.parse(name, kind) for name, kind in schema.items()]
    pairs = ((key, name) for key in ("classes", "coarse_classes") for name in classes)
    return {key: classes[name] for key, name in pairs if name in class_names(fields, {key: classes[name]})}


def _partition(file: Path, source: Path) -> dict[str, str | None]:
    """Spark and others keep a column's value only in the name of a folder, such as year=2024."""
    pairs = (part.split("=", 1) for part in file.relative_to(source).parts[:-1] if "=" in part)
    return {unquote(key): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, text in pairs}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with needs_extra("tables"):
        import pyarrow as pa
        import pyarrow.parquet as pq

    with path.open("rb") as file:  # pyarrow would take some names as URLs
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeError, KeyError, SchemaError) as error:
            raise BadInput(f"cannot read {path} as Parquet: {error}") from None


def _batches(parquet: Any) -> Iterator[Any]:
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        rows = min(max(_BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), _BATCH_ROWS)
        yield from parquet.iter_batches(rows, [number], use_threads=False)


def _export_description(file: Path, schema: Any) -> Description | None:
    """What `recordfmt export` noted, unless the columns have changed since: Arrow keeps a note through any edit."""
    from recordfmt.export.arrow import METADATA_KEY

    if METADATA_KEY not in (schema.metadata or {}):
        return None
    try:
        export = Description.parse(schema.metadata[METADATA_KEY])
    except ValueError as error:
        raise BadInput(f"{file}: the description that `recordfmt export` left in it is damaged: {error}") from None
    names = [name for name in schema.names if name in export.schema or not name.lstrip("_").startswith("shape_")]
    return export if sorted(names) == sorted(export.schema) else None
