"""rf.Writer."""

import contextlib
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any, NoReturn, Self

from recordfmt import limits
from recordfmt.arguments import choice, integer, parse_size
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError, StorageError
from recordfmt.runtime.forks import on_fork
from recordfmt.schema import Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.storage import Location, StorageOptions, folder_at
from recordfmt.writer.columns import Columns
from recordfmt.writer.job import MODES, Job, open_job
from recordfmt.writer.options import Settings, check_metadata
from recordfmt.writer.packer import Packer

_HELD_BYTES = 16 << 20  # of a batch, while the rest of it is checked
_CLOSED = "it is closed"

_process = os.getpid()  # asking the system can cost as much as writing a record


def _note_fork() -> None:
    global _process
    _process = os.getpid()


on_fork(in_child=_note_fork)


class Writer:
    """One job of writing records, which readers see whole or not at all: only `close` publishes.

    `schema` maps names to types; None takes that of the dataset appended to or of the job resumed. `index` names the
    fields to index, by default the numeric and bool scalars. `compression` is "zstd" or maps fields to that. A shard
    is sealed at `shard_size` or `shard_rows`. `mode` is "create", "append" or "overwrite". If an earlier job left
    checkpoints, `resume=True` goes on from them and `resume=False` discards them. `storage_options` are for a URL.
    """

    _rounding = True

    def __init__(
        self,
        path: Location,
        schema: Mapping[str, Any] | None = None,
        index: str | Iterable[str] | None = None,
        compression: str | Mapping[str, str | None] | None = None,
        shard_size: int | str = "256MB",
        shard_rows: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        mode: str = "create",
        resume: bool | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        choice("mode", mode, MODES)
        choice("resume", resume, (None, True, False))
        size = parse_size("shard_size", shard_size)
        rows = limits.SHARD_ROWS if shard_rows is None else min(integer("shard_rows", shard_rows, 1), limits.SHARD_ROWS)
        index = list(index) if isinstance(index, Iterator) else index
        settings = Settings(
            None if schema is None else Schema.parse(schema), index, compression, check_metadata(metadata)
        )
        if schema is not None or not (mode == "append" or resume):
            settings.fresh()  # a mistake in the arguments should leave nothing on disk
        self._job = open_job(folder_at(path, storage_options))
        try:
            _start(self._job, settings, mode, resume)
            self._packer = Packer(self._job, size, rows, self._rounding)
        except BaseException:
            self._job.release()
            raise
        self._schema = self._packer.schema
        self._encoder = self._packer.encoder
        self._guard, self._process = threading.RLock(), os.getpid()
        self._busy = self._checkpoint_due = False
        self._ended: str | None = None  # why no more can be written
        self._forgotten = weakref.finalize(self, _warn_unclosed, self._job, self._packer, self._process)

    @property
    def rows(self) -> int:
        """The rows of this job so far, those that survived a crash included."""
        return self._packer.rows

    def write(self, record: Mapping[str, Any]) -> None:
        """Add one record. One that is refused leaves no trace, and the writer usable."""
        # This is `_alone` written out, as on a small record each call that is saved shows.
        if self._process != _process:
            self._check_process()
        with self._guard:
            if self._ended or self._busy:
                self._refuse()
            try:
                self._busy = True
                try:
                    if type(record) is not dict or (full := self._encoder.add_record(record)) is None:
                        full = self._encoder.add(in_schema_order(self._schema, record))
                except SchemaError as error:
                    raise _placed(error, self.rows) from None
                if full:
                    self._flush()
            finally:
                self._busy = False
                if self._checkpoint_due and not self._ended:
                    self.checkpoint()

    def write_batch(self, columns: Mapping[str, Any]) -> None:
        """Add the rows of equally long columns: all of them or, if one is refused, none."""
        self._alone(self._write_batch, columns)

    def checkpoint(self) -> None:
        """Seal the current shard, so that the rows so far survive a crash. Readers do not see them yet.

        If a signal handler calls this in the middle of a write, the shard is sealed when that write ends.
        """
        self._check_process()
        with self._guard:
            self._checkpoint_due = self._busy
            if not self._busy:
                self._alone(self._seal, False)

    def close(self) -> None:
        """Publish the job. A second call does nothing."""
        if self._ended != _CLOSED:
            self._alone(self._seal, True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if kind is None:
            self.close()
        elif os.getpid() == self._process:
            with self._guard:
                self._end(f"its `with` block ended with {kind.__name__}")

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError("a Writer belongs to one process; give each its own folder and join them with rf.merge")

    def _alone(self, action: Callable[[Any], None], argument: Any) -> None:
        self._check_process()
        with self._guard:
            if self._ended or self._busy:
                self._refuse()
            try:
                self._busy = True
                action(argument)
            finally:
                self._busy = False
                if self._checkpoint_due and not self._ended:
                    self.checkpoint()

    def _refuse(self) -> NoReturn:
        why = self._ended or "it is in the middle of a write; a signal handler may only call checkpoint()"
        raise ArgumentError(f"the writer of {self._job.folder} can neither write nor publish, as {why}")

    def _flush(self) -> None:
        self._check_process()  # a fork made in C may not have told Python
        with self._ending_on_failure():
            self._packer.flush()

    def _write_batch(self, columns: Any) -> None:
        try:
            batch = Columns(self._schema, columns, self._rounding)
        except SchemaError as error:
            raise _placed(error, self.rows, " (the batch's first)") from None
        encoder, before, is_accepted = self._encoder, self._encoder.rows, False
        try:  # one block, so that no interrupt can leave a part of the batch in a writer that is still usable
            held = self._hold(batch)
            is_accepted = True
            self._packer.flush_if_full()
            for _, rows, columns in batch.pieces(held) if held < batch.rows else ():
                done = 0
                while done < rows:
                    done = encoder.extend(columns, done, rows, encoder.size_limit)
                    self._packer.flush_if_full()
        except BaseException as error:
            if is_accepted:
                self._fail(error)
            else:
                encoder.truncate(before)
            raise

    def _hold(self, batch: Columns) -> int:
        """Encode as many rows as are worth holding, and say how many. The rest is checked, before any is written."""
        encoder, first, held = self._encoder, self.rows, 0
        room = encoder.size_limit if batch.is_quick_to_check else _HELD_BYTES
        for start, rows, columns in batch.pieces():
            try:
                done = encoder.extend(columns, 0, rows, room)
                encoder.check(columns, done, rows)
            except SchemaError as error:
                at = start + encoder.reached
                raise _placed(error, first + at, f" (row {at} of the batch, none of which was written)") from None
            held += done
        return held

    def _seal(self, publish: bool) -> None:
        with self._ending_on_failure():
            self._packer.checkpoint()
            self._job.settle()
            if publish:
                self._job.publish()
                self._end(_CLOSED)

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            self.__reduce__()

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._fail(error)
            raise

    def _fail(self, error: BaseException) -> None:
        """After an interrupted write, nobody knows what the files hold."""
        self._end(f"it failed with {error!r}; a new one with resume=True goes on from the last checkpoint")

    def _end(self, why: str) -> None:
        if not self._ended:
            self._ended = why
            self._forgotten.detach()
            _release(self._job, self._packer)


def _start(job: Job, settings: Settings, mode: str, resume: bool | None) -> None:
    earlier = job.resumable if resume else None
    if earlier is not None:
        if earlier.kind != mode:
            raise ArgumentError(f"the unfinished job in {job.folder} has mode={earlier.kind!r}, not {mode!r}")
        job.resume(settings.continuing(earlier.settings, "the unfinished job"))
        return
    if resume is None:
        job.refuse_to_discard()
    job.check_mode(mode)
    if mode == "append" and job.base is not None:
        job.begin(mode, settings.continuing(job.base, str(job.folder)), keeps_base=True)
    else:
        job.begin(mode, settings.fresh(), keeps_base=False)


def _placed(error: SchemaError, row: int, note: str = "") -> SchemaError:
    return SchemaError(f"row {row}{note}: {error}", row=row, field=error.field)


def _release(job: Job, packer: Packer) -> None:
    try:
        with contextlib.suppress(StorageError):
            packer.discard()
    finally:
        job.release()


def _warn_unclosed(job: Job, packer: Packer, process: int) -> None:
    if os.getpid() == process:
        _release(job, packer)
        message = f"the writer of {job.folder} was never closed, so its {packer.rows:,} rows are not published"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
