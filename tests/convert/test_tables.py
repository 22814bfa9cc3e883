"""What the conversions of tables share: folders, compression, the default index, and refusing bad files."""

import bz2
import gzip
import json
import lzma

import pyarrow as pa
import pytest
import support
import zstandard

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once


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
        ("t.csv.gz", gzip.compress(b"id,name,x\n007,Ann,1.5\n12,,2\n")[:-9], "not an intact gzip file"),
        ("t.csv.gz", b"", "not an intact gzip file: it is empty"),
        ("t.json", b"[1, 2]", "line 1, item 1: expected one JSON object"),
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


def test_file_names_and_labels_are_indexed(read, path, tmp_path):
    table = {"text": ["a"], "Label": ["cat"], "image_path": ["a.png"], "file": [b"content"], "n": [1]}
    sources = {"t.csv": "text,Label,image_path,n\na,cat,a.png,1\n", "t.parquet": pa.table(table)}
    sources["t.jsonl"] = '{"text": "a", "Label": "cat", "image_path": "a.png", "n": 1}'
    for name, content in sources.items():
        read(content, name, mode="overwrite")
        columns = json.loads(support.command("query", path, "SELECT * FROM records", "--json"))
        assert columns.keys() & table.keys() == {"Label", "image_path", "n"}


def test_a_file_named_twice_is_read_once(tmp_path, path):
    (tmp_path := tmp_path / "in").mkdir()
    (tmp_path / "t.csv").write_text("a\n1\n")
    assert convert([tmp_path, tmp_path / "t.csv"], path).rows == 1


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        (b"7z\xbc\xaf", "t.csv.7z", {}, "unpack it first"),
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


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}


@pytest.mark.parametrize("suffix", PACKERS)
def test_packed_text_in_several_streams(read, suffix):
    pack = PACKERS[suffix]
    assert read(pack(b"a\n0\n") + pack(b"") + pack(b"1\n"), f"t.csv.{suffix}")[0] == [{"a": 0}, {"a": 1}]
    rows = [{"a": "x" * 100_000}, {"a": "y"}]
    assert read(pack(json.dumps(rows).encode()), f"t.json.{suffix}", mode="overwrite")[0] == rows


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_that_is_cut_or_damaged_is_never_a_shorter_table(read, suffix):
    first, second = map(PACKERS[suffix], LINES[:2])
    for content in [*(first + second[:size] for size in range(1, len(second))), first + b"?" + second[1:], LINES[0]]:
        with pytest.raises(BadInput, match=f"t.jsonl.{suffix} is not an intact"):
            read(content, f"t.jsonl.{suffix}", skip_bad=True)


@pytest.mark.parametrize(("name", "start", "row"), [("t.csv", "a\n", "{}\n"), ("t.jsonl", "\n", '{{"a": "{}"}}\n')])
def test_an_undecodable_line_costs_only_itself(read, name, start, row):
    content = (start + row.format("é") * 3000).encode() + row.format("é").encode("cp1252") + row.format("z").encode()
    with pytest.raises(BadInput, match=f"{name}, line 3002: this is not utf-8 text.*--encoding"):
        read(content, name)
    records, outcome = read(content, name, skip_bad=True)
    assert (records, outcome.skipped_rows) == ([{"a": "é"}] * 3000 + [{"a": "z"}], 1)


@pytest.mark.parametrize(
    ("content", "name", "encoding", "line"),
    [
        (b"[\n" + b'{"a": "x"},\n' * 9000 + b'{"a": "\xe9"}]', "t.json", "utf-8", 9002),
        ("a\nx\n".encode("utf-16-le") + b"\x00\xd8x\x00", "t.csv", "utf-16-le", 3),
        ('[{"a": 1}]'.encode("utf-16-le"), "t.json", "utf-8", 1),
        ('[{"a": 1}]'.encode("utf-16"), "t.json", "utf-8", 1),
        (b"a,b\n1,2\n", "t.csv", "utf-16", 1),
    ],
    ids=range(5),
)
def test_a_wrong_encoding_is_named_with_its_line(read, content, name, encoding, line):
    with pytest.raises(BadInput, match=f"{name}, line {line}: this is not {encoding} text.*--encoding"):
        read(content, name, encoding=encoding, skip_bad=True)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("300", "uint8"),
        ("-1", "uint8"),
        ("1.5", "int8"),
        ("1e39", "float32"),
        ("16777217", "float32"),
        ("2", "bool"),
        ("[300]", "uint8[-1]"),
        ("[1.5]", "int32[-1]"),
        ("[9007199254740993.0]", "int64[-1]"),
    ],
)
def test_a_narrower_type_never_changes_a_value(read, value, kind):
    for name, text in {"t.csv": f"v\n{value}\n", "t.jsonl": f'\n{{"v": {value}}}\n'}.items():
        with pytest.raises(BadInput, match="line 2: .*'v'"):
            read(text, name, schema={"v": kind})
