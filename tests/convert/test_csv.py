"""Converting CSV and TSV."""

import csv
import gzip

import numpy as np
import pytest
import support
import zstandard

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once


PLAIN = 'id,name,x\n007,"Zoë, A",1.5\n12,,2\n'
RECORDS = [{"id": "007", "name": "Zoë, A", "x": 1.5}, {"id": "12", "name": None, "x": 2.0}]
SAVED = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "mixed ends": PLAIN.replace("\n", "\r\n", 1),
    "bom": "\ufeff" + PLAIN,
    "no last newline": PLAIN.strip(),
    "blank lines": "\n" + PLAIN.replace("\n", "\n\n"),
    "semicolons": "id;name;x\n007;Zoë, A;1.5\n12;;2\n",
    "tabs": "id\tname\tx\n007\tZoë, A\t1.5\n12\t\t2\n",
    "pipes": "id|name|x\n007|Zoë, A|1.5\n12||2\n",
    "excel hint": "sep=;\nid;name;x\n007;Zoë, A;1.5\n12;;2\n",
    "all quoted": '"id","name","x"\n"007","Zoë, A","1.5"\n"12","","2"\n',
    "single quotes": "id,name,x\n007,'Zoë, A',1.5\n12,,2\n",
    "spaces": 'id, name, x\n007, "Zoë, A", 1.5\n12, , 2\n',
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "trailing delimiter": 'id,name,x\n007,"Zoë, A",1.5,\n12,,2,\n',
    "title": "Report\n\n" + PLAIN,
    "title with a comma": "Report, May\nid;name;x\n007;Zoë, A;1.5\n12;;2\n",
    "padded title": "Report,,\n,,\n" + PLAIN,
}


@pytest.mark.parametrize("how", SAVED)
def test_csv_as_people_save_it(read, how):
    records, outcome = read(SAVED[how])
    support.assert_same(records, RECORDS)
    assert any("'Report" in note for note in outcome.notes) == ("title" in how)


@pytest.mark.parametrize("name", ["t.csv.gz", "T.CSV", "it's [a]*?.csv"])
def test_a_name_is_only_a_name(read, name, tmp_path):
    (tmp_path / "it's ab.csv").write_text("other\n1\n")
    assert read(gzip.compress(PLAIN.encode()) if name.endswith("gz") else PLAIN, name)[0] == RECORDS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(BadInput, match=r"line \d: .*--encoding"):
        read(PLAIN.encode(encoding))
    assert read(PLAIN.encode(encoding), encoding=encoding)[0] == RECORDS


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-20", " 3 "], [1, -20, 3]),
        (["1", "", " "], [1, None, None]),
        (["1", "2.5", "1e-3", "1.234", "-inf"], [1.0, 2.5, 0.001, 1.234, -np.inf]),
        (["TRUE", "false"], [True, False]),
        (["", ""], [None, None]),
        (["1", "007"], None),
        (["1", "+4912345"], None),
        (["1", "12345678901234567890123"], None),
        (["0.5", "9007199254740993"], None),
        (["1", "12e345"], None),
        (["1.5", "1.0e999"], None),
        (["1.5", "1.0e-999"], None),
        (["1", "1_000"], None),
        (["1", "٣"], None),
        (["1", "true"], None),
        (["1", "NA"], None),
        (["Nan", "nan"], None),
        (["01/02/2024", "2024-01-02"], None),
        (["1,5", "2"], None),
    ],
)
def test_cells_keep_their_text_unless_a_type_holds_them(read, cells, values):
    records, _ = read("k,v\n" + "".join(f'k,"{cell}"\n' for cell in cells))
    support.assert_same([record["v"] for record in records], values or cells)


def test_a_type_that_changes_late_loses_nothing(read):
    records, outcome = read("a,b,c,d\n" + "1,1.50,1,plain text here\n" * 15_000 + '0.5,x,,"q,\n"\n')
    assert outcome.schema == {"a": "float64", "b": "string", "c": "int64?", "d": "string"}
    assert (records[0]["b"], records[-1]) == ("1.50", {"a": 0.5, "b": "x", "c": None, "d": "q,\n"})
    assert "line 15002" in outcome.notes[0]


def test_decimal_marks_are_not_guessed(read):
    text = "a;b\n1,5;1.234\n1.000,25;12\n"
    records, outcome = read(text)
    assert records[0] == {"a": "1,5", "b": "1.234"}
    assert ["--decimal" in note for note in outcome.notes] == [True, True]
    support.assert_same(read(text, decimal=",", mode="overwrite")[0], [{"a": 1.5, "b": 1234}, {"a": 1000.25, "b": 12}])
    assert read('a;b\n"1,234.5";1.234\n', decimal=".", mode="overwrite")[0] == [{"a": 1234.5, "b": 1.234}]


def test_given_types_and_nulls(read):
    schema = {"a": "int64", "b": "string", "c": "bool", "d": "int8[-1]"}
    records, _ = read('a,b,c,d,e\n007,1,0,"[1,2]",NA\n9007199254740993.0,2,yes,[],3\n', schema=schema, null="NA")
    support.assert_same(records[0], {"a": 7, "b": "1", "c": False, "d": np.int8([1, 2]), "e": None})
    assert (records[1]["a"], records[1]["e"]) == (9007199254740993, 3)
    with pytest.raises(BadInput, match="line 3: field 'a': expected int64, got '1.5'"):
        read("a,b\n1,1\n1.5,1\n", schema={"a": "int64"}, mode="overwrite")


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: expected 2 cells"),
        ("a;b\n1,5;2\n3\n6;7\n", "line 3: expected 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n9,9,9\n", "line 3: expected 2 cells"),
        ('a,b\n"x\ny",2\n\n3\n', "line 5: expected 2 cells"),
        ('a,b\n1,2\n"x,3\n4,5\n', "line 3: a quote"),
        ("text\nhello\nwell, then\nbye\nnow\n", "line 3: expected 1 cell"),
    ],
)
def test_sniffing_drops_no_row(read, text, place):
    with pytest.raises(BadInput, match=f"t.csv, {place}"):
        read(text)
    assert read(text, skip_bad=True)[1].skipped_rows > 0


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("t.csv", "a,b\n#x,1\ny,2\n", ["#x", "y"]),
        ("t.csv", "a,b\n'x',1\n'y',2\n", ["'x'", "'y'"]),
        ("t.csv", 'a,b\n"say \\"x\\", ok",1\nC:\\new,2\n', ['say "x", ok', "C:\\new"]),
        ("t.csv", 'a,b\n"x\r\ny",1\n,\n', ["x\r\ny", None]),
        ("t.csv", "a\nx;y\nz|w\nv\n", ["x;y", "z|w", "v"]),
        ("t.tsv", 'a\tb\n"Hi" she said\t1\n"open\t2\n', ['"Hi" she said', '"open']),
        ("t.csv", "a,b\n" + "x" * 300_000 + ",1\n", ["x" * 300_000]),
    ],
    ids=range(7),
)
def test_text_is_kept_whole(read, name, text, values):
    assert [record["a"] for record in read(text, name)[0]] == values


@pytest.mark.parametrize(
    ("text", "rows", "note"),
    [
        ("a,b\nx,1\n,\n", 2, "kept, as all None: 1"),
        ("a\n1\n\n2\n\n", 2, "not read as None: 1"),
        ("a,b\nx,1\nTotal,1\n", 2, "line 3 may be a row of totals"),
        ("Who,,What,\na,b,c,d\nw,x,y,z\n", 2, "no name for column1, column3"),
        ("Report\na,b\nx,1\ny,2\nSource: a survey\n", 2, "'Report' at"),
    ],
)
def test_doubtful_rows_are_noted(read, text, rows, note):
    _, outcome = read(text, skip_bad=True)
    assert outcome.rows == rows
    assert note in outcome.notes[-1] or note in outcome.notes[0]


def test_a_first_row_with_numbers_may_be_data(read):
    with pytest.raises(BadInput, match="line 1: .*--no-header or --header"):
        read("x,2019\ny,5\n")
    assert read("x,2019\ny,5\n", header=True)[0] == [{"x": "y", "2019": 5}]
    assert read("x,2019\ny,5\n", header=False, mode="overwrite")[0][0] == {"column0": "x", "column1": 2019}


def test_missing_and_repeated_names(read):
    assert read(",a,a,a_2\n0,1,2,3\n")[0] == [{"column0": 0, "a": 1, "a_3": 2, "a_2": 3}]


def test_an_empty_cell_is_empty_text_where_none_is_not_allowed(read):
    assert read('a,b\n"",\nx,y\n', schema={"a": "string"})[0] == [{"a": "", "b": None}, {"a": "x", "b": "y"}]


def test_csv_in_zstd(read):
    assert read(zstandard.compress(PLAIN.encode()), "t.csv.zst")[0] == RECORDS


def test_an_unclosed_quote_costs_only_its_own_line(read):
    lines = [f'{n},"oops\n' if n in (10, 500) else f"{n},y\n" for n in range(1000)]
    lines[700] = '700,"two\nlines"\n'
    records, outcome = read("a,b\n" + "".join(lines), skip_bad=True)
    assert [record["a"] for record in records] == [n for n in range(1000) if n not in (10, 500)]
    assert records[698]["b"] == "two\nlines"
    assert [row.place.rpartition(" ")[2] for row in outcome.skipped] == ["12", "502"]


@pytest.mark.parametrize(
    "bad",
    [
        b'1,"opened\n2,y\n3,y\nclosed",4\n',
        b'1,"a cell\nof prose, with\nno end\nin sight\nat all\n',
        b'1,"two\nlin\xe9s"\n',
        b'a","b\n' * 5000,  # each line opens a quote that runs to the end
    ],
    ids=["too wide", "prose", "undecodable", "reopened"],
)
def test_every_lost_line_is_counted(read, bad):
    records, outcome = read(b"a,b\n0,x\n" + bad, skip_bad=True)
    assert (records, outcome.skipped_rows) == ([{"a": 0, "b": "x"}], bad.count(b"\n"))


def test_a_quoted_cell_may_outlast_the_sample(read):
    cell = ("x;y;" + "z" * 100 + "\n") * 3000
    assert read(f'a,b\n1,"{cell}"\n2,y\n')[0] == [{"a": 1, "b": cell}, {"a": 2, "b": "y"}]


def test_quotes_that_swallow_rows_are_warned_of(read):
    text = 'text\tlabel\nPlain start\t0\n"We leave at dawn.\t1\nPack light.\t0\nBring water."\t1\nThe end\t0\n'
    [warning] = read(text, "t.tsv")[1].warnings
    assert "line 3 to 5 is read as one row" in warning
    assert "--quote ''" in warning
    assert read(text, "t.tsv", quote="", mode="overwrite")[1].rows == 5
    assert not read('a,b\n"Hi, you\nthere",1\n"two\nlines",2\n', mode="overwrite")[1].warnings


def test_cells_between_spaces(read):
    text = '"town" "homes"\n"Ayr" 12\n"Wick" 7\n'
    with pytest.raises(BadInput, match="line 1: .*--delimiter ' '"):
        read(text)
    assert read(text, delimiter=" ")[0] == [{"town": "Ayr", "homes": 12}, {"town": "Wick", "homes": 7}]
    assert "--delimiter ' '" in read(text.replace('"', ""), mode="overwrite")[1].warnings[0]


def test_input_past_a_limit_is_refused(read):
    with pytest.raises(BadInput, match="line 1: it has 70,000 columns, and the limit is 65,536"):
        read(",".join("a" * 70_000))
    previous = csv.field_size_limit(1 << 17)  # another library may have raised it for the whole process
    try:
        with pytest.raises(BadInput, match="line 2: a cell is longer than the limit of 16,777,216"):
            read("a,b\n1," + "x" * (17 << 20))
    finally:
        csv.field_size_limit(previous)


def test_a_long_run_of_digits_is_refused_without_backtracking(read):
    for end in "x", ".0":
        with pytest.raises(BadInput, match="line 2: field 'a': expected int64"):
            read("a\n" + "1" * 500_000 + end, schema={"a": "int64"})


@pytest.mark.parametrize(
    "cells", [("12 kg", "3.5 kg"), ("$5", "$1,200"), ("45%", "5%"), ("\u22123", "\u22124"), ("(3)", "2")]
)
def test_numbers_written_for_people_stay_text_with_a_note(read, cells):
    records, outcome = read("k\tv\n" + "".join(f"k\t{cell}\n" for cell in cells), "t.tsv")
    assert tuple(record["v"] for record in records) == cells
    assert "no unit, currency or brackets" in outcome.notes[0]


def test_a_second_row_of_names_is_noted(read):
    assert "a second row of names or units" in read("Who,Size\nname,height\nAnn,170\n")[1].notes[0]


@pytest.fixture
def read_parts(tmp_path, path):
    """Return a function that converts a folder of files with these texts."""

    def read_parts(*texts, **options):
        (folder := tmp_path / "in").mkdir(exist_ok=True)
        for number, text in enumerate(texts):
            (folder / f"part-{number}.csv").write_text(text)
        outcome = convert(folder, path, mode="overwrite", **options)
        return list(rf.open(path)), outcome

    return read_parts


def test_names_are_joined_whatever_their_case_and_padding(read_parts):
    records, outcome = read_parts("id,x,X\n1,a,b\n", "X,ID ,x\nd,2.5,c\n")
    assert records == [{"id": 1.0, "x": "a", "X": "b"}, {"id": 2.5, "x": "c", "X": "d"}]
    assert "read 'ID' as 'id'" in outcome.notes[0]


def test_a_later_part_may_have_no_header(read_parts):
    records, outcome = read_parts("name,n\nAnn,1\n", "Bob,2\nCy,3\n")
    assert records == [{"name": "Ann", "n": 1}, {"name": "Bob", "n": 2}, {"name": "Cy", "n": 3}]
    assert "as they have none (1)" in outcome.notes[0]


def test_parts_of_text_with_no_header_are_warned_of(read_parts):
    parts = "Ann,cat\nBob,dog\n", "Cy,eel\nDi,fox\n"
    assert "--no-header" in read_parts(*parts)[1].warnings[0]
    records, outcome = read_parts(*parts, header=False)
    assert (len(records), outcome.warnings) == (4, [])


def test_commas_in_the_prose_of_a_first_row_are_no_delimiter(read):
    records, _ = read("7|One, two, three, go|x\n8|Wait, now|y\n9|No.|z\n", header=False)
    assert [record["column1"] for record in records] == ["One, two, three, go", "Wait, now", "No."]
