"""Run a conversion: open the source, settle the schema and the index, and write the rows."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from recordfmt import limits
from recordfmt.arguments import choice, integer, parse_size, suggestion
from recordfmt.convert import resuming
from recordfmt.convert.kinds import open_source
from recordfmt.convert.loading import BadRowPolicy, dry_run_writer, items_with_progress, load_items, write_records
from recordfmt.convert.locations import inspect_destination, local_path, source_paths
from recordfmt.convert.outcome import Conversion, Skipped
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions, TextOptions
from recordfmt.errors import SchemaError, UnfinishedError
from recordfmt.format.index import can_index, choose_index
from recordfmt.format.manifest import Manifest
from recordfmt.schema import Schema
from recordfmt.schema.classes import class_difference
from recordfmt.storage import LocalPath, Location, StorageOptions, folder_at
from recordfmt.table.transaction import MODES
from recordfmt.writer.writer import Writer


def convert(
    sources: LocalPath | Iterable[LocalPath],
    path: Location,
    *,
    kind: str | None = None,
    schema: Mapping[str, str | Mapping[str, object]] | None = None,
    index: str | Iterable[str] | None = None,
    compression: str | Mapping[str, str | None] | None = None,
    shard_size: int | str = "256MB",
    mode: str = "create",
    resume: bool | None = None,
    workers: int = 1,
    skip_bad: bool = False,
    label_map: LocalPath | None = None,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quote: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    null: str | Sequence[str] = (),
    on_skip: Callable[[Skipped], None] | None = None,
    progress: Callable[[int, int | None], None] | None = None,
    storage_options: StorageOptions = None,
) -> Conversion:
    """Make a dataset from files or folders in another format, as the command `recordfmt convert` does.

    Args:
        sources: A local file or folder, or several of one kind.
        path: The folder or URL of the dataset to write.
        kind: The sources' format, such as "csv", "parquet" or "images"; docs/converting.md lists them all. By default
            it is recognised from the files.
        schema: Types for some or all fields, as in `{"stars": "int8"}`, in place of those found in the sources.
        index: The fields to index. By default these are the scalars, the file names and the labels.
        compression: "zstd" to compress the values that are not scalars, or a mapping from fields to "zstd" or None.
        shard_size: The size at which a shard is sealed, in bytes or as text such as "256MB". Each sealed shard is a
            checkpoint to resume from.
        mode: "create" refuses a dataset that exists, "append" adds to it, and "overwrite" replaces it. An append reads
            the sources with the dataset's types.
        resume: What to do if `path` holds an unfinished conversion: True goes on from its last checkpoint, False
            discards it, and None raises `UnfinishedError`.
        workers: The number of threads that load records. The records are the same for any number.
        skip_bad: Whether to leave bad rows out. Otherwise the first one raises `BadInput`.
        label_map: For images, a file of `name label` lines that gives the labels in place of the folders' names.
        encoding: For CSV and JSON Lines, the text encoding.
        delimiter: For CSV, the character between cells. By default it is sniffed.
        quote: For CSV, the character that encloses a cell, or "" if quotes are plain text. By default it is sniffed.
        header: For CSV, whether the first row names the columns. By default it does, and a number in it is an error.
        decimal: For CSV, the decimal mark, "." or ",". The other mark then groups thousands.
        null: For CSV, one or more cells that mean None, such as "NA", besides the empty cell.
        on_skip: A function that is called with each row that `skip_bad` leaves out.
        progress: A function that is called at intervals with the number of rows read and their total, or None if the
            total is unknown.
        storage_options: Settings for the object store, such as its endpoint and keys, if `path` is a URL.

    Returns:
        The schema, the numbers of rows written and skipped, and notes on anything that was left out.

    Raises:
        BadInput: The sources cannot be read, or hold a bad row that is not to be skipped.
        ExistsError: `path` holds a dataset, and `mode` is "create".
        UnfinishedError: `path` holds an unfinished job that is not to be resumed, or cannot be.
    """
    choice("mode", mode, MODES)
    choice("resume", resume, (None, True, False))
    integer("workers", workers, 1)
    parse_size("shard_size", shard_size)
    folder = folder_at(path, storage_options)
    paths = source_paths(sources, folder)
    appends_to, resumes = inspect_destination(folder, mode, resume)

    given_types = Schema.parse(schema).spelling() if schema else {}
    dataset_types = appends_to.schema.spelling() if appends_to else {}
    nulls = (null,) if isinstance(null, str) else tuple(null)
    text = TextOptions(encoding, "\t" if delimiter == r"\t" else delimiter, quote, header, decimal, nulls)
    options = SourceOptions(dataset_types | given_types, None if label_map is None else local_path(label_map), text)
    source = open_source(paths, kind, options)
    fields = _output_schema(source, given_types, appends_to)
    identity = resuming.input_identity(paths, source, options)
    may_have_skipped = resumes and resuming.check_marker(folder, identity)
    if index is None and appends_to is None and not resumes:
        index = _default_index(fields, source)

    outcome = Conversion(source.name, fields.spelling())
    bad_rows = BadRowPolicy(skip_bad, on_skip, outcome)
    with Writer(folder, outcome.schema, index, compression, shard_size, None, source.metadata, mode, resume) as writer:
        resuming.write_marker(folder, identity, skip_bad or may_have_skipped)
        outcome.resumed_rows = writer.rows
        items = items_with_progress(source, progress)
        # A resumed run first passes the items that the checkpoints cover. If no row was skipped, there is one item for
        # each row written. Otherwise only loading and checking the items again tells which of them became rows.
        rows_to_replay = writer.rows if may_have_skipped else 0
        passed = _discard(items, writer.rows - rows_to_replay)
        with contextlib.closing(load_items(items, workers)) as loaded:
            passed += write_records(loaded, dry_run_writer(fields), bad_rows, rows_to_replay)
            if passed < writer.rows:
                raise UnfinishedError(f"{folder} has {writer.rows:,} rows already, but its sources only {passed:,}")
            write_records(loaded, writer.write, bad_rows)
        if outcome.skipped and not writer.rows:
            raise BadInput(f"every row is bad, so nothing was published; the first is {outcome.skipped[0]}")
    resuming.remove_marker(folder)
    outcome.rows, outcome.notes = writer.rows, list(source.notes)
    return outcome


def _output_schema(source: Source, given_types: Mapping[str, str], appends_to: Manifest | None) -> Schema:
    """Return the schema to write. A field's type is the user's, or else the dataset's, or else the source's."""
    for name in given_types:
        if name not in source.schema:
            raise SchemaError(f"the source has no field {name!r}; {suggestion(name, source.schema)}", field=name)
    if appends_to is None:
        return Schema.parse({**source.schema, **given_types})
    if difference := class_difference([("the dataset", appends_to.metadata), ("the source", source.metadata)]):
        raise SchemaError(f"cannot append, as {difference}; for images, --label-map gives both the same labels")
    required = {**appends_to.schema.spelling(), **given_types}
    return Schema.parse({name: required.get(name, own) for name, own in source.schema.items()})


def _default_index(schema: Schema, source: Source) -> list[str]:
    """Return the fields to index when the user names none: those that the source suggests, then the scalars."""
    suggested = [name for name in source.index if can_index(schema[name])]
    scalars = choose_index(schema, None) if source.indexes_scalars else ()
    return list(dict.fromkeys([*suggested, *scalars]))[: limits.INDEXED_FIELDS]


def _discard(items: Iterator[Item], count: int) -> int:
    """Advance past up to `count` items without loading them, and return how many there were."""
    return sum(1 for _ in itertools.islice(items, count))
