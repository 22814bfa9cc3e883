"""How fast a loader orders the rows of a mix: `PYTHONPATH=tools python -m benchmarks.mixing`. It reads no record."""

import itertools
import tempfile
import time

import numpy as np

import recordfmt as rf
from recordfmt.samplers import Blocks, Mix

SOURCE_ROWS, EPOCH_ROWS, TIMED_ROWS = 1_000_000, 1_000_000_000, 200_000


def rows_a_second(sources: list[rf.Dataset], mix: Mix, batch_size: int, ranks: int) -> float:
    """Return the rate of one rank's row ids in a late epoch, by CPU time."""
    loader = rf.Loader(sources, batch_size, sampler=mix, num_shards=ranks, shard_id=0)
    loader.set_epoch(5)
    start = time.process_time()
    rows = sum(len(batch["_row_id"]) for batch in itertools.islice(loader, TIMED_ROWS // batch_size))
    return rows / (time.process_time() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with rf.Writer(folder, {"id": "int32"}) as writer:
            writer.write_batch({"id": np.arange(SOURCE_ROWS, dtype=np.int32)})
        source = rf.open(folder, "_row_id")
        for count, ranks in itertools.product((3, 30), (1, 64)):
            weights = np.arange(1, count + 1)
            mixes = {
                "shuffled": Mix(weights, EPOCH_ROWS),
                "schedule": Mix({0: weights, EPOCH_ROWS: weights[::-1]}, EPOCH_ROWS),
                "within Blocks": Mix(weights, EPOCH_ROWS, within=Blocks()),
            }
            for name, mix in mixes.items():
                rate = rows_a_second([source] * count, mix, 256, ranks)
                print(f"{count} datasets, {ranks} rank(s), {name}: {rate:,.0f} rows a second")


if __name__ == "__main__":
    main()
