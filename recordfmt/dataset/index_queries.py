"""What the indexes know about a plan's rows: each row's value or length of a field.

Each catalog is asked by itself, so the datasets of a list need to agree only in the field that is asked about.
"""

import collections
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.errors import SchemaError
from recordfmt.format.key_paths import field_or_path, path_named
from recordfmt.index import columns
from recordfmt.index.columns import Labels
from recordfmt.index.measures import split_measure
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field

if TYPE_CHECKING:
    from recordfmt.dataset.probe import Aspect

_PROBED_VALUES = 1024


def is_path(node: Node, name: str) -> bool:
    """Return whether a name stands for a path into a `msgpack` field, in any of the node's datasets."""
    return any(path_named(one.catalog.schema, name) for one in node.properties.catalogs)


def measure_in(node: Node, name: str) -> tuple[str | None, str]:
    """Return the function and the field in a name such as "seconds(audio)", or else None and the name."""
    return split_measure(node.properties.catalogs[0].catalog.schema, name)


def stored_field(node: Node, name: str) -> Field:
    """Return a field as it is stored, whether or not the node still has it."""
    first, *others = (one.catalog.schema[name] for one in node.properties.catalogs)
    for other in others:
        if (other.type, other.shape) != (first.type, first.shape):
            raise SchemaError(
                f"the schemas differ: field {name!r} is stored as {first} in one dataset and as {other} in another",
                field=name,
            )
    return first


def labels(node: Node, name: str) -> Labels:
    """Return each row's value of an indexed field, a path or a measure or, for a list, each of its distinct items."""
    parts = [(places, columns.labels(one.indexes, name, rows)) for one, places, rows in _by_catalog(node, name)]
    found = parts[0][1] if len(parts) == 1 else _merged_labels(parts)
    if node.properties.is_mapped:  # one row of each value shows a map that merges just two classes
        first_of_each = np.unique(found.codes, return_index=True)[1][:_PROBED_VALUES]
        warn_if_replaced(node, name, "value", found.owners[first_of_each])
    return found


def groups(node: Node, name: str) -> Labels:
    """As `labels`, for a field or path that must have exactly one value for each row."""
    if not is_path(node, name) and not measure_in(node, name)[0] and stored_field(node, name).shape is not None:
        raise SchemaError(f"field {name!r} is a list, where each row needs one value", field=name)
    found = labels(node, name)
    if is_path(node, name) and not np.array_equal(found.owners, np.arange(node.properties.length)):
        raise SchemaError(f"the path {name!r} has lists, where each row needs one value", field=name)
    return found


def _by_catalog(node: Node, name: str) -> Iterator[tuple[OpenCatalog, Integers, Integers]]:
    """Yield each catalog with the node's rows that come from it, and the stored rows that hold their field `name`."""
    catalogs, rows = node.properties.catalogs, np.arange(node.properties.length)
    name = measure_in(node, name)[1]
    stored = node.stored_rows(rows, name)
    if len(catalogs) == 1:
        yield catalogs[0], rows, stored
        return
    if not is_path(node, name):
        stored_field(node, name)
    starts = np.cumsum([0, *(one.catalog.rows for one in catalogs)])
    scans = np.searchsorted(starts, stored, side="right") - 1
    scans_of = collections.defaultdict(list)  # several members of a list may be views of one catalog
    for number, catalog in enumerate(catalogs):
        scans_of[catalog].append(number)
    for catalog, numbers in scans_of.items():
        places = np.flatnonzero(np.isin(scans, numbers))
        yield catalog, places, stored[places] - starts[scans[places]]


def _merged_labels(parts: list[tuple[Integers, Labels]]) -> Labels:
    """Return the labels of all rows, from each catalog's labels and the rows that those are for."""
    own_values = [[math.nan if value != value else value for value in part.values] for _, part in parts]
    values = sorted({value for own in own_values for value in own}, key=columns.label_order)
    code_of = {value: code for code, value in enumerate(values)}
    codes, owners = [], []
    for (places, part), own in zip(parts, own_values, strict=True):
        codes.append(np.array([code_of[value] for value in own], np.int64)[part.codes])
        owners.append(places[part.owners])
    order = np.argsort(np.concatenate(owners), kind="stable")
    return Labels(values, np.concatenate(codes)[order], np.concatenate(owners)[order])


def warn_if_replaced(node: Node, name: str, aspect: "Aspect", telling_rows: Integers) -> None:
    """Warn if a mapped node changes a stored field or path. `telling_rows` are those that would best show it."""
    from recordfmt.dataset.probe import is_changed

    function, name = measure_in(node, name)
    aspect = "length" if function else aspect
    if name in node.properties.transforms:  # a map is given other values than the stored ones, so nothing would show
        return
    if is_changed(node, field_or_path(node.properties.catalogs[0].catalog.schema, name), aspect, telling_rows):
        warn_caller(
            f"a map changes the {aspect} of field {name!r}, but queries and samplers see only the stored {aspect}; to "
            "use the new one, write the mapped view and open that; if the stored one is meant, ask before the map"
        )
