"""An array that was made from an empty list fits wherever that list does, by every way of writing."""

import numpy as np
import pytest
import torch
from support import assert_same

import recordfmt as rf

BOXES = [[[0, 0, 2, 2]], []]


@pytest.mark.parametrize("make", [np.array, torch.tensor, lambda items: np.array(items, object)])
@pytest.mark.parametrize(
    ("spelling", "items", "stored"),
    [
        ("float32[-1,4]", [], np.empty((0, 4), np.float32)),
        ("int64[-1,4]", [], np.empty((0, 4), np.int64)),
        ("bool[-1,-1,-1]?", [], np.empty((0, 0, 0), bool)),
        ("uint8[-1,17,3]", [], np.empty((0, 17, 3), np.uint8)),
        ("float32[2,-1,2]", [[], []], np.empty((2, 0, 2), np.float32)),
        ("string[-1]", [], []),
        ("image[-1]", [], []),
    ],
)
def test_an_empty_array_is_stored_as_an_empty_list_is(path, make, spelling, items, stored):
    with rf.Writer(path, {"x": spelling}) as writer:
        writer.write({"x": items})
        writer.write({"x": make(items)})
        writer.write_batch({"x": [make(items)]})
        writer.write_batch({"x": make([items, items])})
    assert_same(list(rf.open(path)), [{"x": stored}] * 5)


@pytest.mark.parametrize(
    ("spelling", "shape"),
    [("int8[-1,4]", (0, 5)), ("int8[-1,4]", (0, 0)), ("int8[-1,4,2]", (0, 4)), ("int8[2,4]", (0,)), ("int8", (0,))],
)
def test_an_empty_array_of_another_shape_is_refused(path, spelling, shape):
    with rf.Writer(path, {"x": spelling}) as writer:
        with pytest.raises(rf.SchemaError, match=rf"with shape \{list(shape)}"):
            writer.write({"x": np.empty(shape)})
        with pytest.raises(rf.SchemaError, match="field 'x'"):
            writer.write_batch({"x": np.empty((3, *shape))})


@pytest.mark.parametrize("order", [1, -1])
def test_an_empty_array_does_not_decide_the_inferred_type(path, order):
    rf.write(path, [{"boxes": np.array(boxes)} for boxes in BOXES[::order]])
    assert rf.open(path).schema == {"boxes": "int64[-1,4]"}


@pytest.mark.parametrize("given", [np.array([]), [np.array([])] * 2, [[], []], torch.tensor([[], []])])
def test_an_update_takes_one_empty_value_or_a_column_of_them(path, given):
    rf.write(path, [{"boxes": BOXES[0]}] * 2, {"boxes": "int32[-1,4]"})
    assert_same(list(rf.update(rf.open(path), {"boxes": given})), [{"boxes": np.empty((0, 4), np.int32)}] * 2)


def test_added_fields_take_empty_arrays(path):
    rf.write(path, [{"n": 0}, {"n": 1}])
    rf.add_fields(rf.open(path), {"given": list(map(np.array, BOXES))})
    added = rf.add_fields(
        rf.open(path), lambda batch: {"found": [torch.tensor(BOXES[n]) for n in batch["n"]]}, {"found": "float32[-1,4]"}
    )
    assert_same(added[1], {"n": 1, "given": np.empty((0, 4), np.int64), "found": np.empty((0, 4), np.float32)})
