"""Every value comes back exactly as it was written, or is refused."""

import datetime
import math
import tempfile
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, records_of
from support.strategies import datasets

import recordfmt as rf
from recordfmt.schema.fields import ITEM_SIZES, numeric_dtype
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal

GRID = np.arange(24, dtype=np.int32).reshape(4, 6)


def round_trip(path, kind, value):
    """Write one value with this type, and return it as read."""
    rf.write(path, [{"x": value}], {"x": kind}, mode="overwrite")
    return rf.open(path)[0]["x"]


@given(datasets(), st.sampled_from([None, "zstd"]), st.sampled_from([None, 1, 2]), st.booleans())
def test_any_records_of_any_schema(dataset, compression, shard_rows, mmap):
    schema, records = dataset
    with tempfile.TemporaryDirectory() as folder:
        rf.write(f"{folder}/a", records, schema, compression=compression, shard_rows=shard_rows)
        stored = rf.open(f"{folder}/a", images="bytes", mmap=mmap)
        assert_same(list(stored), records)
        batch = stored.take(range(len(records))[::-1])
        assert_same(records_of(batch, schema), records[::-1])
        with rf.Writer(f"{folder}/b", stored.schema) as writer:
            writer.write_batch(batch)
        assert_same(list(rf.open(f"{folder}/b", images="bytes")), records[::-1])


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("float32[]", np.array(1.5, np.float32), np.array(1.5, np.float32)),
        ("float32", np.array(1.5), 1.5),
        ("int32[-1]", [], np.empty(0, np.int32)),
        ("int32[-1]", np.array([]), np.empty(0, np.int32)),
        ("float32[-1,4]", [], np.empty((0, 4), np.float32)),
        ("int64[2,-1]", [[], []], np.empty((2, 0), np.int64)),
        ("int8[-1,-1]", np.empty((0, 2**33), np.int8), np.empty((0, 2**33), np.int8)),
        ("int8[0]", [], np.empty(0, np.int8)),
        ("bytes", b"", b""),
        ("bytes", bytearray(b"a\0"), b"a\0"),
        ("bytes", memoryview(b"abcd")[::2], b"ac"),
        ("string", "", ""),
        ("string", "\0a\0é😀\0", "\0a\0é😀\0"),
        ("string", np.str_("a"), "a"),
        ("string[-1]", np.array(["a", "é"]), ["a", "é"]),
        ("bytes[-1]", (b"", b"\xff"), [b"", b"\xff"]),
        ("float64", math.nan, math.nan),
        ("float16", -0.0, -0.0),
        ("float32", -math.inf, -math.inf),
        ("float32", 0.1, float(np.float32(0.1))),
        ("bfloat16", 1.5, 1.5),
        ("bfloat16[-1]", [3e38, -1], np.array([3e38, -1], ml_dtypes.bfloat16)),
        ("float64", 2**100, 2.0**100),
        ("complex64", 1 - 2j, 1 - 2j),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("int64", -(2**63), -(2**63)),
        ("uint64[-1]", [1, 2**64 - 1], np.array([1, 2**64 - 1], np.uint64)),
        ("int64[-1]", [2.0, 2**62 + 1], np.array([2, 2**62 + 1])),
        ("int64[-1]", [np.uint64(2**62 + 1), np.int64(-1)], np.array([2**62 + 1, -1])),
        ("int64", np.uint8(200), 200),
        ("int64", 3.0, 3),
        ("bool", 1, True),
        ("bool[-1]", np.array([0, 255], np.uint8).view(bool), np.array([False, True])),
        ("int32[-1]", range(3), np.arange(3, dtype=np.int32)),
        ("int32[-1,-1]", GRID[::-1, ::2], GRID[::-1, ::2].copy()),
        ("int32[4,6]", np.asfortranarray(GRID), GRID),
        ("int32[4,6]", GRID.astype(">i4"), GRID),
        ("int32[4,6]", GRID.astype(">f8"), GRID),
        ("int32[4,6]", GRID.astype(object), GRID),
        ("int32[4,6]", list(GRID), GRID),
        ("int32[2]", np.broadcast_to(np.int32(7), 2), np.array([7, 7], np.int32)),
        ("msgpack", {1: (np.float32(0.5), None), "a": np.arange(2)}, {1: [0.5, None], "a": [0, 1]}),
    ],
)
def test_comes_back(path, kind, value, expected):
    assert_same(round_trip(path, kind, value), expected)


def test_narrow_integers_keep_their_values_in_a_wide_field(path):
    clip = np.random.default_rng(0).integers(0, 256, (4, 100, 132, 3), np.uint8)
    stored = round_trip(path, "int64[-1,100,132,3]", clip)
    assert stored.size == 158_400
    assert_same(stored, clip.astype(np.int64))


def test_torch_tensors(path):
    import torch

    weights = torch.arange(6.0, requires_grad=True)
    expected = np.array([[0, 6], [2, 8], [4, 10]], np.float32)
    assert_same(round_trip(path, "float32[3,2]", (2 * weights).reshape(2, 3).T), expected)
    assert_same(round_trip(path, "float32[-1]", [weights[1], weights[2]]), np.array([1, 2], np.float32))
    assert_same(round_trip(path, "bfloat16[6]", weights.bfloat16()), np.arange(6).astype(ml_dtypes.bfloat16))
    assert_same(round_trip(path, "float64", weights.sum().bfloat16()), 15.0)
    assert_same(round_trip(path, "complex64", torch.tensor(1 + 2j).conj()), 1 - 2j)
    with pytest.raises(rf.SchemaError, match="to_dense"):
        round_trip(path, "float32[6]", weights.to_sparse())


def nest(depth):
    return [nest(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("kind", "value", "came"),
    [
        ("int32", 2**40, "1099511627776"),
        ("int32[-1]", [1, 2**40], r"1099511627776 at \[1\]"),
        ("uint8", -1, "-1"),
        ("uint64", 2**64, "18446744073709551616"),
        ("uint64[-1]", np.array([-1]), "-1"),
        ("int64[-1]", np.array([2**63], np.uint64), "9223372036854775808"),
        ("int64", 2.0**63, r"9.22.*e\+18"),
        pytest.param("int64", 10**5000, "16610 bits", id="huge"),
        ("int64", 1.5, "1.5"),
        ("int64", math.nan, "nan"),
        ("int64", "7", "str '7'"),
        ("int64", b"7", "bytes"),
        ("int64", None, r"None.*'int64\?'"),
        ("int64", [1], r"shape \[1\]"),
        ("int64", np.timedelta64(5, "s"), "timedelta64"),
        ("bool", 2, "2"),
        ("float16", 70000.0, "70000"),
        ("bfloat16", 1e39, r"1e\+39"),
        ("float32", 1e39, r"1e\+39"),
        ("float32", 2**24 + 1, "16777217"),
        ("float64[-1]", [0.5, 2**53 + 1], "9007199254740993"),
        ("float64", 1j, "complex"),
        ("float64", Fraction(1, 3), "Fraction"),
        ("complex64", 1e39j, "1e"),
        ("int32[2,3]", np.zeros((3, 2), np.int32), r"shape \[3, 2\]"),
        ("int32[2,3]", np.zeros(6, np.int32), r"shape \[6\]"),
        ("int32[-1]", 5, "int 5"),
        ("int32[2]", [], r"shape \[0\]"),
        ("int32[-1,-1]", [[1], [2, 3]], "unequal"),
        ("int32[-1]", [1, None], "None"),
        ("int32[-1]", ["1"], "str"),
        ("int32[-1]", {1, 2}, "set"),
        ("int32[-1]", np.ma.MaskedArray([1, 2], [False, True]), "masked"),
        ("uint8[-1]", b"ab", "bytes"),
        ("uint8[-1]", bytearray(b"ab"), "bytearray"),
        ("bytes", "text", "encode it"),
        ("bytes", np.zeros(2, np.uint8), "ndarray of uint8"),
        ("bytes", 5, "int 5"),
        ("string", b"x", "bytes"),
        ("string", "a\udc80", "surrogate"),
        ("string[-1]", "abc", "not a list"),
        ("string[-1]", ["a", 1], "item 1 is int 1"),
        ("msgpack", {"when": datetime.date(2020, 1, 1)}, "date"),
        ("msgpack", {(1, 2): 3}, "key"),
        ("msgpack", 2**64, "18446744073709551616"),
        ("msgpack", nest(129), "more than 128 deep"),
        ("image", b"not a picture", "no image"),
        ("image", "cat.jpg", "pass an image file's bytes"),
        ("image", np.zeros((3, 8, 8), np.uint8), r"\[3, 8, 8\]"),
        ("image", np.zeros((8, 8, 3), np.float32), "float32"),
    ],
)
def test_is_refused(path, kind, value, came):
    with rf.Writer(path, {"x": kind}) as writer, pytest.raises(rf.SchemaError, match=f"got .*{came}") as refusal:
        writer.write({"x": value})
    assert str(refusal.value).startswith(f"row 0: field 'x': expected {kind}, got ")
    assert (refusal.value.row, refusal.value.field, len(rf.open(path))) == (0, "x", 0)


def test_the_deepest_nesting_and_the_most_dimensions(path):
    assert round_trip(path, "msgpack", nest(128)) == nest(128)
    assert round_trip(path, f"int8{[-1] * 32}", nest(32)).shape == (1,) * 32
    assert rf.open(path).take([0, 0])["x"].shapes.shape == (2, 32)


REAL = [name for name in ITEM_SIZES if "complex" not in name and "float8" not in name]  # see test_float8.py


@pytest.mark.once
@pytest.mark.parametrize("source", REAL)
def test_every_cast_against_exact_arithmetic(source):
    numbers = [sign * (2**bits + step) for bits in range(65) for step in (-1, 0, 1) for sign in (1, -1)]
    with np.errstate(all="ignore"):
        if "float" in source:
            items = np.array([*map(float, numbers), 0.5, -0.5, 1e300, math.nan]).astype(numeric_dtype(source))
        else:
            items = np.unique(np.array([number % 2**64 for number in numbers], np.uint64).astype(source))
        for target, item in ((target, items[at : at + 1]) for target in REAL for at in range(len(items))):
            before, after = item.item(), item.astype(numeric_dtype(target)).item()
            rounds = "float" in source and "float" in target and (math.isfinite(after) or math.isnan(before))
            if rounds or after == before:
                assert_same(to_numbers(item, numeric_dtype(target)).item(), after)
            else:
                with pytest.raises(Refusal):
                    to_numbers(item, numeric_dtype(target))
