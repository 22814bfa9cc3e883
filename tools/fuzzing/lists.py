"""Feeds the kernels' shortcuts for Python lists any nested values, and compares the two.

An input is a byte for the dtype, a byte for the declared shape and for rounding, and a MessagePack value.
"""

from collections.abc import Iterator
from typing import Any

import msgpack

from recordfmt.kernel import native, twin
from recordfmt.schema.fields import ITEM_SIZES, numeric_dtype

from .comparing import plain

DTYPES = [numeric_dtype(name) for name in ITEM_SIZES]
SHAPES = [(-1,), (2,), (-1, -1), (-1, 2), (0, -1), (-1, -1, -1), (-1,) * 32, ()]
ROUNDING, TUPLES = 64, 128  # the bits of the second byte, above those of the shape


def outcomes(module: Any, value: Any, dtype: Any, shape: tuple[int, ...], rounding: bool) -> Any:
    arrays = [module.array_from_lists(value, own, rounding) for own in (dtype, None)]
    return plain([*arrays, module.column_from_lists(value, dtype, shape, rounding)])


def check(given: bytes) -> None:
    if len(given) <= 2:
        return
    try:
        value = msgpack.unpackb(given[2:], use_list=not given[1] & TUPLES)
    except msgpack.ExtraData as extra:
        value = extra.unpacked
    except (ValueError, TypeError):
        return
    options = DTYPES[given[0] % len(DTYPES)], SHAPES[given[1] % len(SHAPES)], bool(given[1] & ROUNDING)
    assert outcomes(native, value, *options) == outcomes(twin, value, *options)


def seeds() -> Iterator[bytes]:
    values = [
        [[0, 1], [True, 1], None, []],
        [[[1, 2], [3, 4]], [[-5, 300], [7, 8]]],
        [[0.1, 65504.0, float("inf")], [1, -0.0, 2**24 + 1]],
        [2**64 - 1, -(2**63), 2**53],
    ]
    for dtype in range(len(DTYPES)):
        for number, value in enumerate(values):
            yield bytes([dtype, ROUNDING | (0, 3, 0, 1)[number]]) + msgpack.packb(value)
