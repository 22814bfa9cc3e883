"""Running a conversion."""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from recordfmt import limits
from recordfmt.arguments import choice, integer, parse_size, suggestion
from recordfmt.convert import resuming
from recordfmt.convert.kinds import choose_kind
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions, TextOptions
from recordfmt.errors import ArgumentError, ExistsError, NotFoundError, SchemaError, UnfinishedError
from recordfmt.format.encoding import make_encoder
from recordfmt.format.index import can_index, choose_index
from recordfmt.format.manifest import Manifest
from recordfmt.runtime.ahead import map_ahead
from recordfmt.schema import Schema
from recordfmt.schema.classes import class_difference
from recordfmt.schema.conform import in_schema_order
from recordfmt.storage import AnyFolder, Folder, LocalPath, Location, StorageOptions, folder_at, is_within, locate
from recordfmt.table.files import read_journal, read_manifest
from recordfmt.table.transaction import MODES
from recordfmt.writer.writer import Writer

_LISTED = 100
_AHEAD_BYTES = 64 << 20
_PROGRESS_STEP = 64
_TABLE_ENDINGS = (".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")

_Loaded = tuple[str, Mapping[str, Any] | BadInput]


class Skipped(NamedTuple):
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass
class Conversion:
    """What `convert` did. The counts include the runs that it resumed."""

    kind: str
    schema: dict[str, str]
    rows: int = 0
    resumed_rows: int = 0
    skipped_rows: int = 0
    skipped: list[Skipped] = field(default_factory=list)  # the first 100
    notes: list[str] = field(default_factory=list)


def convert(
    sources: LocalPath | Iterable[LocalPath],
    path: Location,
    *,
    kind: str | None = None,
    schema: Mapping[str, Any] | None = None,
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
    """Write and publish at `path` the records of files or folders of one kind, which is recognised if not given.

    `schema` overrides the types of some or all fields. A bad row raises BadInput, or with `skip_bad` is left out and
    passed to `on_skip`. `progress` gets the items done and their total, if known. The rest are the options of
    `recordfmt convert`.
    """
    choice("mode", mode, MODES)
    choice("resume", resume, (None, True, False))
    integer("workers", workers, 1)
    parse_size("shard_size", shard_size)
    folder = folder_at(path, storage_options)
    paths = _source_paths(sources, folder)
    base, resumes = _look_at_destination(folder, mode, resume)
    given = Schema.parse(schema).spelling() if schema else {}
    nulls = (null,) if isinstance(null, str) else tuple(null)
    text = TextOptions(encoding, "\t" if delimiter == r"\t" else delimiter, quote, header, decimal, nulls)
    types = (base.schema.spelling() if base else {}) | given
    options = SourceOptions(types, None if label_map is None else _as_named(label_map), text)
    source = _open_source(paths, kind, options)
    fields = _settle_schema(source, given, base)
    fingerprint = resuming.fingerprint(paths, source, options)
    skipped_before = resumes and resuming.check_note(folder, fingerprint)
    if index is None and base is None and not resumes:
        index = _default_index(fields, source)
    outcome = Conversion(source.name, fields.spelling())

    def reject(place: str, reason: str) -> None:
        bad = Skipped(place, reason.removeprefix(f"{place}: "))
        if not skip_bad:
            raise BadInput(f"{bad} (--skip-bad leaves such rows out)") from None
        outcome.skipped_rows += 1
        if len(outcome.skipped) < _LISTED:
            outcome.skipped.append(bad)
        if on_skip is not None:
            on_skip(bad)

    with Writer(folder, outcome.schema, index, compression, shard_size, None, source.metadata, mode, resume) as writer:
        resuming.leave_note(folder, fingerprint, skip_bad or skipped_before)
        outcome.resumed_rows = writer.rows
        items = _reporting(source, progress)
        # Where rows were left out, only trying the items again tells how far the checkpoints reach.
        to_retry = writer.rows if skipped_before else 0
        passed = sum(1 for _ in itertools.islice(items, writer.rows - to_retry))
        with contextlib.closing(_load_all(items, workers)) as loaded:
            passed += _feed(loaded, _rehearsal(fields), reject, to_retry)
            if passed < writer.rows:
                raise UnfinishedError(f"{folder} has {writer.rows:,} rows already, but its sources only {passed:,}")
            _feed(loaded, writer.write, reject, None)
        if outcome.skipped and not writer.rows:
            raise BadInput(f"every row is bad, so nothing was published; the first is {outcome.skipped[0]}")
    resuming.remove_note(folder)
    outcome.rows, outcome.notes = writer.rows, list(source.notes)
    return outcome


def _as_named(location: LocalPath) -> Path:
    """Links stay as they are: in a download cache, only the link has the name that tells a file's kind."""
    locate(location)
    return Path(os.path.expanduser(location))


def _source_paths(sources: LocalPath | Iterable[LocalPath], destination: AnyFolder) -> list[Path]:
    paths = [_as_named(one) for one in ([sources] if isinstance(sources, str | bytes | os.PathLike) else sources)]
    if not paths:
        raise ArgumentError("there are no sources to convert")
    for path in paths:
        if not path.exists():
            raise NotFoundError(f"there is no file or folder {path}")
        if not (path.is_file() or path.is_dir()):
            raise ArgumentError(f"{path} is a pipe or a device, and a source is read more than once; save it first")
        if is_within(destination, Folder(path.resolve())):
            raise ArgumentError(f"the destination {destination} is within the source {path}; put it elsewhere")
    if isinstance(destination, Folder) and destination.path.is_file():
        raise ExistsError(f"{destination} is a file; the last argument is the folder of the new dataset")
    if PurePath(destination.name).suffix.lower() in _TABLE_ENDINGS and not destination.exists():
        raise ArgumentError(
            f"the destination {destination} is named like a table, but convert makes a dataset's folder; "
            "give that another name, and `recordfmt export` can then write it as Parquet, JSON Lines or CSV"
        )
    return paths


def _look_at_destination(folder: AnyFolder, mode: str, resume: bool | None) -> tuple[Manifest | None, bool]:
    """The dataset appended to, and whether there are checkpoints to go on from. Refuses before a long scan would."""
    manifest, journal = read_manifest(folder), read_journal(folder)
    rows = journal.rows if journal is not None and journal.kind in MODES else 0
    if manifest is not None and mode == "create" and not (rows and resume):
        raise ExistsError(
            f"{folder} already holds a dataset of {manifest.rows:,} rows; "
            "--mode append adds to it and --mode overwrite replaces it"
        )
    if rows and resume is None:
        raise UnfinishedError(
            f"{folder} holds an unfinished job with {rows:,} rows checkpointed; "
            "--resume goes on from them, and --restart (resume=False) discards them"
        )
    return manifest if mode == "append" else None, bool(rows and resume)


def _open_source(paths: Sequence[Path], name: str | None, options: SourceOptions) -> Source:
    kind = choose_kind(paths, name)
    if options.label_map is not None and kind.name != "images":
        raise ArgumentError(f"--label-map is for images, and {paths[0]} is read as {kind.name}; see --from")
    if kind.name != "csv" and options.text != TextOptions(options.text.encoding if kind.name == "jsonl" else "utf-8"):
        raise ArgumentError(f"the options for CSV do not apply to {paths[0]}, which is read as {kind.name}")
    return kind(paths, options)


def _settle_schema(source: Source, given: Mapping[str, str], base: Manifest | None) -> Schema:
    for name in given:
        if name not in source.schema:
            raise SchemaError(f"the source has no field {name!r}; {suggestion(name, source.schema)}", field=name)
    if base is None:
        return Schema.parse({**source.schema, **given})
    if difference := class_difference([("the dataset", base.metadata), ("the source", source.metadata)]):
        raise SchemaError(f"cannot append, as {difference}; for images, --label-map gives both the same labels")
    kept = base.schema.spelling()
    return Schema.parse({name: given.get(name, kept.get(name, own)) for name, own in source.schema.items()})


def _default_index(schema: Schema, source: Source) -> list[str]:
    named = [name for name in source.index if can_index(schema[name])]
    scalars = choose_index(schema, None) if source.indexes_scalars else ()
    return list(dict.fromkeys([*named, *scalars]))[: limits.INDEXED_FIELDS]


def _reporting(source: Source, progress: Callable[[int, int | None], None] | None) -> Iterator[Item]:
    done = 0
    for done, item in enumerate(source.items(), 1):
        yield item
        if progress is not None and done % _PROGRESS_STEP == 0:
            progress(done, source.total)
    if progress is not None:
        progress(done, done)


def _load(item: Item) -> _Loaded:
    try:
        return item.place, item.load()
    except BadInput as error:
        return item.place, error


def _load_all(items: Iterator[Item], workers: int) -> Generator[_Loaded, None, None]:
    yield from map(_load, items) if workers == 1 else map_ahead(_load, items, workers, _AHEAD_BYTES)


def _feed(
    loaded: Iterator[_Loaded], write: Callable[[Any], None], reject: Callable[[str, str], None], most: int | None
) -> int:
    """Write records until `most` are accepted, and say how many were."""
    accepted = 0
    while accepted != most and (found := next(loaded, None)):
        place, record = found
        if isinstance(record, BadInput):
            reject(place, str(record))
            continue
        try:
            write(record)
            accepted += 1
        except SchemaError as error:
            reject(place, str(error).removeprefix(f"row {error.row}: "))
    return accepted


def _rehearsal(schema: Schema) -> Callable[[Any], None]:
    """Refuses what a writer would, and keeps nothing."""
    encoder = make_encoder(schema)

    def rehearse(record: Any) -> None:
        encoder.add(in_schema_order(schema, record))
        encoder.truncate(0)

    return rehearse
