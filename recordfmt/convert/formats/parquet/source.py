"""Read Parquet files as records."""

import contextlib
import dataclasses
import reprlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.text_cells import cell_reader
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.errors import SchemaError
from recordfmt.export.description import Description
from recordfmt.extras import needs_extra
from recordfmt.schema import Field

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    from recordfmt.convert.formats.parquet.columns import ArrowColumn
    from recordfmt.convert.formats.parquet.conventions import Conventions

_SUFFIXES = (".parquet", ".pq")
_BATCH_BYTES = 4 << 20
_MAX_BATCH_ROWS = 1024


class ParquetSource(Source):
    """Parquet files, joined by column name.

    Files from `recordfmt export` carry their schema. Others are read twice, because only the values tell whether there
    are nulls, and which lists make arrays.
    """

    name = "parquet"
    description = "Parquet"
    is_table = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self._notes: list[str] = []
        self.parts, self._files = layout.parts, layout.files
        self._columns: dict[str, ArrowColumn] = {}
        self._is_export = False
        rows, descriptions = 0, []
        for file in self._files:
            with _open_parquet(file) as parquet:
                rows += parquet.metadata.num_rows
                descriptions.append(_export_description(file, parquet.schema_arrow))
        if any(descriptions):
            self._use_descriptions(descriptions)
        else:
            self._infer_schema(rows, options.types)
        self.total, self.notes = rows, self._notes
        # Decimals come as text, which is parsed if the user has asked for a number.
        required = [Field.parse(name, spelling) for name, spelling in options.types.items()]
        self._number_readers = [
            (field, cell_reader(field, None))
            for field in required
            if field.is_scalar and self.schema.get(field.name) in ("string", "string?")
        ]

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES or (file.is_file() and first_bytes(file, 5) == b"PAR1\x15")

    def read(self, part: Part) -> Iterator[Item]:
        file = part.path
        with _open_parquet(file) as parquet:
            records = self._exported_records(parquet) if self._is_export else self._plain_records(parquet)
            for row, record in enumerate(records):
                yield Item(f"{file}, row {row}", partial(self._parse_numbers, record))

    def _parse_numbers(self, record: dict[str, Any]) -> Record:
        """Return the record, with its text parsed in the fields that the user has given a numeric type."""
        for field, read in self._number_readers:
            text = record[field.name]
            try:
                record[field.name] = None if text is None else read(text)
            except ValueError:
                raise BadInput(f"field {field.name!r}: expected {field}, got {reprlib.repr(text)}") from None
        return record

    def _exported_records(self, parquet: "ParquetFile") -> Iterator[dict[str, Any]]:
        """Yield the records of a file that `recordfmt export` wrote."""
        from recordfmt.export.arrow import from_arrow

        for batch in _batches(parquet):
            yield from from_arrow(batch, self.schema)

    def _plain_records(self, parquet: "ParquetFile") -> Iterator[dict[str, Any]]:
        """Yield the records of any other file, with None for each column that it lacks."""
        defaults = dict.fromkeys(self.schema)
        for columns in _conventions(parquet).plain_columns(_batches(parquet)):
            values = [self._columns[name].values(column) for name, column in columns.items()]
            for row in zip(*values, strict=True):
                yield defaults | dict(zip(columns, row, strict=True))

    def _use_descriptions(self, descriptions: list[Description | None]) -> None:
        """Take the schema, the index and the metadata from an export. Every file must have the same schema."""
        first = descriptions[0]
        if first is None or not all(one and one.schema == first.schema for one in descriptions):
            odd = next(file for file, one in zip(self._files, descriptions, strict=True) if one != first)
            raise BadInput(f"{self._files[0]} and {odd} were not exported with the same schema")
        self._is_export = True
        self.schema, self.metadata = first.schema, first.metadata
        self.index, self.indexes_scalars = first.indexed, False
        if any(one and one.metadata != first.metadata for one in descriptions):
            self._notes.append(f"the files' metadata differ; that of {self._files[0]} is kept")

    def _infer_schema(self, rows: int, required_types: Mapping[str, str]) -> None:
        """Read every file, and set the schema, the index and the metadata from what they hold."""
        images: set[str] = set()
        periods: dict[str, str] = {}
        classes: dict[str, list[str]] = {}
        for file in self._files:
            conventions = self._scan(file)
            images.update(conventions.images)
            periods |= conventions.periods
            for name, own in conventions.classes.items():
                if classes.setdefault(name, own) != own:
                    raise BadInput(f"{file}: field {name!r} has other classes than in the files before it")
        self.schema = {name: column.spelling(rows) for name, column in self._columns.items()}
        for name in images:
            self.schema[name] = str(dataclasses.replace(Field.parse(name, self.schema[name]), type="image"))
        self.classes = classes
        self.index = file_name_and_label_fields(self.schema)

        changes = {name: column.type_change for name, column in self._columns.items() if column.type_change}
        changes |= {name: f"{dtype} as a count from 1970" for name, dtype in periods.items()}
        if unasked := [f"{name!r} ({change})" for name, change in changes.items() if name not in required_types]:
            self._notes.append(f"kept in full, under other types: {short_list(unasked)}")

    def _scan(self, file: Path) -> "Conventions":
        """Add one file's types and values to what is known of the columns, and return its conventions."""
        from recordfmt.convert.formats.parquet.columns import ArrowColumn

        with _open_parquet(file) as parquet:
            names = parquet.schema_arrow.names
            if len(set(names)) < len(names):
                raise BadInput(f"{file} has two columns named {max(names, key=names.count)!r}")
            conventions = _conventions(parquet)
            for name, arrow_type in conventions.plain_types().items():
                self._columns.setdefault(name, ArrowColumn(name)).add_type(arrow_type, file)
            for columns in conventions.plain_columns(_batches(parquet)):
                for name, column in columns.items():
                    self._columns[name].add_values(column)
        return conventions


@contextlib.contextmanager
def _open_parquet(path: Path) -> Iterator["ParquetFile"]:
    """Open a Parquet file, and turn what pyarrow raises inside the `with` block into a `BadInput`."""
    with needs_extra("tables"):
        import pyarrow as pa
        import pyarrow.parquet as pq

    with path.open("rb") as file:  # given a name, pyarrow would take some for URLs
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeError, KeyError, SchemaError) as error:
            raise BadInput(f"cannot read {path} as Parquet: {error}") from None


def _batches(parquet: "ParquetFile") -> Iterator["pa.RecordBatch"]:
    """Yield a file's rows in batches of a few megabytes, however large its row groups are."""
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        rows_that_fit = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        yield from parquet.iter_batches(min(max(rows_that_fit, 1), _MAX_BATCH_ROWS), [number], use_threads=False)


def _conventions(parquet: "ParquetFile") -> "Conventions":
    from recordfmt.convert.formats.parquet.conventions import Conventions

    return Conventions(parquet.schema_arrow, parquet.metadata.num_rows)


def _export_description(file: Path, schema: "pa.Schema") -> Description | None:
    """Return the description that `recordfmt export` left in a file, or None if there is none or it is stale.

    Arrow keeps a table's metadata through any edit, so the description counts only while the columns are the same.
    """
    from recordfmt.export.arrow import METADATA_KEY

    if METADATA_KEY not in (schema.metadata or {}):
        return None
    try:
        description = Description.parse(schema.metadata[METADATA_KEY])
    except ValueError as error:
        raise BadInput(f"{file}: the description that `recordfmt export` left in it is damaged: {error}") from None
    # An export adds columns for the shapes of its arrays, which are not fields.
    names = [name for name in schema.names if name in description.schema or not name.lstrip("_").startswith("shape_")]
    return description if sorted(names) == sorted(description.schema) else None
