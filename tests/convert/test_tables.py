"""Converting CSV, JSON Lines and Parquet."""

import datetime
import decimal
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support
import zstandard

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once


@pytest.fixture
def read(tmp_path, path):
    """The records of a file with this content, and the conversion."""

    def read(content, name="t.csv", **options):
        file = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, file)
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        outcome = convert(file, path, **options)
        return list(rf.open(path)), outcome

    return read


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
    "padded title": "Report,,\n,,\n" + PLAIN,
}


@pytest.mark.parametrize("how", SAVED)
def test_csv_as_people_save_it(read, how):
    records, outcome = read(SAVED[how])
    support.assert_same(records, RECORDS)
    assert any("'Report' at" in note for note in outcome.notes) == ("title" in how)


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
        ('a,b\n1,2\n"x,3\n4,5\n', "line 3 to 4: a quote"),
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


def test_a_folder_s_files_join_by_name(tmp_path, path):
    (folder := tmp_path / "in").mkdir()
    for name, text in {"1.csv": "a,b\n1,2\n", "2.tsv": "c\ta\nx\t0.5\n", "3.csv": "", "README.md": "Hi"}.items():
        (folder / name).write_text(text)
    shown = support.command("convert", folder, path)
    assert list(rf.open(path)) == [{"a": 1.0, "b": 2, "c": None}, {"a": 0.5, "b": None, "c": "x"}]
    assert "README.md" in shown
    assert "has no column 'c'" in shown


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.jsonl", b"\n", "has no fields"),
        ("t.csv.gz", gzip.compress(PLAIN.encode())[:-9], "not an intact gzip file"),
        ("t.json", b'[\n{"a": 1}\n]', "one JSON document"),
        ("t.json", b"[1, 2]", "line 1: expected one JSON object"),
        ("t.jsonl", b'{"a": 1}\n\n{"a": 1, "a": 2}', "line 3: .*'a' comes twice"),
        ("t.jsonl", b'{"a": 1}\n{"a": 1e999}', "line 2: .*no float holds"),
        ("t.jsonl", b'{"a": 1}\n{"a": "\xe9"}', "line 2: .*--encoding"),
        ("t.jsonl", b'{"a": 1}\n' + b"[" * 100_000, "line 2: .*too deep"),
        ("t.parquet", b"PAR1 and no more", "cannot read .*t.parquet as Parquet"),
    ],
    ids=range(10),
)
def test_bad_files(read, name, content, message):
    with pytest.raises(BadInput, match=message):
        read(content, name)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, None], "int64?"),
        ([1, 2.5], "float64"),
        ([1, 2**63], "uint64"),
        ([-1, 2**63], "msgpack"),
        ([0.5, 2**53 + 1], "msgpack"),
        ([True, 1], "msgpack"),
        (["007", 7], "msgpack"),
        (["", "2024-01-02"], "string"),
        ([None], "string?"),
        ([[], [1, 2], [0.5]], "float64[-1]"),
        ([[[1, 2]], [], [[3, 4], [5, 6]]], "int64[-1,2]"),
        ([[[1]], [[2, 3]]], "int64[-1,-1]"),
        ([["a"], []], "string[-1]"),
        ([[[1], [2, 3]]], "msgpack"),
        ([[1, None]], "msgpack"),
        ([[1], 1], "msgpack"),
        ([[1], [[]]], "msgpack"),
        ([[]], "msgpack"),
        ([{"a": [1, {"b": None}]}, None], "msgpack?"),
    ],
)
def test_json_values_come_back_equal(read, values, kind):
    records, outcome = read("".join(json.dumps({"v": value}) + "\n" for value in values), "t.jsonl")
    assert outcome.schema == {"v": kind}
    assert [r["v"].tolist() if isinstance(r["v"], np.ndarray) else r["v"] for r in records] == values


def test_json_late_keys_and_long_ids(read):
    text = '\ufeff{"id": 1}\r\n\r\n{"id": 123456789012345678901234, "late": "a\u2028b"}'
    records, _ = read(gzip.compress(text.encode()), "t.jsonl.gz")
    support.assert_same(records, [{"id": "1", "late": None}, {"id": "123456789012345678901234", "late": "a\u2028b"}])


def test_json_that_recordfmt_printed_converts_with_its_schema(read, tmp_path):
    schema = {"b": "bytes", "x": "float32[-1]", "z": "complex64"}
    rf.write(tmp_path / "first", [{"b": b"\xff", "x": [np.inf, 1], "z": 1j}], schema)
    records, _ = read(support.command("head", tmp_path / "first", "--json"), "t.jsonl", schema=schema)
    support.assert_same(records, list(rf.open(tmp_path / "first")))


TENSOR = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4, dtype=np.uint8).reshape(1, 2, 2))
ARROW = [
    (pa.array([-1], pa.int8()), "int8", -1),
    (pa.array([2**64 - 1, None], pa.uint64()), "uint64?", 2**64 - 1),
    (pa.array(np.float16([0.5])), "float16", 0.5),
    (pa.array(["a"]).dictionary_encode(), "string", "a"),
    (pa.array([b"ab"], pa.binary(2)), "bytes", b"ab"),
    (pa.array([None]), "string?", None),
    (pa.array([1], pa.timestamp("ns")), "string", "1970-01-01 00:00:00.000000001"),
    (pa.array([1], pa.timestamp("ms", "+02:00")), "string", "1970-01-01 02:00:00.001+0200"),
    (pa.array([datetime.date(2024, 1, 2)]), "string", "2024-01-02"),
    (pa.array([5], pa.duration("ns")), "int64", 5),
    (pa.array([decimal.Decimal("12345678901234567890.10")]), "string", "12345678901234567890.10"),
    (pa.array([[1.5], None], pa.list_(pa.float32())), "float32[-1]?", np.float32([1.5])),
    (pa.array([[1, 2]], pa.list_(pa.int16(), 2)), "int16[2]", np.int16([1, 2])),
    (pa.array([[[1, 2]], []]), "int64[-1,2]", np.int64([[1, 2]])),
    (TENSOR, "uint8[2,2]", np.uint8([[0, 1], [2, 3]])),
    (pa.array([["a"]]), "string[-1]", ["a"]),
    (pa.array([[1, None]]), "msgpack", [1, None]),
    (pa.array([[[1], [2, 3]]]), "msgpack", [[1], [2, 3]]),
    (pa.array([{"on": [datetime.date(2024, 1, 2)]}]), "msgpack", {"on": ["2024-01-02"]}),
    (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), "msgpack", {"k": 1}),
]


@pytest.mark.parametrize(("column", "kind", "first"), ARROW, ids=[str(case[0].type) for case in ARROW])
def test_parquet_keeps_its_types(read, column, kind, first):
    records, outcome = read(pa.table({"v": column}), "t.parquet")
    assert outcome.schema == {"v": kind}
    support.assert_same(records[0]["v"], first)


def test_parquet_partitions_keep_their_column(tmp_path, path):
    pq.write_to_dataset(pa.table({"n": [1, 2], "city": ["a/b", None]}), tmp_path / "in", ["city"])
    convert(tmp_path / "in", path)
    assert {record["n"]: record["city"] for record in rf.open(path)} == {1: "a/b", 2: None}


def test_parquet_files_may_differ_in_their_numbers_only(tmp_path, path):
    files = [tmp_path / f"{n}.parquet" for n in range(4)]
    for file, value in zip(files, [None, 1, 0.5, "x"], strict=True):
        pq.write_table(pa.table({"v": [value]}), file)
    convert(files[:3], path)
    support.assert_same([record["v"] for record in rf.open(path)], [None, 1.0, 0.5])
    with pytest.raises(BadInput, match="'v' is int64 in .*1.parquet but string in .*3.parquet"):
        convert(files, path, mode="overwrite")


def test_export_and_convert_change_nothing(tmp_path, path):
    schema = {"n": "int8", "name": "string?", "grid": "float32[-1,-1]", "tree": "msgpack", "z": "complex64"}
    record = {"n": 1, "name": None, "grid": np.zeros((0, 3)), "tree": {1: b"x"}, "z": 1j}
    rf.write(tmp_path / "first", [record], schema, index=["name"], metadata={"classes": ["a"]})
    support.command("export", tmp_path / "first", tmp_path / "t.parquet")
    support.command("convert", tmp_path / "t.parquet", path)
    support.assert_same(list(rf.open(path)), list(rf.open(tmp_path / "first")))
    info = json.loads(support.command("info", path, "--json"))
    assert (info["schema"], info["index"], info["metadata"]) == (schema, ["name"], {"classes": ["a"]})


def test_a_column_added_to_an_export_is_kept(read, tmp_path):
    rf.write(tmp_path / "first", [{"n": 1}])
    support.command("export", tmp_path / "first", tmp_path / "e.parquet")
    table = pq.read_table(tmp_path / "e.parquet").append_column("more", pa.array(["x"]))
    assert read(table, "t.parquet")[0] == [{"n": 1, "more": "x"}]


def test_file_names_and_labels_are_indexed(read, path, tmp_path):
    table = {"text": ["a"], "Label": ["cat"], "image_path": ["a.png"], "file": [b"content"], "n": [1]}
    sources = {"t.csv": "text,Label,image_path,n\na,cat,a.png,1\n", "t.parquet": pa.table(table)}
    sources["t.jsonl"] = '{"text": "a", "Label": "cat", "image_path": "a.png", "n": 1}'
    for name, content in sources.items():
        read(content, name, mode="overwrite")
        columns = json.loads(support.command("query", path, "SELECT * FROM records", "--json"))
        assert columns.keys() & table.keys() == {"Label", "image_path", "n"}


def test_an_empty_cell_is_empty_text_where_none_is_not_allowed(read):
    assert read('a,b\n"",\nx,y\n', schema={"a": "string"})[0] == [{"a": "", "b": None}, {"a": "x", "b": "y"}]


def test_a_file_named_twice_is_read_once(tmp_path, path):
    (tmp_path := tmp_path / "in").mkdir()
    (tmp_path / "t.csv").write_text("a\n1\n")
    assert convert([tmp_path, tmp_path / "t.csv"], path).rows == 1


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        ('[{"a": 1}, {"a": 2}]', "t.json", {}, r"one JSON document.*jq -c '\.\[\]'"),
        ('[\n  {"a": 1}\n]', "t.json", {}, r"jq -c '\.\[\]'"),
        ('{\n  "a": 1\n}', "t.json", {}, r"`jq -c \.`"),
        (b"PK\x03\x04", "t.csv.zip", {}, "unpack it first"),
        (b"PK\x03\x04", "t.xlsx", {}, "as CSV"),
        (b"PK\x03\x04", "t.xlsx", {"kind": "csv"}, "not text"),
        (gzip.compress(b"a\n1\n"), "t.csv", {}, r"if it ends in \.gz"),
        (b"\x80\x04", "t.pkl", {}, "rf.write"),
    ],
)
def test_other_files_get_a_way_in(read, content, name, options, message):
    with pytest.raises(BadInput, match=message):
        read(content, name, **options)


LINES = [b'{"a": %d}\n' % n for n in range(3)]


@pytest.mark.parametrize("name", ["t.jsonl.zst", "T.JSON.ZST", "t.ndjson.zstd"])
def test_zstd_in_several_frames_and_with_a_long_window(tmp_path, path, name):
    packer = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=28))
    stream = packer.compressobj()
    long = stream.compress(LINES[0]) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) + stream.flush()
    assert zstandard.get_frame_parameters(long).window_size == 1 << 28  # beyond what zstd takes by default
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(long + zstandard.compress(b"".join(LINES[1:])))
    convert(tmp_path / "in", path)
    assert list(rf.open(path)) == [{"a": 0}, {"a": 1}, {"a": 2}]


def test_csv_in_zstd(read):
    assert read(zstandard.compress(PLAIN.encode()), "t.csv.zst")[0] == RECORDS


def test_zstd_that_is_cut_or_damaged_is_never_a_shorter_table(read):
    first, second = zstandard.compress(LINES[0]), zstandard.compress(LINES[1])
    for content in [*(first + second[:size] for size in range(1, len(second))), first + b"\0" + second[1:], LINES[0]]:
        with pytest.raises(BadInput, match="t.jsonl.zst is not an intact zstd file"):
            read(content, "t.jsonl.zst", skip_bad=True)


def test_a_table_in_one_json_object_is_noted(read):
    assert "lines=True" in read('{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}', "t.json")[1].notes[0]
