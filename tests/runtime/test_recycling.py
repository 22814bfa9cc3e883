import gc
import weakref

import numpy as np
import pytest
from PIL import Image
from support.pictures import saved, write_images

import recordfmt as rf
from recordfmt.runtime.recycling import Recycler

pytestmark = pytest.mark.once
LARGE = 40 << 20


def test_a_block_is_used_again_only_when_no_view_of_it_is_left():
    recycler = Recycler()
    first = recycler.empty(LARGE)
    address, view = first.ctypes.data, memoryview(first[5:9].reshape(2, 2))
    del first
    second = recycler.empty(LARGE)
    assert second.ctypes.data != address and second.flags.writeable
    del view
    assert recycler.empty(LARGE + 1000).ctypes.data == address
    assert len(recycler.empty(2 * LARGE)) == 2 * LARGE


def test_an_array_outlives_its_recycler_and_a_spare_block_does_not():
    recycler = Recycler()
    kept = recycler.empty(LARGE)
    recycler.empty(LARGE)
    spare = weakref.ref(recycler._spare[0])
    del recycler
    gc.collect()
    kept[:] = 7
    assert kept[-1] == 7
    del kept
    assert spare() is None


def test_an_image_that_was_kept_is_not_overwritten_by_later_batches(path):
    write_images(path, [saved(Image.new("RGB", (2000, 2000), (level,) * 3)) for level in (0, 255)])
    dataset = rf.open(path)
    black = dataset.take([0, 0, 0])["image"][1]
    for _ in range(2):
        assert np.all(dataset.take([1, 1, 1])["image"].values == 255)
    assert not black.any()
