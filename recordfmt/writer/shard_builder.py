"""The shard that a job is filling, with its index."""

from recordfmt.format.encoding import make_encoder
from recordfmt.format.index import IndexLayout
from recordfmt.format.record import spans_of
from recordfmt.format.shard import Header
from recordfmt.index.builder import IndexBuilder
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.writer.job import Job
from recordfmt.writer.shard_writer import ShardWriter


class ShardBuilder:
    def __init__(self, job: Job, header: Header) -> None:
        self._job, self._stamp = job, make_encoder(header.schema).stamp
        self._index = IndexBuilder(header, IndexLayout(header.schema, header.index))
        self._shard = ShardWriter(job.folder.create_temporary(), header)

    @property
    def rows(self) -> int:
        return self._shard.rows

    @property
    def size(self) -> int:
        return self._shard.size

    def append(self, buffer: Bytes, bounds: Integers) -> None:
        """Add the records between `bounds`, numbering them in place. They must not change afterwards."""
        first_row = self.rows
        self._stamp(buffer, bounds[:-1], first_row)
        offsets = self._shard.append(buffer[bounds[0] : bounds[-1]], bounds[:-1] - bounds[0])
        self._index.add(spans_of(buffer, bounds, first_row), offsets)

    def seal(self) -> None:
        trailer = self._shard.finish()
        index = self._index.save(trailer.id, self._job.folder)  # while the disk syncs the shard
        self._shard.wait()
        self._job.seal(self._shard.file.path.name, trailer, index)

    def close(self) -> None:
        self._index.close()
        self._shard.close()
