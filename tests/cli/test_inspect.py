import json
import math
import subprocess
import sys

import numpy as np
import pytest
import support
from support import command as run
from support.strategies import png

import recordfmt as rf
from recordfmt import kernel
from recordfmt.cli import main


@pytest.fixture
def stored(path):
    return support.write(path, 25, shard_rows=2, compression={"blob": "zstd"}, metadata={"split": "train"})


def test_version_names_the_kernel():
    assert run("--version") == f"recordfmt {rf.__version__} ({kernel.NAME} kernel)\n"


def test_info(stored):
    lines = [line.split() for line in run("info", stored).splitlines()]
    assert lines[1][:5] == ["25", "rows", "in", "13", "shards:"]
    assert ["id", "int64", "yes"] in lines and ["blob", "bytes", "zstd"] in lines
    info = json.loads(run("info", stored, "--json"))
    assert (info["rows"], info["schema"], info["metadata"]) == (25, support.SCHEMA, {"split": "train"})
    assert [shard["bytes"] for shard in info["shards"]] == [shard.stat().st_size for shard in support.shards(stored)]
    assert "2 rows in 1 shard:" in run("info", support.shards(stored)[0])


def test_head(stored):
    assert len(run("head", stored).splitlines()) == 2 + 10
    assert (
        run("head", stored, "-n", 2, "-c", "note,id", "--json")
        == '{"note": null, "id": 0}\n{"note": "note 1", "id": 1}\n'
    )
    assert len(run("head", stored, "-n", 99, "--json").splitlines()) == 25


def test_get(stored):
    assert "int32[3] 24 25 26" in run("get", stored, -1)
    assert json.loads(run("get", stored, 1, "--json", "-c", "tokens")) == {"tokens": [1]}


def test_get_saves_a_value(path, tmp_path):
    schema = {"image": "image", "text": "string", "x": "bfloat16[2]", "n": "float8_e5m2", "none": "bytes?"}
    rf.write(path, [(png(2, 3), "é\r\n", [0.5, 3], 7, None)], schema)
    file = tmp_path / "saved"
    for name, expected in [("x", [0.5, 3]), ("n", 7)]:
        run("get", path, 0, "-c", name, "--save", file)
        assert np.load(file).tolist() == expected
    for name, expected in [("text", "é\r\n".encode()), ("image", png(2, 3))]:
        run("get", path, 0, "-c", name, "--save", file)
        assert file.read_bytes() == expected
    assert "choose with -c" in run("get", path, 0, "--save", file, status=2)
    assert "is None" in run("get", path, 0, "-c", "none", "--save", file, status=1)
    assert file.read_bytes() == png(2, 3)


def test_a_value_is_never_saved_over_a_dataset(path):
    rf.write(path, [{"text": "a"}])
    for file in (path / "manifest.json", *path.glob("0*")):
        assert "part of a dataset" in run("get", path, 0, "--save", file, status=1)
    assert rf.verify(path).ok


def test_every_type_is_shown_and_is_strict_json(path):
    schema = {"f": "float32[-1]", "c": "complex64", "b": "bytes[-1]", "m": "msgpack", "h": "bfloat16", "i": "image"}
    rf.write(path, [([math.nan, -math.inf], 1j, [b"a"], {1: b"a"}, 0.5, png(2, 3))], schema)
    assert "PNG 2x3 RGB" in run("get", path, 0) and "PNG 2x3 RGB" in run("head", path)
    assert json.loads(run("get", path, 0, "--json", "-c", "f,c,b,m,h"), parse_constant=pytest.fail) == {
        "f": ["NaN", "-Infinity"],
        "c": {"real": 0.0, "imag": 1.0},
        "b": [{"base64": "YQ=="}],
        "m": {"pairs": [[1, {"base64": "YQ=="}]]},
        "h": 0.5,
    }


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_stored_text_stays_text(path, options):
    nasty = "[bold]\x1b[2J\x07\x7f\x9b\u202e:smile:"
    rf.write(path, [{nasty: nasty}], metadata={nasty: nasty})
    for command in (["info", path], ["head", path], ["get", path, 0]):
        output = run(*command, *options)
        assert output.replace("\n", "").isprintable() and "[bold]" in output and ":smile:" in output


def test_mistakes_get_one_line_and_no_traceback(stored):
    support.flip(support.shards(stored)[0], b"note 1")
    for arguments, cause in [
        (["info", stored / "nothing"], "no such file or folder"),
        (["get", stored, 25], "row 25 is out of range for 25 rows"),
        (["head", stored, "-c", "nite"], "did you mean 'note'?"),
        (["get", stored, 1], "row 1: field 'note' fails its checksum"),
    ]:
        (line,) = run(*arguments, status=1).splitlines()
        assert line.startswith("Error: ") and cause in line


def test_a_closed_pipe_is_no_error_to_report(path):
    support.write(path, 5000)
    command = f"'{sys.executable}' -m recordfmt head '{path}' -n 5000 --json | head -n 1"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (json.loads(done.stdout)["id"], done.stderr) == (0, "")


def test_a_full_disk_under_the_output(stored):
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "recordfmt", "info", stored], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode and b"No space left" in done.stderr and b"Traceback" not in done.stderr


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(command):
    assert f"Example: recordfmt {command} " in run(command, "--help")
