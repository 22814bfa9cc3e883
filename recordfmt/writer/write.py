"""rf.write."""

import contextlib
import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from recordfmt import limits
from recordfmt.arguments import suggestion
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.format.index import can_index, choose_index
from recordfmt.format.manifest import Manifest
from recordfmt.schema import Schema
from recordfmt.schema.classes import all_classes
from recordfmt.schema.infer import Inference
from recordfmt.schema.numbers import as_array, is_array, is_pil_image
from recordfmt.schema.refusal import Refusal, describe
from recordfmt.storage import Location, folder_at
from recordfmt.table.files import read_manifest
from recordfmt.writer.writer import Writer

_SAMPLE_ROWS = 10_000
_SAMPLE_BYTES = 64 << 20


class ExactWriter(Writer):
    """Nobody chose an inferred type, so nothing may be rounded to fit it."""

    _rounding = False


def write(path: Location, records: Iterable[Any], schema: Mapping[str, Any] | None = None, **options: Any) -> int:
    """Write and publish `records`, and give their number. The options are those of `rf.Writer`.

    A record is a mapping, or a tuple in the schema's order. With no schema, one is inferred from all of a list, or from
    the first records of anything else. With `resume=True`, the records that an earlier run checkpointed are skipped.
    """
    _check_arguments(records, options)
    is_append, source = options.get("mode") == "append", records
    existing = read_manifest(folder_at(path, options.get("storage_options"))) if is_append else None
    if schema is None and existing is not None:
        schema = existing.schema.spelling()
    if isinstance(records, Dataset):
        schema = records.schema if schema is None else schema
        records = _with_images_as_stored(records, schema)
    inference = None
    if schema is None:
        inference = Inference()
        records = _infer(inference, records)
        schema = inference.schema().spelling()
    if isinstance(source, Dataset):
        options = _inherited(source, Schema.parse(schema), existing) | options
    with (Writer if inference is None else ExactWriter)(path, schema, **options) as writer:
        names = list(schema)
        for record in _from_row(records, writer.rows):
            mapping = record if type(record) is dict else _as_mapping(record, names, writer.rows)
            try:
                writer.write(mapping)
            except SchemaError as error:
                raise error if inference is None else _with_advice(error, inference, mapping) from None
    return writer.rows


def _check_arguments(records: Any, options: dict[str, Any]) -> None:
    is_table = isinstance(records, Mapping) or (hasattr(records, "columns") and is_array(records))
    if is_table or isinstance(records, str | bytes) or not (hasattr(records, "__iter__") or _is_indexed(records)):
        advice = "; Writer.write_batch takes columns and tables" * is_table
        raise ArgumentTypeError(f"expected an iterable of records, not {type(records).__name__}{advice}")
    known = list(inspect.signature(Writer).parameters)[2:]
    for name in options.keys() - known:
        raise ArgumentTypeError(f"there is no option {name!r}; {suggestion(name, known)}")


def _inherited(view: Dataset, schema: Schema, existing: Manifest | None) -> dict[str, Any]:
    """The options that a copy takes from its source. A dataset that is appended to keeps its own."""
    metadata = view.metadata
    if existing is not None:
        added = {key: value for key, value in metadata.items() if key not in existing.metadata}
        return {"metadata": added | all_classes([metadata])}
    manifests = [part.manifest for part in view._source.parts]
    indexed = {name for manifest in manifests for name in manifest.index}
    indexed.update(name for name in choose_index(schema, None) if name not in view._source.schema.positions)
    index = [field.name for field in schema if field.name in indexed and can_index(field)]
    compression = {name: "zstd" for one in manifests for name in one.compression if name in schema.positions}
    return {"metadata": metadata, "index": index[: limits.INDEXED_FIELDS], "compression": compression}


def _with_images_as_stored(dataset: Dataset, schema: Mapping[str, Any] | None) -> Dataset:
    """Decoding to RGB and encoding again would lose alpha, depth and JPEG's small size."""
    images = [name for name, kind in (dataset.schema or {}).items() if kind.startswith("image")]
    target = Schema.parse(schema) if images else ()
    wants_pixels = any(field.name in images and field.is_numeric for field in target)
    return dataset._project(None, "bytes") if images and not wants_pixels else dataset


def _is_indexed(records: Any) -> bool:
    """A torch dataset need not be iterable, nor raise IndexError at its end."""
    indexed = hasattr(records, "__getitem__") and hasattr(records, "__len__")
    return indexed and (isinstance(records, list | tuple | Dataset) or not hasattr(records, "__iter__"))


def _from_row(records: Any, start: int) -> Iterator[Any]:
    if _is_indexed(records):
        count = len(records)
        rest = iter(records[start:]) if isinstance(records, Dataset) else map(records.__getitem__, range(start, count))
    else:
        rest = iter(records)
        count = sum(1 for _ in itertools.islice(rest, start))
    if count < start:
        raise SchemaError(f"the job to resume has {start:,} rows already, but there are only {count:,} records")
    return rest


def _as_mapping(record: Any, names: list[str] | None, row: int) -> Any:
    if hasattr(record, "_asdict") and (names is None or set(names) == set(record._fields)):
        return record._asdict()
    if hasattr(record, "keys") or (names is not None and not isinstance(record, tuple | list)):
        return record
    if names is None:
        raise SchemaError(
            f"row {row}: cannot infer field names from {describe(record)}; for tuples, pass a schema in their order, "
            "as in schema={'image': 'uint8[28,28]', 'label': 'int64'}",
            row=row,
        )
    if len(record) != len(names):
        raise SchemaError(f"row {row}: expected {len(names)} values, for {names}, got {len(record)}", row=row)
    for own, name in zip(getattr(record, "_fields", ()), names, strict=False):
        if own != name and own in names:
            raise SchemaError(f"row {row}: the tuple has {own!r} where the schema has {name!r}", row=row, field=name)
    return dict(zip(names, record, strict=True))


def _infer(inference: Inference, records: Any) -> Iterable[Any]:
    """Show `inference` the records, or a sample, and give them all back."""
    in_memory, rest = isinstance(records, list | tuple), _from_row(records, 0)
    sample, size = [], 0
    for row, record in enumerate(rest):
        mapping = _as_mapping(record, None, row)
        mapping = mapping if type(mapping) is dict else {name: mapping[name] for name in mapping.keys()}  # noqa: SIM118
        inference.see(mapping)
        if not in_memory:
            sizes: list[int] = []
            sample.append(_snapshot(mapping, sizes))
            size += sum(sizes)
            if len(sample) >= _SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                break
    return list(records) if in_memory else itertools.chain(sample, rest)


def _snapshot(value: Any, sizes: list[int], depth: int = 0) -> Any:
    """A copy, since a generator may fill the same dict or buffer again. The bytes it takes are added to `sizes`."""
    sizes.append(sys.getsizeof(value))
    if depth > limits.NESTING + 1:
        return value  # too deep for any field, so the writer refuses it
    if isinstance(value, Mapping):
        return {key: _snapshot(item, sizes, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_snapshot(item, sizes, depth + 1) for item in value]
    if isinstance(value, bytearray | memoryview):
        sizes.append(len(value))
        return memoryview(value).tobytes() if memoryview(value).itemsize == 1 else value
    if not is_array(value) or isinstance(value, np.generic):
        return value
    try:
        array = as_array(value)
    except Refusal:
        return value  # the writer says why
    sizes.append(array.nbytes)
    if is_pil_image(value):
        return value.copy()
    return _snapshot(array.tolist(), sizes, depth + 1) if array.dtype == object else array.copy()


def _with_advice(error: SchemaError, inference: Inference, record: Any) -> SchemaError:
    before = inference.schema().spelling()
    with contextlib.suppress(SchemaError):
        inference.see(record if isinstance(record, Mapping) else {})
    wider = inference.schema().spelling()
    advice = f"schema={wider}" if wider != before else f"a schema other than {before}, or mend the record"
    return SchemaError(f"{error}. The schema was inferred; pass {advice}", row=error.row, field=error.field)
