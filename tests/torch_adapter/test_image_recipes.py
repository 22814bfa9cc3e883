"""The manual's recipes for images, from a folder of real photographs to a model that has learnt from them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import command
from support.pictures import photograph

pytestmark = pytest.mark.once
EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def pieces(number, count):
    """Parts of one photograph, of several sizes."""
    whole, random = photograph(number), np.random.default_rng(number)
    for _ in range(count):
        width, height = random.integers(120, 200, 2)
        left, top = random.integers(whole.width - width), random.integers(whole.height - height)
        yield whole.crop((left, top, left + width, top + height))


def save(image, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)


def accuracy(script, capsys, *arguments):
    runpy.run_path(str(EXAMPLES / script))["main"](*arguments)
    return float(capsys.readouterr().out.split()[-1])


def test_classification(tmp_path, capsys):
    for number, name in [(0, "water"), (2, "dune"), (5, "meadow")]:
        for n, image in enumerate(pieces(number, 32)):
            save(image, tmp_path / "photos" / ("train" if n < 24 else "val") / name / f"{n}.jpg")
    command("convert", tmp_path / "photos", tmp_path / "data")
    assert accuracy("classification.py", capsys, tmp_path / "data") > 0.85


def test_segmentation(tmp_path, capsys):
    """A pixel's class is whether it is brighter than middle grey, which can be learnt only if masks stay in place."""
    for n, image in enumerate(image for number in (1, 2, 4, 6) for image in pieces(number, 10)):
        mask = (np.asarray(image.convert("L")) > 110).astype(np.uint8)
        mask[:5] = 255
        save(image, tmp_path / "scenes/images" / f"{n:02}.jpg")
        save(Image.fromarray(mask), tmp_path / "scenes/masks" / f"{n:02}.png")
    command("convert", tmp_path / "scenes", tmp_path / "data")
    assert accuracy("segmentation.py", capsys, tmp_path / "data", 2) > 0.93
