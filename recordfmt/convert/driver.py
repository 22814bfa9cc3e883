"""Run a conversion: open the source, settle the schema and the index, and write the rows."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from recordfmt import limits
from recordfmt.arguments import choice, flag, integer, parse_size, suggestion
from recordfmt.convert import resuming
from recordfmt.convert.appending import open_to_append
from recordfmt.convert.fetching import LocalSources, local_sources
from recordfmt.convert.kinds import open_source
from recordfmt.convert.labelling import Names, read_given_classes
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.loading import BadRowPolicy, RowFlow
from recordfmt.convert.locations import inspect_destination, local_path
from recordfmt.convert.media_pass import MediaOptions, MediaPass
from recordfmt.convert.outcome import Conversion, Skipped
from recordfmt.convert.shaping import ShapedSource, Shaping
from recordfmt.convert.source import SourceOptions, TextOptions
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.index import can_index, choose_index, index_names
from recordfmt.format.key_paths import path_named
from recordfmt.format.manifest import Manifest
from recordfmt.index.held_table import MOST_ROWS
from recordfmt.schema import Schema
from recordfmt.schema.classes import class_difference
from recordfmt.storage import LocalPath, Location, StorageOptions, folder_at
from recordfmt.table.transaction import MODES
from recordfmt.writer.encoded import EncodedWriter
from recordfmt.writer.options import Chunks, WriterOptions

_BEST_QUALITY = 100
_RECORDING_CHUNKS = "256kB"  # eight seconds of speech as WAV. A file that fits in one chunk is stored plainly.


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
    source_options: StorageOptions = None,
    dry_run: bool = False,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    splits: Mapping[str, str | Sequence[str]] | bool = True,
    subset: str | None = None,
    class_level: int | None = None,
    classes: Names | Mapping[str, Names] | None = None,
    drop: str | Sequence[str] = (),
    key: str | None = None,
    arrays: str | None = None,
    files: str | Sequence[str] | Mapping[str, LocalPath | None] = (),
    resize: int | None = None,
    quality: int | None = None,
    masks: str | Sequence[str] | None = None,
    unscaled: str | Sequence[str] = (),
    check: bool = False,
    chunks: Chunks = None,
    search: str | Sequence[str] | None = None,
) -> Conversion:
    """Make a dataset from files or folders in another format, as the command `recordfmt convert` does.

    Args:
        sources: A file, a folder, an archive or a URL, or several of one kind.
        path: The folder or URL of the dataset to write.
        kind: The sources' format, such as "csv", "parquet" or "images"; docs/converting.md lists them all. By default
            it is recognised from the files.
        schema: Types for some or all fields, as in `{"stars": "int8"}`, in place of those found in the sources.
        index: The fields and paths to index. By default these are the scalars, the file names and the labels.
        compression: "zstd" to compress the values that are not scalars, or a mapping from fields to "zstd" or None.
        shard_size: The size at which a shard is sealed, in bytes or as text such as "256MB". Each sealed shard is a
            checkpoint to resume from.
        mode: "create" refuses a dataset that exists, "append" adds to it, and "overwrite" replaces it. An append reads
            the sources with the dataset's types.
        resume: What to do if `path` holds an unfinished conversion: True goes on from its last checkpoint, False
            discards it, and None raises `UnfinishedError`.
        workers: The number of threads or, where the work is CPU-bound, of processes that load records. The records are
            the same for any number.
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
        storage_options: Settings for the object store, such as its endpoint and keys, if `path` is a URL. They also
            serve sources with the same scheme, or any sources if `path` is local.
        source_options: Settings for the sources' store or web server, in place of `storage_options`.
        dry_run: Whether only to work out the layout and the schema, and try a sample of the rows. Nothing is written.
        include: One or more patterns, such as "en/*.jsonl", of which a file must match one.
        exclude: One or more patterns of files or folders to leave out.
        splits: True finds splits in the names of files and folders, and False does not. A mapping gives each split's
            patterns, as in `{"train": "2023-*", "test": "2024-*"}`, and leaves the other files out.
        subset: For a Hugging Face repository, the configuration to convert.
        class_level: For images, how many folders down the class folders are, or 0 if folders are not classes.
        classes: The name of each label, as a list or as a file with one on each line, or a mapping from fields to
            those. Labels that are text become numbers.
        drop: One or more fields to leave out.
        key: For JSON and HDF5, the key or group that holds the rows.
        arrays: For NumPy and HDF5, whether like files or groups are the "fields" of the same rows, "parts" that follow
            each other, or "samples" of one row each. By default their names and shapes decide.
        files: For a table, one or more columns that hold the paths of files to store, or a mapping from such columns to
            the folders that the paths start from.
        resize: The most pixels that the shorter side of an image may have. Larger ones are shrunk, along with their
            masks, boxes and keypoints, and the others keep their bytes.
        quality: The JPEG quality, from 1 to 100, of the photos that are shrunk, which then includes those of lossless
            formats. By default it is 90, and those stay lossless. Without `resize`, each photo is encoded again if
            that makes it a tenth smaller.
        masks: The image fields that hold masks, which are resized by nearest neighbour and stay lossless. By default,
            their names tell.
        unscaled: One or more fields that `resize` is to leave as they are, though they seem to be measured in pixels.
        check: Whether to decode every image, audio and video file in full. One that fails makes a bad row.
        chunks: The fields to store in chunks, each with a size or a shape as for `rf.Writer`, or with None for no
            chunks. By default, audio and video have chunks of 256kB, and an append follows the dataset.
        search: The fields whose words `Dataset.search` finds with no scan, as for `rf.Writer`.

    Returns:
        The schema, the numbers of rows written and skipped, what was decided about the layout, and notes.

    Raises:
        BadInput: The sources cannot be read, or hold a bad row that is not to be skipped.
        ExistsError: `path` holds a dataset, and `mode` is "create".
        UnfinishedError: `path` holds an unfinished job that is not to be resumed, or cannot be.
    """
    choice("mode", mode, MODES)
    choice("resume", resume, (None, True, False))
    integer("workers", workers, 1)
    parse_size("shard_size", shard_size)
    choice("arrays", arrays, (None, "fields", "parts", "samples"))
    if class_level is not None:
        integer("class_level", class_level, 0)
    if not isinstance(splits, Mapping):
        choice("splits", splits, (True, False))
    media_options = MediaOptions(
        resize=None if resize is None else integer("resize", resize, 1),
        quality=None if quality is None else integer("quality", quality, 1),
        masks=None if masks is None else _several(masks),
        unscaled=_several(unscaled),
        check=flag("check", check),
    )
    if (media_options.quality or 0) > _BEST_QUALITY:
        raise ArgumentError(f"quality must be from 1 to {_BEST_QUALITY}, not {quality}")
    folder = folder_at(path, storage_options)
    appends_to, resumes = inspect_destination(folder, mode, resume)
    earlier = resuming.read_marker(folder) if resumes else None

    given_types = Schema.parse(schema).spelling() if schema else {}
    dataset_types = appends_to.schema.spelling() if appends_to else {}
    file_folders = files if isinstance(files, Mapping) else dict.fromkeys(_several(files))
    options = SourceOptions(
        types=dataset_types | given_types,
        label_map=None if label_map is None else local_path(label_map),
        text=TextOptions(encoding, "\t" if delimiter == r"\t" else delimiter, quote, header, decimal, _several(null)),
        key=key,
        arrays=arrays,
        files={column: None if place is None else local_path(place) for column, place in file_folders.items()},
        drop=_several(drop),
        workers=workers,
        chunked=_chunked_fields(chunks, appends_to),
    )
    layout = LayoutOptions(
        include=_several(include),
        exclude=_several(exclude),
        finds_splits=splits is not False,
        splits={name: _several(patterns) for name, patterns in splits.items()} if isinstance(splits, Mapping) else {},
        subset=subset,
        class_level=class_level,
        label_map=options.label_map,
        files=options.files,
        as_release_1=earlier is not None and earlier.is_release_1,
    )
    shaping = Shaping(read_given_classes(classes), dataset_types if appends_to else None)

    with local_sources(sources, folder, kind, layout, dry_run, storage_options, source_options) as local:
        open_with = partial(open_source, local.paths, kind, options, shaping=shaping)
        source = open_to_append(open_with, local.layout, appends_to) if appends_to else open_with(local.layout)
        layout = dataclasses.replace(layout, as_release_1=source.layout.options.as_release_1)
        fields = _output_schema(source, given_types, appends_to)
        if index is None and appends_to is None and not resumes:
            index = _default_index(fields, source)
        if appends_to is None:
            chunks = {field.name: _RECORDING_CHUNKS for field in fields if field.is_recording} | dict(chunks or {})
        chunking = WriterOptions(fields, (), None, {}, chunks, search).for_new_dataset().chunks
        outcome = Conversion(source.name, fields.spelling(), classes=source.classes, dry_run=dry_run)
        media = MediaPass(fields, source.metadata, media_options)
        bad_rows = BadRowPolicy(skip_bad, on_skip, outcome, local.as_named)
        rows = RowFlow(source, fields, media, bad_rows, workers, progress)
        if dry_run:
            choose_index(fields, index)
            rows.try_sample()
        else:
            identity = resuming.input_identity(local, source, options, layout, media_options, chunking)
            if earlier and earlier.identity != identity:
                raise resuming.changed_input_error(folder)
            may_have_skipped = earlier is not None and earlier.may_skip_rows
            metadata = source.metadata
            # The index of a shard with more than MOST_ROWS takes several times as long for each.
            with EncodedWriter(
                folder,
                outcome.schema,
                index,
                compression,
                shard_size,
                MOST_ROWS,
                metadata,
                mode,
                resume,
                chunks=chunks,
                search=search,
            ) as writer:
                marker = resuming.Marker(identity, skip_bad or may_have_skipped, layout.as_release_1)
                resuming.write_marker(folder, marker)
                rows.write(writer, folder, may_have_skipped, bool(options.chunked))
            resuming.remove_marker(folder)
        outcome.media = media.summary(counts := rows.media_counts)
        _report(outcome, source, media.notes(counts), [*rows.warnings(), *media.warnings(counts)], local)
    return outcome


def _several(given: str | Sequence[str]) -> tuple[str, ...]:
    """Return an argument that is one text or several as a tuple."""
    return (given,) if isinstance(given, str) else tuple(given)


def _chunked_fields(chunks: Chunks, appends_to: Manifest | None) -> set[str]:
    """Return the fields that the user, or else the dataset that is appended to, has stored in chunks."""
    if not isinstance(chunks, Mapping | None):
        raise ArgumentTypeError(f"chunks must map fields to a size or a shape, not {chunks!r:.80}")
    settings: dict[str, object] = dict((appends_to and appends_to.chunks) or {})
    settings.update(chunks or {})
    return {name for name, chunking in settings.items() if chunking is not None}


def _report(
    outcome: Conversion, source: ShapedSource, row_notes: list[str], row_warnings: list[str], local: LocalSources
) -> None:
    """Add to the outcome what was decided about the files, and all the notes."""
    if outcome.skipped_rows > outcome.rows:
        row_warnings.append(f"most rows are bad, so the files may be misread; the first is {outcome.skipped[0]}")
    outcome.warnings = [local.as_named(warning) for warning in (*local.warnings, *source.warnings, *row_warnings)]
    outcome.notes = [*map(local.as_named, (*local.notes, *source.notes, *row_notes)), *outcome.warnings]
    # A part of arrays is made of several files, and has the path of only one.
    files = source.layout.files if source.reader.takes_arrays else [part.path for part in source.parts]
    outcome.files = [local.as_named(str(file)) for file in dict.fromkeys(files)]
    outcome.left_out = [local.as_named(str(file)) for file in source.layout.left_out.first_paths]


def _output_schema(source: ShapedSource, given_types: Mapping[str, str], appends_to: Manifest | None) -> Schema:
    """Return the schema to write. A field's type is the user's, or else the dataset's, or else the source's."""
    for name in given_types:
        if name not in source.schema:
            raise SchemaError(f"the source has no field {name!r}; {suggestion(name, source.schema)}", field=name)
    if appends_to is None:
        return Schema.parse({**source.schema, **given_types})
    if difference := class_difference([("the dataset", appends_to.metadata), ("the source", source.metadata)]):
        raise SchemaError(f"cannot append, as {difference}; --classes, or --label-map for images, gives both the same")
    required = {**appends_to.schema.spelling(), **given_types}
    return Schema.parse({name: required.get(name, own) for name, own in source.schema.items()})


def _default_index(schema: Schema, source: ShapedSource) -> list[str]:
    """Return the fields to index when the user names none: those that the source suggests, then the scalars."""
    suggested = [
        name
        for name in source.index
        if path_named(schema, name) or (name in schema.positions and can_index(schema[name]))
    ]
    scalars = index_names(schema, choose_index(schema, None)) if source.reader.indexes_scalars else []
    return list(dict.fromkeys([*suggested, *scalars]))[: limits.INDEXED_FIELDS]
