"""Masks that follow their photo's crop."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same
from support.pictures import by_pillow, opened, piece, saved

import recordfmt as rf
from recordfmt import images

pytestmark = pytest.mark.once
CROP = images.RandomResizedCrop((32, 64), flip=True)


def write_pairs(path, pairs, kind="image"):
    rf.write(path, [{"photo": photo, "mask": mask} for photo, mask in pairs], {"photo": kind, "mask": kind})


def open_pairs(path, transform=CROP, **options):
    return rf.open(path, images={"photo": transform, "mask": images.Follow("photo", **options)})


def checkers(width, height, side=30):
    """A mask of squares with ids of their own, and a photo in which each square's red tells its id."""
    ids = (np.add.outer(np.arange(height) // side * 7, np.arange(width) // side) % 25).astype(np.uint8)
    return np.repeat(ids[:, :, None] * 10, 3, axis=2), ids


def test_a_palette_mask_gets_pillows_nearest_pixels(path):
    masks = [piece(n, 101, 77).convert("P") for n in range(8)]
    write_pairs(path, [(saved(mask.convert("RGB")), mask) for mask in masks])
    dataset = open_pairs(path, dtype="int64")
    assert dataset.schema == {"photo": "uint8[32,64,3]", "mask": "int64[32,64]"}
    batch = dataset.take(range(8))["mask"]
    for n, mask in enumerate(masks):
        assert np.array_equal(batch[n], by_pillow(CROP, mask, n, Image.Resampling.NEAREST))
    assert np.array_equal(dataset.select("mask").take(range(8))["mask"], batch)
    assert list(dataset.select("mask")[0]) == ["mask"]
    with pytest.raises(rf.SchemaError, match="no field 'photo'"):
        dataset.select("mask").select("photo")


@pytest.mark.parametrize("transform", [CROP, images.CenterCrop(50, resize=70), images.Resize((90, 70))])
@pytest.mark.parametrize("step", [1, 2])
def test_a_mask_stays_on_its_photo_at_any_resolution(path, transform, step):
    photo, ids = checkers(200, 140)
    write_pairs(path, [(saved(Image.fromarray(photo), quality=98), ids[::step, ::step])] * 12)
    for batch in rf.Loader(open_pairs(path, transform), 6, shuffle=True, seed=3, workers=2):
        assert np.mean(np.abs(batch["photo"][..., 0].astype(int) - 10 * batch["mask"]) < 10) > 0.85
        assert set(np.unique(batch["mask"])) <= set(np.unique(ids))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_is_laid_over_a_turned_photo_however_it_was_drawn(path, orientation):
    photo, ids = checkers(64, 32, side=9)
    file = saved(Image.fromarray(photo), "PNG", orientation)
    tagged = saved(Image.fromarray(ids), "PNG", orientation)
    write_pairs(path, [(file, tagged), (file, ids), (file, np.asarray(opened(tagged, exif=True)))])
    for form in images.Upright(), "rgb", images.CenterCrop(20, exif=True), images.CenterCrop(20):
        for row, drawn_on in [(0, None), (0, "upright"), (1, "stored"), (2, "upright"), (1, None), (2, None)]:
            dataset = open_pairs(path, form, drawn_on=drawn_on)
            if row and not drawn_on and orientation < 5:  # which keeps the shape
                with pytest.raises(rf.SchemaError, match=f"row {row}.*another EXIF orientation.*drawn_on='upright'"):
                    dataset[row]
            else:
                assert np.array_equal(dataset[row]["photo"][..., 0], 10 * dataset[row]["mask"])


def test_a_mask_of_another_shape_is_refused(path):
    photo, ids = checkers(64, 32)
    write_pairs(path, [(photo, ids.T), (photo, ids[:-2])])
    for row, size in enumerate(["32x64", "64x30"]):
        with pytest.raises(
            rf.SchemaError, match=f"row {row}.*{size}, which does not have the shape of its 64x32 photo"
        ):
            open_pairs(path)[row]


def test_whole_masks_can_be_padded(path):
    write_pairs(path, [checkers(40, 20), checkers(30, 25)])
    batch = rf.open(path, images={"mask": images.Follow("photo")}).take([0, 1])
    assert_same(batch["photo"], rf.open(path).take([0, 1])["photo"])
    assert np.array_equal(batch["mask"].pad(), batch["photo"].pad()[..., 0] // 10)


def test_one_transform_for_all_fields_warns_of_a_mask(path):
    write_pairs(path, [checkers(40, 20)])
    with pytest.warns(RuntimeWarning, match="field 'mask' is named like a mask"):
        rf.open(path, images=CROP)


def test_renamed_fields_keep_their_forms(path):
    photo, ids = checkers(90, 60)
    rows = [{"photo": photo, "mask": ids, "audio": (np.zeros(800, np.int16), 8000), "scan": ids}]
    rf.write(path, rows, {"photo": "image", "mask": "image", "audio": "audio", "scan": "uint8[-1,-1]"})
    forms = {"photo": CROP, "mask": images.Follow("photo")}
    dataset = rf.open(path, images=forms, audio={"audio": {"mono": True}}, lazy=["scan"])
    before = dataset[0]
    renamed = rf.rename_fields(dataset, {"photo": "mask", "mask": "photo", "audio": "sound", "scan": "volume"})
    assert_same(list(renamed[0].values())[:3], list(before.values())[:3])
    assert type(renamed[0]["volume"]) is type(before["scan"])
    assert_same(rf.drop_fields(renamed, ["mask"])[0]["photo"], ids)


def test_values_are_never_changed_to_fit(path):
    photo = np.zeros((8, 8, 3), np.uint8)
    write_pairs(path, [(photo, np.full((8, 8), 300, np.uint16)), (photo, photo + 9), (photo, np.ones((8, 8), bool))])
    with pytest.raises(rf.SchemaError, match="row 0.*field 'mask'.*300.*give images.Follow a dtype"):
        open_pairs(path)[0]
    with pytest.raises(rf.SchemaError, match=r"row 1.*3 channel.*Follow\('photo', channels=3\)"):
        open_pairs(path)[1]
    assert (open_pairs(path, dtype="float32")[0]["mask"] == 300).all()
    assert np.array_equal(open_pairs(path, channels=3)[1]["mask"], np.full((32, 64, 3), 9))
    assert (open_pairs(path)[2]["mask"] == 1).all()


def test_a_row_may_lack_either(path):
    photo, ids = checkers(64, 32)
    write_pairs(path, [(photo, None), (None, ids), (photo, ids)], "image?")
    dataset = open_pairs(path, images.Resize((32, 64)))
    batch = dataset.take([0, 1, 2])
    assert [np.ma.getmaskarray(column).all(axis=(1, 2)).reshape(3, -1)[:, 0].tolist() for column in batch.values()] == [
        [False, True, False],
        [True, False, False],
    ]
    assert not batch["photo"].data[1].any()
    assert dataset[0]["mask"] is None and np.array_equal(dataset[1]["mask"], ids)
    assert type(dataset[2]["photo"]) is np.ndarray


def test_the_images_of_a_list_share_one_crop(path):
    photo, ids = checkers(90, 60)
    write_pairs(path, [([photo] * 3, [ids] * 3), ([], []), ([photo], [ids] * 2)], "image[-1]")
    dataset = open_pairs(path)
    assert dataset.schema == {"photo": "uint8[-1,32,64,3]", "mask": "uint8[-1,32,64]"}
    batch = dataset.take([0, 1])
    assert batch["photo"].shapes.tolist() == [[3, 32, 64, 3], [0, 32, 64, 3]]
    assert (batch["mask"][0] == by_pillow(CROP, opened(saved(Image.fromarray(ids), "PNG")), 0, 0)).all()
    assert (batch["photo"][0] == batch["photo"][0][0]).all()
    with pytest.raises(rf.SchemaError, match="row 2.*2 images for the 1 of field 'photo'"):
        dataset[2]
