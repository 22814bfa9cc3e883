"""What a name in a query stands for in a plan's stored data, and the warning if a map has changed that."""

from typing import TYPE_CHECKING

from recordfmt.dataset.plan.node import Node
from recordfmt.errors import SchemaError
from recordfmt.format.key_paths import field_or_path, path_named
from recordfmt.index.measures import split_measure
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field

if TYPE_CHECKING:
    from recordfmt.dataset.probe import Aspect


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
