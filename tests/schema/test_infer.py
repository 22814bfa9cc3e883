"""Inferring a schema from records."""

import collections
import sys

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


@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize(
    ("usual", "odd", "kind"),
    [
        ([1, 2], [True], "int64[-1]"),
        ([1, 2], None, "int64[-1]?"),
        ([1, 2], [1.0], "float64[-1]"),
        ([1, 2], [2**63], "uint64[-1]"),
        ([1, 2], [1, "a"], "msgpack"),
        ([True], [1], "int64[-1]"),
        ([0.5], [1j], "complex128[-1]"),
    ],
)
def test_one_odd_list_among_many(path, container, usual, odd, kind):
    records = [{"x": odd if row == 150 else usual, "y": [row]} for row in range(200)]
    rf.write(path, container(records))
    data = rf.open(path)
    assert data.schema == {"x": kind, "y": "int64[-1]"}
    assert [np.asarray(data[row]["x"], object).tolist() for row in (0, 150)] == [usual, odd]


@pytest.mark.parametrize("item", [0, -100, 2**30, -(2**63), 0.5, True])
def test_a_sample_ends_at_the_size_of_its_python_objects(path, monkeypatch, item):
    record = {"x": [item] * 10}
    size = sys.getsizeof(record) + sys.getsizeof(record["x"]) + 10 * sys.getsizeof(item)
    monkeypatch.setattr("recordfmt.writer.sampling.SAMPLE_BYTES", 3 * size)
    with pytest.raises(rf.SchemaError, match="The schema was inferred"):
        rf.write(path, iter([record] * 3 + [{"x": None}]))
    monkeypatch.setattr("recordfmt.writer.sampling.SAMPLE_BYTES", 3 * size + 1)
    assert rf.write(path, iter([record] * 3 + [{"x": None}])) == 4


def test_named_tuples_name_their_fields(path):
    rf.write(path, [collections.namedtuple("Row", "a b")(1, "x")])
    assert rf.open(path)[0] == {"a": 1, "b": "x"}


def test_an_unknown_field_is_not_dropped(path):
    with pytest.raises(rf.SchemaError, match="row 1: field 'y' is not in the schema"):
        rf.write(path, [{"x": 1}, {"x": 2, "y": 3}])
