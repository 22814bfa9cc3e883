"""Values to records, by way of the kernel: see spec/record.md."""

from collections.abc import Callable
from typing import Any

from recordfmt import kernel
from recordfmt.format.record import slots_of
from recordfmt.kernel.contract import RAW, Converter
from recordfmt.schema import Field, Schema
from recordfmt.schema.conform import check_null, refused
from recordfmt.schema.content import content_packer, scalar_packer
from recordfmt.schema.refusal import Refusal


def make_encoder(schema: Schema, *, rounding: bool = True) -> kernel.Encoder:
    """It refuses a value with a SchemaError that names the field, but not yet the row."""
    converters = [_converter(field, rounding) for field in schema]
    direct = [_needs_no_converter(field, rounding) for field in schema]
    return kernel.Encoder(slots_of(schema), converters, direct)


def _needs_no_converter(field: Field, rounding: bool) -> bool:
    """Whether the kernel may store a value of just the right type by itself. It rounds a float to a float32."""
    if field.is_numeric:
        return rounding or not (field.is_scalar and field.type == "float32")
    return field.type in ("string", "bytes") and not field.shape


def _converter(field: Field, rounding: bool) -> Converter:
    is_scalar = field.is_scalar
    pack: Callable[[Any], Any] = (scalar_packer if is_scalar else content_packer)(field, rounding)

    def convert(value: Any) -> Any:
        try:
            if value is None:
                check_null(field)
                return None
            if is_scalar:
                return pack(value)
            return RAW, *pack(value)
        except Refusal as refusal:
            raise refused(field, refusal) from None

    return convert
