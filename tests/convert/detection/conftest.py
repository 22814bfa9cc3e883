"""Fixtures for the tests of COCO, YOLO and Pascal VOC."""

import itertools

import pytest
from support.detection import Converted, make


@pytest.fixture
def run(tmp_path):
    """Return a function that writes some files, and converts their folder, or the paths in it that `sources` names."""
    numbers = itertools.count()

    def run(files, sources=("",), **options):
        number = next(numbers)
        folder = make(tmp_path / f"in{number}", files)
        return Converted([folder / source for source in sources], tmp_path / f"out{number}", **options)

    return run
