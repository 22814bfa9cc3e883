"""The arguments of `map`, `random_map` and `map_batches`, and the node that each call makes."""

from collections.abc import Callable, Mapping

from recordfmt.dataset.plan.map import Map
from recordfmt.dataset.plan.map_batches import InstanceOf, MapBatches
from recordfmt.dataset.plan.map_chain import folded
from recordfmt.dataset.plan.map_update import update_fields
from recordfmt.dataset.plan.node import Node
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.schema import Schema
from recordfmt.schema.refusal import describe


def mapped(
    node: Node,
    function: Callable[..., object],
    method: str,
    schema: Mapping[str, str] | None,
    update: Mapping[str, str] | None,
) -> Node:
    """Return the node for the method of `Dataset` with this name, after checking its arguments."""
    if not callable(function):
        raise ArgumentTypeError(f"{method} needs a function, not {describe(function)}")
    node, takes_batches = folded(node), method == "map_batches"
    if takes_batches and isinstance(function, type) and "__call__" in dir(function):
        function = InstanceOf(function)
    if update is None:
        declared = None if schema is None else Schema.parse(schema)
        return (MapBatches if takes_batches else Map)(node, function, method, declared)
    if schema is not None:
        raise ArgumentError(f"{method} takes either schema, for all fields, or update, for some of them")
    return update_fields(node, function, method, update)
