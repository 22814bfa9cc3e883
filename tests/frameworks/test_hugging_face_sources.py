"""Converting what the `datasets` library really writes, and agreeing with it on what a repository holds."""

import os

import numpy as np
import pytest
from support.sources import converted, refused
from support.strategies import png
from support.tables import column, save, write_files

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}  # which are read when it is imported
import datasets

pytestmark = pytest.mark.once

PICTURES = {
    "train/cat/1.png": png(1, 1),
    "train/dog/1.png": png(2, 1),
    "test/cat/1.png": png(3, 1),
    "test/dog/1.png": png(4, 1),
}


def load(tmp_path, *arguments, **options):
    return datasets.load_dataset(*arguments, cache_dir=str(tmp_path / "cache"), **options)


def test_an_image_folder_when_saved_cached_and_exported(tmp_path, path):
    pictures = write_files(tmp_path / "pictures", PICTURES)
    loaded = load(tmp_path, "imagefolder", data_dir=str(pictures))
    loaded.save_to_disk(tmp_path / "saved", num_shards={"train": 2, "test": 1})
    for one in (loaded, datasets.load_from_disk(tmp_path / "saved")):
        one.map(lambda row: {"more": 1})
    assert len(list(tmp_path.rglob("cache-*.arrow"))) == 4

    for source, options in ((tmp_path / "saved", {}), (tmp_path / "cache", {"files": {"image": pictures}})):
        rows, outcome = converted(source, path, **options)
        assert column(rows, "image") == list(PICTURES.values())
        assert [(row["split"], row["label"]) for row in rows] == [("train", 0), ("train", 1), ("test", 0), ("test", 1)]
        assert (outcome.classes, outcome.warnings) == ({"label": ["cat", "dog"]}, [])

    loaded["test"].to_parquet(tmp_path / "t.parquet")
    assert column(converted(tmp_path / "t.parquet", path)[0], "image") == [png(3, 1), png(4, 1)]
    loaded["test"].to_parquet(tmp_path / "apart/t.parquet")
    refused(tmp_path / "apart", path, "--files image=FOLDER")


@pytest.mark.parametrize("write", ["save_to_disk", "to_parquet"])
def test_features(tmp_path, path, write):
    features = {
        "label": datasets.ClassLabel(names=["no", "yes"]),
        "ner_tags": datasets.List(datasets.ClassLabel(names=["O", "B"])),
        "objects": datasets.List({"category": datasets.ClassLabel(names=["ant"])}),
        "images": datasets.LargeList(datasets.Image()),
        "audio": datasets.Audio(decode=False),
        "grid": datasets.Array2D((2, 3), "float32"),
        "video": datasets.Array5D((None, 1, 1, 2, 3), "uint8"),
    }
    grid, videos = np.arange(6).reshape(2, 3), [np.full((n, 1, 1, 2, 3), n, np.uint8) for n in (1, 2)]
    columns = {
        "label": [1, -1],
        "ner_tags": [[0, 1], []],
        "objects": [[{"category": 0}], []],
        "images": [[{"bytes": png(2, 1), "path": None}] * 2, []],
        "audio": [{"bytes": b"RIFF", "path": "a.wav"}, None],
        "grid": [grid, grid],
        "video": videos,
    }
    # Encoding audio needs a codec library, whereas marking a column as audio does not.
    unmarked = features | {"audio": {"bytes": datasets.Value("binary"), "path": datasets.Value("string")}}
    dataset = datasets.Dataset.from_dict(columns, datasets.Features(unmarked)).cast_column("audio", features["audio"])
    getattr(dataset, write)(tmp_path / "in")
    rows, outcome = converted(tmp_path / "in", path)
    assert outcome.classes == {"label": ["no", "yes"], "ner_tags": ["O", "B"], "objects.category": ["ant"]}
    assert (outcome.schema["images"], outcome.schema["video"]) == ("image[-1]", "uint8[-1,1,1,2,3]")
    for name in ("label", "ner_tags", "objects"):
        assert column(rows, name) == columns[name]
    assert (column(rows, "images"), column(rows, "audio")) == ([[png(2, 1)] * 2, []], [b"RIFF", None])
    assert (column(rows, "grid"), column(rows, "video")) == ([grid.tolist()] * 2, [one.tolist() for one in videos])


@pytest.mark.parametrize("subset", [None, "deep", "folder"])
def test_a_repository_has_the_rows_that_load_dataset_gives(tmp_path, path, subset):
    card = """---
configs:
- config_name: plain
  default: true
  data_files:
  - {split: train, path: [z.parquet, data/train-*]}
  - {split: wild, path: "data/[vw]?.parquet"}
- config_name: deep
  data_files: [{split: a, path: data/**}, {split: b, path: "**/z.parquet"}]
- config_name: folder
  data_dir: more
---
"""
    names = ["z", "data/train-0", "data/train-1", "data/train-x/0", "data/w1", "data/w12", "more/train", "more/test"]
    for number, name in enumerate(names):
        save(tmp_path / f"repo/{name}.parquet", {"n": [number]})
    source = write_files(tmp_path / "repo", {"README.md": card})
    expected = [
        {"n": n, "split": split} for split, rows in load(tmp_path, str(source), subset).items() for n in rows["n"]
    ]
    assert converted(source, path, subset=subset)[0] == expected
