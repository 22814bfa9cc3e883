"""Finding the rows of a plan that meet the condition of `Dataset.where`.

Each catalog is asked by itself, so the datasets of a list need to agree only in the fields that are asked about.
"""

from collections.abc import Collection, Mapping

import numpy as np

from recordfmt.dataset.index_queries import warn_if_replaced
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.selectors import HeldRows, rising_rows
from recordfmt.format.index import index_names
from recordfmt.index.selection import Selection, select_rows

_PROBED_MATCHES = 4


def matching_rows(node: Node, sql: str | None, parameters: object, equals: Mapping[str, object]) -> HeldRows:
    """Return the node's rows that meet a condition, in rising order. `parameters` must not be an iterator."""
    catalogs = dict.fromkeys(node.properties.catalogs)
    selections = {one: select_rows(one.indexes, sql, parameters, equals) for one in catalogs}
    fields = tuple(sorted({name for one in selections.values() for name in one.fields}))
    rows = rising_rows(node.matching_rows(lambda catalog: selections[catalog].rows), fields)
    if node.properties.is_mapped:
        _warn_of_maps(node, selections.values(), rows)
    return rows


def _warn_of_maps(node: Node, selections: Collection[Selection], rows: HeldRows) -> None:
    """Warn of each field or path that a condition has read, and that the node's maps change."""
    first_matches = rows.many(np.arange(min(len(rows), _PROBED_MATCHES)))
    indexed = node.properties.snapshots[0].manifest.index  # of any other field, a condition can read only lengths
    paths = {path for one in selections for path in one.paths}
    for name in sorted(index_names(node.properties.catalogs[0].catalog.schema, paths)):
        warn_if_replaced(node, name, "value", first_matches)
    for name in sorted(set(rows.condition_fields) - {path.field for path in paths}):
        warn_if_replaced(node, name, "value" if name in indexed else "length", first_matches)
