import json
import os
import subprocess
import sys
from pathlib import Path

import fashion_mnist
import numpy as np
import pytest
from support import command

import recordfmt as rf
from recordfmt import kernel

pytestmark = pytest.mark.once
FOLDER = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_every_record_comes_back_once_over_8_shuffled_partitions(path, compression):
    assert kernel.NAME == "compiled"
    images, labels = fashion_mnist.load()
    records = zip(range(60_000), images, labels, strict=True)
    schema = {"id": "int64", "image": "uint8[28,28]", "label": "int64"}
    rf.write(path, records, schema, shard_size="10MB", compression=compression)
    seen = []
    for shard_id in range(8):
        part = rf.open(path).shuffle(seed=7).shard(8, shard_id)
        batch = part.take(range(len(part)))
        assert np.array_equal(batch["image"], images[batch["id"]])
        assert np.array_equal(batch["label"], labels[batch["id"]])
        assert np.array_equal([record["image"] for record in part], batch["image"])
        assert np.bincount(batch["label"]).min() > 650  # of about 750
        seen += batch["id"].tolist()
    assert sorted(seen) == list(range(60_000)) != seen


def test_from_debian_s_files_through_every_command_and_back(path, tmp_path):
    from recordfmt.viewer.app import make_app

    images, labels = fashion_mnist.load()
    command("convert", f"{FOLDER}/train-images-idx3-ubyte.gz", path)
    counts = command("query", path, "SELECT label, count(*) AS n FROM records GROUP BY label", "--json")
    assert list(map(json.loads, counts.splitlines())) == [{"label": label, "n": 6000} for label in range(10)]
    assert "do not chain" in command("query", path, "SELECT * FROM records WHERE 1 < label < 3", status=1)
    assert "60,000 rows" in make_app(str(path), "127.0.0.1").test_client().get("/").text
    command("export", path, tmp_path / "all.parquet")
    command("convert", tmp_path / "all.parquet", tmp_path / "back")
    assert rf.open(tmp_path / "back").schema == rf.open(path).schema == {"image": "uint8[28,28]", "label": "int64"}
    back = rf.open(tmp_path / "back").take(range(60_000))
    assert np.array_equal(back["image"], images) and np.array_equal(back["label"], labels)


@pytest.mark.parametrize("real", [False, True])
def test_demo(path, real):
    arguments = [FOLDER] if real else []
    demo = Path(__file__).parents[1] / "tools/demo.py"
    output = subprocess.check_output([sys.executable, demo, *arguments, "--out", path], text=True)
    assert "each row exactly once" in output
    assert len(rf.open(path)) == (60_000 if real else 600)


@pytest.mark.slow
def test_the_recipe_cleans_the_data_under_a_training_job_and_resumes_it(path, tmp_path):
    images, labels = fashion_mnist.load()
    with rf.Writer(path, {"image": "uint8[28,28]", "label": "int64"}, shard_size="10MB") as writer:
        writer.write_batch({"image": images, "label": labels})
    run, recipe = tmp_path / "run", Path(__file__).parents[1] / "docs/examples/fashion_relabel.py"
    train, clean = ([sys.executable, recipe, step, path, run] for step in ("train", "clean"))

    def rows_of(lines, epoch):
        steps = (line.split() for line in lines)
        return [tuple(map(int, pair.split(":"))) for own, *pairs in steps if int(own) == epoch for pair in pairs]

    # The job cannot get far beyond the lines that were read, as its pipe fills. So the edits land in its first epoch.
    with subprocess.Popen(train, stdout=subprocess.PIPE, text=True) as job:
        lines = [job.stdout.readline() for _ in range(101)]
        assert "version 4: relabelled" in subprocess.check_output(clean, text=True)
        lines += [job.stdout.readline() for _ in range(50)]
        (run / "stop").touch()
        lines += job.stdout.readlines()
    assert job.returncode == 0
    before = rows_of(lines, 0)
    assert 30_000 <= len(before) < 60_000
    assert all(label == labels[row] for row, label in before)  # it went on reading its own version

    cleaned = rf.open(path)
    now = dict(zip(cleaned.row_ids().tolist(), cleaned.take(range(len(cleaned)))["label"].tolist(), strict=True))
    changes = rf.diff(rf.open(path, version="run-1"), cleaned)
    assert changes.added_fields == ["predicted", "confidence", "label_chance"]
    assert min(len(changes.changed), len(changes.removed)) > 20
    assert len(cleaned.where("predicted = label")) > 0.7 * len(cleaned)

    (run / "stop").unlink()
    lines = subprocess.check_output(train, text=True).splitlines()
    saved_order = rf.open(path, version=1).shuffle(0).row_ids().tolist()
    assert [row for row, _ in before] == saved_order[: len(before)]
    assert rows_of(lines, 0) == [(row, now[row]) for row in saved_order[len(before) :] if row in now]
    assert sorted(rows_of(lines, 1)) == list(now.items())
