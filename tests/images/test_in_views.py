"""Transforms and modes for each field, together with views, loaders, writing and edits."""

import pickle

import numpy as np
import pytest
from support import assert_same, flip, shards
from support.pictures import by_pillow, crop_of, opened, piece, psnr, saved, write_images

import recordfmt as rf
from recordfmt import images

CROP = images.RandomResizedCrop(16, flip=True)


@pytest.fixture
def files(path):
    files = [saved(piece(0, 30 + n, 24), "PNG") for n in range(12)]
    write_images(path, files)
    return files


def crops(loader):
    return {
        n: image.tobytes() for batch in loader for n, image in zip(batch["n"].tolist(), batch["image"], strict=True)
    }


def test_crops_depend_on_seed_epoch_and_position_alone(path, files):
    dataset = rf.open(path, images=CROP)
    loader = rf.Loader(dataset, 4, shuffle=True, seed=5)
    first = crops(loader)
    assert crops(rf.Loader(pickle.loads(pickle.dumps(dataset)), 5, shuffle=True, seed=5, workers=2)) == first
    ranks = [crops(rf.Loader(dataset, 2, shuffle=True, seed=5, num_shards=3, shard_id=rank)) for rank in range(3)]
    assert ranks[0] | ranks[1] | ranks[2] == first
    assert {record["n"]: record["image"].tobytes() for record in dataset.shuffle(5)} == first
    assert crops(rf.Loader(dataset.map(dict), 4, shuffle=True, seed=5)) == first
    next(iter(loader))
    resumed = rf.Loader(dataset, 4, shuffle=True, seed=5)
    resumed.load_state_dict(loader.state_dict())
    rest, second = crops(resumed), rf.Loader(dataset, 4, shuffle=True, seed=5)
    second.set_epoch(1)
    assert len(rest) == 8 and rest.items() <= crops(second).items()
    assert not rest.items() & first.items()


def test_the_crops_of_a_seed_are_fixed():
    assert crop_of(CROP, (500, 375), 7, seed=1, epoch=2) == ((169, 67, 445, 300), False)


def test_each_field_has_its_own_form(path):
    photo, ids = saved(piece(0, 30, 20)), np.eye(20, 30, dtype=np.uint8)
    rf.write(path, [dict.fromkeys("abcd", photo) | {"b": ids}], dict.fromkeys("abcd", "image"))
    dataset = rf.open(path, images={"a": images.Resize(8), "b": "raw", "c": "bytes"})
    record, batch = dataset[0], dataset.take([0])
    assert (record["a"].shape, record["c"], record["d"].shape) == ((8, 8, 3), photo, (20, 30, 3))
    assert_same(record["b"], ids)
    assert list(map(type, batch.values())) == [np.ndarray, list, list, rf.Ragged]
    assert list(map(type, next(iter(rf.Loader([dataset, dataset], 2))).values())) == list(map(type, batch.values()))
    assert list(dataset.select(["d", "_row_id", "a"])[0]) == ["d", "_row_id", "a"]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"imag": CROP}, "no field 'imag'; did you mean 'image'"),
        ({"n": CROP}, "field 'n', which is int64 and not an image"),
        ({"image": "RGB"}, r"images\['image'\] must be one of"),
        (images.CenterCrop, "or a transform of recordfmt.images"),
        (len, "any other function goes in `map`"),
        (images.Follow("image"), "Follow is for one field"),
        ({"image": images.Follow("image")}, "not read as a photo"),
    ],
)
def test_a_form_that_does_not_suit_the_data_is_refused(path, files, form, message):
    with pytest.raises(rf.Error, match=message):
        rf.open(path, images=form)


def test_a_transform_with_no_image_to_decode_is_refused(path):
    rf.write(path, [{"image": saved(piece(0, 8, 8))}])
    with pytest.raises(ValueError, match="write it again with the type image"):
        rf.open(path, images=CROP)


def test_queries_and_other_fields_need_no_image(path, files):
    flip(shards(path)[0], files[3][40:80])
    dataset = rf.open(path, images=CROP)
    assert dataset.where("width(image) > 39").take([0, 1])["n"].tolist() == [10, 11]
    assert dataset.select("n").take(range(12))["n"].tolist() == list(range(12))
    with pytest.raises(rf.CorruptError, match="fails its checksum"):
        dataset.take(range(12))


def test_a_view_is_written_with_the_pixels_that_it_gives(path, files, tmp_path):
    view = rf.open(path, images=CROP).shuffle(1)
    rf.write(tmp_path / "copy", view)
    assert_same(rf.open(tmp_path / "copy").take(range(12)), view.take(range(12)))
    small = rf.open(path, images=images.Resize(4)).select("image")
    other = tmp_path / "other"
    rf.write(other, [{"n": n} for n in range(12)])
    assert_same(rf.add_fields(rf.open(other), small).take(range(12))["image"], small.take(range(12))["image"])


def test_an_edit_gives_a_dataset_that_is_read_alike(path, files):
    dataset = rf.delete(rf.open(path, images={"image": CROP}).select("n")[:2])
    assert psnr(dataset[0]["image"], by_pillow(CROP, opened(files[2]), 0)) > 45
    assert rf.drop_fields(dataset, ["image"]).schema == {"n": "int64"}


def test_an_epoch_goes_on_after_an_edit_with_the_same_crops(path, files):
    loader = rf.Loader(rf.open(path, images=CROP), 4, shuffle=True)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), crops(batches)
    gone = min(rest)
    resumed = rf.Loader(rf.delete(rf.open(path, images=CROP).where(n=gone)), 4, shuffle=True)
    resumed.load_state_dict(state, changed="continue")
    assert crops(resumed) == {n: pixels for n, pixels in rest.items() if n != gone}


def test_a_job_is_not_resumed_with_another_transform(path, files, tmp_path):
    def failing(record):
        return record if record["n"] < 9 else 1 / 0

    def write(transform):
        view = rf.open(path, images=transform).map(failing, {"image": "uint8[8,8,3]", "n": "int64"})
        rf.write(tmp_path / "copy", view, resume=True, shard_rows=2, batch_size=2)

    with pytest.raises(ZeroDivisionError):
        write(images.CenterCrop(8))
    with pytest.raises(rf.UnfinishedError, match="transforms.*CenterCrop.*Resize"):
        write(images.Resize(8))
