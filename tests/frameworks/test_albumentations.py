"""`rf.Seeded` with the real albumentations."""

import inspect
import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import albumentations as A
import numpy as np
import pytest
from support import assert_same, augmenting

import recordfmt as rf

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
PIXELS = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)


def pipeline(**options):
    noise = A.OneOf([A.GaussNoise(), A.ISONoise(), A.CoarseDropout()], p=0.9)
    steps = [A.RandomResizedCrop((24, 24)), A.HorizontalFlip(), A.Affine(rotate=(-20, 20)), A.ColorJitter(), noise]
    return A.Compose(steps, **options)


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    augment, data = rf.Seeded(pipeline(seed=3)), augmenting.pictures(tmp_path_factory.mktemp("pictures"))
    return data.random_map(
        lambda record, rng: augment(rng, **record), update={"image": "uint8[24,24,3]", "mask": "uint8[24,24]"}
    )


def test_batches_are_the_same_however_they_are_read(view):
    augmenting.check_reproducible(view)


def test_dropout_and_the_transform_leave_each_other_alone(view):
    augmenting.check_independent_of_dropout(view)


def needs_only_an_image(kind):
    with warnings.catch_warnings(action="ignore"):
        try:
            kind(p=1)(image=PIXELS)
        except Exception:  # it has other arguments, or is a base class
            return False
    return True


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_transform_goes_by_the_generator_alone():
    kinds = [kind for _, kind in inspect.getmembers(A, inspect.isclass) if issubclass(kind, A.BasicTransform)]
    kinds, varying = list(filter(needs_only_an_image, kinds)), 0
    state = random.getstate(), np.random.get_state()
    for kind in kinds:
        one, other = rf.Seeded(kind(p=1)), pickle.loads(pickle.dumps(rf.Seeded(kind(p=1))))
        first, second = (one(np.random.default_rng(seed), image=PIXELS)["image"] for seed in (1, 2))
        with ThreadPoolExecutor(1) as thread:  # OpenCV has a generator for each
            again = thread.submit(other, np.random.default_rng(2), image=PIXELS).result()["image"]
        assert np.array_equal(again, second), kind
        varying += not np.array_equal(first, second)
    assert varying > 50
    assert_same((random.getstate(), np.random.get_state()), state)


def test_boxes_and_their_labels_stay_with_their_call():
    augment = rf.Seeded(pipeline(bbox_params=A.BboxParams("pascal_voc", label_fields=["names"])))

    def call(row):
        boxes = [[2, 2, 60, 60], [10, 10 + row % 9, 50, 50]]
        return augment(np.random.default_rng(row), image=PIXELS, bboxes=boxes, names=[f"a{row}", f"b{row}"])

    expected = list(map(call, range(100)))
    with ThreadPoolExecutor(4) as threads:
        assert_same(list(threads.map(call, range(100))), expected)


def test_a_pipeline_inside_an_object_is_found_and_one_inside_a_function_is_reported():
    class Wrapper:
        def __init__(self):
            self.steps = {"train": pipeline()}

        def __call__(self, image):
            return self.steps["train"](image=image)["image"]

    first, second = (rf.Seeded(Wrapper())(np.random.default_rng(0), PIXELS) for _ in range(2))
    assert_same(first, second)
    hidden = pipeline(seed=0)
    with pytest.warns(RuntimeWarning, match="two results for one seed"):
        rf.Seeded(lambda image: hidden(image=image))(np.random.default_rng(0), PIXELS)


def test_the_manual_s_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    augmenting.run_recipe("albumentations")
