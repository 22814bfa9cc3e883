"""Cutting a job's stream of records into shards."""

import numpy as np

from recordfmt.format.compression import Compressor, choose_recipes
from recordfmt.format.encoding import make_encoder
from recordfmt.format.shard import Header
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.writer.job import Job
from recordfmt.writer.shard_builder import ShardBuilder

_BUFFER_BYTES = 1 << 20  # small enough to stay in the processor's cache on its way to the file
_COMPRESSED_BYTES = 4 << 20  # enough to learn from, and to share among threads


class Packer:
    """Records go into `encoder`. When that reports a limit, `flush` must follow."""

    def __init__(self, job: Job, shard_size: int, shard_rows: int, rounding: bool) -> None:
        self._job, self._shard_size, self._shard_rows = job, shard_size, shard_rows
        settings = job.journal.settings
        self.schema = settings.schema
        self._header = Header(self.schema, settings.index, {})
        self._compressed = [one for one in self.schema if one.name in settings.compression and not one.is_scalar]
        self._compressor: Compressor | None = None
        self.encoder = make_encoder(self.schema, rounding=rounding)
        self._shard: ShardBuilder | None = None
        self._flushed = job.journal.rows
        self._set_limits()

    @property
    def rows(self) -> int:
        return self._flushed + self.encoder.rows

    def flush(self) -> None:
        buffer, bounds = self.encoder.drain()
        self._flushed += len(bounds) - 1
        if self._compressed and len(bounds) > 1:
            self._compressor = self._compressor or self._train(buffer, bounds)
            buffer, bounds = self._compressor(buffer, bounds)
        while len(bounds) > 1:
            shard = self._shard = self._shard or ShardBuilder(self._job, self._header)
            sizes = bounds[1:] - bounds[0] + 8 * np.arange(1, len(bounds))  # each record also takes an offset
            fitting = int(np.searchsorted(sizes, min(self._shard_size - shard.size, 1 << 62), side="right"))
            count = min(max(fitting, 0 if shard.rows else 1), self._shard_rows - shard.rows)
            if count:
                shard.append(buffer, bounds[: count + 1])
            bounds = bounds[count:]
            if len(bounds) > 1 or shard.rows == self._shard_rows or shard.size >= self._shard_size:
                self._seal()
        self._set_limits()

    def flush_if_full(self) -> None:
        if self.encoder.rows >= self.encoder.row_limit or self.encoder.size >= self.encoder.size_limit:
            self.flush()

    def checkpoint(self) -> None:
        self.flush()
        self._seal()
        self._set_limits()

    def discard(self) -> None:
        if self._shard is not None:
            self._shard.close()

    def _seal(self) -> None:
        if self._shard is not None:
            self._shard.seal()
            self._shard = None

    def _set_limits(self) -> None:
        """So that a shard is sealed, and safe, as soon as it is full."""
        rows, size = (self._shard.rows, self._shard.size) if self._shard else (0, 0)
        self.encoder.row_limit = self._shard_rows - rows
        self.encoder.size_limit = min(self._shard_size - size, _COMPRESSED_BYTES if self._compressed else _BUFFER_BYTES)

    def _train(self, buffer: Bytes, bounds: Integers) -> Compressor:
        """Choose how to compress from the records up to the first limit, which a batch may have gone past."""
        rows = min(int(np.searchsorted(bounds, self.encoder.size_limit)), self.encoder.row_limit)
        room = self._shard_size // (32 * len(self._compressed))
        recipes = choose_recipes(self.schema, self._compressed, buffer, bounds[: rows + 1], room)
        dictionaries = {name: recipe.dictionary for name, recipe in recipes.items() if recipe.dictionary}
        self._header = Header(self.schema, self._header.index, dictionaries)
        return Compressor(self.schema, recipes)
