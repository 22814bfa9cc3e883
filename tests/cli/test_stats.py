"""recordfmt stats."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import support

import recordfmt as rf
from recordfmt.index import column_store
from recordfmt.maintenance import summary


def stats(path):
    return json.loads(support.command("stats", path, "--json"))


def counts(histogram):
    return {one["value"]: one["rows"] for one in histogram["counts"]}


@pytest.mark.parametrize("together", [0, 1 << 20], ids=["large records", "small records"])
def test_figures_are_those_of_the_records(path, monkeypatch, together):
    monkeypatch.setattr(summary, "_CHUNK_ROWS", 7)
    monkeypatch.setattr(column_store, "OTHER_CHUNK_ROWS", 7)
    monkeypatch.setattr(summary, "_CHUNK_BYTES", together)
    schema = {"label": "int8", "score": "float32?", "tags": "int16[-1]", "text": "string?", "z": "complex64"}
    scores = [None, math.nan, math.inf, *np.linspace(-1, 1, 97)]
    texts = [None if n % 4 == 0 else "é" * 100 * (n % 4) for n in range(100)]
    rows = [(n % 3, scores[n], [5, 5, 6, 5][: n % 5], texts[n], 1j) for n in range(100)]
    options = {"index": ["tags", "text"], "compression": {"text": "zstd"}, "metadata": {"classes": ["cat", "dog"]}}
    rf.write(path, rows, schema, shard_rows=40, **options)
    label, score, tags, text, z = stats(path)["fields"].values()
    assert label["values"]["counts"] == [
        {"value": 0, "rows": 34, "name": "cat"},
        {"value": 1, "rows": 33, "name": "dog"},
        {"value": 2, "rows": 33},
    ]
    assert (score["nulls"], score["nans"], score["values"]["min"], score["values"]["max"]) == (1, 1, -1, 1)
    assert score["values"]["mean"] == pytest.approx(0, abs=1e-6)
    *ranges, infinite, nan, null = score["values"]["bins"]
    assert [infinite, nan, null] == [{"value": value, "rows": 1} for value in ("Infinity", "NaN", None)]
    assert [one["rows"] for one in ranges] == [
        sum(np.float32(one["low"]) <= np.float32(x) < np.float32(one["high"]) for x in scores[3:]) for one in ranges
    ]
    assert sum(one["rows"] for one in ranges) == 97
    assert counts(tags["values"]) == rf.open(path).counts("tags") == {5: 80, 6: 40}
    assert counts(tags["lengths"]["len"]) == dict.fromkeys(range(5), 20)
    assert (tags["content_bytes"], tags["stored_bytes"], tags["ratio"]) == (400, 400, 1)
    assert (text["nulls"], text["content_bytes"]) == (25, 30_000)
    assert text["ratio"] > 10
    assert counts(text["lengths"]["len"]) == {100: 25, 200: 25, 300: 25}
    assert (z["values"], z["stored_bytes"]) == (None, 800)
    assert "0 cat  34   34.0%  █" in support.command("stats", path)


def test_a_damaged_head_is_left_out_and_a_damaged_value_is_not_read(path):
    rf.write(path, [{"id": 0x1122334455667700 + n, "blob": b"blob-%d;" % n} for n in range(20)])
    (shard,) = support.shards(path)
    support.flip(shard, (0x1122334455667707).to_bytes(8, "little"))
    support.flip(shard, b"blob-3;")
    output = support.command("stats", path, "--json")
    warning, _, rest = output.partition("\n")
    assert "left out 1 damaged row" in warning
    assert json.loads(rest)["damaged_rows"] == 1
    assert len(json.loads(rest)["fields"]["id"]["values"]["counts"]) == 19


@pytest.mark.once
def test_too_many_distinct_values_are_not_kept(path):
    with rf.Writer(path, {"id": "int64", "name": "string"}, index=["name"]) as writer:
        writer.write_batch({"id": np.arange(12_000), "name": list(map(str, range(12_000)))})
    number, name = (field["values"] for field in stats(path)["fields"].values())
    assert (number["counts"], name["counts"], name["bins"]) == (None, None, [])
    assert number["bins"] == [{"low": low, "high": low + 500, "rows": 500} for low in range(0, 12_000, 500)]
    assert "name: more than 10,000 distinct values" in support.command("stats", path)


@pytest.mark.once
def test_no_control_character_is_printed(path):
    name = "a\x1b[31m\x9b"
    rows = [{name: f"\x1b]0;{n}\x07\x7f", "label": n} for n in range(2)]
    rf.write(path, rows, index=[name], metadata={"classes": ["\x1b[2J", "\r"]})
    for options in ([], ["--json"]):
        assert support.command("stats", path, *options).replace("\n", "").isprintable()


@pytest.mark.once
def test_no_rows_and_no_dataset(path):
    assert "Error:" in support.command("stats", path, status=1)
    support.write(path, 0)
    assert "0 rows" in support.command("stats", path)
    assert stats(path)["fields"]["id"]["values"] == {"min": None, "max": None, "mean": None, "counts": [], "bins": []}


@pytest.mark.once
def test_a_closed_pipe_is_quiet(path):
    command = [sys.executable, "-m", "recordfmt", "stats", support.write(path, 50)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
