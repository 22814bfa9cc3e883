"""A view as a JSON value, and the view that such a value describes: the datasets, and the calls that pick their rows.

Maps and selected fields are left out, as they are of a node's identity. Users keep descriptions in checkpoints, so
their form must stay readable.

    {"open": [{"path": "/data/web", "version": 3}], "views": [{"view": "shuffle", "seed": 0, "epoch": 0}]}
    {"list": [<description>, <description>], "views": []}
"""

import math
import pickle
import reprlib
from collections.abc import Callable, Iterator, Mapping, Set
from functools import partial
from typing import Any

import numpy as np

from recordfmt.dataset import lookup, picking, sorting, split
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.opening import dataset_of
from recordfmt.dataset.packing.sizes import measured_fields
from recordfmt.dataset.plan.concat import Concat
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pack import Pack
from recordfmt.dataset.plan.pick import Pick
from recordfmt.dataset.plan.window import Window
from recordfmt.errors import ArgumentError
from recordfmt.table.catalog import ROW_ID
from recordfmt.table.snapshot import Snapshot

Description = dict[str, Any]
MOST_ITEMS = 100_000  # in a list of rows, weights or values, since every checkpoint gets a copy


class NotDescribableError(ArgumentError):
    """A view or a sampler that JSON cannot describe. The message names it."""


def plain(value: object) -> Any:
    """Return an argument of a view or a sampler as strict JSON, or raise NotDescribableError."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: plain(item) for key, item in value.items()}
    if not isinstance(value, list | tuple | range | Set | np.ndarray):
        raise NotDescribableError(f"the argument {reprlib.repr(value)}, which JSON cannot hold")
    if len(value) > MOST_ITEMS:
        raise NotDescribableError(f"a list of {len(value):,} items, where a description holds {MOST_ITEMS:,}")
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        return value.tolist()
    items = list(map(plain, value))
    return sorted(items, key=repr) if isinstance(value, Set) else items


def describe_view(node: Node) -> Description:
    """Return the description of a plan, or raise NotDescribableError."""
    if isinstance(node, Concat):
        return {"list": list(map(describe_view, node.children)), "views": []}
    if not node.children:
        return {"open": [{"path": str(one), "version": one.version} for one in node.properties.snapshots], "views": []}
    (child,) = node.children
    described = describe_view(child)
    described["views"] += (plain(call) for step in node.steps for call in _calls(step))
    return described


def make_view(described: Description, snapshots: Iterator[Snapshot]) -> Dataset:
    """Return a dataset with the rows that were described. `snapshots` has the versions to read, in their order."""
    if "list" in described:  # whose schemas need not agree, as the maps that made them agree are not here
        dataset = Dataset(Concat([plan_of(make_view(member, snapshots)) for member in described["list"]]))
    else:
        dataset = dataset_of([next(snapshots) for _ in described["open"]], "bytes", mmap=False)
    for call in described["views"]:
        arguments = dict(call)
        dataset = _VIEWS[arguments.pop("view")](dataset, **arguments)
    return dataset


def _calls(node: Node) -> Iterator[dict[str, object]]:
    """Yield the calls that made a node of its child. There are none if it has the same rows."""
    if isinstance(node, Pick):
        yield from _picks(node)
    elif isinstance(node, Window):
        yield {"view": "windows", **node.properties.windows[0]._asdict()}
    elif isinstance(node, Pack):
        _, length, method, separators, _, long = node.settings
        fields, is_separated = measured_fields(node.child, node.settings), separators is not None
        yield {
            "view": "pack",
            "fields": fields,
            "length": length,
            "method": method,
            "separated": is_separated,
            "long": long,
        }
    elif node.identity() != node.children[0].identity():
        raise NotDescribableError(f"a view of the kind {type(node).__name__}")


def _picks(node: Pick) -> Iterator[dict[str, object]]:
    """Yield a pick's calls. They are read off its `remakes`, which are partial calls of known functions."""
    if not node.remakes:
        raise NotDescribableError("a view that does not remember how its rows were picked")
    split_seed = None  # of the shuffle that the next part is taken from
    for remake in node.remakes:
        assert isinstance(remake, partial)
        match remake.func, remake.args:
            case picking.sliced, (key,):
                yield {"view": "slice", "start": key.start, "stop": key.stop, "step": key.step}
            case picking.listed, (rows,):
                yield {"view": "subset", "rows": rows}
            case picking.shuffled, (seed, epoch):
                yield {"view": "shuffle", "seed": seed, "epoch": epoch}
            case picking.partitioned, (count, number):
                yield {"view": "shard", "num_shards": count, "shard_id": number}
            case picking._matching_again, (condition,):
                sql, parameters, equals = pickle.loads(condition)  # this program's own copy of its arguments
                yield {"view": "where", "sql": sql, "params": parameters, "equals": equals}
            case lookup.looked_up, (keys,):
                yield {"view": "lookup", "keys": keys}
            case sorting.sorted_by, (by, descending):
                yield {"view": "sort", "by": by, "descending": descending}
            case picking.searched, (field, words):
                yield {"view": "search", "field": field, "words": words}
            case split._in_random_order, (seed,):
                split_seed = seed
            case split._part, (shares, part):
                yield {
                    "view": "split",
                    "part": part,
                    "fractions": shares,
                    "seed": split_seed or 0,
                    "shuffle": split_seed is not None,
                }
                split_seed = None
            case split._part_of_groups, (shares, seed, shuffle, by, part):
                yield {"view": "split", "part": part, "fractions": shares, "seed": seed, "shuffle": shuffle, "by": by}
            case _:
                raise NotDescribableError(f"a view that {remake.func.__name__} made")


def _windows(dataset: Dataset, size: int, stride: int, by: str | None) -> Dataset:
    """Return windows of a view, whose other fields may be ones that cannot be stacked."""
    return (dataset if plan_of(dataset).properties.packs else dataset.select(ROW_ID.name)).windows(size, stride, by)


def _pack(dataset: Dataset, fields: list[str], length: int, method: str, separated: bool, long: str) -> Dataset:
    return dataset.pack(fields, length, method, separator=0 if separated else None, long=long)


_VIEWS: dict[str, Callable[..., Dataset]] = {
    "slice": lambda dataset, start, stop, step: dataset[start:stop:step],
    "subset": Dataset.subset,
    "shuffle": Dataset.shuffle,
    "shard": Dataset.shard,
    "where": lambda dataset, sql, params, equals: Dataset(picking.matching(sql, params, equals, plan_of(dataset))),
    "lookup": lambda dataset, keys: dataset.lookup(**keys),
    "sort": Dataset.sort,
    "search": Dataset.search,
    "split": lambda dataset, part, **arguments: dataset.split(**arguments)[part],
    "windows": _windows,
    "pack": _pack,
}
