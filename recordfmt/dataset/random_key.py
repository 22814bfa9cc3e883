"""What the random numbers of a `random_map` or a transform are made from."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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

    def uniforms(self, count: int) -> NDArray[np.float64]:
        """Return `count` numbers from 0 up to 1 for each row, for a transform. A greater count only adds numbers.

        They are the bits of a hash, which takes a tenth of the time of making a generator.
        """
        start = f"recordfmt/transform/{self.seed}/{self.epoch}"
        texts = (f"{start}/{position}{self.partitions}" for position in self.positions.tolist())
        bits = np.frombuffer(b"".join(hashlib.shake_128(text.encode()).digest(4 * count) for text in texts), "<u4")
        uniforms: NDArray[np.float64] = bits.reshape(len(self.positions), count) / 2**32
        return uniforms
