"""The schemas and records of the frozen datasets.

A record is a function of its `id` alone, and has the very types that reading gives. So the tests compare what is read
with values that never went through a reader.
"""

import math
from typing import Any

import ml_dtypes
import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]
_WORDS = ["shard", "record", "índex", "epoch", "批次", "sampler", "checksum", "manifest", "🙂", "tensor", "loader"]

Record = dict[str, Any]


def _dtype(kind: str) -> np.dtype:
    return np.dtype(ml_dtypes.bfloat16 if kind == "bfloat16" else kind)


def _number(kind: str, n: int) -> bool | int | float | complex:
    """Return the n-th of a cycle of values that includes the type's extremes."""
    if kind == "bool":
        return n % 3 == 0
    if kind in INTEGERS:
        limits = np.iinfo(kind)
        return [limits.min, limits.max, 0, 1, limits.max // 3, limits.min // 5, 7][n % 7]
    if kind in FLOATS:
        limits = ml_dtypes.finfo(_dtype(kind))
        return [0.0, -0.0, 1.5, math.nan, -math.inf, float(limits.max), float(limits.smallest_subnormal)][n % 7]
    return complex(n / 4, -n)


def _array(kind: str, n: int, *shape: int) -> np.ndarray:
    return np.array([_number(kind, n + at) for at in range(math.prod(shape))], _dtype(kind)).reshape(shape)


def _sentence(n: int, words: int) -> str:
    return " ".join(_WORDS[(n * n + at * (n % 5 + 1)) % len(_WORDS)] for at in range(words))


SCALARS = {"id": "int64"} | {kind: kind for kind in NUMBERS} | {f"optional {kind}": f"{kind}?" for kind in NUMBERS}


def scalars(n: int) -> Record:
    optional = {f"optional {kind}": _number(kind, n + 1) if (n + at) % 4 else None for at, kind in enumerate(NUMBERS)}
    return {"id": n} | {kind: _number(kind, n) for kind in NUMBERS} | optional


TENSORS = (
    {"id": "int64"}
    | {f"fixed_{kind}": f"{kind}[2,3]" for kind in NUMBERS}
    | {f"list_{kind}": f"{kind}[-1]" for kind in NUMBERS}
    | {"point": "float32[]", "boxes": "float32[-1,4]", "grid": "uint8[-1,2,-1]"}
    | {"optional_fixed": "int16[3]?", "optional_list": "int64[-1]?"}
)


def tensors(n: int) -> Record:
    return (
        {"id": n}
        | {f"fixed_{kind}": _array(kind, n, 2, 3) for kind in NUMBERS}
        | {f"list_{kind}": _array(kind, n, n % 5) for kind in NUMBERS}
        | {"point": _array("float32", n), "boxes": _array("float32", n, n % 3, 4)}
        | {"grid": _array("uint8", n, n % 4, 2, n % 3 + 1)}
        | {"optional_fixed": _array("int16", n, 3) if n % 3 else None}
        | {"optional_list": _array("int64", n, n % 4) if n % 5 else None}
    )


OBJECTS = {
    "id": "int64",
    "text": "string",
    "note": "string?",
    "blob": "bytes",
    "optional_blob": "bytes?",
    "words": "string[-1]",
    "blobs": "bytes[-1]?",
    "extra": "msgpack",
    "optional_extra": "msgpack?",
    'an "odd" näme': "int8",
}


def objects(n: int) -> Record:
    return {
        "id": n,
        "text": _sentence(n, n % 4),
        "note": f"note\0{n}" if n % 3 else None,
        "blob": bytes(range(n % 6)) * (60 if n == 5 else 1),
        "optional_blob": b"\xff\x00" * (n % 2) if n % 4 else None,
        "words": _sentence(n, n % 4).split(),
        "blobs": [bytes([n] * at) for at in range(n % 3)] if n % 5 else None,
        "extra": {"n": n, "nested": [n / 2, "é", b"\x01", None, {"big": 2**63 + n}], "flag": n % 2 == 0},
        "optional_extra": [n, [-n]] if n % 2 else None,
        'an "odd" näme': n % 3,
    }


COMPRESSIBLE = {"id": "int64", "text": "string", "wide": "int64[-1]", "run": "bytes", "words": "string[-1]?"}


def compressible(n: int) -> Record:
    """`text` gains from a dictionary and `wide` from byte planes. `run` compresses plainly, or is too short to."""
    return {
        "id": n,
        "text": f'{{"kind": "sentence", "language": "mixed", "number": {n}, "words": "{_sentence(n, 12)}"}}',
        "wide": (np.arange(200 if n % 16 == 0 else 0, dtype=np.int64) + n) ** 3 % 251 + (1 << 40),
        "run": bytes([n % 256]) * (n % 4 * 40 + 1) if n % 8 < 4 else b"",
        "words": _sentence(n, 30).split() if n % 16 == 1 else None,
    }


SAMPLES = {"id": "int64", "label": "int16", "weight": "float32", "tokens": "int32[-1]", "speaker": "string?"}
SAMPLES_INDEX = ["label", "weight", "tokens", "speaker"]


def samples(n: int) -> Record:
    """Return a row for queries and samplers: the classes are unequal, and each speaker has a stretch of rows."""
    return {
        "id": n,
        "label": [0, 0, 1, 0, 2, 1, 3][n % 7],
        "weight": n % 5 / 4,
        "tokens": np.arange(n * 7 % 11 + 1, dtype=np.int32) + n % 3,
        "speaker": None if n // 8 == 2 else f"s{n // 8}",
    }
