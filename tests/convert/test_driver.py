"""What every conversion does, whatever its format: options, bad rows, resuming and memory."""

import json
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support

import recordfmt as rf
from recordfmt.convert import BadInput, convert
from recordfmt.convert.kinds import KINDS

pytestmark = pytest.mark.once


def lines(path, count, bad=()):
    """Write JSON Lines. The rows in `bad` alternate between failing to load and not fitting an int16."""
    spoiled = {row: '{"n": 99999, "text": ""}' if at % 2 else "{oops" for at, row in enumerate(bad)}
    path.write_text("".join(spoiled.get(n, json.dumps({"n": n, "text": "x" * 100})) + "\n" for n in range(count)))
    return path


def numbers(path):
    return [record["n"] for record in rf.open(path)]


def interrupted(source, path, after=128, **options):
    """Start a conversion with small shards, and stop it as Ctrl-C would once `after` rows are read."""

    def stop(done, total):
        if done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert(source, path, shard_size="4kB", progress=stop, **options)


def described(path):
    return json.loads(support.command("info", path, "--json"))


@pytest.fixture
def source(tmp_path):
    return lines(tmp_path / "rows.jsonl", 300)


def test_the_command_says_what_it_made(source, path):
    shown = support.command("convert", source, path, "--compression", "zstd", "--shard-size", "4kB")
    assert "Converted 300 rows from jsonl" in shown
    info = described(path)
    assert (info["index"], info["compression"]) == (["n"], {"text": "zstd"})
    assert len(info["shards"]) > 1
    assert numbers(path) == list(range(300))
    assert not list(path.glob(".conv*"))


def test_help_names_every_kind():
    shown = support.command("convert", "--help").partition("--from KIND")[2].partition("--schema")[0]
    assert set(re.findall(r"\w+", shown)) >= {*KINDS, "tsv"}


def test_from_tsv_means_csv(tmp_path, path):
    (tmp_path / "table.txt").write_text("n\ttext\n4\ta, b\n")
    assert "from csv" in support.command("convert", tmp_path / "table.txt", path, "--from", "tsv")
    assert list(rf.open(path)) == [{"n": 4, "text": "a, b"}]


@pytest.mark.parametrize("given", ["n=int16", '{"n": "int16"}', "types.json", "text=string, n=int16"])
def test_a_partial_schema_in_each_spelling(source, path, given, monkeypatch):
    monkeypatch.chdir(source.parent)
    (source.parent / "types.json").write_text('{"n": {"type": "int16"}}')
    report = json.loads(support.command("convert", source, path, "--schema", given, "--json"))
    assert report["schema"] == rf.open(path).schema == {"n": "int16", "text": "string"}


def test_a_shape_in_pairs_keeps_its_commas(tmp_path, path):
    (tmp_path / "a.jsonl").write_text('{"box": [[1, 2]], "n": 1}')
    support.command("convert", tmp_path / "a.jsonl", path, "--schema", "box=float32[-1,2],n=int8?")
    assert rf.open(path).schema == {"box": "float32[-1,2]", "n": "int8?"}


@pytest.mark.parametrize(("given", "index"), [("text", ["text"]), ("n,text", ["n", "text"]), ("", [])])
def test_index(source, path, given, index):
    support.command("convert", source, path, "--index", given)
    assert described(path)["index"] == index


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["rows.jsonl", "a.csv", "out"], 1, "rows.jsonl is jsonl and a.csv is csv"),
        (["notes.xyz", "out"], 1, "cannot tell what kind of source notes.xyz is"),
        (["missing.csv", "out"], 1, "there is no file or folder missing.csv"),
        (["rows.jsonl", "a.csv"], 1, "is a file; the last argument"),
        ([".", "out"], 1, "is within the source"),
        (["rows.jsonl", "out", "--from", "jsonline"], 1, "'jsonl'"),
        (["rows.jsonl", "out", "--from", "xml"], 1, "--from (kind) must be one of"),
        (["a.csv"], 2, "Missing argument 'DEST'"),
        ([], 2, "Missing arguments 'SOURCES...' and 'DEST'"),
        (["a.csv", "out.parquet"], 1, "`recordfmt export`"),
        (["a.csv", "out.JSONL"], 1, "`recordfmt export`"),
        (["rows.jsonl", "out", "--schema", "txet=string"], 1, "did you mean 'text'"),
        (["rows.jsonl", "out", "--schema", "n=int"], 1, "did you mean 'int64'"),
        (["rows.jsonl", "out", "--schema", "{n"], 2, "name=type pairs"),
        (["rows.jsonl", "out", "--schema", "n,text=string"], 2, "name=type pairs"),
        (["rows.jsonl", "out", "--index", "m"], 1, "there is no field 'm'"),
        (["rows.jsonl", "out", "--label-map", "a.csv"], 1, "--label-map is for images"),
        (["rows.jsonl", "out", "--null", "NA"], 1, "options for CSV do not apply"),
        (["rows.jsonl", "out", "--encoding", "zip"], 1, "no text encoding 'zip'"),
        (["a.csv", "out", "--delimiter", "::"], 1, "one character"),
        (["a.csv", "out", "--quote", ","], 1, "both the delimiter and the quote"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(source, arguments, status, message, monkeypatch):
    monkeypatch.chdir(source.parent)
    (source.parent / "a.csv").write_text("a\n1\n")
    (source.parent / "notes.xyz").write_text("hello")
    assert message in support.command("convert", *arguments, status=status)
    assert not list(source.parent.glob("out*"))


def test_from_overrides_and_a_link_keeps_its_name(source, path):
    blob = source.rename(source.with_name("0a1b"))
    assert convert(blob, path, kind="jsonl").rows == 300
    source.symlink_to(blob)
    assert convert(source, path, mode="overwrite").kind == "jsonl"


def test_an_append_reads_with_the_dataset_s_types(tmp_path, path):
    (tmp_path / "a.csv").write_text("id,x\n007,\n008,1.5\n")
    (tmp_path / "b.csv").write_text("x,id\n2,9\n")
    support.command("convert", tmp_path / "a.csv", path, "--index", "id")
    assert "--mode append" in support.command("convert", tmp_path / "b.csv", path, status=1)
    support.command("convert", tmp_path / "b.csv", path, "--mode", "append")
    support.assert_same(rf.open(path)[2], {"id": "9", "x": 2.0})


@pytest.mark.parametrize("workers", [1, 3])
def test_a_bad_row_stops_with_its_place(tmp_path, path, workers):
    with pytest.raises(BadInput, match="rows.jsonl, line 8: not valid JSON.*--skip-bad"):
        convert(lines(tmp_path / "rows.jsonl", 20, [7, 9]), path, workers=workers)
    with pytest.raises(rf.UnfinishedError):
        rf.open(path)


def test_every_skipped_row_is_listed_but_few_are_held(tmp_path, path):
    source = lines(tmp_path / "rows.jsonl", 300, range(0, 300, 2))
    shown = support.command("convert", source, path, "--skip-bad", "--schema", "n=int16")
    assert shown.count("skipped: ") == 150
    assert "line 3: field 'n': expected int16, got 99999" in shown
    assert "skipped 150 bad rows" in shown
    outcome = convert(source, path, schema={"n": "int16"}, skip_bad=True, mode="overwrite")
    assert (outcome.rows, outcome.skipped_rows, len(outcome.skipped)) == (150, 150, 100)


def test_skipping_every_row_is_an_error(source, path):
    with pytest.raises(BadInput, match="every row is bad.*line 1"):
        convert(source, path, schema={"text": "int8"}, skip_bad=True)


def test_workers_change_no_record(tmp_path):
    source = lines(tmp_path / "rows.jsonl", 300, [3, 4, 200])
    outcomes = [convert(source, tmp_path / f"w{workers}", workers=workers, skip_bad=True) for workers in (1, 4)]
    assert outcomes[0] == outcomes[1]
    support.assert_same(list(rf.open(tmp_path / "w1")), list(rf.open(tmp_path / "w4")))


@pytest.mark.parametrize("bad", [(), (0, 1, 30, 31, 32, 100, 127, 128, 250)])
@pytest.mark.parametrize("workers", [1, 3])
def test_resuming_ends_as_an_unbroken_run(tmp_path, path, bad, workers):
    source = lines(tmp_path / "rows.jsonl", 300, bad)
    options = {"schema": {"n": "int16"}, "skip_bad": bool(bad), "workers": workers}
    whole = convert(source, tmp_path / "whole", **options)
    interrupted(source, path, **options)
    interrupted(source, path, 256, resume=True, **options)
    resumed = convert(source, path, resume=True, **options)
    assert resumed.resumed_rows > 128
    assert (resumed.rows, resumed.skipped) == (whole.rows, whole.skipped)
    assert numbers(path) == [n for n in range(300) if n not in bad]


def test_a_run_stopped_by_a_bad_row_resumes_with_skip_bad(tmp_path, path):
    source = lines(tmp_path / "rows.jsonl", 300, [200])
    support.command("convert", source, path, "--shard-size", "4kB", status=1)
    assert "--resume goes on" in support.command("convert", source, path, status=1)
    assert "in an earlier run" in support.command("convert", source, path, "--resume", "--skip-bad")
    assert numbers(path) == [n for n in range(300) if n != 200]


def test_a_run_that_skipped_rows_does_not_resume_as_if_it_had_not(tmp_path, path):
    source = lines(tmp_path / "rows.jsonl", 300, [5])
    interrupted(source, path, skip_bad=True)
    with pytest.raises(BadInput, match="line 6"):
        convert(source, path, resume=True)


@pytest.mark.parametrize("in_folder", [False, True])
def test_changed_sources_are_not_resumed(tmp_path, path, in_folder):
    (tmp_path / "in").mkdir()
    file = lines(tmp_path / "in" / "rows.jsonl", 300)
    source = file.parent if in_folder else file
    interrupted(source, path)
    file.write_text(file.read_text().replace('"n": 1,', '"n": 7,'))
    os.utime(file, (1, 1))
    assert "have changed" in support.command("convert", source, path, "--resume", status=1)
    support.command("convert", source, path, "--restart")
    assert numbers(path)[:3] == [0, 7, 2]


def test_another_writer_s_job_is_not_resumed(source, path):
    with pytest.raises(KeyboardInterrupt), rf.Writer(path, {"n": "int64", "text": "string"}, shard_rows=1) as writer:
        writer.write({"n": -1, "text": ""})
        raise KeyboardInterrupt
    with pytest.raises(rf.UnfinishedError, match="not known to be a conversion"):
        convert(source, path, resume=True)


def test_progress_ends_at_the_total(source, path):
    calls = []
    convert(source, path, progress=lambda *call: calls.append(call))
    assert 0 < calls[0][0] < calls[0][1] == 300
    assert calls[-1] == (300, 300)


@pytest.mark.parametrize(("name", "module"), [("a.csv", "duckdb"), ("a.parquet", "pyarrow")])
def test_a_missing_library_names_its_extra(tmp_path, path, name, module):
    (tmp_path / name).write_text("a\n1\n")
    code = "sys.modules[sys.argv[1]] = None; print(support.command('convert', *sys.argv[2:], status=1))"
    assert "extra `tables`" in support.run(code, module, tmp_path / name, path)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_ten_times_the_input_takes_no_more_memory(tmp_path, suffix):
    small, large = tmp_path / f"small.{suffix}", tmp_path / f"large.{suffix}"
    for file, rows in ((small, 400), (large, 4000)):
        texts = [f"{n:04d}z" * 2000 for n in range(rows)]
        if suffix == "parquet":
            pq.write_table(pa.table({"text": texts}), file, compression=None, row_group_size=100)
        else:
            file.write_text("\n".join(["text", *texts] if suffix == "csv" else [f'{{"text": "{t}"}}' for t in texts]))
    code = """
        from recordfmt.convert import convert
        for file in sys.argv[1:]:
            print(convert(file, file + ".out").rows, support.peak_memory())
    """
    _, before, rows, after = map(int, support.run(code, small, large).split())
    assert rows == 4000
    assert after - before < 18e6  # the input grows by 36 MB
