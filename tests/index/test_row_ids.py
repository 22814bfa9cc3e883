"""`_row_id` in `where` and in `recordfmt query`."""

import json
import math
import operator

import numpy as np
import pytest
import support
from support import ids

import recordfmt as rf

pytestmark = pytest.mark.once

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@pytest.fixture(scope="module", params=["unedited", "deleted", "compacted"])
def stored(request, tmp_path_factory):
    """Each row's field `id` is its row id."""
    path = support.write(tmp_path_factory.mktemp("ids") / "data", 30, shard_rows=10)
    if request.param != "unedited":
        rf.delete(rf.open(path).where(id=[0, 5, 6, 19, 20, 29]))
    if request.param == "compacted":
        rf.compact(path)
    return path


@pytest.mark.parametrize("spelling", ["_row_id {} ?", "id >= 0 AND _row_id {} ?", "id < 0 OR _row_id {} ?"])
def test_comparisons_with_any_number(stored, spelling):
    dataset = rf.open(stored)
    for value in (-(2**70), -1, 0, 5, 7, 7.0, 7.5, 10, 28, 29, 2**63 - 1, 2**64, math.inf, -math.inf):
        for symbol, compare in OPERATORS.items():
            found = dataset.where(spelling.format(symbol), [value])
            assert ids(found) == [id for id in ids(dataset) if compare(id, value)], (symbol, value)


@pytest.mark.parametrize(
    "sql",
    [
        "X IN (4, 5, 7.0, 8.5, 21, -1, 99999999999999999999)",
        "X NOT IN (4, 12) AND id > 2",
        "X BETWEEN 4 AND 21 AND X != 12",
        "X % 2 = 0 AND len(tokens) > 2",
        "X = substr('x17', 2)",
        "X IS NULL OR isnan(X)",
        "X IS NOT NULL",
        "X",
    ],
)
def test_it_is_like_an_indexed_field(stored, sql):
    dataset = rf.open(stored).shuffle(0)
    assert ids(dataset.where(sql.replace("X", "_row_id"))) == ids(dataset.where(sql.replace("X", "id")))


def test_keywords_need_no_index(stored, monkeypatch):
    dataset = rf.open([stored, stored])
    monkeypatch.delattr("recordfmt.index.files.IndexFiles.ask")
    assert [ids(dataset.where(_row_id=key)) for key in (7, 8, None)] == [[7, 7], [8, 8], []]
    assert ids(dataset.where(_row_id=np.array([21, 3, 99]))) == [3, 21, 3, 21]


def test_a_mapped_view_and_a_lone_shard(path):
    support.write(path, range(10, 16), shard_rows=3)
    assert ids(rf.open(path).map(dict).where(_row_id=4)) == [14]
    assert ids(rf.open(support.shards(path)[1]).where("_row_id + 0 = 1")) == [14]


def test_refusals(stored):
    with pytest.raises(rf.SchemaError, match="'_row_id' is int64, and cannot equal"):
        rf.open(stored).where(_row_id="7")
    with pytest.raises(rf.SchemaError, match="'_row_id' has no lengths"):
        rf.open(stored).where("len(_row_id) = 1")


def queried(path, sql):
    return [json.loads(line) for line in support.command("query", path, sql, "--json").splitlines()]


def test_the_command_tells_the_id_from_the_row(stored):
    row = ids(rf.open(stored)).index(21)
    assert queried(stored, "SELECT _row, _row_id FROM records WHERE _row_id = 21") == [{"_row": row, "_row_id": 21}]
    assert "_row_id" not in queried(stored, "SELECT * FROM records LIMIT 1")[0]


def test_a_stored_field_wins(path):
    rf.write(path, [{"_row_id": 9 - n} for n in range(10)])
    dataset = rf.delete(rf.open(path)[:1])
    assert dataset.where(_row_id=2).row_ids().tolist() == dataset.where("_row_id + 0 = 2").row_ids().tolist() == [7]
    assert queried(path, "SELECT _row FROM records WHERE _row_id = 2") == [{"_row": 6}]
