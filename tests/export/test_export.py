import csv
import io
import json
import os
import pty
import subprocess
import sys

import fashion_mnist
import numpy as np
import pyarrow.parquet as pq
import pytest
import support
from PIL import Image
from support.strategies import png

import recordfmt as rf
from recordfmt.export.arrow import from_arrow

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("always::RuntimeWarning")]
NAMES = ["out.parquet", "out.jsonl", "out.csv", "out"]


def tree(folder):
    return {str(file.relative_to(folder)): file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def test_fashion_mnist_comes_back_from_parquet(path, tmp_path):
    images, labels = (whole[:15_000] for whole in fashion_mnist.load())
    with rf.Writer(path, {"image": "uint8[28,28]", "label": "int64"}) as writer:
        writer.write_batch({"image": images, "label": labels})
    assert "Wrote 15,000 rows" in support.command("export", path, tmp_path / "out.parquet")
    with pq.ParquetFile(tmp_path / "out.parquet") as file:
        assert file.num_row_groups == 2
        back = [record for batch in file.iter_batches(1000) for record in from_arrow(batch, rf.open(path).schema)]
    assert np.array_equal([record["image"] for record in back], images)
    assert np.array_equal([record["label"] for record in back], labels)


def test_json_lines_are_those_of_head(path, tmp_path):
    support.write(path, 9)
    support.command("export", path, tmp_path / "out.txt", "--to", "jsonl")
    assert (tmp_path / "out.txt").read_text() == support.command("head", path, "--json")
    chosen = support.command("export", path, "-", "--where", "id > 7", "-c", "note,tokens")
    assert chosen == '{"note": "note 8", "tokens": [8]}\n'


def test_csv(path, tmp_path):
    schema = {"s": "string?", "x": "float32", "b": "bool", "a": "int8[-1]", "m": "msgpack"}
    rf.write(path, [('é,"\n', -0.1, True, [1, 2], "=1"), ("", np.nan, False, [], {}), (None, 1, False, [], 1)], schema)
    support.command("export", path, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().decode() == (
        '"s","x","b","a","m"\n"é,""\n",-0.1,true,"[1, 2]","""=1"""\n"",nan,false,"[]","{}"\n,1.0,false,"[]","1"\n'
    )


def test_formulas_stay_text_unless_exact(path, tmp_path):
    formulas, plain = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", " =1"], ["-5", "a=1", "'x"]
    rf.write(path, zip(formulas + plain), {"=s": "string"})

    def exported(*options):
        output = support.command("export", path, tmp_path / "out.csv", "--overwrite", *options)
        return output, [cell for (cell,) in csv.reader(io.StringIO((tmp_path / "out.csv").read_text()))]

    output, cells = exported()
    assert cells == ["'" + text for text in ["=s", *formulas]] + plain
    assert "in 7 of the cells (first in the header, field '=s'); --exact" in output
    output, cells = exported("--exact")
    assert cells == ["=s", *formulas, *plain]
    assert "Warning" not in output


def test_a_terminal_gets_no_control_characters(path):
    rf.write(path, [{"s": "a\x1b[2J"}])
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = [sys.executable, "-m", "recordfmt", "export", path, "-", "--to", "csv"]
        subprocess.run(command, stdout=terminal, check=True)
        assert [screen.readline(), screen.readline()] == [b'"s"\r\n', b'"a\\x1b[2J"\r\n']


def test_a_folder_of_files(path, tmp_path):
    jpeg = io.BytesIO()
    Image.new("RGB", (2, 2)).save(jpeg, "JPEG")
    schema = {"../i": "image", "../I": "bytes[-1]", "": "bytes?", "n": "int8"}
    rf.write(path, [(jpeg.getvalue(), [png(1, 1), b"raw"], None, 7)], schema)
    support.command("export", path, tmp_path / "out")
    assert sorted(os.listdir(tmp_path)) == ["data", "out"]
    files = tree(tmp_path / "out")
    listed = json.loads(files["metadata.jsonl"])
    assert listed == {"../i": "___i/0.jpg", "../I": ["___I-1/0-0.png", "___I-1/0-1.bin"], "": None, "n": 7}
    assert [files[name] for name in (listed["../i"], *listed["../I"])] == [jpeg.getvalue(), png(1, 1), b"raw"]


@pytest.mark.parametrize("name", NAMES)
def test_dest_is_replaced_only_on_request_and_only_whole(path, tmp_path, name):
    support.write(path, 20)
    support.command("export", path, tmp_path / name)
    whole = tree(tmp_path)
    assert "--overwrite" in support.command("export", path, tmp_path / name, "--where", "id < 0", status=1)
    assert tree(tmp_path) == whole
    support.command("export", path, tmp_path / name, "--where", "id < 0", "--overwrite")
    assert tree(tmp_path) != whole
    support.flip(support.shards(path)[0], b"blob-000017")
    before = tree(tmp_path)
    for target in (name, "new-" + name):
        assert "row 17" in support.command("export", path, tmp_path / target, "--overwrite", status=1)
        assert tree(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["data"], 1, "holds the dataset"),
        (["."], 1, "holds the dataset"),
        (["data/manifest.json", "--to", "jsonl"], 1, "part of a dataset"),
        (["mine"], 1, "never replaced"),
        (["mine", "--to", "csv"], 1, "never replaced"),
        (["mine/notes"], 1, "never replaced"),
        (["missing/out.csv"], 1, "there is no folder"),
        ([os.devnull, "--to", "csv"], 1, "a DEST of - is standard output"),
        (["out.xlsx"], 2, "--to"),
        (["-", "--to", "parquet"], 2, "only jsonl and csv"),
        (["out.csv", "-c", "nope"], 1, "no field 'nope'"),
        (["out.csv", "--where", "nite = 'a'"], 1, "no field 'nite'"),
    ],
)
def test_refusals_change_nothing(path, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    support.write(path, 2)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").write_text("keep")
    before = tree(tmp_path)
    assert message in support.command("export", path, *arguments, "--overwrite", status=status)
    assert tree(tmp_path) == before


def test_without_pyarrow_parquet_names_the_extra(path, tmp_path):
    code = """
        sys.modules["pyarrow"] = None
        support.command("export", sys.argv[1], "-")
        print(support.command("export", *sys.argv[1:], status=1))
    """
    assert "`tables`" in support.run(code, support.write(path, 1), tmp_path / "out.parquet")
    assert os.listdir(tmp_path) == ["data"]
