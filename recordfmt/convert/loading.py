"""Take a source's rows to the writer: count them, pass those that are written already, and share out the work."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, cast

from recordfmt.convert.checks import EmptinessCheck
from recordfmt.convert.chunks import ChunkEncoder
from recordfmt.convert.intake import Intake, Output, as_loaded, load
from recordfmt.convert.media_pass import MediaPass
from recordfmt.convert.outcome import Conversion, Skipped
from recordfmt.convert.parallel import map_in_threads
from recordfmt.convert.shaping import ShapedSource
from recordfmt.convert.source import BadInput, Batch, Item, Part
from recordfmt.errors import UnfinishedError
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.schema import Field, Schema, recordings
from recordfmt.schema.conform import refused
from recordfmt.schema.refusal import Refusal
from recordfmt.writer.encoded import EncodedWriter, RecordBuffer

_ROWS_PER_PROGRESS_CALL = 64
_SKIPPED_ROWS_KEPT = 100
_ROWS_IN_A_DRY_RUN = 1000

Progress = Callable[[int, int | None], None]


class BadRowPolicy(NamedTuple):
    """What a conversion does with a bad row: stop, or leave it out and count it in `outcome`."""

    skip: bool
    on_skip: Callable[[Skipped], None] | None
    outcome: Conversion
    as_named: Callable[[str], str]  # spells the sources in a text as the user named them

    def reject(self, place: str, reason: str) -> None:
        """Raise `BadInput` for a bad row, or record that it was skipped."""
        row = Skipped(self.as_named(place), self.as_named(reason.removeprefix(f"{place}: ")))
        if not self.skip:
            raise BadInput(f"{row} (--skip-bad leaves such rows out)") from None
        self.outcome.skipped_rows += 1
        if len(self.outcome.skipped) < _SKIPPED_ROWS_KEPT:
            self.outcome.skipped.append(row)
        if self.on_skip is not None:
            self.on_skip(row)


class _DryRun(RecordBuffer):
    """An output that refuses the same records as a writer, but keeps none, and loads no file that is given by path."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self._file_fields = [field for field in schema if field.is_recording or field.type == "bytes"]

    def write(self, record: Mapping[str, object]) -> None:
        if streamed := [field for field in self._file_fields if isinstance(record.get(field.name), Path)]:
            for field in streamed:
                _probe(field, record[field.name])
            as_bytes = {field.name: "bytes" for field in streamed}
            RecordBuffer(Schema.parse(self._schema.spelling() | as_bytes)).write(
                {**record, **dict.fromkeys(as_bytes, b"")}
            )
        else:
            super().write(record)
            self.clear()


def _probe(field: Field, path: object) -> None:
    """Raise the `SchemaError` that a writer would for a file that cannot be opened, or is not of its field's type."""
    try:
        with recordings.opened(field.type, path) as file:
            if field.is_recording:
                recordings.extents(field.type, file, str(path))
    except Refusal as refusal:
        raise refused(field, refusal) from None


class _Replay:
    """An output that checks its first `rows` as a writer would but stores none of them, and passes on the others."""

    def __init__(self, schema: Schema, rows: int, writer: EncodedWriter) -> None:
        self._records, self._rows_left, self._writer = _DryRun(schema), rows, writer

    def write(self, record: Mapping[str, object]) -> None:
        if self._rows_left:
            self._records.write(record)
            self._rows_left -= 1
        else:
            self._writer.write(record)

    def write_batch(self, columns: Mapping[str, object]) -> None:
        if self._rows_left:
            self._records.write_batch(columns)
            buffer, bounds = self._records.drain()
            self.write_encoded(buffer, bounds[:-1])
        else:
            self._writer.write_batch(columns)

    def write_encoded(self, buffer: Bytes, starts: Integers) -> None:
        self._writer.write_encoded(buffer, starts[self._rows_left :])
        self._rows_left = max(self._rows_left - len(starts), 0)


class RowFlow:
    """The passage of a source's rows into a writer or, in a dry run, into nothing. It counts them in the outcome.

    Attributes:
        media_counts: What was done to the files in the good rows that were loaded.
    """

    def __init__(
        self,
        source: ShapedSource,
        schema: Schema,
        media: MediaPass,
        bad_rows: BadRowPolicy,
        workers: int,
        progress: Progress | None,
    ) -> None:
        self._source, self._schema, self._bad_rows, self._workers = source, schema, bad_rows, workers
        self._media, self.media_counts = media, Counter[str]()
        self._outcome, self._progress = bad_rows.outcome, progress
        self._emptiness = EmptinessCheck(schema, {*source.added_fields, *source.reader.may_be_empty})
        self._discarded = 0

    def write(self, writer: EncodedWriter, destination: object, may_have_skipped: bool, is_chunked: bool) -> None:
        """Write the rows that the writer's checkpoints do not cover yet. `is_chunked` says whether any field is."""
        written = self._outcome.resumed_rows = writer.rows
        pieces = self._counted(self._source.read if self._media.has_work else self._source.read_batches)
        # A resumed run first passes the items that the checkpoints cover. If no row was skipped, there is one item for
        # each row written. Otherwise only loading and checking the items again tells which of them became rows.
        output: EncodedWriter | _Replay = writer
        if written and may_have_skipped:
            output = _Replay(self._schema, written, writer)
        elif written:
            pieces = self._without_first(written, pieces)
        if self._workers > 1 and self._source.reader.is_cpu_bound:
            self._load_in_processes(pieces, output)
        elif self._workers > 1 and self._media.is_cpu_bound and not is_chunked:
            # Only a reader that is CPU-bound promises that its items can be pickled, so the processes get records.
            # They could not stream a large file into chunks.
            with contextlib.closing(map_in_threads(as_loaded, cast(Iterator[Item], pieces), self._workers)) as items:
                self._load_in_processes(items, output)
        else:
            self._load_in_threads(pieces, output)
        if (passed := self._discarded + self._emptiness.rows) < written:
            raise UnfinishedError(f"{destination} has {written:,} rows already, but its sources only {passed:,}")
        self._outcome.rows = writer.rows
        self._refuse_if_all_are_bad(writer.rows)

    def try_sample(self) -> None:
        """Count all the rows, and load and check the first of them and some at even steps."""
        step = max((self._source.total or 0) // _ROWS_IN_A_DRY_RUN, 1)

        def sample() -> Iterator[Item | Batch]:
            for position, item in enumerate(self._counted(self._source.read)):
                self._outcome.rows += 1
                if position < _ROWS_IN_A_DRY_RUN or position % step == 0:
                    yield item

        self._load_in_threads(sample(), _DryRun(self._schema))
        self._outcome.rows -= self._outcome.skipped_rows
        self._refuse_if_all_are_bad(self._emptiness.rows)

    def warnings(self) -> list[str]:
        """Return the sentences on what is suspicious in the rows that have passed."""
        return self._emptiness.warnings()

    def _load_in_threads(self, pieces: Iterator[Item | Batch], output: Output) -> None:
        add = Intake(output, self._emptiness, self.media_counts, self._bad_rows.reject).add
        with contextlib.closing(map_in_threads(load, self._prepared(pieces), self._workers)) as loaded:
            for piece, content in loaded:
                add(piece, content)

    def _load_in_processes(self, pieces: Iterator[Item | Batch], output: EncodedWriter | _Replay) -> None:
        encoder = ChunkEncoder(self._schema, self._emptiness, self._workers)
        with contextlib.closing(encoder.encode(self._prepared(pieces))) as chunks:
            for chunk in chunks:
                done = 0
                for good_rows, place, reason in chunk.bad_rows:
                    output.write_encoded(chunk.buffer, chunk.bounds[done:good_rows])
                    self._bad_rows.reject(place, reason)
                    done = good_rows
                output.write_encoded(chunk.buffer, chunk.bounds[done:-1])
                self._emptiness.merge(chunk.emptiness)
                self.media_counts.update(chunk.media_counts)

    def _prepared(self, pieces: Iterator[Item | Batch]) -> Iterator[Item | Batch]:
        """Return the pieces with the work on their files. Where there is any, they are all items."""
        return map(self._media.prepare, cast(Iterator[Item], pieces)) if self._media.has_work else pieces

    def _counted(self, read: Callable[[Part], Iterator[Item | Batch]]) -> Iterator[Item | Batch]:
        """Yield the rows of all parts, counting them by split, and reporting progress at intervals and at the end."""
        source, splits, progress = self._source, self._outcome.splits, self._progress
        done = reported = 0
        for part in source.parts:
            done_before = done
            for piece in read(part):
                yield piece
                done += piece.rows if isinstance(piece, Batch) else 1
                if progress is not None and done - reported >= _ROWS_PER_PROGRESS_CALL:
                    progress(reported := done, source.total)
            if source.split_field and part.split and done > done_before:
                splits[part.split] = splits.get(part.split, 0) + done - done_before
        if progress is not None:
            progress(done, done)

    def _without_first(self, rows: int, pieces: Iterable[Item | Batch]) -> Iterator[Item | Batch]:
        """Yield the pieces but for the source's first rows, which are counted and not loaded."""
        for piece in pieces:
            size = piece.rows if isinstance(piece, Batch) else 1
            if self._discarded + size <= rows:
                self._discarded += size
            elif self._discarded < rows and isinstance(piece, Batch):
                yield from self._without_first(rows, piece.pieces())
            else:
                yield piece

    def _refuse_if_all_are_bad(self, good_rows: int) -> None:
        if self._outcome.skipped and not good_rows:
            raise BadInput(f"every row is bad, so nothing was published; the first is {self._outcome.skipped[0]}")
