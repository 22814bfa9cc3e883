"""What the conversions of tables share: folders, compression, the default index, and refusing bad files."""

import gzip
import json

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
        ('[{"a": 1}, {"a": 2}]', "t.json", {}, r"one JSON document.*jq -c '\.\[\]'"),
        ('[\n  {"a": 1}\n]', "t.json", {}, r"jq -c '\.\[\]'"),
        ('{\n  "a": 1\n}', "t.json", {}, r"`jq -c \.`"),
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


def test_zstd_that_is_cut_or_damaged_is_never_a_shorter_table(read):
    first, second = zstandard.compress(LINES[0]), zstandard.compress(LINES[1])
    for content in [*(first + second[:size] for size in range(1, len(second))), first + b"\0" + second[1:], LINES[0]]:
        with pytest.raises(BadInput, match="t.jsonl.zst is not an intact zstd file"):
            read(content, "t.jsonl.zst", skip_bad=True)
