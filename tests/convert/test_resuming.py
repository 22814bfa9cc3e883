import os
import struct

import pytest

import recordfmt as rf
from recordfmt.convert import convert


def test_a_change_to_a_file_that_was_found_and_not_named(tmp_path, path):
    def interrupt(done, total):
        raise InterruptedError

    images, labels = tmp_path / "train-images-idx3-ubyte", tmp_path / "train-labels-idx1-ubyte"
    images.write_bytes(struct.pack(">4I", 0x803, 200, 2, 2) + bytes(800))
    labels.write_bytes(struct.pack(">2I", 0x801, 200) + bytes(200))
    with pytest.raises(InterruptedError):
        convert(images, path, shard_size=2000, progress=interrupt)
    labels.write_bytes(labels.read_bytes()[:8] + b"\1" * 200)
    os.utime(labels, (0, 0))
    with pytest.raises(rf.Error, match="--restart"):
        convert(images, path, resume=True)
