"""The direct use of libjpeg-turbo."""

import collections

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.pictures import opened, piece, saved, write_images

import recordfmt as rf
from recordfmt import images, jpeg
from recordfmt.jpeg import native

pytestmark = pytest.mark.once


@given(st.integers(1, 150), st.integers(1, 150), st.integers(0, 2), st.booleans(), st.integers(0, 3), st.data())
def test_a_region_is_that_part_of_the_whole(width, height, subsampling, progressive, halvings, data):
    file, reduction = saved(piece(0, width, height), subsampling=subsampling, progressive=progressive), 2**halvings
    columns, rows = -(-width // reduction), -(-height // reduction)
    whole = np.frombuffer(jpeg.open_jpeg(file).decode_region(reduction, 0, 0, columns, rows)[0], np.uint8)
    left, top = data.draw(st.integers(0, columns - 1)), data.draw(st.integers(0, rows - 1))
    right, bottom = data.draw(st.integers(left + 1, columns)), data.draw(st.integers(top + 1, rows))
    pixels, first, count = jpeg.open_jpeg(file).decode_region(reduction, left, top, right, bottom)
    assert first <= left and first + count == right
    got = np.frombuffer(pixels, np.uint8)[: 3 * count * (bottom - top)].reshape(-1, count, 3)
    expected = whole.reshape(rows, columns, 3)[top:bottom, first:right]
    if reduction == 1:
        assert np.array_equal(whole, np.asarray(opened(file)).ravel())
    if subsampling:  # colour is interpolated, and at the region's sides has no neighbour
        assert np.abs(got.astype(int) - expected).max() < 40
        got, expected = got[:, 2:-2], expected[:, 2:-2]
    assert np.array_equal(got, expected)


def both_ways(file, *region):
    """A region as libjpeg-turbo alone decodes it, and as it does with our Huffman stage."""
    assert jpeg.obstacle() is None and jpeg.has_known_internals()
    return [(decoder := native.read_header(file, own)) and decoder.decode_region(*region) for own in (False, True)]


@given(st.integers(1, 120), st.integers(1, 70), st.sampled_from([1, 30, 75, 96, 100]), st.integers(0, 3), st.data())
@settings(max_examples=150)
def test_our_huffman_stage_gives_the_librarys_pixels(width, height, quality, halvings, data):
    noise = np.random.default_rng(width).integers(0, 2, (height, width, 3), np.uint8) * 255  # which fills every block
    image = data.draw(st.sampled_from([piece(2, width, height), Image.fromarray(noise)]))
    options = data.draw(st.fixed_dictionaries({"optimize": st.booleans(), "subsampling": st.integers(0, 2)}))
    file = saved(image.convert(data.draw(st.sampled_from(["RGB", "RGB", "L"]))), quality=quality, **options)
    columns, rows = -(-width >> halvings), -(-height >> halvings)
    left, top = data.draw(st.integers(0, columns - 1)), data.draw(st.integers(0, rows - 1))
    right, bottom = data.draw(st.integers(left + 1, columns)), data.draw(st.integers(top + 1, rows))
    theirs, ours = both_ways(file, 2**halvings, left, top, right, bottom)
    assert ours is not None and ours == theirs


def test_our_huffman_stage_gives_up_on_a_damaged_file_or_agrees():
    file, random, outcomes = saved(piece(2, 80, 48), quality=90), np.random.default_rng(0), collections.Counter()
    for at in random.integers(file.index(b"\xff\xc4"), len(file), 1500).tolist():
        damaged = file[:at] + bytes([random.integers(256)]) + file[at + 1 :]
        theirs, ours = both_ways(damaged, 1, 20, 20, 50, 48)
        assert ours is None or theirs is None or ours == theirs
        outcomes[theirs is None, ours is None] += 1
    assert outcomes[False, False] > 500 and outcomes[False, True] > 0  # which shows that ours was at work


def test_misuse_is_refused_before_any_memory_is_touched():
    file = saved(piece(0, 20, 10))
    for region in [(3, 0, 0, 1, 1), (1, 0, 0, 21, 10), (2, 0, 0, 10, 6), (1, 5, 0, 5, 1)]:
        with pytest.raises(ValueError, match="reduced"):
            jpeg.open_jpeg(file).decode_region(*region)
    decoder = jpeg.open_jpeg(file)
    with pytest.raises(ValueError, match="room"):
        decoder.decode_into(np.empty(599, np.uint8))
    assert decoder.decode_into(np.empty(600, np.uint8))
    with pytest.raises(ValueError, match="only once"):
        decoder.decode_into(np.empty(600, np.uint8))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 9])
def test_pixels_are_copied_from_any_view_and_nothing_beyond_them(width):
    pixels = np.arange(2 * width * 3, dtype=np.uint8).reshape(2, width, 3)
    for view in pixels, pixels[:, ::-1], pixels[::-1, ::-1], pixels.swapaxes(0, 1)[:, ::-1]:
        room = np.full(view.size + 4, 255, np.uint8)
        jpeg.copy_pixels(room[:-4].reshape(view.shape), view)
        assert room.tobytes() == view.tobytes() + b"\xff" * 4


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"kind": "PNG"}])
def test_a_file_cut_short_is_damage_wherever_the_crop_lies(path, options):
    file = saved(piece(5, 120, 200), **options)
    write_images(path, [file, *(file[: int(share * len(file))] for share in (0.5, 0.9, 0.98))])
    for form in images.CenterCrop(8), images.RandomResizedCrop(8, scale=(0.01, 0.02)), "rgb":
        dataset = rf.open(path, images=form)
        for row in 1, 2, 3:
            with pytest.raises(rf.CorruptError, match=f"row {row}.*field 'image' holds an image that cannot") as caught:
                dataset.take([0, row])
            assert (caught.value.row, caught.value.field) == (row, "image")
        loader = rf.Loader(dataset, 4, on_corrupt="skip")
        with pytest.warns(RuntimeWarning, match="skipped 3 damaged"):
            assert {n for batch in loader for n in batch["n"]} == {0}


def test_a_file_with_damage_inside_gets_pillows_verdict(path):
    file, random = saved(piece(6, 64, 48)), np.random.default_rng(0)
    files = []
    for at in random.integers(len(file) // 3, len(file), 150).tolist():
        files.append(file[:at] + bytes([random.choice([0xFF, 0, 0x5A])]) + file[at + 1 :])
    files = [one for one in files if b"\xff\xda" in one[:700] and one[:700].count(b"\xff") == file[:700].count(b"\xff")]
    write_images(path, files)
    dataset, verdicts = rf.open(path), set()
    for row, one in enumerate(files):
        try:
            expected = np.asarray(opened(one))
        except OSError:
            verdicts.add("refused")
            with pytest.raises(rf.CorruptError):
                dataset[row]
        else:
            verdicts.add("read")
            assert np.array_equal(dataset[row]["image"], expected)
    assert verdicts == {"read", "refused"}


def test_pillows_limit_on_pixels_holds(path, monkeypatch):
    write_images(path, [saved(piece(0, 50, 50))])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    for form in "rgb", images.CenterCrop(8):
        with pytest.raises(rf.CorruptError, match="exceeds limit"):
            rf.open(path, images=form)[0]
