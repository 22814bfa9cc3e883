"""Columns of pandas and Arrow, whose nulls NumPy would turn into NaN."""

import math

import pandas as pd
import pyarrow as pa
import pytest
from support import assert_same

import recordfmt as rf

BIG = 2**53 + 1
WITH_A_NULL = [pa.array([BIG, None]), pd.array([BIG, None], "Int64"), pd.Series([BIG, None], dtype="Int64")]


@pytest.mark.parametrize("column", WITH_A_NULL)
def test_a_null_is_none_or_refused(path, column):
    with rf.Writer(path, {"x": "int64?"}) as writer:
        writer.write_batch({"x": column})
    assert list(rf.open(path)) == [{"x": BIG}, {"x": None}]
    rf.write(path, [{"x": column}], {"x": "msgpack"}, mode="overwrite")
    assert rf.open(path)[0] == {"x": [BIG, None]}
    for schema in (None, {"x": "float64[-1]"}):
        with pytest.raises(rf.SchemaError, match="with a null"):
            rf.write(path, [{"x": column}], schema, mode="overwrite")


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_whole_tables(path, make):
    table = make({"name": ["a", None], "score": [math.nan, 1.0]})
    with pytest.raises(rf.Error, match="write_batch"):
        rf.write(path, {"name": table["name"]})
    with rf.Writer(path, {"score": "float32", "name": "string?"}) as writer:
        writer.write_batch(table)
    assert_same(list(rf.open(path)), [{"score": math.nan, "name": "a"}, {"score": 1.0, "name": None}])


def test_renamed_tuple_fields_do_not_swap_columns(path):
    rows = pd.DataFrame({"label": [1], "class": [2]}).itertuples(index=False)
    with pytest.raises(rf.SchemaError, match="has 'label' where the schema has 'class'"):
        rf.write(path, rows, {"class": "int64", "label": "int64"})
