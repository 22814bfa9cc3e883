"""Read Arrow IPC files as records: the file form, which Feather is too, and the stream form of Hugging Face."""

import contextlib
import mmap
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.formats.arrow.source import ArrowTableSource
from recordfmt.convert.formats.arrow.table_file import TableFile, rows_per_batch
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, SourceOptions

if TYPE_CHECKING:
    import pyarrow as pa

_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
_CACHED_RESULT = re.compile(r"cache-[0-9a-f]+(_[0-9]+_of_[0-9]+)?\.arrow")
_FILE_MAGIC = b"ARROW1\0\0"
_FEATHER_1_MAGIC = b"FEA1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_OLD_END_OF_STREAM = b"\0\0\0\0"  # before Arrow 0.15


class ArrowIpcSource(ArrowTableSource):
    """Arrow IPC files, joined by column name."""

    name = "arrow"
    aliases = ("feather", "ipc")
    description = "Arrow"

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        super().__init__(layout, options)
        cached = [str(file) for file in layout.files if _CACHED_RESULT.fullmatch(file.name)]
        if 0 < len(cached) < len(layout.files):
            warning = f"joined files in which `datasets` has cached the results of map or filter: {short_list(cached)}"
            self.warnings = [*self.warnings, f"{warning}; name their folder, or use --exclude 'cache-*'"]

    @staticmethod
    def reads(file: Path) -> bool:
        return file.suffix.lower() in _SUFFIXES or (file.is_file() and first_bytes(file, 8) == _FILE_MAGIC)

    @contextlib.contextmanager
    def open_table(self, path: Path) -> Iterator[TableFile]:
        if first_bytes(path, 4) == _FEATHER_1_MAGIC:
            raise BadInput(f"{path} is in the first version of Feather, which is not Arrow IPC; read and save it again")
        # A batch may be the whole table. Mapped, it takes no memory of the process's own unless it is compressed.
        with path.open("rb") as file:  # the map lasts until the last batch that refers to it is gone
            yield _IpcFile(path, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class _IpcFile(TableFile):
    """The contents of an IPC file in either form."""

    def __init__(self, path: Path, mapped: mmap.mmap) -> None:
        import pyarrow as pa

        self._path, self._mapped, self._content = path, mapped, pa.py_buffer(mapped)
        self._has_footer = mapped[: len(_FILE_MAGIC)] == _FILE_MAGIC
        self.schema = (pa.ipc.open_file if self._has_footer else pa.ipc.open_stream)(self._content).schema

    def batches(self) -> Iterator["pa.RecordBatch"]:
        for batch in self._listed_batches() if self._has_footer else self._streamed_batches():
            batch.validate(full=True)  # pyarrow trusts offsets as they are, and would read beyond the buffers
            step = rows_per_batch(batch.num_rows, batch.get_total_buffer_size())
            for start in range(0, batch.num_rows, step):
                yield batch.slice(start, step)
            self._release_pages()

    def _release_pages(self) -> None:
        """Stop the pages that have been read from counting towards the process's memory."""
        if sys.platform != "win32":
            self._mapped.madvise(mmap.MADV_DONTNEED)

    def _listed_batches(self) -> Iterator["pa.RecordBatch"]:
        """Return the batches that the footer lists, which must be no fewer than the stream before it has."""
        import pyarrow as pa

        reader, stored = pa.ipc.open_file(self._content), 0
        with contextlib.suppress(pa.ArrowException, OSError):  # not every writer makes that stream readable
            for message in pa.ipc.MessageReader.open_stream(self._content[len(_FILE_MAGIC) :]):
                stored += message.type == "record batch"
                self._release_pages()
        if stored > reader.num_record_batches:
            raise BadInput(f"{self._path} has {stored:,} batches, but its footer lists fewer, so it is damaged")
        return map(reader.get_batch, range(reader.num_record_batches))

    def _streamed_batches(self) -> Iterator["pa.RecordBatch"]:
        """Yield a stream's batches, and check its end: pyarrow stops silently at a cut between two, or at zeros."""
        import pyarrow as pa

        stream = pa.BufferReader(self._content)
        reader = pa.ipc.open_stream(stream)
        end_of_rows = stream.tell()
        for batch in reader:
            end_of_rows = stream.tell()
            yield batch
        if stream.tell() < len(self._content):
            raise BadInput(
                f"{self._path} goes on after its stream ends at byte {stream.tell():,}, so it is damaged, or is "
                "several files joined"
            )
        rest = self._mapped[max(end_of_rows, len(self._mapped) - len(_END_OF_STREAM)) :]
        if rest not in (_END_OF_STREAM, _OLD_END_OF_STREAM):
            raise BadInput(f"{self._path} lacks the mark that ends a stream, so it is cut short or still being written")
