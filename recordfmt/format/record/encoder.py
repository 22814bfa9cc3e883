"""Turning users' values into records' bytes."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from recordfmt import kernel
from recordfmt.format.record.layout import slots_of
from recordfmt.kernel.contract import RAW, Converter, EncodedValue
from recordfmt.schema import Field, Schema
from recordfmt.schema.conform import check_null, refused
from recordfmt.schema.content import content_packer, scalar_packer
from recordfmt.schema.refusal import Refusal


def make_encoder(
    schema: Schema,
    *,
    rounding: bool = True,
    packed: bool = False,
    own_converters: Mapping[int, Converter] | None = None,
) -> kernel.Encoder:
    """Return an encoder of a schema's records, which leaves their values uncompressed.

    It refuses a value with a SchemaError that names the field. The caller knows the row, and adds it.

    Args:
        schema: The records' fields.
        rounding: Whether a float may be rounded to fit a narrower type.
        packed: Whether files, lists of text or bytes, and msgpack values come as an `EncodedValue`, as in a copy.
        own_converters: The caller's own converters for some fields, by position. They get every value but None.
    """
    converters = [
        _passing_converter(field) if packed and is_packed(field) else _converter(field, rounding) for field in schema
    ]
    direct = [_can_store_directly(field, rounding) for field in schema]
    for position, converter in (own_converters or {}).items():
        converters[position], direct[position] = _null_checking(schema.fields[position], converter), False
    return kernel.Encoder(slots_of(schema), converters, direct, rounding)


def is_packed(field: Field) -> bool:
    """Return whether a field's content is a format of its own, whose extents only unpacking it would tell."""
    return not field.is_numeric and (field.shape is not None or field.type not in ("string", "bytes"))


def _passing_converter(field: Field) -> Converter:
    """Return the converter for values that are encoded already."""
    return _null_checking(field, as_encoded)


def as_encoded(value: object) -> EncodedValue:
    """The converter for a value that is encoded already."""
    return cast(EncodedValue, value)


def _null_checking(field: Field, converter: Converter) -> Converter:
    """Return a converter that deals with None, and leaves all other values to another."""
    check = _converter(field, rounding=False)
    return lambda value: check(None) if value is None else converter(value)


def _can_store_directly(field: Field, rounding: bool) -> bool:
    """Return whether the kernel may store a value of just the right type without calling the field's converter."""
    if field.is_scalar and field.type == "float32":
        return rounding  # the kernel would round a Python float to fit
    return field.is_numeric or (field.type in ("string", "bytes") and not field.shape)


def _converter(field: Field, rounding: bool) -> Converter:
    """Return the function that checks any value of a field and encodes it."""
    is_scalar = field.is_scalar
    pack: Callable[[object], Any] = scalar_packer(field, rounding) if is_scalar else content_packer(field, rounding)

    def convert(value: object) -> bytes | EncodedValue | None:
        try:
            if value is None:
                check_null(field)
                return None
            if is_scalar:
                scalar: bytes = pack(value)
                return scalar
            content, extents = pack(value)
            return RAW, content, extents
        except Refusal as refusal:
            raise refused(field, refusal) from None

    return convert
