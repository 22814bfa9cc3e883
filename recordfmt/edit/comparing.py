"""Finding the rows, and the keys of the metadata, that have another value in one version than in another."""

import dataclasses
import itertools
import json
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.rows import chunks
from recordfmt.edit.stored_values import StoredValues
from recordfmt.edit.values import rows_at_once
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.schema import Field, Schema
from recordfmt.table.routes import find_routes


def differing_keys(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """Return the keys that only one version's metadata has, or that have other values. True, 1 and 1.0 all differ."""
    before, after = ({key: json.dumps(value, sort_keys=True) for key, value in one.items()} for one in (old, new))
    return [key for key in before | after if before.get(key) != after.get(key)]


def differing_rows(
    old: OpenCatalog, old_field: Field, old_rows: Integers, new: OpenCatalog, new_field: Field, new_rows: Integers
) -> NDArray[np.bool_]:
    """Return, for each pair of stored rows, whether a field of one type differs between them in any bit.

    A value that comes from the same record of the same file on both sides is not read.
    """
    file_codes: dict[tuple[str, int], int] = {}
    before, after = _Side(old, old_field, file_codes), _Side(new, new_field, file_codes)
    differs = np.zeros(len(old_rows), bool)
    for places in chunks(len(old_rows)):
        moved = places[(before.sources(old_rows[places]) != after.sources(new_rows[places])).any(axis=0)]
        step = rows_at_once(before.values.row_bytes(old_rows[moved]) + after.values.row_bytes(new_rows[moved]))
        for start in range(0, len(moved), step):
            some = moved[start : start + step]
            differs[some] = _differing_records(*before.records(old_rows[some]), *after.records(new_rows[some]))
    return differs


class _Side:
    """One field in one of the two versions. `file_codes` numbers the files of both, by their ids."""

    def __init__(self, opened: OpenCatalog, field: Field, file_codes: dict[tuple[str, int], int]) -> None:
        self._catalog, position = opened.catalog, opened.catalog.schema.positions[field.name]
        self._routes = find_routes(self._catalog, [position])
        self._schema = Schema([dataclasses.replace(field, nullable=True)])  # so that both sides encode alike
        self.values = StoredValues(opened, self._schema)
        codes = []
        for file in self._catalog.files():
            own = file.positions()
            key = file.entry.id, own.index(position) if position in own else NOWHERE
            codes.append(file_codes.setdefault(key, len(file_codes)))
        self._codes = np.array([*codes, NOWHERE], np.int64)  # the last is for a null that no file holds

    def sources(self, rows: Integers) -> Integers:
        """Return two rows of numbers: the code of the file that holds each row's value, and the record within it."""
        records = self._routes.last_records(rows)
        files = self._catalog.files_of(records)
        return np.stack([self._codes[files], np.where(files < 0, 0, records - self._catalog.record_starts[files])])

    def records(self, rows: Integers) -> tuple[Bytes, Integers]:
        """Return the rows' values as records, end to end, and the bounds between those."""
        buffer, starts = self.values.records(self._schema, rows)
        return buffer, np.append(starts, len(buffer))


def _differing_records(old: Bytes, old_bounds: Integers, new: Bytes, new_bounds: Integers) -> NDArray[np.bool_]:
    if np.array_equal(old_bounds, new_bounds):
        return np.asarray(np.logical_or.reduceat(old != new, old_bounds[:-1]))
    old_data, new_data = old.tobytes(), new.tobytes()
    pairs = zip(itertools.pairwise(old_bounds.tolist()), itertools.pairwise(new_bounds.tolist()), strict=True)
    return np.array([old_data[slice(*before)] != new_data[slice(*after)] for before, after in pairs], bool)
