"""`FileWriter`, MindRecord's way to write."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Self

from recordfmt.arguments import flag, integer
from recordfmt.errors import ArgumentError, ArgumentTypeError, ExistsError
from recordfmt.format.index import Index, can_index, choose_index
from recordfmt.mindrecord.names import METADATA_KEY, dataset_of
from recordfmt.mindrecord.originals import refuse_original
from recordfmt.mindrecord.status import SUCCESS, MSRStatus
from recordfmt.schema import Schema
from recordfmt.storage import LocalPath, resolve_path
from recordfmt.table.opening import open_snapshot
from recordfmt.writer.writer import Writer


class FileWriter:
    """A writer of one dataset. Readers see nothing, and nothing is overwritten, before `commit`.

    A method that fails raises an error. Those that return `SUCCESS` do so for scripts that check for it.

    Args:
        file_name: The dataset's folder.
        shard_num: How many numbered names, such as `data0` and `data1`, open the dataset. It does not affect the files.
        overwrite: Whether to replace an existing dataset.
    """

    def __init__(self, file_name: LocalPath, shard_num: int = 1, overwrite: bool = False) -> None:
        self._path, self._mode = resolve_path(file_name), "overwrite" if flag("overwrite", overwrite) else "create"
        self._metadata: dict[str, object] = {"shard_num": integer("shard_num", shard_num, 1)}
        # A file left from a run with MindSpore would be opened instead of the dataset that is written here.
        refuse_original(self._path)
        if shard_num > 1:
            first_number = "0" * len(str(shard_num - 1))  # MindRecord pads all numbers to the width of the last
            refuse_original(self._path.parent / f"{self._path.name}{first_number}")
        self._schema: Schema | None = None
        self._index: Index | None = None
        self._writer: Writer | None = None
        self._left_out: set[str] = set()

    @classmethod
    def open_for_append(cls, file_name: LocalPath) -> Self:
        """Return a writer that adds rows to a dataset, with its schema and index.

        Args:
            file_name: The dataset's folder, or one of its numbered names.
        """
        writer = cls(dataset_of(file_name))
        writer._schema = open_snapshot(writer._path).manifest.schema
        writer._writer = Writer(writer._path, mode="append", resume=False)
        return writer

    def add_schema(self, content: Mapping[str, object], desc: str | None = None) -> None:
        """Set the schema. Call this once, before anything else.

        Args:
            content: Each field's name and type, such as `{"tokens": {"type": "int64", "shape": [-1]}}`.
            desc: A description, which is kept in the dataset's metadata.
        """
        if self._schema is not None:
            raise ArgumentError("the schema is set already")
        self._schema = Schema.parse(content)
        self._metadata["desc"] = desc

    def add_index(self, index_fields: Iterable[str]) -> MSRStatus:
        """Index some fields, before the first row. Without a call, every scalar and string field is indexed.

        Args:
            index_fields: The fields' names. They are added to those of earlier calls.
        """
        if self._writer is not None:
            raise ArgumentError("add_index must come before the first row; `recordfmt reindex --index` can come later")
        schema = self._require_schema()
        added = choose_index(schema, index_fields)
        self._index = choose_index(schema, [*(self._index or ()), *added])
        return SUCCESS

    def set_header_size(self, header_size: int) -> MSRStatus:
        """Do nothing, as a header takes the room that it needs.

        Args:
            header_size: Any positive integer.
        """
        integer("header_size", header_size, 1)
        return SUCCESS

    def set_page_size(self, page_size: int) -> MSRStatus:
        """Do nothing, as there are no pages for a record to outgrow.

        Args:
            page_size: Any positive integer.
        """
        integer("page_size", page_size, 1)
        return SUCCESS

    def write_raw_data(self, raw_data: Iterable[Mapping[str, object]], parallel_writer: bool = False) -> MSRStatus:
        """Write some rows. One that does not fit raises `rf.SchemaError`, and those before it stay written.

        Args:
            raw_data: The rows, each a dict. Keys that are not in the schema are left out, with a warning.
            parallel_writer: Has no effect.
        """
        if isinstance(raw_data, Mapping) or not isinstance(raw_data, Iterable):
            raise ArgumentTypeError(f"write_raw_data needs a list of rows, not {type(raw_data).__name__}")
        writer, known = self._open_writer(), self._require_schema().positions
        for row in raw_data:
            if isinstance(row, Mapping) and (others := row.keys() - known):
                if new := others - self._left_out:
                    self._left_out |= new
                    warnings.warn(f"{sorted(map(str, new))} are not in the schema, and not written", stacklevel=2)
                row = {name: value for name, value in row.items() if name in known}
            writer.write(row)
        return SUCCESS

    def commit(self) -> MSRStatus:
        """Publish the rows."""
        self._open_writer().close()
        return SUCCESS

    def _require_schema(self) -> Schema:
        if self._schema is None:
            raise ArgumentError("call add_schema first")
        return self._schema

    def _open_writer(self) -> Writer:
        """Return the underlying `Writer`. It is made at the first need, when the schema and index are final."""
        if self._writer is None:
            schema = self._require_schema()
            default_index = [
                field.name for field in schema if can_index(field) and field.shape is None and field.type != "bytes"
            ]
            index, metadata = self._index or default_index, {METADATA_KEY: self._metadata}
            # A script for MindRecord always writes from its first row, so it has no use for checkpoints.
            try:
                self._writer = Writer(
                    self._path, schema.spelling(), index, metadata=metadata, mode=self._mode, resume=False
                )
            except ExistsError:
                raise ExistsError(
                    f"{self._path} already holds a dataset. It is a folder, so removing MindRecord's files and their "
                    ".db files leaves it in place; to replace it, write FileWriter(file_name, shard_num, "
                    "overwrite=True), and to add to it, FileWriter.open_for_append(file_name)"
                ) from None
        return self._writer
