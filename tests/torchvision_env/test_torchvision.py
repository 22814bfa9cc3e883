"""`rf.Seeded` with the real torchvision. `tools/test --all` runs this folder in an environment of its own."""

import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, augmenting
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import recordfmt as rf

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
PIXELS = np.random.default_rng(0).integers(256, size=(40, 48, 3), dtype=np.uint8)
# Every random transform of either version, with the arguments that make it draw.
ARGUMENTS = {
    "AugMix": (),
    "AutoAugment": (),
    "ColorJitter": (0.4, 0.4, 0.4, 0.1),
    "ElasticTransform": (50.0, 2.0),
    "GaussianBlur": (3,),
    "GaussianNoise": (),
    "RandAugment": (),
    "RandomAdjustSharpness": (3,),
    "RandomAffine": (20, (0.1, 0.1), (0.8, 1.2), 5),
    "RandomApply": ([v1.Grayscale(3)],),
    "RandomAutocontrast": (),
    "RandomChannelPermutation": (),
    "RandomChoice": ([v1.Grayscale(3), v1.RandomCrop(8)],),
    "RandomCrop": (8,),
    "RandomEqualize": (),
    "RandomErasing": (0.9, (0.1, 0.3), (0.5, 2), "random"),
    "RandomGrayscale": (0.5,),
    "RandomHorizontalFlip": (),
    "RandomInvert": (),
    "RandomOrder": ([v1.CenterCrop(16), v1.Pad(2)],),
    "RandomPerspective": (),
    "RandomPhotometricDistort": (),
    "RandomPosterize": (2,),
    "RandomResize": (8, 30),
    "RandomResizedCrop": (16,),
    "RandomRotation": (30,),
    "RandomShortestSize": ([10, 20, 30],),
    "RandomSolarize": (64,),
    "RandomVerticalFlip": (),
    "RandomZoomOut": (),
    "ScaleJitter": ((20, 20),),
    "TrivialAugmentWide": (),
}
UNSEEDABLE = (v1.RandomChoice, v1.RandomOrder)
CLASSES = [getattr(module, name) for module in (v1, v2) for name in ARGUMENTS if hasattr(module, name)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return augmenting.pictures(tmp_path_factory.mktemp("pictures"))


def pillow_view(data):
    steps = [v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ColorJitter(0.4, 0.4, 0.4), v1.RandAugment()]
    augment = rf.Seeded(v1.Compose([*steps, v1.ToTensor(), v1.RandomErasing(value="random")]))
    return data.select(["image", "id"]).random_map(
        lambda record, rng: {"image": augment(rng, Image.fromarray(record["image"]))},
        update={"image": "float32[3,24,24]"},
    )


def tensor_view(data):
    steps = [v2.RandomResizedCrop(24), v2.RandomChoice([v2.RandomRotation(20), v2.RandomPhotometricDistort()])]
    augment = rf.Seeded(v2.Compose([v2.ToImage(), *steps, v2.GaussianNoise()]))

    def with_mask(record, rng):
        return augment(rng, record | {"mask": tv_tensors.Mask(record["mask"])})

    return data.random_map(with_mask, update={"image": "uint8[3,24,24]", "mask": "uint8[24,24]"})


@pytest.mark.parametrize("view", [pillow_view, tensor_view])
def test_batches_are_the_same_however_they_are_read(data, view):
    augmenting.check_reproducible(view(data))


@pytest.mark.parametrize("view", [pillow_view, tensor_view])
def test_dropout_and_the_transform_leave_each_other_alone(data, view):
    augmenting.check_independent_of_dropout(view(data))


@pytest.mark.parametrize(
    "kind", [kind for kind in CLASSES if kind not in UNSEEDABLE], ids=lambda kind: f"{kind.__module__}.{kind.__name__}"
)
def test_each_transform_gives_what_it_would_with_a_global_seed(kind):
    transform, image = kind(*ARGUMENTS[kind.__name__]), torch.from_numpy(PIXELS // 2).permute(2, 0, 1)
    augment, results = pickle.loads(pickle.dumps(rf.Seeded(transform))), set()
    for seed in range(12):
        before = torch.get_rng_state(), random.getstate()
        got = augment(np.random.default_rng(seed), image).numpy()
        assert torch.equal(torch.get_rng_state(), before[0])
        assert random.getstate() == before[1]
        torch.manual_seed(int(np.random.default_rng(seed).integers(1 << 63)))
        assert_same(got, transform(image).numpy())
        results.add(got.tobytes())
    assert len(results) > 1


def test_boxes_and_mixed_batches():
    boxes = tv_tensors.BoundingBoxes([[5, 5, 30, 30], [20, 10, 40, 35]], format="XYXY", canvas_size=(40, 48))
    images, labels = torch.rand(4, 3, 40, 48), torch.arange(4)
    for transform, inputs in [
        (v2.RandomIoUCrop(), (images[0], boxes)),
        (v2.MixUp(num_classes=4), (images, labels)),
        (v2.CutMix(num_classes=4), (images, labels)),
    ]:
        augment, before = rf.Seeded(transform), torch.get_rng_state()
        first, again, other = (augment(np.random.default_rng(seed), *inputs)[1] for seed in (1, 1, 2))
        assert torch.equal(first, again)
        assert not torch.equal(first, other)
        assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("kind", UNSEEDABLE)
def test_what_draws_from_python_s_global_generator_is_refused(kind):
    with pytest.raises(ValueError, match=f"{kind.__name__} of torchvision's v1 .* torchvision.transforms.v2"):
        rf.Seeded(v1.Compose([v1.RandomApply([kind([v1.Pad(1), v1.Pad(2)])])]))


def test_the_manual_s_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    augmenting.run_recipe("torchvision")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_transform_is_reported():
    augment = rf.Seeded(torch.jit.script(v1.RandomCrop(8)))
    with pytest.warns(RuntimeWarning, match="two results for one seed"):
        for _ in range(3):
            augment(np.random.default_rng(0), torch.from_numpy(PIXELS).permute(2, 0, 1))
