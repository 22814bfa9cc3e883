"""Compare a joined table with the stored values, so that an update writes only what differs."""

from typing import NamedTuple

import numpy as np

from recordfmt.convert.join.matching import Join
from recordfmt.dataset.dataset import Dataset, catalog_of, plan_of
from recordfmt.edit.comparing import differing_rows


class Changes(NamedTuple):
    """The part of a join that would change the dataset.

    Attributes:
        view: The rows in which the table has another value.
        values: The table's values for those rows, of the fields in `counts`.
        counts: The number of rows in which each field differs, for the fields that differ in any.
    """

    view: Dataset
    values: Dataset
    counts: dict[str, int]


def find_changes(join: Join) -> Changes:
    """Return the rows and fields in which a table differs from the dataset that it is to update."""
    old, new = catalog_of(join.dataset), catalog_of(join.values)
    new_rows = plan_of(join.values).stored_rows(np.arange(len(join.rows)))
    is_changed, counts = np.zeros(len(join.rows), bool), {}
    for field in join.fields:
        differs = differing_rows(old, field, join.rows, new, field, new_rows)
        is_changed |= differs
        if count := int(differs.sum()):
            counts[field.name] = count
    values = join.values.select(counts) if counts else join.values
    return Changes(join.dataset.subset(join.rows[is_changed]), values.subset(is_changed), counts)
