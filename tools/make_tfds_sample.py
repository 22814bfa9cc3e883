"""Has TensorFlow Datasets write tests/convert/data/tfds from made-up rows. It needs tensorflow-datasets."""

import os
import shutil
import tempfile
from pathlib import Path

os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import tensorflow_datasets as tfds

SAMPLE = Path(__file__).parents[1] / "tests" / "convert" / "data" / "tfds"


class Shapes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        kinds = tfds.features
        thing = {"bbox": kinds.BBoxFeature(), "kind": kinds.ClassLabel(names=["a", "b", "c"]), "name": kinds.Text()}
        fields = {
            "image": kinds.Image(shape=(None, None, 3)),
            "label": kinds.ClassLabel(names=["circle", "square"]),
            "caption": kinds.Text(),
            "grid": kinds.Tensor(shape=(2, 3), dtype=np.int32),
            "packed": kinds.Tensor(shape=(2,), dtype=np.float32, encoding="bytes"),
            "flag": np.bool_,
            "objects": kinds.Sequence(thing),
        }
        return tfds.core.DatasetInfo(builder=self, features=kinds.FeaturesDict(fields))

    def _split_generators(self, manager):
        return {"train": self._generate_examples(range(3)), "test": self._generate_examples(range(3, 5))}

    def _generate_examples(self, rows):
        return ((row, example(row)) for row in rows)


def example(row):
    box = tfds.features.BBox(0.0, 0.0, 0.5, 1.0)
    return {
        "image": np.full((2, 3, 3), row, np.uint8),
        "label": row % 2,
        "caption": f"é{row}",
        "grid": np.arange(row, row + 6, dtype=np.int32).reshape(2, 3),
        "packed": np.array([1, row], np.float32),
        "flag": row % 2 == 0,
        "objects": [{"bbox": box, "kind": kind % 3, "name": "x"} for kind in range(row)],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        builder = Shapes(data_dir=folder)
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        shutil.copytree(builder.data_dir, SAMPLE, dirs_exist_ok=True)
