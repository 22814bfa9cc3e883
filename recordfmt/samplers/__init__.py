"""The order of an epoch, as a pure function of dataset, seed and epoch. `rf.Loader` shares it out among ranks."""

from recordfmt.samplers.base import Sampler
from recordfmt.samplers.blocks import Blocks
from recordfmt.samplers.buckets import Buckets
from recordfmt.samplers.classes import PK, Balanced
from recordfmt.samplers.mix import Mix
from recordfmt.samplers.simple import Random, Sequential, Subset
from recordfmt.samplers.weighted import Weighted

__all__ = ["PK", "Balanced", "Blocks", "Buckets", "Mix", "Random", "Sampler", "Sequential", "Subset", "Weighted"]
