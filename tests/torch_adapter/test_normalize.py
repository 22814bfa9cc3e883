"""`Normalize`, within the loader and as a module."""

import functools
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import recordfmt as rf
from recordfmt.torch import DataLoader, Normalize, collate

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IMAGENET = Normalize(MEAN, STD)


def pixels(*shape):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, np.uint8)


def expected(image, mean=MEAN, std=STD):
    """One image or video, by the arithmetic of torchvision's ToTensor and Normalize but in NumPy."""
    scaled = (np.atleast_3d(image).astype(np.float32) / np.float32(255) - np.float32(mean)) / np.float32(std)
    return torch.from_numpy(np.moveaxis(scaled, -1, 0))


def close(got, wanted):
    torch.testing.assert_close(got, wanted.to(got.dtype))


def load(path, kind, rows, normalize=IMAGENET, images="rgb", **options):
    rf.write(path, [{"x": row} for row in rows], {"x": kind})
    return DataLoader(rf.open(path, images=images), len(rows), normalize={"x": normalize}, **options).peek()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(9, 7, 3), (9, 7), (2, 9, 7, 3)], ids=["rgb", "grey", "video"])
def test_the_loader_and_the_module_agree_with_the_formula(path, shape, dtype, memory_format):
    rows, (mean, std) = pixels(3, *shape), (MEAN, STD) if len(shape) > 2 else (0.5, 0.25)
    normalize = Normalize(mean, std, dtype=dtype, memory_format=memory_format)
    loaded = load(path, f"uint8{list(shape)}".replace(" ", ""), rows, normalize)["x"]
    close(loaded, torch.stack([expected(row, mean, std) for row in rows]))
    called = normalize(torch.from_numpy(rows))
    assert torch.equal(loaded, called) and loaded.dtype == called.dtype == dtype
    if len(shape) == 4 and memory_format == torch.channels_last:
        memory_format = torch.channels_last_3d
    assert loaded.is_contiguous(memory_format=memory_format) and called.is_contiguous(memory_format=memory_format)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "options", [{}, {"value": -7.5, "multiple_of": 4, "side": "left"}, {"shape": [3, 4, None], "cut": True}], ids=str
)
def test_padding_keeps_its_value(path, options, memory_format):
    rows = [pixels(5, 2, 3), None, pixels(2, 6, 3)]
    normalize = Normalize(MEAN, STD, memory_format=memory_format)
    batch = load(path, "image?", rows, normalize, pad={"x": options | {"lengths": True}})
    column, geometry = rf.open(path).take([0, 1, 2])["x"], {key: options[key] for key in options.keys() - {"value"}}
    raw, is_data = column.pad(**geometry), torch.from_numpy(column.mask(**geometry, axes=(0, 1)))
    close(batch["x"], torch.stack([expected(row) for row in raw]).where(is_data[:, None], options.get("value", 0)))
    assert list(batch) == ["x", "x_mask", "x_lengths", "x_null"] and torch.equal(batch["x_mask"], is_data)
    for mask in (is_data, torch.from_numpy(column.mask(**geometry))):
        assert torch.equal(normalize(torch.from_numpy(raw), mask), batch["x"].where(is_data[:, None], 0))


@pytest.mark.parametrize(
    ("kind", "shapes"), [("[-1,-1]", [(2, 3), (4, 1)]), ("[-1,2,2,3]", [(1, 2, 2, 3), (3, 2, 2, 3)])]
)
def test_padded_grey_images_and_videos(path, kind, shapes):
    rows = [pixels(*shape) for shape in shapes]
    batch = load(path, "uint8" + kind, rows, Normalize(0.5, 0.5))
    for got, is_data, row in zip(batch["x"], batch["x_mask"], rows, strict=True):
        close(got[:, is_data], expected(row, 0.5, 0.5).flatten(1))
        assert not got[:, ~is_data].any()


def test_a_null_image_of_a_fixed_shape_is_zero(path):
    batch = load(path, "uint8[2,2,3]?", [None, pixels(2, 2, 3)], ragged="jagged")
    close(batch["x"], torch.stack([torch.zeros(3, 2, 2), expected(pixels(2, 2, 3))]))
    assert batch["x_mask"].tolist() == [[[False] * 2] * 2, [[True] * 2] * 2]


@pytest.mark.parametrize("options", [{"ragged": {"x": "list"}}, {"ragged": "list"}, {"images": "raw"}], ids=str)
def test_lists_of_images(path, options):
    first, null = load(path, "image?", [pixels(5, 2, 3), None], **options)["x"]
    close(first, expected(pixels(5, 2, 3)))
    assert null is None


def test_other_fields_are_left_alone_wherever_the_batch_is_made(path):
    rf.write(path, [(pixels(4, 3, 3), Image.fromarray(pixels(4, 3)))] * 2, {"x": "uint8[4,3,3]", "classes": "image"})
    ds, options = rf.open(path, images="raw"), {"normalize": {"x": pickle.loads(pickle.dumps(IMAGENET))}}
    stock = torch.utils.data.DataLoader(ds, 2, collate_fn=functools.partial(collate, **options))
    for (batch,) in (DataLoader(ds, 2, workers=2, **options), DataLoader(ds, 2, num_workers=1, **options), stock):
        close(batch["x"][1], expected(pixels(4, 3, 3)))
        assert batch["classes"][1].tolist() == pixels(4, 3).tolist()


def test_as_a_layer_of_a_model():
    batch, model = torch.from_numpy(pixels(2, 4, 4, 3)), torch.nn.Sequential(Normalize(MEAN, STD))
    assert torch.equal(model.bfloat16()(batch), IMAGENET(batch)) and not model.state_dict()
    assert model.to("meta")(batch.to("meta")).shape == IMAGENET(batch.to("meta")).shape == (2, 3, 4, 4)
    assert repr(Normalize()) == "Normalize(mean=0.0, std=1.0, dtype=torch.float32)"
    with pytest.raises(rf.Error, match="mask of the shape"):
        IMAGENET(batch, torch.ones(2, 4, dtype=torch.bool))
    with pytest.raises(rf.Error, match="uint8 pixels, not torch.float32"):
        IMAGENET(IMAGENET(batch))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"mean": (123.7, 116.3, 103.5)}, "by 255"),
        ({"std": 0}, "above 0"),
        ({"std": float("nan")}, "finite"),
        ({"mean": "0.5"}, "mean must be a number"),
        ({"mean": MEAN, "std": (1, 1)}, "mean has 3 numbers and std has 2"),
        ({"dtype": torch.uint8}, "dtype must be"),
        ({"memory_format": torch.preserve_format}, "memory_format must be"),
    ],
)
def test_bad_statistics(arguments, cause):
    with pytest.raises(rf.Error, match=cause):
        Normalize(**arguments)


@pytest.mark.parametrize(
    ("kind", "row", "options", "cause"),
    [
        ("uint8[3,8,8]", pixels(3, 8, 8), {}, r"'x': .* 3 channel\(s\), and a row of the shape \[3, 8, 8\] has 8"),
        ("uint8[3,8,8]", pixels(3, 8, 8), {"normalize": Normalize()}, "has 8"),
        ("uint8[-1,-1]", pixels(2, 3), {}, "has 1"),
        ("uint8[3]", pixels(3), {}, "rows are"),
        ("uint16[2,2,3]", pixels(2, 2, 3), {}, "uint8 pixels, not uint16"),
        ("image", pixels(2, 2, 3), {"images": "bytes"}, "'x': Normalize takes arrays"),
        ("image", pixels(2, 2, 3), {"pad": {"x": [2, 2, 4]}}, "cannot pad or cut the channels"),
        ("image", pixels(2, 2, 3), {"ragged": "jagged"}, "no jagged tensor"),
        ("image", pixels(2, 2, 3), {"cast": {"x": torch.float32}}, "both name 'x'"),
        ("image", pixels(2, 2, 3), {"collate_fn": list}, "collate function"),
        ("image", pixels(2, 2, 3), {"normalize": (MEAN, STD)}, "must be a recordfmt.torch.Normalize"),
    ],
)
def test_what_cannot_be_normalised(path, kind, row, options, cause):
    with pytest.raises(rf.Error, match=cause):
        load(path, kind, [row], **options)


def test_an_unknown_field():
    with pytest.raises(rf.SchemaError, match="normalize names 'imag', .* did you mean 'image'"):
        collate([{"image": pixels(2, 2, 3)}], normalize={"imag": IMAGENET})
