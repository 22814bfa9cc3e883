"""A syntax error quotes what the user typed, points at the place, and shows an example that works."""

import pytest
import support

import recordfmt as rf
from recordfmt.display import printable

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("syntax") / "data"
    schema = {"label": "int64", "score": "float32", "name": "string?", "meta": "msgpack", "my col": "int8"}
    records = [(n, n / 4, f"n{n}", {"order": n}, 1) for n in range(4)]
    rf.write(path, records, schema, index=["label", "score", "name", "meta.order", "my col"])
    return path


@pytest.mark.parametrize(
    ("typed", "character", "example"),
    [
        ("label == 1 && score > 0.5", 12, "label == 1 AND score > 0.5"),
        ("name = 'a && b' || label = 2", 17, "name = 'a && b' OR label = 2"),
        ('(df.label == 1) & (df["my col"] > 0)', 2, '(label == 1) AND ("my col" > 0)'),
        ("lambda r: r['meta']['order'] == 1", 1, "meta.order == 1"),
        ("label.isin([1, 2])", 6, "label IN (1, 2)"),
        ("label not in [1, 2]", 11, "label not IN (1, 2)"),
        ("name is not None and label in (1,)", 6, "name IS NOT NULL and label in (1)"),
        ('name.str.contains("n")', 5, "name LIKE '%n%'"),
        ('name = "n1"', 8, "name = 'n1'"),
        ("name = \u201cn1\u201d OR name = \u2018n2\u2019", 8, "name = 'n1' OR name = 'n2'"),
        ("name = 'n1", 8, "name = 'n1'"),
        ("name = 'it's'", 13, "name = 'it''s'"),
        ("label > 0 AND (score > 0", 15, "label > 0 AND (score > 0)"),
        ("WHERE label = 1", 1, "label = 1"),
        ("label = 1 AND", 11, "label = 1"),
        ("label = 1 ORDER BY score LIMIT 2", 11, "label = 1"),
        ("label = 1 group by name", 11, "label = 1"),
        ("name != 'a limit 2' LIMIT 2", 21, "name != 'a limit 2'"),
        ("name MATCH 'n'", 6, "name LIKE '%n%'"),
        ("name.contains('n')", 5, "name LIKE '%n%'"),
        ("name NOT REGEXP '^n.'", 10, "name NOT GLOB '*abc*'"),
        ("label = 1;", 10, "label = 1"),
        ("0 < label < 3", 11, "0 < label AND label < 3"),
        ("!(label \u2265 2)", 1, "NOT (label >= 2)"),
        ("\ufefflabel = 1\0", 1, "label = 1"),
        ("score = = 1", 9, "score > 0.5 AND label = 1"),
        ("name = hello world", 14, "name = 'abc' AND label = 1"),
        ("label = \x1b[2J", 10, "label = 1 AND score > 0.5"),
    ],
)
def test_a_condition(data, typed, character, example):
    with pytest.raises(ValueError) as caught:
        rf.open(data).where(typed)
    message = str(caught.value)
    assert isinstance(caught.value, rf.Error) and message.isprintable()
    assert f"at character {character} of `{printable(typed)}`" in message
    assert message.endswith(f"; for example: {example}")
    assert len(rf.open(data).where(example)) <= 4


@pytest.mark.parametrize(
    ("typed", "place", "example"),
    [
        ('SELECT "label" FROM records WHERE score = 0.1 && label', "character 47", "score = 0.1 AND label"),
        ('SELECT meta.order, "label" "a" "label" FROM records', "character 32", "WHERE label = 1 AND score > 0.5"),
        ("SELECT label, FROM records", "character 13", "SELECT label FROM records"),
        ("SELECT label FROM records WHERE score > 0.1 AND", "character 45", "WHERE score > 0.1"),
        ("SELECT label FROM records WHERE", "the end", "WHERE label = 1 AND score > 0.5"),
        ("SELECT 1\nFROM records\nWHERE len(name) 2", "line 3, character 17", "WHERE name = 'abc' AND label = 1"),
        ("SELECT label FROM records WHERE name = 'n1", "character 40", "name = 'n1'"),
        ("SELECT label FROM records WHERE name = \u2018n1\u2019", "character 40", "name = 'n1'"),
        ("SELECT label FROM records WHERE name != None", "character 38", "name IS NOT NULL"),
        ("SELECT 1 -- one\nFROM records WHERE !label", "line 2, character 20", "SELECT 1 FROM records WHERE NOT label"),
        ("SELEC label FROM records", "character 1", "SELECT count(*) FROM records WHERE label = 1 AND score > 0.5"),
        ("label > 1", "character 1", "SELECT * FROM records WHERE label > 1"),
    ],
)
def test_a_statement(data, typed, place, example):
    message = support.command("query", data, typed, status=1).strip()
    assert f"at {place} of `{printable(typed)}`" in message
    assert message.endswith(example)
    support.command("query", data, message.partition("for example: ")[2])


def test_of_long_text_only_the_part_around_the_place_is_quoted(data):
    with pytest.raises(rf.Error) as caught:
        rf.open(data).where(f"label IN ({'1, ' * 2000}2 3)")
    assert "character 6013 of `..." in str(caught.value) and "1, 2 3)`" in str(caught.value)
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize("index", [["tags"], []])
@pytest.mark.filterwarnings("default:.* is not indexed")
def test_a_statement_that_asks_a_list_as_where_does(tmp_path, index):
    rf.write(tmp_path, [{"tags": [1]}, {"tags": [2, 7]}], {"tags": "int32[-1]"}, index=index)
    message = support.command("query", tmp_path, "SELECT _row FROM records WHERE 7 IN tags", status=1)
    advised = message.partition(", write ")[2].replace("...", "7")
    shown = support.command("query", tmp_path, f"SELECT _row FROM records WHERE {advised}", "--json")
    assert shown.endswith('{"_row": 1}\n') and '{"_row": 0}' not in shown


def test_empty_text_gets_an_example(data):
    with pytest.raises(rf.Error, match=r"is empty; for example: label = 1 AND score > 0\.5$"):
        rf.open(data).where(" ")
