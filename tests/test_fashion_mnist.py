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
