"""Write tests/convert/data/detection.tar.xz: one made-up scene, as Datumaro, supervision and globox export it.

Run it in an environment of its own:

    pip install datumaro==1.13.12 supervision==0.34.3 globox==2.9.0
    python tools/make_detection_samples.py

The archive has a folder for each tool and format, and the scene itself in scene.json.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import datumaro as dm
import globox
import numpy as np
import supervision as sv
from PIL import Image

ARCHIVE = Path(__file__).parents[1] / "tests/convert/data/detection.tar.xz"
CLASSES = ["ant", "bee", "cat"]
WIDTH, HEIGHT = 64, 48
# For each split and picture, the label and the box (x1, y1, x2, y2) of each object. An object fills its box.
SCENE = {
    "train": {"a": [(0, [4, 6, 20, 30]), (2, [30, 10, 60, 40])], "b": [(1, [8, 8, 40, 24])], "empty": []},
    "val": {"c": [(2, [16, 12, 48, 36])]},
}


def mask_of(box):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def pixels_of(objects):
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for label, box in objects:
        pixels[mask_of(box), label] = 255
    return pixels


def export_with_datumaro(out):
    def box(number, label, corners):
        x1, y1, x2, y2 = corners
        return dm.Bbox(x1, y1, x2 - x1, y2 - y1, label=label, id=number, group=number)

    def mask(number, label, corners):
        return dm.Mask(mask_of(corners), label=label, id=number, group=number)

    def polygon(number, label, corners):
        x1, y1, x2, y2 = corners
        return dm.Polygon([x1, y1, x2, y1, x2, y2, x1, y2], label=label, id=number, group=number)

    def export(folder, format_name, shapes, **options):
        items = [
            dm.DatasetItem(
                name,
                subset=split,
                media=dm.Image.from_numpy(pixels_of(objects)),
                annotations=[shape(number, *one) for number, one in enumerate(objects, 1) for shape in shapes],
            )
            for split, pictures in SCENE.items()
            for name, objects in pictures.items()
        ]
        dataset = dm.Dataset.from_iterable(items, categories=CLASSES)
        dataset.export(str(out / folder), format_name, save_media=True, **options)

    export("datumaro-coco-polygons", "coco_instances", [box, polygon])
    export("datumaro-coco-every-task", "coco", [box, mask], segmentation_mode="mask")
    export("datumaro-coco-panoptic", "coco_panoptic", [mask])
    export("datumaro-voc", "voc", [box, mask], label_map="source")
    export("datumaro-darknet", "yolo", [box])
    export("datumaro-ultralytics", "yolo_ultralytics", [box])


def export_with_supervision(out, pictures_folder):
    for split, pictures in SCENE.items():
        for has_masks in (False, True):
            annotations = {}
            for name, objects in pictures.items():
                found = sv.Detections.empty()
                if objects:
                    labels, boxes = map(np.array, zip(*objects, strict=True))
                    masks = np.array([mask_of(box) for box in boxes]) if has_masks else None
                    found = sv.Detections(boxes.astype(float), masks, class_id=labels)
                annotations[str(pictures_folder / split / f"{name}.jpg")] = found
            dataset = sv.DetectionDataset(CLASSES, list(annotations), annotations)
            suffix = "-masks" if has_masks else ""
            coco, yolo, voc = (out / f"supervision-{name}{suffix}" / split for name in ("coco", "yolo", "voc"))
            dataset.as_coco(str(coco), str(coco / "_annotations.coco.json"))
            dataset.as_yolo(str(yolo / "images"), str(yolo / "labels"), str(yolo.parent / "data.yaml"))
            dataset.as_pascal_voc(str(voc), str(voc))


def export_with_globox(out, pictures_folder):
    numbers = {name: number for number, name in enumerate(CLASSES)}
    for split, pictures in SCENE.items():
        annotations = globox.AnnotationSet(
            globox.Annotation(
                f"{name}.jpg",
                (WIDTH, HEIGHT),
                [globox.BoundingBox.create(label=CLASSES[label], coords=box) for label, box in objects],
            )
            for name, objects in pictures.items()
        )
        coco, yolo, voc = (out / f"globox-{name}" for name in ("coco", "yolo", "voc"))
        for folder in (coco / split, yolo / split, voc / split / "images"):
            shutil.copytree(pictures_folder / split, folder)
        annotations.save_coco(coco / f"{split}.json", auto_ids=True)
        annotations.save_yolo_darknet(yolo / split, label_to_id=numbers)
        annotations.save_pascal_voc(voc / split / "annotations")
    (out / "globox-yolo/classes.txt").write_text("\n".join(CLASSES))


def without_owner(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        out, pictures_folder = Path(scratch, "out"), Path(scratch, "pictures")
        for split, pictures in SCENE.items():
            (pictures_folder / split).mkdir(parents=True)
            for name, objects in pictures.items():
                Image.fromarray(pixels_of(objects)).save(pictures_folder / split / f"{name}.jpg")
        export_with_datumaro(out)
        export_with_supervision(out, pictures_folder)
        export_with_globox(out, pictures_folder)
        (out / "scene.json").write_text(json.dumps({"classes": CLASSES, "splits": SCENE}))
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for path in sorted(out.iterdir()):
                archive.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    main()
