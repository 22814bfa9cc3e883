"""Indexes as plain sqlite3 sees them."""

import contextlib
import math
import sqlite3

import pytest
import support
from support.strategies import png

import recordfmt as rf


def query(path, sql):
    rows = []
    for file in sorted(path.glob("*.db")):
        with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            cursor = connection.execute(sql)
            rows += [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]
    return rows


def test_each_shard_has_one_with_scalars_and_lengths(path):
    support.write(path, 2500, shard_rows=2000)
    assert [row["rows"] for row in query(path, "SELECT * FROM shard")] == [2000, 500]
    rows = query(path, "SELECT * FROM records")
    assert [row["id"] for row in rows] == list(range(2500))
    offset = rows[2005].pop("_offset")
    assert rows[2005] == {"_row": 5, "id": 2005, "_len_tokens": 3, "_len_blob": 24, "_len_note": None}
    assert support.shards(path)[1].read_bytes()[offset : offset + 8] == b"\xf5\x52\x9c\x02\x05\0\0\0"
    assert "USING INDEX by_0" in query(path, "EXPLAIN QUERY PLAN SELECT * FROM records WHERE id = 3")[0]["detail"]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_values_that_sqlite_would_mangle(path, compression):
    schema = {"f": "float32?", "u": "uint64", "s": "string", "tags": "int32[-1]?", "names": "string[-1]", "i": "image"}
    records = [(math.nan, 2**63, "007", [7, 7], ["a"], png(2, 3)), (None, 5, "é\0" * 99, None, [], png(1, 1))]
    rf.write(path, records, schema, index=list(schema)[:5], compression=compression)
    assert [tuple(row.values()) for row in query(path, "SELECT f, u, s, _len_s, _height_i, _width_i FROM records")] == [
        (None, "09223372036854775808", "007", 3, 3, 2),
        (None, 5, "é\0" * 99, 198, 1, 1),
    ]
    assert query(path, "SELECT * FROM nans") == [{"field": 0, "_row": 0}]
    assert query(path, "SELECT * FROM items_tags") == [{"_row": 0, "value": 7}] * 2
    assert query(path, "SELECT * FROM items_names") == [{"_row": 0, "value": "a"}]


def test_names_that_clash(path):
    rf.write(path, [{"a": 1, "A": 2, "_row": 3, "_id": 4}])
    assert query(path, "SELECT _0_a, _1_A, _2__row, _id, _row FROM records") == [
        {"_0_a": 1, "_1_A": 2, "_2__row": 3, "_id": 4, "_row": 0}
    ]


@pytest.mark.parametrize(
    ("index", "cause"), [(["lable"], "did you mean 'label'"), (["box"], "cannot be indexed"), (True, "list of field")]
)
def test_bad_choices(path, index, cause):
    with pytest.raises(rf.Error, match=cause):
        rf.Writer(path, {"label": "int64", "box": "int8[2,2]"}, index=index)
