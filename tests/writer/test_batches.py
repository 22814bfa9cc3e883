"""A batch, in whatever form its columns come, is stored or refused just as its rows would be one by one."""

import collections
import contextlib
import itertools
import sys

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import datasets

import recordfmt as rf
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel.contract import Column
from recordfmt.ragged import join_rows
from recordfmt.schema import Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.writer import columns as columns_module
from recordfmt.writer.columns import InputBatch

DTYPES = ["?", "u1", "i1", ">i2", "u4", "i8", "u8", "f2", ">f4", "f8", "c8"]
NUMBERS = [0, 1, 1, 0, 1, 2, -1, 127, 300, 0.5, 2**31, 2**53 + 1, 1e39, np.nan]


def row_by_row(schema, rows, rounding):
    encoder = make_encoder(schema, rounding=rounding)
    try:
        for values in rows:
            encoder.add(values)
    except rf.SchemaError as error:
        return encoder.rows, str(error)
    return encoder.drain()[0].tobytes()


def at_once(schema, batch, rounding, keep):
    encoder = make_encoder(schema, rounding=rounding)
    for first, rows, columns in InputBatch(schema, batch, rounding).chunks():
        try:
            done = 0
            while keep and done < rows:
                done = encoder.extend(columns, done, rows, encoder.size + 100)
            encoder.check(columns, done, rows)
        except rf.SchemaError as error:
            return first + encoder.reached, str(error)
    return encoder.drain()[0].tobytes()


def assert_as_rows(schema, batch, rows, rounding=True):
    expected = row_by_row(schema, rows, rounding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns_module, "_CHUNK_ROWS", 4)
        assert at_once(schema, batch, rounding, keep=True) == expected
        assert at_once(schema, batch, rounding, keep=False) == (expected if isinstance(expected, tuple) else b"")
    return expected


def forms(field, values):
    """Each kind of column that can hold these values."""
    found = [values, tuple(values), collections.deque(values)]
    if field.is_numeric:
        arrays = [None if value is None else np.asarray(value, field.dtype) for value in values]
        found.append(join_rows(arrays, field.dtype, field.shape or (), field.nullable))
        shapes, nulls = {array.shape for array in arrays if array is not None}, [array is None for array in arrays]
        if len(shapes) == 1 and not (any(nulls) and 0 in next(iter(shapes))):
            blank = np.ones(shapes.pop(), field.dtype)
            stack = np.stack([blank if array is None else array for array in arrays])
            found.append(np.ma.MaskedArray(stack, [np.full(blank.shape, null) for null in nulls]))
            found += [] if any(nulls) else [stack, np.asfortranarray(stack), stack.repeat(2, axis=0)[::2]]
    return found


@given(datasets(max_rows=9), st.data())
def test_any_schema_in_any_form(dataset, data):
    schema, records = Schema.parse(dataset[0]), dataset[1]
    choices = {field.name: forms(field, [record[field.name] for record in records]) for field in schema}
    batch = {name: found[-1 - data.draw(st.integers(0, len(found) - 1))] for name, found in choices.items()}
    assert isinstance(assert_as_rows(schema, batch, [in_schema_order(schema, one) for one in records]), bytes)


def random_column(rng, rows, shape):
    """A column and its rows, which may well not fit a field of that shape."""
    dtype, numbers = np.dtype(rng.choice(DTYPES)), NUMBERS[: rng.choice([2, 2, 6, len(NUMBERS)])]

    def array(*sizes):
        with np.errstate(all="ignore"):
            return rng.choice(numbers, sizes).astype(dtype)

    def own_shape():
        sizes = [rng.integers(3) if size < 0 or rng.random() < 0.03 else size for size in shape]
        return [int(size) for size in sizes]

    nulls, form = rng.random(rows) < rng.choice([0, 0, 0.2]), rng.integers(3)
    if form == 0:
        values = [None if null else array(*own_shape()) for null in nulls]
        return join_rows(values, dtype, shape, True), values
    stack = array(rows, *own_shape(), *[1] * (rng.random() < 0.05))
    if form == 1 or not stack.size:
        return stack, list(stack)
    mask = (rng.random(stack.shape) < 0.02) | nulls.reshape(-1, *[1] * (stack.ndim - 1))
    column = np.ma.MaskedArray(stack, mask)
    return column, [None if mask[at].all() else column[at] if mask[at].any() else stack[at] for at in range(rows)]


def test_casts_and_refusals():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(1000):
        kinds = rng.choice(["bool", "uint8", "int16", "int64", "float16", "float32", "complex64"], 2)
        shapes = rng.choice(["", "", "[]", "[2]", "[-1]", "[-1,2]", "[-1,-1]"], 2)
        schema = Schema.parse({str(at): f"{kinds[at]}{shapes[at]}{rng.choice(['', '?'])}" for at in range(2)})
        rows = int(rng.integers(1, 10))
        made = {field.name: random_column(rng, rows, field.shape or ()) for field in schema}
        batch, values = {name: one[0] for name, one in made.items()}, [one[1] for one in made.values()]
        refused += isinstance(assert_as_rows(schema, batch, zip(*values, strict=True), rng.random() < 0.5), tuple)
    assert 200 < refused < 800


@pytest.mark.parametrize("offsets", [[0, 2, 5], [0, 1, 4], [3, 1, 3], [0, 2, 2**62]])
def test_a_ragged_whose_parts_disagree_is_not_read_past(path, offsets):
    column = rf.Ragged(np.arange(3, dtype=np.int32), np.array(offsets), np.array([[2], [3]]))
    with rf.Writer(path, {"x": "int32[-1]"}) as writer, pytest.raises(ValueError, match="reshape"):
        writer.write_batch({"x": column})
    assert len(rf.open(path)) == 0


@pytest.mark.parametrize(
    "column",
    [
        (1, 2),
        Column(np.zeros(2, np.int8), None, None, None),
        Column(np.zeros(3, np.int8), None, None, np.zeros(2, bool)),
        Column(np.zeros(3, np.int8), np.arange(3), np.zeros((3, 0), np.int64), None),
        Column(np.zeros(3, np.int8), np.arange(4), np.zeros((2, 0), np.int64), None),
    ],
)
def test_the_kernel_refuses_a_short_column(column):
    with pytest.raises(IndexError):
        make_encoder(Schema.parse({"x": "int8"})).extend((column,), 0, 3, 1000)


def test_an_iterable_may_fill_one_buffer_again_and_again(path):
    class Reused:
        def __len__(self):
            return 3

        def __iter__(self):
            buffer = np.zeros(1, np.int8)
            for buffer[0] in range(3):
                yield buffer

    with rf.Writer(path, {"x": "int8[1]"}) as writer:
        writer.write_batch({"x": Reused()})
    assert rf.open(path).take(range(3))["x"].tolist() == [[0], [1], [2]]


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("as_list", [False, True])
def test_large_batches_give_the_same_shards(tmp_path, compression, as_list):
    rng, schema = np.random.default_rng(0), {"x": "int32[-1]", "n": "int16"}
    values = [rng.zipf(1.5, size) % 1000 for size in rng.integers(3000, size=1500)]
    options = {"compression": compression, "shard_size": "5MB"}
    rf.write(tmp_path / "rows", list(zip(values, range(1500), strict=True)), schema, **options)
    with rf.Writer(tmp_path / "batch", schema, **options) as writer:
        column = values if as_list else join_rows(values, values[0].dtype, (-1,), False)
        writer.write_batch({"x": column, "n": np.arange(1500)})
    shards = [[shard.read_bytes() for shard in support.shards(tmp_path / name)] for name in ("rows", "batch")]
    assert shards[0] == shards[1] and rf.verify(tmp_path / "batch").ok
    assert len(shards[0]) == (1 if compression else 2)


class Once:
    """Like tqdm around a generator."""

    def __init__(self, values, length):
        self._values, self._length = iter(values), length

    def __len__(self):
        return self._length

    def __iter__(self):
        return self._values


@pytest.mark.parametrize(("count", "said"), [(2, "2"), (4, "more")])
def test_a_column_that_belies_its_length(path, count, said):
    with rf.Writer(path, {"a": "int8", "b": "int8"}) as writer:
        with pytest.raises(rf.SchemaError, match=f"'b': the column has the length 3 but gave {said} values"):
            writer.write_batch({"a": [1, 2, 3], "b": Once(range(count), 3)})
        writer.write_batch({"a": [7], "b": Once([8], 1)})
    assert list(rf.open(path)) == [{"a": 7, "b": 8}]


def test_a_large_column_that_iterates_once_loses_no_rows_silently(path):
    with pytest.raises(rf.SchemaError, match="iterated twice"), rf.Writer(path, {"x": "bytes"}) as writer:
        writer.write_batch({"x": Once([bytes(1 << 20)] * 20, 20)})
    assert not (path / "manifest.json").exists()


def test_an_interrupt_at_any_call_publishes_all_of_a_batch_or_none(tmp_path):
    batch, outcomes = {"n": np.arange(40)}, set()
    for number in itertools.count():
        calls = itertools.count()

        def interrupt(frame, event, argument, calls=calls, number=number):
            if frame.f_back.f_code.co_name == "_write_batch" and next(calls) == number:
                raise KeyboardInterrupt

        writer, tracer = rf.Writer(tmp_path / str(number), {"n": "int64"}, shard_size=600), sys.gettrace()
        sys.settrace(interrupt)
        with contextlib.suppress(KeyboardInterrupt):
            writer.write_batch(batch)
        sys.settrace(tracer)
        with contextlib.suppress(rf.Error):
            writer.close()
            outcomes.add(len(rf.open(tmp_path / str(number))))
        if next(calls) <= number:
            break
    assert outcomes == {0, 40}
