"""Made-up inputs of the formats whose conversion is CPU-bound. Each function fills a folder with so many rows."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


def _posts(rows: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for row, (words, label) in enumerate(rng.integers(1, 60, (rows, 2)).tolist()):
        text = f'post {row}, "é" ' + "word " * words
        yield {"id": row, "label": label, "score": row / 7, "safe": row % 9 > 0, "user": f"u{row % 999}", "text": text}


def _picture(width: int, height: int) -> bytes:
    file = io.BytesIO()
    Image.linear_gradient("L").resize((width, height)).convert("RGB").save(file, "JPEG")
    return file.getvalue()


def json_lines(folder: Path, rows: int) -> None:
    with (folder / "rows.jsonl").open("w") as file:
        file.writelines(json.dumps(post | {"tags": list(range(post["id"] % 8))}) + "\n" for post in _posts(rows))


def comma_separated(folder: Path, rows: int) -> None:
    """Six columns of mixed types, and 34 of numbers."""
    numbers = 34
    names, rng = [f"x{at}" for at in range(numbers)], np.random.default_rng(0)
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [*next(_posts(1)), *names])
        writer.writeheader()
        writer.writerows(post | dict(zip(names, rng.random(numbers).round(5), strict=True)) for post in _posts(rows))


def coco_masks(folder: Path, rows: int) -> None:
    """Pictures of COCO's size, each with seven polygons."""
    rng, picture = np.random.default_rng(0), _picture(640, 480)
    images = [{"id": row, "file_name": f"{row}.jpg", "width": 640, "height": 480} for row in range(rows)]
    for image in images:
        (folder / image["file_name"]).write_bytes(picture)
    common = {"category_id": 1, "bbox": [0, 0, 400, 400], "area": 1, "iscrowd": 0}
    objects = [
        {"id": number, "image_id": number // 7, "segmentation": [rng.integers(0, 400, 12).tolist()], **common}
        for number in range(7 * rows)
    ]
    content = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "annotations.json").write_text(json.dumps(content))


def mindrecord(folder: Path, rows: int) -> None:
    """Token lists, which MindRecord packs. This imports MindSpore, so it is called in a `Worker`."""
    from mindspore.mindrecord import FileWriter

    rng, writer = np.random.default_rng(0), FileWriter(str(folder / "rows.mindrecord"))
    writer.add_schema({"label": {"type": "int64"}, "tokens": {"type": "int32", "shape": [-1]}})
    lists = (rng.integers(0, 50_000, size, np.int32) for size in rng.integers(16, 512, rows))
    writer.write_raw_data([{"label": row % 1000, "tokens": tokens} for row, tokens in enumerate(lists)])
    writer.commit()


# With the rows of a full run.
SOURCES: dict[str, tuple[Callable[[Path, int], None], int]] = {
    "JSON Lines": (json_lines, 100_000),
    "CSV of 40 columns": (comma_separated, 30_000),
    "COCO with masks": (coco_masks, 200),
    "MindRecord": (mindrecord, 50_000),
}
