"""The public `Writer`, which takes users' records and runs a job from its start to its commit."""

import contextlib
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import TracebackType
from typing import NoReturn, Self

from recordfmt import limits
from recordfmt.arguments import choice, integer, parse_size
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError, StorageError, UnfinishedError
from recordfmt.format.index import IndexEntry
from recordfmt.kernel.contract import EVERYTHING
from recordfmt.runtime.forks import on_fork
from recordfmt.schema import Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.storage import Location, StorageOptions, folder_at
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.staging import has_spool, remove_spools
from recordfmt.table.transaction import MODES, Transaction, open_transaction
from recordfmt.writer.columns import InputBatch, Table
from recordfmt.writer.empty_paths import warn_of_empty_paths
from recordfmt.writer.fragment_writer import summarise_index, write_index, write_search_file
from recordfmt.writer.options import Chunks, Compression, WriterOptions, check_metadata, reusable
from recordfmt.writer.rolling_writer import RollingWriter

_MAX_HELD_BYTES = 16 << 20  # of a batch's encoded rows, while the rest of it is checked
_CLOSED = "it is closed"
_ONE_PROCESS = "a Writer belongs to one process; give each its own folder and join them with rf.merge"

_pid = os.getpid()  # kept here because asking the system can cost as much as writing a record


def _update_pid() -> None:
    global _pid
    _pid = os.getpid()


on_fork(in_child=_update_pid)


class Writer:
    """Writes records to a dataset as one job, which readers see whole or not at all.

    Only `close`, or leaving a `with` block without an exception, publishes the rows. Threads may share a writer, but
    processes may not.

    Args:
        path: The dataset's folder or URL.
        schema: The type of each field, as in `{"label": "int64", "boxes": "float32[-1,4]"}`. None takes the schema of
            the dataset that is appended to, or of the job that is resumed.
        index: The name or names of the fields that `Dataset.where` can look up, and of paths into `msgpack` fields,
            such as "meta.source". By default they are the real and bool scalars, or for an append the dataset's own.
        compression: "zstd" for all fields, or a mapping from fields' names to "zstd" or None. By default nothing is
            compressed, or for an append what the dataset compresses.
        shard_size: A shard's greatest size, unless one record is larger: a number of bytes, or text such as "1GiB".
        shard_rows: A shard's greatest number of rows. None sets no limit.
        metadata: Values that JSON can hold, to be read back as `Dataset.metadata`. An append adds them to the
            dataset's own.
        mode: "create" refuses an existing dataset, "append" adds to it, and "overwrite" replaces it. Each creates a
            dataset that is missing.
        resume: What to do if an unfinished job left checkpoints. True goes on from them, False discards them, and
            None raises `UnfinishedError`.
        chunks: The fields to store in chunks, so that a part of a value can be read by itself: arrays, bytes, audio
            and video. Each gets a size, such as "256kB", or for an array a shape, in which -1 is a whole axis. Such a
            field also takes a `pathlib.Path` or an iterator of pieces, and unless it is an array a binary file. No
            value is loaded whole. In an append, a field that is not named keeps its chunking, and None ends it.
        search: The name or names of the fields, strings or lists of them, whose words `Dataset.search` finds with no
            scan. By default there are none, or for an append the dataset's own.
        storage_options: Credentials and settings of the store, if `path` is a URL.

    Raises:
        SchemaError: The schema is malformed, or is not that of the rows already there.
        ExistsError: The mode is "create", and the dataset exists.
        LockedError: Another writer is at work on the dataset.
    """

    _rounding = True  # whether a float may be rounded to fit a narrower type
    _in_bulk = False  # as for `IndexBuilder`

    def __init__(
        self,
        path: Location,
        schema: Mapping[str, str | Mapping[str, object]] | None = None,
        index: str | Iterable[IndexEntry] | None = None,
        compression: Compression = None,
        shard_size: int | str = "256MB",
        shard_rows: int | None = None,
        metadata: Mapping[str, object] | None = None,
        mode: str = "create",
        resume: bool | None = None,
        *,
        chunks: Chunks = None,
        search: str | Iterable[str] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        choice("mode", mode, MODES)
        choice("resume", resume, (None, True, False))
        size = parse_size("shard_size", shard_size)
        rows = limits.SHARD_ROWS if shard_rows is None else min(integer("shard_rows", shard_rows, 1), limits.SHARD_ROWS)
        index = reusable(index)
        parsed = None if schema is None else Schema.parse(schema)
        options = WriterOptions(parsed, index, compression, check_metadata(metadata), chunks, reusable(search))
        if schema is not None or not (mode == "append" or resume):
            options.for_new_dataset()  # a mistake in the arguments should leave nothing on disk
        self._folder, self._given_index = folder_at(path, storage_options), index
        self._transaction = transaction = open_transaction(self._folder)
        try:
            self._begin(options, mode, resume)
            settings, on_sealed = transaction.settings, transaction.add_fragment
            self._output = RollingWriter(
                transaction, settings, on_sealed, size, rows, self._rounding, in_bulk=self._in_bulk
            )
        except BaseException:
            self._transaction.close()
            raise
        self._schema, self._encoder = self._output.schema, self._output.encoder
        self._chunker = self._output.chunker
        self._pid = os.getpid()
        # The lock keeps other threads out. A signal handler runs in the thread that holds it, and finds `_busy` set.
        self._lock = threading.RLock()
        self._busy = self._checkpoint_due = False
        self._end_reason: str | None = None  # why no more can be written
        self._finalizer = weakref.finalize(self, _warn_unclosed, self._transaction, self._output, self._pid)

    @property
    def rows(self) -> int:
        """The number of rows in this job so far. After a resume it starts at the number that survived."""
        return self._output.rows

    def write(self, record: Mapping[str, object]) -> None:
        """Add one record.

        Args:
            record: A value for each field of the schema, by its name.

        Raises:
            SchemaError: The record does not fit the schema. It leaves no trace, and the writer stays usable.
        """
        # This is `_run_exclusively` written out, as on a small record each call that is saved shows.
        if self._pid != _pid:
            self._check_process()
        with self._lock:
            if self._end_reason or self._busy:
                self._raise_unusable()
            try:
                self._busy = True
                try:
                    if type(record) is not dict or (is_full := self._encoder.add_record(record)) is None:
                        is_full = self._encoder.add(in_schema_order(self._schema, record))
                except SchemaError as error:
                    raise _at_row(error, self.rows) from None
                if is_full or (self._chunker is not None and self._chunker.waiting):
                    self._flush()
            finally:
                self._busy = False
                if self._checkpoint_due and not self._end_reason:
                    self.checkpoint()

    def write_batch(self, columns: Mapping[str, object] | Table) -> None:
        """Add many records at once, given as columns.

        Args:
            columns: A column for each field of the schema, all equally long, or a pandas, Polars or Arrow table. A
                column may be a list, an array, a tensor, or a column of a batch from `Dataset.take`.

        Raises:
            SchemaError: A row does not fit the schema. No row of the batch is written, and the writer stays usable.
        """
        self._run_exclusively(partial(self._write_batch, columns))

    def checkpoint(self) -> None:
        """Seal the current shard, so that the rows so far survive a crash. Readers do not see them yet.

        If a signal handler calls this in the middle of a write, the shard is sealed when that write ends.
        """
        self._check_process()
        with self._lock:
            self._checkpoint_due = self._busy
            if not self._busy:
                self._run_exclusively(self._checkpoint)

    def close(self) -> None:
        """Publish the job's rows and unlock the dataset. A second call does nothing."""
        if self._end_reason != _CLOSED:
            self._run_exclusively(self._commit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if kind is None:
            self.close()
        elif os.getpid() == self._pid:
            with self._lock:
                self._end(f"its `with` block ended with {kind.__name__}")

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(_ONE_PROCESS)

    def _begin(self, options: WriterOptions, mode: str, resume: bool | None) -> None:
        """Begin or resume the job, and delete what an earlier one that wrote a view has left for no one."""
        transaction = self._transaction
        earlier = None if transaction.unfinished is None else transaction.unfinished.source
        if resume is None and earlier is not None and earlier.get("is_strict") and has_spool(self._folder):
            raise UnfinishedError(
                f"{self._folder} holds an unfinished job that was writing a view; rf.write goes on from its results "
                "with resume=True, and any writer discards them with resume=False"
            )
        _begin_or_resume(transaction, options, mode, resume)
        if earlier is not None:
            remove_spools(self._folder, but=(transaction.source or {}).get("token"))

    def _run_exclusively(self, action: Callable[[], None]) -> None:
        """Run an action with no other thread or signal handler in between, and then any checkpoint that one put off."""
        self._check_process()
        with self._lock:
            if self._end_reason or self._busy:
                self._raise_unusable()
            try:
                self._busy = True
                action()
            finally:
                self._busy = False
                if self._checkpoint_due and not self._end_reason:
                    self.checkpoint()

    def _check_process(self) -> None:
        if os.getpid() != self._pid:
            raise ArgumentTypeError(_ONE_PROCESS)

    def _raise_unusable(self) -> NoReturn:
        why = self._end_reason or "it is in the middle of a write; a signal handler may only call checkpoint()"
        raise ArgumentError(f"the writer of {self._transaction.folder} can neither write nor publish, as {why}")

    def _flush(self) -> None:
        self._check_process()  # a fork made in C may not have told Python
        with self._ending_on_failure():
            self._output.flush()

    def _write_batch(self, columns: object) -> None:
        """Check all of a batch, and only then let any of it reach a file."""
        try:
            batch = InputBatch(self._schema, columns, self._rounding, self._chunker.positions if self._chunker else ())
        except SchemaError as error:
            raise _at_row(error, self.rows, " (the batch's first)") from None
        rows_before, is_accepted = self._encoder.rows, False
        try:  # one block, so that no interrupt can leave a part of the batch in a writer that is still usable
            encoded = self._check_batch(batch)
            is_accepted = True
            self._output.flush_if_full()
            if encoded < batch.rows:
                self._write_rest(batch, encoded)
        except BaseException as error:
            if is_accepted:
                self._fail(error)
            else:
                self._encoder.truncate(rows_before)
            raise

    def _check_batch(self, batch: InputBatch) -> int:
        """Check every row of a batch, and return how many of the first ones are left encoded in the encoder.

        The others have to be converted a second time, so more are held where converting is slow.
        """
        encoder, first_row, encoded = self._encoder, self.rows, 0
        room = encoder.size_limit if batch.is_quick_to_check else _MAX_HELD_BYTES
        if self._chunker is not None:  # a file or an iterator can be read only once
            room = EVERYTHING
        for chunk in batch.chunks():
            try:
                done = encoder.extend(chunk.columns, 0, chunk.rows, room)
                encoder.check(chunk.columns, done, chunk.rows)
            except SchemaError as error:
                row = chunk.first_row + encoder.reached
                raise _at_row(error, first_row + row, f" (row {row} of the batch, none of which was written)") from None
            encoded += done
        return encoded

    def _write_rest(self, batch: InputBatch, first_row: int) -> None:
        """Encode and flush the rows of a checked batch, from `first_row` on."""
        for chunk in batch.chunks(first_row):
            done = 0
            while done < chunk.rows:
                done = self._encoder.extend(chunk.columns, done, chunk.rows, self._encoder.size_limit)
                self._output.flush_if_full()

    def _checkpoint(self) -> None:
        with self._ending_on_failure():
            self._output.checkpoint()
            self._transaction.wait_for_checkpoints()

    def _commit(self) -> None:
        with self._ending_on_failure():
            self._checkpoint()
            published = self._transaction.commit(from_index=summarise_index)
            self._end(_CLOSED)
        warn_of_empty_paths(Snapshot(self._folder, published), self._given_index)

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._fail(error)
            raise

    def _fail(self, error: BaseException) -> None:
        """End the job, because after a write that failed or was interrupted nobody knows what the files hold."""
        self._end(f"it failed with {error!r}; a new one with resume=True goes on from the last checkpoint")

    def _end(self, reason: str) -> None:
        """Close the files and unlock the dataset. Later calls are refused with the first reason given."""
        if not self._end_reason:
            self._end_reason = reason
            self._finalizer.detach()
            _release(self._transaction, self._output)


def _begin_or_resume(transaction: Transaction, options: WriterOptions, mode: str, resume: bool | None) -> None:
    """Go on with the folder's unfinished job if the user asked to and there is one, and otherwise begin a new job."""
    folder, unfinished = transaction.folder, transaction.resumable
    if resume and unfinished is not None:
        if unfinished.kind != mode:
            raise ArgumentError(f"the unfinished job in {folder} has mode={unfinished.kind!r}, not {mode!r}")
        settings = options.for_existing(unfinished.settings, "the unfinished job")
        transaction.resume(
            settings,
            partial(write_index, transaction, fields=settings.index),
            partial(write_search_file, transaction, fields=settings.index),
        )
        return
    if resume is None:
        transaction.refuse_to_discard()
    transaction.check_mode(mode)
    if mode == "append" and transaction.base is not None:
        transaction.begin(mode, options.for_existing(transaction.base.manifest, str(folder)), keeps_base=True)
    else:
        transaction.begin(mode, options.for_new_dataset(), keeps_base=False)


def _at_row(error: SchemaError, row: int, note: str = "") -> SchemaError:
    """Return an error about a value again, with the number of the row that holds it."""
    return SchemaError(f"row {row}{note}: {error}", row=row, field=error.field)


def _release(transaction: Transaction, output: RollingWriter) -> None:
    """Give up any rows that are not in a checkpoint, and unlock the dataset."""
    try:
        with contextlib.suppress(StorageError):
            output.close()
    finally:
        transaction.close()


def _warn_unclosed(transaction: Transaction, output: RollingWriter, pid: int) -> None:
    """Clean up after a writer that was garbage-collected while open. A forked child leaves that to its parent."""
    if os.getpid() == pid:
        _release(transaction, output)
        message = f"the writer of {transaction.folder} was never closed, so its {output.rows:,} rows are not published"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
