"""Helpers for the tests of COCO, YOLO and Pascal VOC: made-up pictures, and folders of them."""

import io
import json

import numpy as np
from PIL import Image

import recordfmt as rf
from recordfmt.convert import convert

WIDTH, HEIGHT = 40, 20


def picture(pixels=None, orientation=None, format_name="PNG"):
    """Return a picture's file. With an EXIF orientation, `pixels` is the picture as it is stored."""
    image = Image.fromarray(np.zeros((HEIGHT, WIDTH, 3), np.uint8) if pixels is None else pixels)
    exif, file = Image.Exif(), io.BytesIO()
    if orientation:
        exif[274] = orientation
    image.save(file, format_name, exif=exif)
    return file.getvalue()


def make(folder, files):
    """Write files under a folder, and return it. None stands for a picture, and a dict is written as JSON."""
    for name, content in files.items():
        content = picture() if content is None else json.dumps(content) if isinstance(content, dict) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


class Converted:
    """A conversion with its dataset's rows, which are by their `file`."""

    def __init__(self, sources, path, **options):
        self.outcome = convert(sources, path, **options)
        dataset = rf.open(path, images="raw")
        self.metadata, self.schema = dataset.metadata, self.outcome.schema
        self.rows = {row["file"]: row for row in dataset}
        assert len(self.rows) == len(dataset), "a picture has two rows"
        self.notes, self.warnings = "\n".join(self.outcome.notes), "\n".join(self.outcome.warnings)

    def column(self, name):
        """Return a field's value for each file, with arrays as lists."""
        return {file: np.asarray(row[name]).tolist() for file, row in self.rows.items()}

    def class_names(self):
        """Return the names of each file's labels."""
        return {file: [self.metadata["classes"][label] for label in row["labels"]] for file, row in self.rows.items()}

    @property
    def only(self):
        [row] = self.rows.values()
        return row


def coco(pictures, categories=None):
    """Return a COCO file from each file's annotations, which need only the keys that a test is about."""
    images = [{"id": id_, "file_name": name, "width": WIDTH, "height": HEIGHT} for id_, name in enumerate(pictures, 1)]
    annotations = [
        {"image_id": id_, "category_id": 1, "bbox": [1, 2, 3, 4], **annotation}
        for id_, own in enumerate(pictures.values(), 1)
        for annotation in own
    ]
    listed = [{"id": id_, "name": name} for id_, name in (categories or {1: "ant"}).items()]
    return {"images": images, "annotations": annotations, "categories": listed}


def voc_object(name="ant", box=(1, 2, 3, 4), more=""):
    edges = "".join(f"<{tag}>{edge}</{tag}>" for tag, edge in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return f"<object><name>{name}</name>{more}<bndbox>{edges}</bndbox></object>"


def voc(*objects, filename="old.jpg", size=(WIDTH, HEIGHT), more=""):
    head = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{head}{more}{''.join(objects)}</annotation>"
