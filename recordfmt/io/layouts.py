"""The different layouts among a catalog's record files."""

from typing import NamedTuple

import numpy as np

from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.table.catalog import Catalog


class Layout(NamedTuple):
    """The fields of some record files, and what they are in the dataset."""

    schema: Schema  # with the names that the files use
    positions: tuple[int, ...]  # of each field in the dataset's schema, or -1 if it was dropped


def find_layouts(catalog: Catalog) -> tuple[list[Layout], Integers]:
    """Return the distinct layouts, and the number among those of each record file's."""
    if not catalog.is_edited:
        return [Layout(catalog.schema, tuple(range(len(catalog.schema))))], np.zeros(len(catalog), np.int64)
    layouts: dict[Layout, int] = {}
    known: dict[tuple[int, int], int] = {}  # by the objects' identities, as hashing each file's fields would be slow
    numbers = []
    for file in catalog.files():
        key = id(file.snapshot), id(file.entry.layout)
        if key not in known:
            known[key] = layouts.setdefault(Layout(file.layout.schema, file.positions()), len(layouts))
        numbers.append(known[key])
    return list(layouts), np.array(numbers, np.int64)
