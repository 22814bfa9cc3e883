"""The arguments of `Dataset.pack`, checked against the view that is packed."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

from recordfmt.arguments import choice, integer
from recordfmt.dataset.plan.map import Map
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.properties import PackSettings, TokenValues
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.schema import Field, Schema
from recordfmt.schema.infer import Inference
from recordfmt.schema.numbers import to_numbers, to_shape
from recordfmt.schema.refusal import Refusal

POSITION_IDS, SEGMENT_IDS = "position_ids", "segment_ids"
_LABELS = "labels"  # the field that holds tokens too, by the convention of Hugging Face's models
_LONGEST_ROW = 1 << 24
_SAMPLED_DOCUMENTS = 16


def checked_settings(
    fields: str | Iterable[str], length: int, method: str, separator: TokenValues | None, pad: TokenValues, long: str
) -> PackSettings:
    """Return the arguments of `Dataset.pack`, with a separator and a padding value for each field."""
    names = tuple(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else (fields,)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ArgumentTypeError(f"pack needs a field's name or a list of distinct names, not {reprlib.repr(fields)}")
    for name in {POSITION_IDS, SEGMENT_IDS}.intersection(names):
        raise SchemaError(f"pack makes the field {name!r} itself; leave it out, or rename it", field=name)
    if integer("length", length, 1) > _LONGEST_ROW:
        raise ArgumentError(f"length must be at most {_LONGEST_ROW:,}, not {length:,}")
    choice("method", method, ("concat", "best_fit"))
    choice("long", long, ("split", "cut", "error"))
    pads = _for_each_field("pad", pad if isinstance(pad, Mapping) else dict.fromkeys(names, pad), names, {})
    if separator is not None and not isinstance(separator, Mapping):
        separator = {name: separator for name in names if name in (names[0], _LABELS)}
    separators = None if separator is None else _for_each_field("separator", separator, names, pads)
    return PackSettings(names, int(length), method, separators, pads, long)


def _for_each_field(
    argument: str, given: Mapping[str, float], names: tuple[str, ...], defaults: Mapping[str, float]
) -> dict[str, float]:
    for name in given:
        if name not in names:
            raise SchemaError(f"{argument} names {name!r}, which is not among the packed fields {names}", field=name)
    return {name: given.get(name, defaults.get(name, 0)) for name in names}


def token_value(argument: str, field: Field, value: float) -> NDArray[Any]:
    """Return a separator or a padding value in a field's dtype, which must be able to hold it."""
    try:
        return to_shape(to_numbers(value, field.dtype), (), value)
    except Refusal as refusal:
        raise SchemaError(
            f"field {field.name!r} of type {field} cannot hold its {argument}: {refusal}; give each field its own, as "
            f"in {argument}={{{field.name!r}: 0}}, or store a type that can",
            field=field.name,
        ) from None


def documents_of(node: Node, settings: PackSettings) -> Node:
    """Return the node with only the packed fields, and with a schema, after checking that those can be packed."""
    if node.properties.packs or node.properties.windows:
        raise ArgumentError("pack needs a view of stored rows, and not of packs or windows; write those first")
    node = node.project(settings.fields)
    if node.properties.schema is None:
        node = Map(node, dict, "map", _schema_of_results(node, settings.fields))
    for field in node.properties.schema or ():
        if not field.is_numeric or not field.shape or min(field.shape[1:], default=1) < 1:
            advice = "; tokenise the text first, with rf.add_fields or rf.write" if field.type == "string" else ""
            raise SchemaError(
                f"field {field.name!r} of type {field} cannot be packed: that takes an array whose first axis, and no "
                f"other, may vary, such as 'uint16[-1]'{advice}",
                field=field.name,
            )
    return node


def _schema_of_results(node: Node, names: tuple[str, ...]) -> Schema:
    """Return the types of a map that was given no schema: the stored ones, or else those of its first results."""
    stored = node.properties.catalogs[0].catalog.schema
    fields = {name: stored[name] for name in names if name in stored.positions}
    if len(fields) < len(names):
        inference = Inference()
        for record in map(node.record, range(min(node.properties.length, _SAMPLED_DOCUMENTS))):
            inference.see({name: record[name] for name in names if name not in fields})
        for field in inference.schema():
            fields[field.name] = Field(field.name, field.type, field.shape and (-1, *field.shape[1:]), nullable=True)
    return Schema(fields[name] for name in names)
