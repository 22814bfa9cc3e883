"""FileWriter."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

from recordfmt.arguments import flag, integer
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.format.index import can_index, choose_index
from recordfmt.mindrecord.names import METADATA_KEY, dataset_of
from recordfmt.mindrecord.originals import refuse_original
from recordfmt.schema import Schema
from recordfmt.storage import LocalPath, resolve_path
from recordfmt.table.opening import open_snapshot
from recordfmt.writer.writer import Writer


class FileWriter:
    """Writes the dataset folder `file_name`. Nothing shows, and nothing is overwritten, before `commit`."""

    def __init__(self, file_name: LocalPath, shard_num: int = 1, overwrite: bool = False) -> None:
        self._path, self._mode = resolve_path(file_name), "overwrite" if flag("overwrite", overwrite) else "create"
        self._about: dict[str, Any] = {"shard_num": integer("shard_num", shard_num, 1)}
        # Left from a run with MindSpore, these would be opened in the place of what is written now.
        for name in (self._path.name, f"{self._path.name}{0:0{len(str(shard_num - 1))}}")[: 1 + (shard_num > 1)]:
            refuse_original(self._path.parent / name)
        self._schema: Schema | None = None
        self._index: tuple[str, ...] | None = None
        self._writer: Writer | None = None
        self._left_out: set[str] = set()

    @classmethod
    def open_for_append(cls, file_name: LocalPath) -> Self:
        """A writer that adds rows to a dataset, with its schema and index."""
        writer = cls(dataset_of(file_name))
        writer._schema = open_snapshot(writer._path).manifest.schema
        writer._writer = Writer(writer._path, mode="append", resume=False)
        return writer

    def add_schema(self, content: Mapping[str, Any], desc: str | None = None) -> None:
        """`desc` is kept in the dataset's metadata."""
        if self._schema is not None:
            raise ArgumentError("the schema is set already")
        self._schema = Schema.parse(content)
        self._about["desc"] = desc

    def add_index(self, index_fields: Iterable[str]) -> None:
        """Without this, every scalar and string field is indexed."""
        if self._writer is not None:
            raise ArgumentError("add_index must come before the first row; `recordfmt reindex --index` can come later")
        self._index = choose_index(
            self._known_schema(), [*(self._index or ()), *choose_index(self._known_schema(), index_fields)]
        )

    def set_header_size(self, header_size: int) -> None:
        """Does nothing, as a header takes the room that it needs."""
        integer("header_size", header_size, 1)

    def set_page_size(self, page_size: int) -> None:
        """Does nothing, as there are no pages for a record to outgrow."""
        integer("page_size", page_size, 1)

    def write_raw_data(self, raw_data: Iterable[Mapping[str, Any]], parallel_writer: bool = False) -> None:
        """A row that does not fit raises `rf.SchemaError`, and those before it stay written."""
        if isinstance(raw_data, Mapping) or not isinstance(raw_data, Iterable):
            raise ArgumentTypeError(f"write_raw_data needs a list of rows, not {type(raw_data).__name__}")
        writer, known = self._started(), self._known_schema().positions
        for row in raw_data:
            if isinstance(row, Mapping) and (others := row.keys() - known):
                if new := others - self._left_out:
                    self._left_out |= new
                    warnings.warn(f"{sorted(map(str, new))} are not in the schema, and not written", stacklevel=2)
                row = {name: value for name, value in row.items() if name in known}
            writer.write(row)

    def commit(self) -> None:
        """Publish the rows."""
        self._started().close()

    def _known_schema(self) -> Schema:
        if self._schema is None:
            raise ArgumentError("call add_schema first")
        return self._schema

    def _started(self) -> Writer:
        if self._writer is None:
            schema = self._known_schema()
            usual = [
                field.name for field in schema if can_index(field) and field.shape is None and field.type != "bytes"
            ]
            options: dict[str, Any] = {"metadata": {METADATA_KEY: self._about}, "mode": self._mode}
            # A script for MindRecord always writes from its first row, so it has no use for checkpoints.
            self._writer = Writer(self._path, schema.spelling(), self._index or usual, resume=False, **options)
        return self._writer
