"""Sizes beyond 32 bits work. Sizes beyond the limits are refused in test_conformance.py and here."""

import os
import shutil

import numpy as np
import pytest
import support

import recordfmt as rf


@pytest.mark.once
@pytest.mark.slow
def test_a_value_above_4_gib_and_offsets_past_it(path):
    size = 2**32 + 5
    huge = np.zeros(size, np.uint8)
    marks = [0, 2**31, 2**32, size - 1]
    huge[marks] = [1, 2, 3, 4]
    try:
        rf.write(path, [(0, huge), (1, [9])], {"id": "int8", "x": "uint8[-1]"}, shard_size="10GB")
        assert [shard.stat().st_size > size for shard in support.shards(path)] == [True]
        for mmap in (True, False):
            assert rf.open(path, mmap=mmap).take([1])["x"][0].tolist() == [9]
        value = rf.open(path)[0]["x"]
        assert (len(value), np.count_nonzero(value), value[marks].tolist()) == (size, 4, [1, 2, 3, 4])
        del value
        assert rf.verify(path).ok
    finally:
        shutil.rmtree(path)


def test_a_value_above_the_limit_is_refused_unread(path):
    with rf.Writer(path, {"x": "uint8[-1]"}) as writer:
        for dtype in (np.uint8, np.int64):
            with pytest.raises(rf.SchemaError, match="limit of 1 TiB"):
                writer.write({"x": np.broadcast_to(dtype(0), 2**40 + 1)})


def test_a_huge_manifest_is_refused_unread(path):
    os.truncate(support.write(path, 1) / "manifest.json", 2**28 + 1)
    with pytest.raises(rf.CorruptError, match="limit of 256 MiB"):
        rf.open(path)


def test_a_pipe_in_place_of_a_shard_does_not_hang(path):
    (shard,) = support.shards(support.write(path, 1))
    shard.unlink(), os.mkfifo(shard)
    with pytest.raises(rf.Error, match="not a regular file"):
        rf.open(path)[0]
