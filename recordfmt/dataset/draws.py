"""What a random map's generators depend on."""

import hashlib
from typing import NamedTuple

import numpy as np

from recordfmt.kernel.contract import Integers


class Draws(NamedTuple):
    """For some rows being read, the epoch that they are part of and their positions in it."""

    seed: int
    epoch: int
    positions: Integers
    partitions: str = ""  # those that the epoch is confined to, since each counts its positions from 0

    def pick(self, places: Integers) -> "Draws":
        return self._replace(positions=self.positions[places])

    def generator(self, at: int, stream: int) -> "np.random.Generator":
        text = f"recordfmt/map/{self.seed}/{self.epoch}/{self.positions[at]}/{stream}{self.partitions}"
        return np.random.default_rng(np.frombuffer(hashlib.sha256(text.encode()).digest(), "<u4"))
