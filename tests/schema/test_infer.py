"""Inferring a schema from records."""

import collections

import numpy as np
import pytest
from PIL import Image

import recordfmt as rf


@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([[1, 2, 3], [], list(range(9))], "int64[-1]"),
        ([[1, 2], [3, 4]], "int64[-1]"),
        ([[], [0.5]], "float64[-1]"),
        ([[], [[1.0, 2, 3, 4]]], "float64[-1,4]"),
        ([np.zeros((2, 3), np.uint8)] * 2, "uint8[2,3]"),
        ([np.zeros((2, 3), np.float32), np.zeros((0, 3), np.float32), []], "float32[-1,3]"),
        ([1, 2.5], "float64"),
        ([np.float32(1), 0.1], "float64"),
        ([1, 2**64 - 1], "uint64"),
        ([np.array(3, np.int16)], "int16"),
        ([True, False], "bool"),
        ([None, "a"], "string?"),
        ([[], ["a"]], "string[-1]"),
        ([np.array(["a", "b"])], "string[-1]"),
        ([b"a", bytearray(b"b")], "bytes"),
        ([{"a": [1]}, {}], "msgpack"),
        ([[], [{"box": [1, 2]}]], "msgpack"),
        ([[[1], [2, 3]], [[4]]], "msgpack"),
        ([[1, "a"]], "msgpack"),
        ([Image.new("L", (2, 2))], "image"),
        ([[Image.new("L", (2, 2))]], "image[-1]"),
    ],
)
def test_inferred_type(path, container, values, kind):
    assert rf.write(path, container([{"x": value} for value in values])) == len(values)
    assert rf.open(path).schema == {"x": kind}


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "no records.*schema="),
        ([{"x": None}], r"'x'.*None.*schema=\{'x': 'string\?'"),
        ([{"x": []}], r"'x'.*empty.*schema=\{'x': 'int64\[-1\]'"),
        ([{"x": 1}, {"x": "a"}], "'x'.*row 1 has string where others have int64.*schema="),
        ([{"x": np.zeros(2)}, {"x": np.zeros((2, 2))}], "row 1.*schema="),
        ([{"x": object()}], "'x'.*object"),
        ([(1, 2)], "tuples.*schema="),
    ],
)
def test_says_what_to_pass(path, records, cause):
    with pytest.raises(rf.SchemaError, match=cause):
        rf.write(path, records)
    assert not path.exists()


@pytest.mark.parametrize(
    ("usual", "late", "wider"),
    [
        (1, 0.5, "float64"),
        (np.float32(1), 0.1, "float64"),
        (np.zeros(2), np.zeros(3), "float64[-1]"),
        (1, None, "int64?"),
    ],
)
def test_a_late_surprise_is_never_squeezed_in(path, usual, late, wider):
    records = [{"x": usual}] * 10_001 + [{"x": late}]
    with pytest.raises(rf.SchemaError, match="row 10001") as refusal:
        rf.write(path, iter(records))
    assert f"pass schema={ {'x': wider} }" in str(refusal.value)
    rf.write(path, records)
    assert rf.open(path).schema == {"x": wider}


def test_a_generator_may_reuse_its_buffers(path):
    def records():
        record = {"x": np.zeros(2, np.int8), "y": [0], "z": {"n": 0}}
        for n in range(3):
            record["x"][:] = record["y"][0] = record["z"]["n"] = n
            yield record

    rf.write(path, records())
    assert [(r["x"][0], r["y"][0], r["z"]["n"]) for r in rf.open(path)] == [(n, n, n) for n in range(3)]


def test_named_tuples_name_their_fields(path):
    rf.write(path, [collections.namedtuple("Row", "a b")(1, "x")])
    assert rf.open(path)[0] == {"a": 1, "b": "x"}


def test_an_unknown_field_is_not_dropped(path):
    with pytest.raises(rf.SchemaError, match="row 1: field 'y' is not in the schema"):
        rf.write(path, [{"x": 1}, {"x": 2, "y": 3}])
