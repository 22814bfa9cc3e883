"""Read the columns in which Hugging Face keeps images, audio and other files, each a struct of `bytes` and `path`."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recordfmt.arrow.nesting import LeafPath, holds_files, is_list, map_leaves, with_items
from recordfmt.convert.common.listed_files import ListedFiles
from recordfmt.convert.source import BadInput

_MEMBERS = {"bytes", "path"}


class NamedFiles:
    """The files that one column of one table names by path.

    Args:
        column: The column's name.
        folders: The source's folders from which a path may start.
        given: The folder that `--files` gives for the column.
    """

    def __init__(self, column: str, folders: list[Path], given: Path | None) -> None:
        self._column = column
        self._files = ListedFiles([given, *folders] if given else folders)
        self._moved = None if given is None else (f"/{given.resolve().name}/", ListedFiles([given]))

    def find(self, name: str) -> Path | None:
        """Return the file at a path. If the given folder has been moved, the path counts from that folder's name."""
        if (found := self._files.find(name)) or self._moved is None:
            return found
        folder_name, files = self._moved
        rest = "/" + name.replace("\\", "/")
        while not found and folder_name in rest:
            rest = "/" + rest.partition(folder_name)[2]
            found = files.find(rest[1:])
        return found

    def read(self, name: str) -> bytes:
        """Return the bytes of the file at a path, or raise a `BadInput` that says why not."""
        if (file := self.find(name)) is None:
            raise BadInput(self.why_missing(name))
        return self._files.read(str(file))

    def why_missing(self, name: str) -> str:
        """Return the words for a path that leads to no file, with the ways on."""
        return (
            f"field {self._column!r} has a path in place of its file: {self._files.why_missing(name)}; "
            f"--files {self._column}=FOLDER says where the files are, and --drop {self._column} leaves them out"
        )


class FileColumn:
    """A column of files, or of values that have files somewhere inside.

    Where it is split, it gives two fields: one of the files' bytes, and one of their paths.

    Args:
        name: The column's name.
        path_name: The name of the field of paths, or None if the column is to stay whole.

    Attributes:
        has_paths: Whether any file so far had a path.
        has_only_path: Whether any had no bytes, and so must be read from its path.
        refusal: Why the first path led to no file, as long as no file at all has been found.
    """

    def __init__(self, name: str, path_name: str | None) -> None:
        self.name, self.path_name = name, path_name
        self.has_paths = self.has_only_path = False
        self.refusal: str | None = None
        self._has_a_file = False

    def field_columns(self, column: pa.Array) -> dict[str, pa.Array]:
        """Return a batch as its fields will hold it, but with empty bytes for each file that is yet to be read."""
        if self.path_name is None or not holds_files(column.type):
            return {self.name: column}
        contents, paths = _members(column.flatten() if is_list(column.type) else column)
        is_absent = pc.and_(contents.is_null(), paths.is_null())
        contents = pc.if_else(is_absent, None, pa.scalar(b""))
        if is_list(column.type):
            contents, paths = with_items(column, contents), with_items(column, paths)
        return {self.name: contents, self.path_name: paths}

    def add_values(self, column: pa.Array, table: Path, files: NamedFiles) -> list[Path]:
        """Take one more batch into account, and return the files that it has only by their paths."""
        found: list[Path] = []
        for contents, paths in _files_inside(column):
            lone_paths = [paths[row].as_py() for row in _rows_with_only_a_path(contents, paths)]
            self.has_paths |= paths.null_count < len(paths)
            self.has_only_path |= bool(lone_paths)
            found += filter(None, map(files.find, lone_paths))
            if self._has_a_file or contents.null_count < len(contents) or found:
                self._has_a_file, self.refusal = True, None
            elif lone_paths and self.refusal is None:
                self.refusal = f"{table}: {files.why_missing(lone_paths[0])}"
        return found

    def finish(self, fields: Collection[str], files: NamedFiles, record: dict[str, Any]) -> None:
        """Replace the column's value in a record with its fields' values, and read the files that it only names."""
        value = record[self.name]
        if self.name in fields and self.has_only_path:
            record[self.name] = value = _with_bytes(value, files)
        if self.path_name is not None:
            record[self.name] = member_of_files(value, "bytes")
            if self.path_name in fields:
                record[self.path_name] = member_of_files(value, "path")
        if self.name not in fields:
            del record[self.name]


def has_lone_paths(column: pa.Array) -> bool:
    """Return whether some file in a column has only its path."""
    return any(_rows_with_only_a_path(contents, paths) for contents, paths in _files_inside(column))


def _members(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    members = dict(zip((member.name for member in cells.type), cells.flatten(), strict=True))
    return members["bytes"], members["path"]


def _files_inside(column: pa.Array) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield the bytes and the paths of the files at each place in a column."""
    leaves: dict[LeafPath, pa.Array] = {}
    map_leaves(column, leaves.setdefault)
    for path, contents in leaves.items():
        paths = leaves.get((*path[:-1], "path"))
        if path[-1:] == ("bytes",) and paths is not None and len(paths) == len(contents):
            yield contents, paths


def _rows_with_only_a_path(contents: pa.Array, paths: pa.Array) -> list[int]:
    rows: list[int] = pc.indices_nonzero(pc.and_(contents.is_null(), paths.is_valid())).to_pylist()
    return rows


def _with_bytes(value: Any, files: NamedFiles) -> Any:
    """Return a value in which every file that had only a path has its bytes."""
    if isinstance(value, list):
        return [_with_bytes(item, files) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == _MEMBERS and value["bytes"] is None and isinstance(value["path"], str):
        return value | {"bytes": files.read(value["path"])}
    return {key: _with_bytes(member, files) for key, member in value.items()}


def member_of_files(value: Any, key: str) -> Any:
    """Return the bytes or the path of a file, or of each in a list. Some shards may have bare bytes for a file."""
    if isinstance(value, list):
        return [member_of_files(item, key) for item in value]
    if isinstance(value, dict):
        return value.get(key)
    return value if key == "bytes" else None
