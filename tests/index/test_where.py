import math

import numpy as np
import pytest
from support.strategies import png

import recordfmt as rf

pytestmark = pytest.mark.once
SCHEMA = {
    "id": "int64",
    "label": "int8?",
    "score": "float32?",
    "hash": "uint64",
    "name": "string",
    "flag": "bool",
    "tags": "int32[-1]?",
    "words": "string[-1]",
    "key": "bytes",
    "image": "image",
    "text": "string",
}
SCORES = [0.1, 0.5, math.nan, None, -math.inf, 0.3, -0.0]
HASHES = [0, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]
NAMES = ["007", "7", "it's", "Cat", "cat", "a\0b", "a", "é"]
RECORDS = [
    {
        "id": n,
        "label": None if n % 11 == 0 else n % 4 - 1,
        "score": SCORES[n % 7],
        "hash": HASHES[n % 5],
        "name": NAMES[n % 8],
        "flag": n % 3 == 0,
        "tags": None if n % 13 == 0 else [n % 3, n % 5, 7][: n % 4],
        "words": ["red", "green"][: n % 3],
        "key": b"%d" % (n % 2),
        "image": png(n % 3 + 1, n % 2 + 1),
        "text": "é" * (n % 6),
    }
    for n in range(120)
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("where")
    rf.write(path, RECORDS, SCHEMA, index=list(SCHEMA)[:9], shard_rows=9)  # more shards than SQLite can attach
    return rf.open(path)


def found(view):
    return view.select("id").take(range(len(view)))["id"].tolist()


def expected(test, rows=range(120)):
    return [n for n in rows if eval(test, {"math": math}, RECORDS[n])]


@pytest.mark.parametrize(
    ("sql", "params", "test"),
    [
        ("label = ? AND score > ?", [2, 0.2], "label == 2 and (score or 0) > 0.2"),
        ("label = :n or label=-1 -- a comment", {"n": 2}, "label in (2, -1)"),
        ("id < ?2 AND id > ?1", (3, 6), "3 < id < 6"),
        ("label = -? OR id = + ?", [1, 1], "label == -1 or id == 1"),
        ("LABEL IS NULL", [], "label is None"),
        ('"id" % 50 = 0 OR [id] - 1 = 2 OR `id` = 0x10', [], "id in (0, 50, 100, 3, 16)"),
        ("id IN ?", [np.arange(3)], "id < 3"),
        ("id NOT IN (?)", [range(2, 40_000)], "id < 2"),
        ("name IN ?", [["it's", "a\0b", *map(str, range(8, 40_000))]], """name in ("it's", "a\\0b")"""),
        (
            "id = ? OR score = ? OR flag = ?",
            [np.int16(4), np.float32(0.1), np.True_],
            "id == 4 or score == 0.1 or flag",
        ),
        ("score = 0.1", [], "score == 0.1"),
        ("0.3 <= score", [], "(score or 0) >= 0.3"),
        ("score = ?", [float(np.float32(0.3))], "score == 0.3"),
        ("score IN (0.1, 0.3)", [], "score in (0.1, 0.3)"),
        ("score BETWEEN -0.0 AND 0.1", [], "score in (0, 0.1)"),
        ("score != 0.1", [], "score is not None and score != 0.1"),
        ("NOT (score > 0.1)", [], "score is not None and not score > 0.1"),
        ("score IS NULL", [], "score is None"),
        ("score NOTNULL", [], "score is not None"),
        ("isnan(score)", [], "score != score"),
        ("score * 2 > 0.9", [], "score == 0.5"),
        ("round(score, 1) = 0.3", [], "score == 0.3"),
        ("NOT isnan(score) AND coalesce(score, 9) > 1", [], "score is None"),
        ("hash = 18446744073709551615", [], "hash == 2**64 - 1"),
        ("hash > ?", [np.uint64(2**63)], "hash > 2**63"),
        ("hash < 1e30 AND hash >= ? AND id < ?", [2**63 - 1, 2**70], "hash >= 2**63 - 1"),
        ("name = 'it''s' OR name = ?", ["007"], """name in ("it's", "007")"""),
        ("name GLOB 'C*' OR key = x'31'", [], "name == 'Cat' or key == b'1'"),
        ("name = 'cat' COLLATE NOCASE", [], "name.lower() == 'cat'"),
        ("CAST(id AS text) = '12'", [], "id == 12"),
        ("CASE WHEN flag THEN id < 7 ELSE FALSE END", [], "flag and id < 7"),
        ("7 IN tags AND 'green' NOT IN words", [], "7 in (tags or []) and 'green' not in words"),
        ("(id & 2) IS TRUE AND label IS NOT FALSE", [], "id & 2 and label != 0"),
        ("(id < 9) & (id > 5) OR label NOT NULL AND id > 117", [], "5 < id < 9 or id > 117"),
        ("(score) > (+0.1) AND label IS NOT DISTINCT FROM 1", [], "(score or 0) > 0.1 and label == 1"),
        ("tags IS NULL", [], "tags is None"),
        ("len(text) = 5 AND length(tags) > 1", [], "len(text) == 5 and len(tags or []) > 1"),
        ("width(image) > height(image) AND _len_words = 2", [], "id % 3 > id % 2 and len(words) == 2"),
    ],
)
def test_sql(dataset, sql, params, test):
    assert found(dataset.where(sql, params)) == expected(test) != []


@pytest.mark.parametrize(
    ("keywords", "test"),
    [
        ({"label": np.int8(1), "flag": True}, "label == 1 and flag"),
        ({"label": [0, None]}, "label in (0, None)"),
        ({"label": []}, "False"),
        ({"label": {1: 0}.keys()}, "label == 1"),
        ({"label": 300}, "False"),
        ({"score": 0.1}, "score == 0.1"),
        ({"score": math.nan}, "score != score"),
        ({"score": None}, "score is None"),
        ({"hash": 2**64 - 2}, "hash == 2**64 - 2"),
        ({"name": "a"}, "name == 'a'"),
        ({"name": "'; DROP TABLE records; --"}, "False"),
        ({"tags": 2}, "2 in (tags or [])"),
        ({"tags": {4, 7}}, "{4, 7} & set(tags or [])"),
        ({"words": "red"}, "words"),
    ],
)
def test_keywords(dataset, keywords, test):
    assert found(dataset.where(**keywords)) == expected(test)


@pytest.mark.parametrize(
    ("sql", "params", "cause"),
    [
        ('"lable" = 1', [], "no field 'lable'.*did you mean 'label'"),
        ('name = "cat"', [], "no field 'cat'.*single quotes"),
        ("rowid < 3", [], "no field 'rowid'"),
        ("_row < 3", [], "no field '_row'"),
        ("image = 1", [], "not indexed, and its type image cannot be"),
        ("tags = 7", [], "is a list; write `value IN tags`"),
        ("name = 7", [], "'name' is string, and cannot equal int 7"),
        ("hash = '0'", [], "cannot equal str"),
        ("label = ?", [None], "IS NULL"),
        ("score = ?", [math.nan], r"isnan\(score\)"),
        ("coalesce(score, 0) = 0", [], "has NaN"),
        ("NOT abs(score) > 1", [], "has NaN"),
        ("abs(score) = 0.1", [], "holds no exact 0.1"),
        ("hash % 2 = 0", [], r"values from 2\^63"),
        ("id + 9223372036854775808 > 0", [], "cannot compute"),
        ("score > (SELECT avg(score) FROM records)", [], "one shard at a time"),
        ("id > avg(id)", [], "aggregate"),
        ("random() > 0", [], "not authorized"),
        ("load_extension('x')", [], "not authorized"),
        ("1; DROP TABLE records", [], "one SQL condition"),
        ("1) OR (1", [], "one SQL condition"),
        ("DELETE FROM records", [], "no field 'DELETE'"),
        ("id = = 1", [], "syntax error"),
        ("name = 'open", [], "cannot read the query"),
        ("id = ?", [], "no value for its parameter 1"),
        ("id = 1", [1], "has no \\? for 1"),
        ("id = ?", 1, r"in a list or a dict, as in \[1\]"),
        ("id = ?", [[1, 2]], "only follow IN"),
        ("id = ?", [object()], "not object"),
        ("len(id) = 1", [], "does not vary"),
        ("1 < label < 2", [], "do not chain"),
        ("label > 0 & abs(id) < 5", [], "work on bits"),
        ("label = 1 or 2", [], "x IN"),
        ("(label != ? and 2) or flag", [1], "x IN"),
        ("~flag", [], "write NOT"),
        ("id % 2 = ?", ["1"], "a number cannot equal str"),
        ("name > id", [], "'name' is string, and field 'id' is int64"),
        ("len(tags) NOT IN (1, NULL)", [], "nothing equals NULL"),
        ("id + 1 = ?", [None], "nothing equals NULL"),
        ("id in [1,2]", [], r"a list in \(parentheses\)"),
        ("", [], "empty"),
        (None, [], "takes a SQL condition"),
    ],
)
def test_what_would_mislead_is_refused(dataset, sql, params, cause):
    with pytest.raises(rf.Error, match=cause):
        dataset.where(sql, params)


@pytest.mark.parametrize(("rest", "params"), [("OR ?", [0]), ("AND TRUE", []), ("OR 1 = 2", []), ("OR 1 = label", [])])
def test_a_switch_may_follow_a_comparison(dataset, rest, params):
    assert len(dataset.where(f"label = 1 {rest}", params)) == len(dataset.where(label=1)) > 0


def views(dataset):
    plain = [dataset, dataset[100:3:-3], dataset.shuffle(1).shard(3, 1), dataset.subset([5, 5, 2]), dataset[:0]]
    return [*plain, dataset.where(flag=False), dataset.select("id").map(dict), dataset.split([0.5, 0.5])[1]]


def test_on_any_view(dataset):
    for view in views(dataset):
        rows = found(view) if len(view) else []
        assert [r["id"] for r in view.where("label > ?", params=[0], tags=2)] == expected(
            "(label or 0) > 0 and 2 in (tags or [])", rows
        )
        assert view.lengths("text").tolist() == [n % 6 for n in rows]
        assert view.lengths("tags").tolist() == [None if n % 13 == 0 else n % 4 for n in rows]
        assert view.lengths("image").tolist() == [[n % 2 + 1, n % 3 + 1] for n in rows]


@pytest.mark.parametrize("field", ["label", "score", "hash", "name", "flag", "tags", "words", "key"])
def test_counts(dataset, field):
    for view in views(dataset):
        counts = {}
        for value in (dataset[record["id"]][field] for record in view):
            items = [value] if "[" not in SCHEMA[field] else [] if value is None else set(np.array(value).tolist())
            for item in items:
                key = math.nan if item != item else item
                counts[key] = counts.get(key, 0) + 1
        assert view.counts(field) == counts
        assert sorted(map(repr, view.counts(field))) == sorted(
            repr(0.0 if k == 0 and field == "score" else k) for k in counts
        )
    assert list(dataset.counts("label")) == [-1, 0, 1, 2, None]


def test_awkward_names(path):
    rf.write(path, [{"a": 1, "A": 2, "end": 3, "two words": 4, "_row": 5, "sql": 6, "order": 7, "params": 8}])
    dataset = rf.open(path)
    assert len(dataset.where("""a = 1 AND A = 2 AND end = 3 AND "two words" = 4 AND _row = 5 AND order = 7""")) == 1
    assert len(dataset.where("CASE WHEN a THEN end END = 3", A=2, sql=6, params=8)) == 1
    assert len(dataset.where(A=1)) == 0


def test_the_largest_floats(path):
    rf.write(path, [{"x": 1.7e308}])
    assert [len(rf.open(path).where("x > ?", [bound])) for bound in (1e308, 10**308, 10**309)] == [1, 1, 0]
