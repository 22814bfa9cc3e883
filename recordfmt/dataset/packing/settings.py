"""The arguments of `Dataset.pack`, checked against the view that is packed."""

import numbers
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

from recordfmt.arguments import choice, integer
from recordfmt.dataset.plan.map import Map
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.properties import PackSettings, TokenValues
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.record import Record
from recordfmt.schema import Field, Schema
from recordfmt.schema.infer import Inference
from recordfmt.schema.numbers import to_numbers, to_shape
from recordfmt.schema.refusal import Refusal

POSITION_IDS, SEGMENT_IDS = "position_ids", "segment_ids"
# What fields hold, by the names that are usual for language models
_TOKENS = ("tokens", "input_ids")
_LABELS = "labels"  # which are tokens too
_MASK_ENDINGS = ("mask", "masks")  # as in attention_mask, loss_mask and assistant_masks
_LONGEST_ROW = 1 << 24
_SAMPLED_DOCUMENTS = 16


def checked_settings(
    fields: str | Iterable[str], length: int, method: str, separator: TokenValues | None, pad: TokenValues, long: str
) -> PackSettings:
    """Return the arguments of `Dataset.pack`, with a separator and a padding value for each field."""
    names = tuple(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else (fields,)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ArgumentTypeError(f"pack needs a field's name or a list of distinct names, not {reprlib.repr(fields)}")
    if isinstance(fields, set | frozenset):
        names = tuple(sorted(names))  # a set's own order differs between ranks
    if name := next((name for name in names if name in (POSITION_IDS, SEGMENT_IDS)), None):
        raise SchemaError(f"pack makes the field {name!r} itself; leave it out, or rename it", field=name)
    if integer("length", length, 1) > _LONGEST_ROW:
        raise ArgumentError(f"length must be at most {_LONGEST_ROW:,}, not {length:,}")
    choice("method", method, ("concat", "best_fit"))
    choice("long", long, ("split", "cut", "error"))
    tokens = _field_of_tokens(names)
    masks = [name for name in names if name.endswith(_MASK_ENDINGS) and name != tokens]
    if not isinstance(pad, Mapping):
        pad = {name: pad for name in names if name not in masks}
    pads, separators = _for_each_field("pad", pad, names, {}), None
    if separator is not None:
        if not isinstance(separator, Mapping):
            separator = {tokens: separator}
        if not separator:
            raise ArgumentError("separator names no field; for no separator, pass None")
        # With its padding in a mask or in the labels, a model would never learn to stop.
        defaults = pads | dict.fromkeys(masks, 1) | ({_LABELS: separator[tokens]} if tokens in separator else {})
        separators = _for_each_field("separator", separator, names, defaults)
    return PackSettings(names, int(length), method, separators, pads, long)


def _field_of_tokens(names: tuple[str, ...]) -> str:
    """Return the first field that has a name of tokens, or else the first that is neither labels nor a mask."""
    return min(names, key=lambda name: (name not in _TOKENS, name.endswith(_MASK_ENDINGS), name == _LABELS))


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
        advice = "pass one number, such as a token's id"
        if isinstance(value, numbers.Real):
            example = {field.name: 1 if value == 0 else 0}  # float8_e8m0fnu has no 0
            advice = f"store a type that can, or give this field another, as in {argument}={example}"
        raise SchemaError(
            f"field {field.name!r} of type {field} cannot hold its {argument}: {refusal}; {advice}", field=field.name
        ) from None


def packable_view(node: Node, settings: PackSettings) -> Node:
    """Return the node with only the packed fields, and with a schema, after checking that those can be packed."""
    if node.properties.packs or node.properties.windows:
        raise ArgumentError("pack needs a view of stored rows, and not of packs or windows; write those first")
    node = node.project(settings.fields)
    if node.without_handles() is not node:
        raise ArgumentError("pack reads its documents whole, so its fields cannot be lazy; open them without lazy")
    if node.properties.schema is None:
        node = Map(node, map_before_pack, "map", _schema_of_results(node, settings.fields))
    for field in node.properties.schema or ():
        if not field.is_numeric or not field.shape or min(field.shape[1:], default=1) < 1:
            advice = "; tokenise the text first, with rf.add_fields or rf.write" if field.type == "string" else ""
            raise SchemaError(
                f"field {field.name!r} of type {field} cannot be packed: that takes an array whose first axis, and no "
                f"other, may vary, such as 'uint16[-1]'{advice}",
                field=field.name,
            )
    return node


def map_before_pack(record: Record) -> Record:
    """Return a record as it is. This gives types to a map that has none, and errors about them show its name."""
    return record


def _schema_of_results(node: Node, names: tuple[str, ...]) -> Schema:
    """Return the types of a map that was given no schema: the stored ones, or else those of its first results."""
    stored = node.properties.catalogs[0].catalog.schema
    fields = {name: stored[name] for name in names if name in stored.positions}
    if len(fields) < len(names):
        inference = Inference()
        for record in map(node.record, range(min(node.properties.length, _SAMPLED_DOCUMENTS))):
            inference.see({name: record[name] for name in names if name not in fields})
        try:
            inferred = inference.schema()
        except SchemaError as error:
            raise SchemaError(f"the map before pack needs a schema: {error}") from None
        for field in inferred:
            fields[field.name] = Field(field.name, field.type, field.shape and (-1, *field.shape[1:]), nullable=True)
    return Schema(fields[name] for name in names)
