"""What `rf.write` does for a table: an Arrow stream, or a dataset of Hugging Face's."""

from collections.abc import Callable, Mapping
from typing import Any

from recordfmt.errors import ArgumentTypeError
from recordfmt.extras import needs_extra
from recordfmt.format.manifest import Manifest
from recordfmt.schema import Schema
from recordfmt.storage import AnyFolder, Location
from recordfmt.table.files import MODES, read_journal
from recordfmt.writer.options import check_metadata
from recordfmt.writer.records import check_resumable
from recordfmt.writer.writer import Writer

# Classes are known by name, so that `datasets` is never imported for a program that does not use it.
_DATASET, _ITERABLE_DATASET = "datasets.arrow_dataset.Dataset", "datasets.iterable_dataset.IterableDataset"
_SPLITS = ("datasets.dataset_dict.DatasetDict", "datasets.dataset_dict.IterableDatasetDict")


def refuse_splits(records: Any) -> None:
    """Raise `ArgumentTypeError` for Hugging Face's dict of datasets, which is no one table."""
    if _class_name(records) in _SPLITS:
        raise ArgumentTypeError(
            f"this {type(records).__name__} holds a dataset for each of the splits {list(map(str, records))}; write "
            f"each by itself, as in rf.write(path, splits[{str(next(iter(records), 'train'))!r}])"
        )


def has_arrow_stream(records: object) -> bool:
    """Return whether `records` is a table with an Arrow stream. A Series has one too, but its items may be records."""
    return hasattr(type(records), "__arrow_c_stream__") and not hasattr(type(records), "dtype")


def is_hugging_face(records: object) -> bool:
    """Return whether `records` is a dataset of Hugging Face's. A subclass is not, as it may give other rows."""
    return _class_name(records) in (_DATASET, _ITERABLE_DATASET)


def unfinished_schema(folder: AnyFolder) -> dict[str, str] | None:
    """Return the fields of the job to resume, if there is one. Release 1 gave a Hugging Face dataset wider types."""
    journal = read_journal(folder)
    return journal.settings.schema.spelling() if journal and journal.kind in MODES and journal.rows else None


def is_table(records: object, schema: Mapping[str, object] | None) -> bool:
    """Return whether to read `records` by Arrow columns, for a dataset that has these fields, and not row by row."""
    if is_hugging_face(records):
        return _has_rows_as_stored(records, None if schema is None else Schema.parse(schema))
    return has_arrow_stream(records)


def write_table(
    path: Location,
    source: object,
    schema: Mapping[str, object] | None,
    existing: Manifest | None,
    report: Callable[[int, int | None], object],
    options: Mapping[str, Any],
) -> int:
    """Write a table by its columns, and return the number of rows.

    Args:
        path: The dataset's folder or URL.
        source: What `is_table` has accepted.
        schema: The types of some or all fields, in place of the table's own.
        existing: The manifest of the dataset that is appended to, if there is one.
        report: What to call with the rows done and the rows in all.
        options: Those of `rf.Writer`.
    """
    with needs_extra("tables"):
        from recordfmt.convert.streams.opening import open_table

    required = {} if existing is None else existing.schema.spelling()
    required |= {} if schema is None else Schema.parse(schema).spelling()
    given = check_metadata(options.get("metadata"))
    with open_table(source, required, is_hugging_face(source)) as table:
        settings = {"index": None if required else table.index, **options, "metadata": table.metadata | given}
        with Writer(path, table.schema.spelling(), **settings) as writer:
            report(writer.rows, table.rows)
            for columns in table.batches(writer.rows):
                writer.write_batch(columns)
                report(writer.rows, table.rows)
            check_resumable(table.rows_seen, writer.rows)
    return writer.rows


def _class_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _has_rows_as_stored(dataset: Any, schema: Schema | None) -> bool:
    """Return whether the columns of a Hugging Face dataset hold what its rows have, and what the schema asks for."""
    if dataset.features is None:  # an iterable dataset after a map
        return False
    if _class_name(dataset) == _DATASET and dataset.format["format_kwargs"]:  # a transform, or another dtype
        return False
    features = {name: getattr(feature, "feature", feature) for name, feature in dataset.features.items()}
    images = [name for name, feature in features.items() if type(feature).__name__ == "Image"]
    return not any(field.name in images and field.is_numeric for field in schema or ())  # which needs pixels
