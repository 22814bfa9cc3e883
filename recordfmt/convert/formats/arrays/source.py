"""Join NumPy arrays into records. Each array is a field, with its rows along the first axis."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.binary_files import CHUNK_BYTES, first_bytes
from recordfmt.convert.formats.arrays.array_file import ArrayFile, open_npz
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.splits import SPLIT_NAMES
from recordfmt.convert.source import BadInput, Item, Part, Source, SourceOptions

_SPLIT = "|".join(SPLIT_NAMES)
_NAME_WITH_SPLIT = re.compile(rf"({_SPLIT})[-_](.+)|(.+)[-_]({_SPLIT})", re.IGNORECASE)  # train_x or x_train


class _Table(NamedTuple):
    """Arrays that are the fields of the same rows: those of an .npz file or a folder, or of one split of those."""

    path: Path
    split: str | None
    arrays: list[ArrayFile]

    def __str__(self) -> str:
        return f"{self.path}, split {self.split}" if self.split else str(self.path)

    def schema(self) -> dict[str, str]:
        """Return the type of each field, having checked that the arrays make a table."""
        if not self.arrays:
            raise BadInput(f"{self}: no arrays are there")
        if len({array.rows for array in self.arrays}) > 1:
            lengths = ", ".join(f"{array.name} has {array.rows:,}" for array in self.arrays)
            raise BadInput(f"{self}: the arrays are fields, so they need the same number of rows, but {lengths}")
        schema = {}
        for array in self.arrays:
            for part, spelling in array.types.items():
                # The parts of a lone structured array need no prefix to tell them from those of others.
                name = ".".join(part if part and len(self.arrays) == 1 else (array.name, *part))
                if name in schema or (self.split and name == "split"):
                    raise BadInput(f"{array.place}: there is a field {name!r} already")
                schema[name] = spelling
        return schema


class ArraysSource(Source):
    """NumPy files. An .npz file is a table, as are the .npy files of one folder, and the tables follow each other."""

    name = "npy"
    description = ".npy or .npz"
    has_own_splits = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        files = layout.files
        tables = [table for path, arrays in _group_arrays(files).items() for table in _tables_by_split(path, arrays)]
        self._tables = [(table, table.schema()) for table in tables]
        first, schema = self._tables[0]
        for table, own in self._tables:
            # Two tables may differ in a field's type if the user has chosen one for it.
            if own.keys() != schema.keys() or {**own, **options.types} != {**schema, **options.types}:
                raise BadInput(f"{table} has the fields {own}, but {first} has {schema}")
        self.schema = options.override(schema)
        self.total = sum(table.arrays[0].rows for table in tables)
        decided = {part.path: part.split for part in layout.parts}
        self.parts = [Part(one.path, one.split or decided[one.arrays[0].path], member=one.split) for one in tables]

    @staticmethod
    def reads(file: Path) -> bool:
        return _is_numpy_file(file)

    def read(self, part: Part) -> Iterator[Item]:
        table, schema = self._tables[self.parts.index(part)]
        files = " and ".join(dict.fromkeys(str(array.path) for array in table.arrays))
        streams = [array.values(CHUNK_BYTES // len(table.arrays)) for array in table.arrays]
        for row, values_by_array in enumerate(zip(*streams, strict=True)):
            values = [value for own in values_by_array for value in own]
            yield Item.ready(f"{files}, row {row}", dict(zip(schema, values, strict=True)))


def _is_numpy_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or first_bytes(path, 6) == b"\x93NUMPY"


def _group_arrays(files: list[Path]) -> dict[Path, list[ArrayFile]]:
    """Open the arrays in these files, and group them by their .npz file or, for .npy files, by their folder."""
    groups: dict[Path, list[ArrayFile]] = {}
    for path in files:
        if first_bytes(path, 2) == b"PK":  # a zip archive
            with open_npz(path, path) as archive:
                groups[path] = [ArrayFile(path, member) for member in archive.infolist()]
        else:
            groups.setdefault(path.parent, []).append(ArrayFile(path))
    return groups


def _tables_by_split(path: Path, arrays: list[ArrayFile]) -> list[_Table]:
    """Return a table for each split if the arrays are named like x_train and x_test, and otherwise one table.

    That needs a split in every array's name, and the same fields in every split. The arrays are then renamed to their
    fields, here x.
    """
    splits: dict[str, dict[str, ArrayFile]] = {}
    for array in arrays:
        if match := _NAME_WITH_SPLIT.fullmatch(array.name):
            split, field = match[1] or match[4], match[2] or match[3]
            splits.setdefault(split.lower(), {})[field] = array
    field_sets = {frozenset(by_field) for by_field in splits.values()}
    if len(splits) < 2 or len(field_sets) > 1 or sum(map(len, splits.values())) < len(arrays):
        return [_Table(path, None, arrays)]
    for by_field in splits.values():
        for field, array in by_field.items():
            array.name = field
    return [_Table(path, split, list(splits[split].values())) for split in SPLIT_NAMES if split in splits]
