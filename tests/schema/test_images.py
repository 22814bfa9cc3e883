"""Image fields: what they store, and the forms in which they are read."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFile
from support import assert_same
from support.strategies import png

import recordfmt as rf

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)


def read(path, value, images, kind="image"):
    """Write one value, and return it as read in the form that `images` names."""
    rf.write(path, [{"x": value}], {"x": kind}, mode="overwrite")
    return rf.open(path, images=images)[0]["x"]


@pytest.mark.parametrize(
    "array", [PIXELS, PIXELS[..., :3], PIXELS[..., :2], PIXELS[..., 0], PIXELS[..., 0] > 99, PIXELS.view("u2")[..., 0]]
)
def test_pixels_are_stored_without_loss(path, array):
    assert_same(read(path, array, "raw"), array.copy())
    rgb = read(path, array, "rgb")
    assert (rgb.shape, rgb.dtype, rgb.flags.writeable) == ((5, 7, 3), np.uint8, True)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "CMYK", "I", "F"])
def test_pil_images_keep_their_mode(path, mode):
    image = Image.fromarray(PIXELS[..., :3]).convert(mode)
    stored = read(path, image, "pil")
    assert (stored.mode, stored.tobytes()) == (mode, image.tobytes())


def test_a_label_mask_keeps_indexes_beyond_its_palette(path):
    mask = Image.frombytes("P", (3, 1), bytes([0, 1, 255]))
    mask.putpalette([0, 0, 0, 9, 9, 9])
    assert read(path, mask, "raw").tolist() == [[0, 1, 255]]


def test_a_file_is_kept_as_it_is_and_not_rotated(path):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS[..., :3]).save(file, "JPEG", exif=exif)
    assert read(path, file.getvalue(), "bytes") == file.getvalue()
    assert read(path, file.getvalue(), "rgb").shape == (5, 7, 3)


def test_deep_pixels_are_never_clipped(path):
    assert read(path, np.array([[256, 0x8000, 0xFFFF]], np.uint16), "rgb")[0, :, 0].tolist() == [1, 128, 255]
    with pytest.raises(rf.SchemaError, match="row 0.*'x'.*images='raw'"):
        read(path, Image.new("F", (2, 2), 1000.5), "rgb")


def test_a_file_that_was_cut_before_it_was_stored_names_its_row(path):
    with pytest.raises(rf.CorruptError, match="row 0: field 'x' holds an image that cannot be decoded"):
        read(path, png(99, 99)[:100], "rgb")


def test_several_images_in_a_record(path):
    assert [image.shape for image in read(path, [png(1, 2), PIXELS], "rgb", "image[-1]")] == [(2, 1, 3), (5, 7, 3)]


def test_a_batch_is_ragged_even_if_the_sizes_agree(path):
    rf.write(path, [{"x": png(2, 3)}, {"x": None}], {"x": "image?"})
    column = rf.open(path).take([0, 0, 1])["x"]
    assert column.pad().shape == (3, 3, 2, 3)
    assert column[0][0, 0].tolist() == [2, 3, 7]
    assert column[2] is None


@pytest.mark.parametrize("schema", [None, {"x": "image"}])
def test_a_copy_keeps_the_files_and_the_metadata(path, tmp_path, schema):
    rf.write(path, [{"x": PIXELS}], {"x": "image"}, metadata={"a": 1})
    rf.write(tmp_path / "copy", rf.open(path).shuffle(), schema)
    assert_same(rf.open(tmp_path / "copy", images="raw")[0]["x"], PIXELS)
    assert rf.open(tmp_path / "copy").metadata == {"a": 1}
    rf.write(tmp_path / "pixels", rf.open(path), {"x": "uint8[5,7,3]"})
    assert_same(rf.open(tmp_path / "pixels")[0]["x"], PIXELS[..., :3].copy())


@pytest.mark.parametrize(
    "value",
    [b"P5 1 1 65535\n\x80\x01", Image.frombytes("I;16B", (1, 1), b"\x80\x01"), Image.new("I;16L", (1, 1), 0x8001)],
)
def test_every_spelling_of_16_bits(path, value):
    assert (read(path, value, "raw").tolist(), read(path, value, "rgb").tolist()) == ([[0x8001]], [[[128] * 3]])


@pytest.mark.parametrize("schema", [None, {"x": "image"}, {"x": "uint8[-1,-1,3]"}])
def test_pil_images_whose_files_fail(path, tmp_path, schema):
    (tmp_path / "a.png").write_bytes(png(99, 99))
    with Image.open(tmp_path / "a.png") as closed:
        pass
    for image in (closed, Image.open(io.BytesIO(png(99, 99)[:100]))):
        with pytest.raises(rf.SchemaError, match="row 0: field 'x'.*cannot be loaded"):
            rf.write(path, iter([{"x": image}]), schema)


def test_what_a_reader_would_refuse_is_not_written(path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(rf.SchemaError, match="decompression bomb"):
        read(path, PIXELS, "raw")
    with pytest.raises(rf.SchemaError, match="msgpack cannot hold"):
        read(path, {"thumb": Image.new("P", (1, 1))}, "raw", "msgpack")


def jpeg(width, height, mode="RGB", **options):
    file, pixels = io.BytesIO(), np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def test_every_kind_of_jpeg_has_the_pixels_that_pillow_gives(path):
    options = [{}, {"progressive": True}, {"subsampling": "4:4:4"}, {"keep_rgb": True}, {"mode": "L"}, {"mode": "CMYK"}]
    files = [jpeg(*size, **option) for size in [(1, 1), (2, 1), (3, 1), (17, 33), (300, 200)] for option in options]
    files.insert(3, png(4, 5))
    expected = [np.array(Image.open(io.BytesIO(file)).convert("RGB")) for file in files] + [None]
    rf.write(path, [{"x": file} for file in [*files, None]], {"x": "image?"})
    dataset = rf.open(path)
    assert_same([record["x"] for record in dataset], expected)
    assert_same(list(dataset.take(range(len(dataset)))["x"]), expected)


def test_a_cut_jpeg_names_its_row_unless_pillow_accepts_such_files(path, monkeypatch):
    whole = jpeg(64, 64)
    rf.write(path, [{"x": whole}, {"x": whole[:-500]}], {"x": "image"})
    dataset = rf.open(path)
    for read in (lambda: dataset[1], lambda: dataset.take([0, 0, 1]), lambda: list(dataset)):
        with pytest.raises(rf.CorruptError, match="row 1: field 'x' holds an image that cannot be decoded"):
            read()
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_same(dataset.take([0, 1])["x"][1], np.array(Image.open(io.BytesIO(whole[:-500]))))
