"""A folder of pictures with metadata tables converts to the rows that Hugging Face's `datasets` loads from it."""

import gc
import os

import pandas as pd
import pytest
from support.sources import converted
from support.strategies import png

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}  # which are read when it is imported
import datasets

pytestmark = pytest.mark.once

PICTURES = ["train/p/a.png", "train/p/b.png", "validation/a.png", "validation/x/b.png"]
ONE_EACH = {
    "train/p": [{"file_name": "b.png", "y": 1}, {"file_name": "./a.png", "y": 2}],
    "validation": [{"file_name": "x\\b.png", "y": 3}],
}
SEVERAL_EACH = {
    "train": [{"file_names": ["p/b.png", "p/a.png"], "mask_file_name": name} for name in ("p/a.png", None)],
    "validation": [{"file_names": ["a.png"], "mask_file_name": "x/b.png"}],
}


def as_file(value):
    """Return a value with the file of each of our pictures in place of its pixels."""
    if isinstance(value, list):
        return list(map(as_file, value))
    return png(value.width, 1) if hasattr(value, "width") else value


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # the library leaves CSV files open
@pytest.mark.parametrize(("ending", "tables"), [("csv", ONE_EACH), ("parquet", ONE_EACH), ("jsonl", SEVERAL_EACH)])
def test_the_rows_are_those_of_the_library(tmp_path, path, ending, tables):
    root = tmp_path / "in"
    for width, name in enumerate(PICTURES, 1):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(png(width, 1))
    for folder, rows in tables.items():
        frame, file = pd.DataFrame(rows), root / folder / f"metadata.{ending}"
        if ending == "jsonl":
            frame.to_json(file, orient="records", lines=True)
        else:
            getattr(frame, f"to_{ending}")(file, index=False)
    loaded = datasets.load_dataset("imagefolder", data_dir=str(root), cache_dir=str(tmp_path / "cache"))
    gc.collect()
    expected = [
        {name: as_file(value) for name, value in row.items()} | {"split": split}
        for split, rows in loaded.items()
        for row in rows
    ]
    rows, _ = converted(root, path)
    assert [{name: value for name, value in row.items() if "file_name" not in name} for row in rows] == expected
