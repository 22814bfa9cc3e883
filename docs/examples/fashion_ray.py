"""Fashion-MNIST through Ray: two workers read it as torch tensors, then tasks copy it though one of them dies.

    python fashion_ray.py DATASET COPY

DATASET has the fields {"id": "int64", "image": "uint8[28,28]", "label": "int64"}, with ids that count from 0.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import ray
import torch

import recordfmt as rf


@ray.remote(num_cpus=0.5)
class Worker:
    def run_epoch(self, share):
        ids, pixel_sum = [], 0
        for batch in share.iter_torch_batches(batch_size=256):
            assert batch["image"].dtype == torch.uint8 and batch["image"].shape[1:] == (28, 28)
            ids += batch["id"].tolist()
            pixel_sum += int(batch["image"].sum())
        return ids, pixel_sum


def read_on_two_workers(path):
    shares = rf.ray.read(rf.open(path).shuffle(seed=0), override_num_blocks=8).streaming_split(2, equal=True)
    workers = [Worker.remote() for _ in shares]
    return ray.get([worker.run_epoch.remote(share) for worker, share in zip(workers, shares, strict=True)])


def copy_with_a_crash(path, copy, marker):
    def die_once(batch):
        """Runs inside the first write task, and ends its process after that has sealed shards."""
        if 10_000 in batch["id"] and not marker.exists():
            first_ids = [rf.open(shard)[0]["id"] for shard in Path(copy).glob(".recordfmt-ray-*/*/00000-*.rec")]
            marker.write_text("after" if 0 in first_ids else "before")
            os._exit(1)
        return batch

    rows = rf.ray.read(path, override_num_blocks=4)
    rows.context.target_max_block_size = 1 << 20  # so that a task writes while it still reads
    return rf.ray.write(rows.map_batches(die_once, batch_size=None), copy, shard_rows=5000)


def main(path, copy):
    original = rf.open(path).take(range(len(rf.open(path))))

    (ids, pixel_sum), (other_ids, other_sum) = read_on_two_workers(path)
    assert sorted(ids + other_ids) == original["id"].tolist()
    assert pixel_sum + other_sum == original["image"].sum()
    print(f"the workers read {len(ids):,} and {len(other_ids):,} rows, each once")

    with tempfile.TemporaryDirectory(dir=Path(copy).parent) as shared:
        marker = Path(shared, "died")
        count = copy_with_a_crash(path, copy, marker)
        print(f"a task died {marker.read_text()} it had written data")
    copied = rf.open(copy).take(range(count))
    order = copied["id"].argsort()
    assert all(np.array_equal(copied[name][order], column) for name, column in original.items())
    print(f"the copy has {len(rf.open(copy)):,} rows, all equal")


if __name__ == "__main__":
    main(*map(os.path.abspath, sys.argv[1:]))
