"""Check a user's record against a schema, without storing it."""

from typing import Any

from recordfmt.arguments import suggestion
from recordfmt.errors import SchemaError
from recordfmt.schema.fields import Field, Schema
from recordfmt.schema.handles import Handle
from recordfmt.schema.numbers import is_array, to_numbers, to_shape
from recordfmt.schema.recordings import is_recording_value
from recordfmt.schema.refusal import Refusal, describe


def in_schema_order(schema: Schema, mapping: Any, what: str = "record") -> tuple[Any, ...]:
    """Return a mapping's values in the order of the fields. Raise `SchemaError` unless it has exactly those fields.

    Args:
        schema: The fields.
        mapping: Anything with `keys()` and indexing by name.
        what: What messages call the mapping.
    """
    if not hasattr(mapping, "keys"):
        raise SchemaError(f"expected a {what} that maps field names to values, got {describe(mapping)}")
    names = list(mapping.keys())
    given = set(names)
    missing = [field for field in schema if field.name not in given]
    unknown = [name for name in names if name not in schema.positions]
    if missing:
        field = missing[0]
        instead = f" (the {what} has the unknown field {unknown[0]!r})" if unknown else ""
        advice = "; pass None for a null" if field.nullable and not unknown else ""
        raise SchemaError(
            f"field {field.name!r}: expected {field}, but it is missing{instead}{advice}", field=field.name
        )
    if unknown:
        name = unknown[0]
        raise SchemaError(f"field {name!r} is not in the schema; {suggestion(name, schema.positions)}", field=name)
    if len(names) > len(given):
        raise SchemaError(f"the {what} has a field twice: {names}")
    return tuple(mapping[field.name] for field in schema)


def refused(field: Field, refusal: Refusal) -> SchemaError:
    """Return the error for a value that a field has refused."""
    return SchemaError(f"field {field.name!r}: expected {field}, got {refusal}", field=field.name)


def check_null(field: Field) -> None:
    """Raise `Refusal` unless the field may be None."""
    if not field.nullable:
        raise Refusal(f"None, which the type '{field}?' would allow")


def conform(schema: Schema, record: object) -> dict[str, Any]:
    """Return a record with its numbers as a reader would give them. Raise `SchemaError` if it does not fit."""
    conformed = {}
    for field, value in zip(schema, in_schema_order(schema, record), strict=True):
        try:
            conformed[field.name] = _conform(field, value)
        except Refusal as refusal:
            raise refused(field, refusal) from None
    return conformed


def _conform(field: Field, value: Any) -> Any:
    """Return one value as `conform` does, or raise `Refusal`."""
    if value is None:
        check_null(field)
    elif isinstance(value, Handle):
        raise Refusal(f"a lazy handle, which is not read unasked; {value.remedy}")
    elif field.is_numeric:
        array = to_shape(to_numbers(value, field.dtype), field.shape or (), value)
        return array.item() if field.is_scalar else array
    elif field.type != "msgpack":
        if field.shape and not isinstance(value, list | tuple):
            raise Refusal(f"{describe(value)}, not a list")
        for item in value if field.shape else [value]:
            if not _is_item_of(field, item):
                raise Refusal(describe(item))
    return value


def _is_item_of(field: Field, item: object) -> bool:
    """Return whether an object can be one string, bytes or file of a field of that type."""
    if field.type == "string":
        return isinstance(item, str)
    if field.is_recording:
        return is_recording_value(field.type, item)
    return isinstance(item, bytes) or (field.type == "image" and is_array(item))
