"""Writing or exporting a mapped view: an unchanged image keeps its stored file, and a changed one does not."""

import copy
import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import recordfmt as rf

SCHEMA = {"mask": "image", "depth": "image", "photo": "image?", "frames": "image[-1]", "label": "int64"}


def encoded(image, kind="PNG"):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def record(n):
    pixels = np.random.default_rng(n).integers(0, 256, (6, 6, 4), np.uint8)
    mask = Image.fromarray(pixels[..., 0] % 3)
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return {
        "mask": encoded(mask),
        "depth": encoded(Image.fromarray(pixels[..., 1].astype(np.uint16) * 250)),
        "photo": encoded(Image.fromarray(pixels[..., :3]), "JPEG") if n % 3 else None,
        "frames": [encoded(Image.fromarray(pixels)), encoded(Image.fromarray(pixels[..., 2]), "JPEG")],
        "label": n,
    }


RECORDS = [record(n) for n in range(6)]
RELABELLED = [one | {"label": 1} for one in RECORDS]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("images")
    rf.write(path, RECORDS, SCHEMA)
    return path


def stored(path):
    return list(rf.open(path, images="bytes"))


def relabel(record):
    return record | {"label": 1}


@pytest.mark.parametrize("images", ["rgb", "raw", "pil", "bytes"])
@pytest.mark.parametrize(
    "make",
    [
        lambda data: data.map(relabel, SCHEMA),
        lambda data: data.map(copy.deepcopy).random_map(lambda record, rng: tuple(relabel(record).values())),
        lambda data: rf.Loader([data[:2].map(relabel), data.map(relabel)[2:]], 1).dataset,
    ],
    ids=["with a schema", "copied into a tuple", "list"],
)
def test_unchanged_images_keep_their_files(source, path, images, make):
    rf.write(path, make(rf.open(source, images=images)), SCHEMA)
    assert stored(path) == RELABELLED


def test_with_an_inferred_schema(source, path):
    calls = []
    rf.write(
        path, rf.open(source).map(lambda record: calls.append(1) or relabel(record) | {"gray": record["mask"][..., 0]})
    )
    assert rf.open(path).schema == SCHEMA | {"gray": "uint8[6,6]"} and len(calls) == 6
    assert list(rf.open(path, list(SCHEMA), images="bytes")) == RELABELLED


def test_a_field_that_is_changed_in_some_rows_is_inferred_as_arrays(source, path):
    view = rf.open(source, ["mask", "label"], images="raw")
    view = view.map(lambda record: {"mask": record["mask"][::-1] if record["label"] % 2 else record["mask"]})
    rf.write(path, view)
    assert rf.open(path).schema == {"mask": "uint8[6,6]"}
    assert (rf.open(path).take(range(6))["mask"] == view.take(range(6))["mask"]).all()


@pytest.mark.parametrize("images", ["rgb", "raw", "pil"])
def test_an_image_changed_in_place_is_encoded_anew(source, path, images):
    def paint(record):
        for image in (record["photo"], record["frames"][0]) if record["label"] == 1 else ():
            if images == "pil":
                image.putpixel((0, 0), (9, 9, 9))
            else:
                image[0, 0, :3] = 9
        return record

    rf.write(path, rf.open(source, images=images).map(paint, SCHEMA))
    painted, files = rf.open(path)[1], stored(path)
    assert painted["photo"][0, 0].tolist() == painted["frames"][0][0, 0].tolist() == [9, 9, 9]
    assert (files[1]["frames"][1], files[1]["mask"], files[2]) == (
        RECORDS[1]["frames"][1],
        RECORDS[1]["mask"],
        RECORDS[2],
    )


def test_a_changed_palette_or_a_flipped_view_is_a_change(source, tmp_path):
    rf.write(tmp_path / "a", rf.open(source, "mask", images="pil").map(lambda r: r["mask"].putpalette([7] * 9) or r))
    assert (rf.open(tmp_path / "a")[0]["mask"] == 7).all()
    rf.write(
        tmp_path / "b", rf.open(source).map(lambda record: {"mask": record["mask"].swapaxes(0, 1)}, {"mask": "image"})
    )
    assert (rf.open(tmp_path / "b")[0]["mask"] == rf.open(source)[0]["mask"].swapaxes(0, 1)).all()


def test_files_that_decode_alike_are_not_confused(tmp_path):
    files = {name: encoded(Image.fromarray(np.full((2, 2), depth, np.uint16))) for name, depth in (("a", 1), ("b", 2))}
    schema = dict.fromkeys(files, "image")
    rf.write(tmp_path / "source", [files], schema)
    data = rf.open(tmp_path / "source")
    rf.write(tmp_path / "swapped", data.map(lambda record: {"a": record["b"], "b": record["a"]}, schema))
    rf.write(tmp_path / "copied", data.map(copy.deepcopy, schema))
    assert (stored(tmp_path / "swapped"), stored(tmp_path / "copied")) == (
        [{"a": files["b"], "b": files["a"]}],
        [files],
    )


def test_one_field_as_pixels_does_not_harm_the_others(source, path):
    rf.write(path, rf.open(source, ["mask", "depth"]), {"mask": "uint8[6,6,3]", "depth": "image"})
    assert stored(path)[0]["depth"] == RECORDS[0]["depth"]
    assert (stored(path)[0]["mask"] == rf.open(source)[0]["mask"]).all()


def test_windows_under_a_map(source, path):
    rf.write(path, rf.open(source, "depth").windows(2).map(dict, {"depth": "image[-1]"}))
    assert stored(path)[3] == {"depth": [RECORDS[3]["depth"], RECORDS[4]["depth"]]}


def test_a_resumed_copy(source, path):
    with pytest.raises(ZeroDivisionError):
        view = rf.open(source).map(lambda record: relabel(record) if record["label"] < 5 else 1 / 0, SCHEMA)
        rf.write(path, view, shard_rows=2)
    with pytest.warns(RuntimeWarning, match="functions have changed.* first 4 rows"):
        rf.write(path, rf.open(source).map(relabel, SCHEMA), shard_rows=2, resume=True)
    assert stored(path) == RELABELLED


def test_the_arrow_stream(source):
    assert pa.table(rf.open(source).map(relabel, SCHEMA)).to_pylist() == RELABELLED
