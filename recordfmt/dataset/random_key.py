"""What the generators of a `random_map` are seeded from."""

import hashlib
from typing import NamedTuple

import numpy as np

from recordfmt.kernel.contract import Integers


class RandomKey(NamedTuple):
    """The epoch that some rows are read in, and each row's position in it. These alone decide its random numbers."""

    seed: int
    epoch: int
    positions: Integers
    partitions: str = ""  # the `shard` views that the epoch is confined to, since each counts its positions from 0

    def pick(self, places: Integers | slice) -> "RandomKey":
        """Return the key for some of the rows."""
        return self._replace(positions=self.positions[places])

    def generator(self, at: int, stream: int) -> "np.random.Generator":
        """Return the generator for row number `at` of these. `stream` tells a view's random maps apart."""
        text = f"recordfmt/map/{self.seed}/{self.epoch}/{self.positions[at]}/{stream}{self.partitions}"
        return np.random.default_rng(np.frombuffer(hashlib.sha256(text.encode()).digest(), "<u4"))
