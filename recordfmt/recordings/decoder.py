"""What the audio decoders have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Samples: TypeAlias = NDArray[np.float32]  # of shape [frames, channels], where full scale is 1
BLOCK_FRAMES = 1 << 18
HIGHEST_RATE = 2_000_000  # to write or resample to; its bytes per second fit a WAV header


class AudioDecoder(ABC):
    """An open audio file. A frame is one sample of each channel.

    Attributes:
        rate: Frames per second.
        channels: The number of channels.
    """

    rate: int
    channels: int

    @abstractmethod
    def frames(self) -> int:
        """Return the number of frames. That may take decoding the file."""

    @abstractmethod
    def blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        """Yield the frames from `start` to `stop`, or to the file's end if that is sooner or `stop` is None."""

    def check_end(self) -> None:  # noqa: B027
        """Raise `Undecodable` if `frames` came from a header, and the last of them is not there."""

    def close(self) -> None:  # noqa: B027
        """Free the library's state. The file stays open."""

    def read(self, start: int, stop: int | None) -> Samples:
        """Return what `blocks` yields as one array."""
        blocks = list(self.blocks(start, stop))
        return blocks[0] if len(blocks) == 1 else np.concatenate([np.empty((0, self.channels), np.float32), *blocks])


def to_float32(samples: NDArray[np.generic]) -> Samples:
    """Return a copy of some samples as floats. Integers are divided by their type's full scale."""
    floats = samples.astype(np.float32)
    if samples.dtype.kind == "u":
        floats -= 1 << 8 * samples.itemsize - 1
    if samples.dtype.kind in "iu":
        floats *= 0.5 ** (8 * samples.itemsize - 1)
    return floats
