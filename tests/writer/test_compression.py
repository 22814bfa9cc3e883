"""Compressed values read back as they were written, and take less room."""

import numpy as np
import support
from support import assert_same

import recordfmt as rf


def size(path):
    return sum(shard.stat().st_size for shard in support.shards(path))


def tokens(seed, count=1500):
    rng = np.random.default_rng(seed)
    words = rng.permutation(50_000)
    return [{"x": words[rng.zipf(1.3, rng.integers(300)) % 50_000].astype(np.int32)} for _ in range(count)]


def test_fields_are_chosen_one_by_one(tmp_path):
    records = [{"a": b"a" * 1000, "b": b"b" * 1000, "n": 1}] * 10
    rf.write(tmp_path / "data", records, compression={"a": "zstd", "b": None})
    data = support.shards(tmp_path / "data")[0].read_bytes()
    assert (data.count(b"a" * 1000), data.count(b"b" * 1000)) == (0, 10)
    assert list(rf.open(tmp_path / "data")) == records


def test_values_that_do_not_shrink_are_stored_as_they_are(tmp_path):
    records = [{"x": np.random.default_rng(row).bytes(500)} for row in range(300)]
    rf.write(tmp_path / "raw", records)
    rf.write(tmp_path / "zstd", records, compression="zstd")
    assert support.shards(tmp_path / "raw")[0].read_bytes() == support.shards(tmp_path / "zstd")[0].read_bytes()


def test_one_batch_from_shards_with_different_dictionaries(tmp_path, mmap):
    parts = {tmp_path / str(seed): tokens(seed) for seed in range(2)}
    for part, records in parts.items():
        rf.write(part, records, compression="zstd")
        assert size(part) < 0.6 * sum(record["x"].nbytes for record in records)
        assert b"\x37\xa4\x30\xec" in support.shards(part)[0].read_bytes()[:200]  # a dictionary's magic
    expected = [record["x"] for records in parts.values() for record in records]
    dataset, rows = rf.open(list(parts), mmap=mmap), np.random.default_rng(0).permutation(3000)
    assert_same(list(dataset.take(rows)["x"]), [expected[row] for row in rows])
    assert_same([record["x"] for record in dataset], expected)


def test_the_most_compressible_value_is_within_the_ratio_limit(path):
    rf.write(path, [{"x": np.zeros(50_000_000, np.uint8)}], compression="zstd")
    assert size(path) < 5000
    assert not rf.open(path).take([0, 0])["x"].any()
