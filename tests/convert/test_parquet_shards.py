"""Converting files that have different types for one column."""

import decimal

import numpy as np
import pyarrow as pa
import pytest
from support.sources import converted, refused
from support.tables import column, save

pytestmark = pytest.mark.once


def shards(folder, *columns):
    return [save(folder / f"{number}.parquet", {"v": values}) for number, values in enumerate(columns)]


def tensor(*shape):
    return pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(2, dtype=np.int8).reshape(1, *shape))


def lists(values, item, size=-1):
    return pa.array(values, pa.list_(item, size))


UNIFIED = {
    "empty lists": ([[], []], [[1, 2]], "int64[-1]", [[], [], [1, 2]]),
    "empty lists of lists": ([[]], [[[1, 2]]], "int64[-1,2]", [[], [[1, 2]]]),
    "empty lists of structs": ([[]], [[{"a": 1}]], "msgpack", [[], [{"a": 1}]]),
    "nulls in lists": ([[None]], [[1]], "msgpack", [[None], [1]]),
    "wider items": (lists([[1]], pa.int8()), lists([[0.5]], pa.float32()), "float64[-1]", [[1], [0.5]]),
    "fixed sizes": (lists([[1]], pa.int8(), 1), lists([[1, 2]], pa.int8(), 2), "int8[-1]", [[1], [1, 2]]),
    "tensors": (tensor(1, 2), tensor(2, 1), "int8[-1,-1]", [[[0, 1]], [[0], [1]]]),
    "more keys": ([{"a": "x"}], [{"a": "x", "b": 1}], "msgpack", [{"a": "x"}, {"a": "x", "b": 1}]),
    "wider members": ([{"a": 2**60 + 1}], [{"a": 0.5}], "msgpack", [{"a": 2**60 + 1}, {"a": 0.5}]),
    "dictionary": (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string()), "string", ["a", "b"]),
    "durations": (pa.array([2], pa.duration("s")), pa.array([3], pa.duration("ms")), "int64", [2000, 3]),
    "durations in lists": (
        lists([[3]], pa.duration("us")),
        lists([[2]], pa.duration("ms")),
        "int64[-1]",
        [[3], [2000]],
    ),
    "timestamps": (
        pa.array([1], pa.timestamp("ms")),
        pa.array([1], pa.timestamp("us")),
        "string",
        ["1970-01-01 00:00:00.001", "1970-01-01 00:00:00.000001"],
    ),
    "small uint64": (pa.array([1], pa.uint64()), [-1], "int64", [1, -1]),
    "large uint64": ([1], pa.array([2**64 - 1], pa.uint64()), "uint64", [1, 2**64 - 1]),
    "large uint64 and negative": ([-1], pa.array([2**64 - 1], pa.uint64()), "msgpack", [-1, 2**64 - 1]),
}


@pytest.mark.parametrize(("first", "second", "spelling", "values"), UNIFIED.values(), ids=UNIFIED)
def test_types_are_unified(tmp_path, path, first, second, spelling, values):
    files = shards(tmp_path, first, second)
    rows, outcome = converted(files, path)
    assert (outcome.schema, column(rows, "v")) == ({"v": spelling}, values)
    assert converted(files[::-1], path, dry_run=True)[1].schema == {"v": spelling}


@pytest.mark.parametrize(
    ("first", "second", "spelling", "values"),
    [
        ([1901], ["unknown"], "msgpack", [1901, "unknown"]),
        ([1901, None], ["unknown"], "string?", ["1901", None, "unknown"]),
        ([1901], ["1902"], "int16", [1901, 1902]),
        ([[1], [2]], [["x"]], "string[-1]", [["1"], ["2"], ["x"]]),
        ([1], [[2]], "msgpack", [1, [2]]),
        ([b"\xc3\xa9"], ["e"], "string", ["é", "e"]),
        ([b"\xff"], ["e"], "bytes", [b"\xff", b"e"]),
        ([decimal.Decimal("1.50")], [0.25], "float64", [1.5, 0.25]),
    ],
)
def test_the_schema_settles_the_rest(tmp_path, path, first, second, spelling, values):
    files = shards(tmp_path, first, second)
    refused(files, path, "'v' is .* in .*0.parquet but .* in .*1.parquet; --schema .* v=msgpack .* v=string")
    assert column(converted(files, path, schema={"v": spelling})[0], "v") == values


def test_a_value_that_the_required_type_cannot_hold_is_a_bad_row(tmp_path, path):
    refused(shards(tmp_path, [1], ["n/a"]), path, "1.parquet, row 0: .*expected int8, got 'n/a'", schema={"v": "int8"})
    refused(shards(tmp_path, [2**60 + 1], [0.5]), path, "0.parquet, row 0: field 'v'")


def test_a_dropped_column_need_not_agree(tmp_path, path):
    files = [save(tmp_path / f"{n}.parquet", {"n": [n], "v": [value]}) for n, value in enumerate([1, "x"])]
    assert converted(files, path, drop="v")[0] == [{"n": 0}, {"n": 1}]
