"""What the tests of `rf.Seeded` share: small pictures, and the ways in which a training run may read them."""

import re
import threading
from pathlib import Path

import numpy as np

import recordfmt as rf
import recordfmt.torch
from support import assert_same

ROWS, BATCH_SIZE = 48, 4


def pictures(path):
    """A dataset of noisy pictures of several sizes, each with a mask."""
    rng = np.random.default_rng(0)
    images = [rng.integers(256, size=(40 + row % 5, 48, 3), dtype=np.uint8) for row in range(ROWS)]
    records = ({"image": image, "mask": image[..., 0] // 64, "id": row} for row, image in enumerate(images))
    rf.write(path, records, {"image": "image", "mask": "uint8[-1,-1]", "id": "int64"})
    return rf.open(path)


def run_recipe(library):
    """Run the manual's first example, and then the one that imports this library."""
    page = (Path(__file__).parents[2] / "docs/augmenting.md").read_text()
    first, *others = re.findall(r"^```py\w*\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (recipe,) = (block for block in others if library in block)
    exec(first + recipe, {})


def _as_arrays(batches):
    return [{name: np.asarray(column) for name, column in batch.items()} for batch in batches]


def check_reproducible(view):
    """The view's batches depend on the seed and the epoch, and on nothing in how they are read."""

    def loader(**options):
        return recordfmt.torch.DataLoader(view, BATCH_SIZE, seed=5, **options)

    plain = loader(workers=0)
    first, second = _as_arrays(plain), _as_arrays(plain)
    assert all((one["image"] != other["image"]).any() for one, other in zip(first, second, strict=True))
    for options in ({"workers": 4}, {"num_workers": 1}, {"num_workers": 2}):
        assert_same(_as_arrays(loader(**options)), first)

    stopped, resumed = loader(workers=2), loader(workers=3)
    for _ in zip(range(5), stopped, strict=False):
        state = stopped.state_dict()
    resumed.load_state_dict(state)
    assert_same(_as_arrays(resumed), first[5:])
    assert_same(_as_arrays(resumed), second)


def check_independent_of_dropout(view):
    """A model that draws all the while gets the numbers that it would get alone, and so does the view."""
    import torch

    expected = _as_arrays(rf.Loader(view, BATCH_SIZE, workers=0))
    drawn, has_drawn, is_done = [], threading.Event(), threading.Event()

    def train():
        while not is_done.wait(0.0005):
            drawn.append(torch.nn.functional.dropout(torch.ones(64)))
            has_drawn.set()

    torch.manual_seed(1)
    trainer = threading.Thread(target=train)
    trainer.start()
    try:
        has_drawn.wait()
        got = _as_arrays(rf.Loader(view, BATCH_SIZE, workers=3))
    finally:
        is_done.set()
        trainer.join()
    assert_same(got, expected)
    after = torch.get_rng_state()
    torch.manual_seed(1)
    assert all(torch.equal(one, torch.nn.functional.dropout(torch.ones(64))) for one in drawn)
    assert torch.equal(torch.get_rng_state(), after)
