"""Inferring a schema for `rf.write` from a sample of the records, which are then all written."""

import contextlib
import copy
import dataclasses
import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel, limits
from recordfmt.errors import SchemaError
from recordfmt.schema.infer import Inference
from recordfmt.schema.numbers import as_array, is_array, is_pil_image
from recordfmt.schema.refusal import Refusal
from recordfmt.writer.records import as_mapping, from_row

SAMPLE_ROWS = 10_000
SAMPLE_BYTES = 64 << 20
_IMMUTABLE = frozenset({bool, int, float, str, bytes, type(None)})
_ROWS_AT_ONCE = 64  # few enough for long lists to stay in the processor's cache
_BITS_PER_DIGIT = np.array(sys.int_info.bits_per_digit)  # as an array, which NumPy need not convert at each use


@dataclasses.dataclass(frozen=True)
class InferredSchema:
    """A schema that nobody chose, with what it takes to advise a wider one.

    Attributes:
        inference: What has seen the values of the fields that are not `known`.
        known: The types of the fields that something other than their values has settled.
        names: All fields, in order.
    """

    inference: Inference
    known: dict[str, str]
    names: list[str]

    def spelling(self) -> dict[str, str]:
        """Return the schema. Raise `SchemaError` if the sample has not settled a field's type."""
        is_all_known = bool(self.names) and len(self.known) == len(self.names)
        types = self.known if is_all_known else self.inference.schema().spelling() | self.known
        return {name: types[name] for name in self.names}

    def with_advice(self, error: SchemaError, record: object) -> SchemaError:
        """Return the error for a record that does not fit, with a schema that would hold it."""
        before, widened = self.spelling(), copy.deepcopy(self)
        if isinstance(record, Mapping):
            with contextlib.suppress(SchemaError):
                widened.inference.see({name: value for name, value in record.items() if name not in self.known})
        wider = widened.spelling()
        advice = f"schema={wider}" if wider != before else f"a schema other than {before}, or mend the record"
        return SchemaError(f"{error}. The schema was inferred; pass {advice}", row=error.row, field=error.field)


def show_sample(inference: Inference, records: Any) -> Iterable[Any]:
    """Show `inference` all of a list, or the first records of anything else. Return all records again."""
    if isinstance(records, list | tuple):
        for start in range(0, len(records), _ROWS_AT_ONCE):
            some = enumerate(records[start : start + _ROWS_AT_ONCE], start)
            inference.see_all([one if type(one) is dict else _as_dict(as_mapping(one, None, row)) for row, one in some])
        return list(records)
    sample, size, rest = [], 0, from_row(records, 0)
    for row, record in enumerate(rest):
        mapping = record if type(record) is dict else _as_dict(as_mapping(record, None, row))
        # A flat list of numbers is read only once: its array is its copy, gives its type, and is what is written.
        copied, flat_lists, sizes = {}, {}, [sys.getsizeof(mapping)]
        for name, value in mapping.items():
            if type(value) is list and (numbers := kernel.array_from_lists(value)) is not None and numbers.ndim == 1:
                copied[name] = flat_lists[name] = numbers
                size += sys.getsizeof(value) + _size_of_items(value, numbers)
            else:
                copied[name] = _deep_copy(value, sizes, 1)
        inference.see(mapping, flat_lists)
        sample.append(copied)
        size += sum(sizes)
        if len(sample) >= SAMPLE_ROWS or size >= SAMPLE_BYTES:
            break
    return itertools.chain(sample, rest)


def copy_of(record: Any) -> tuple[dict[str, Any], int]:
    """Return a deep copy of a record for a sample, and about how many bytes it takes."""
    sizes: list[int] = []
    return _deep_copy(_as_dict(record), sizes), sum(sizes)


def _as_dict(record: Any) -> dict[str, Any]:
    return record if type(record) is dict else {name: record[name] for name in record.keys()}  # noqa: SIM118


def _deep_copy(value: Any, sizes: list[int], depth: int = 0) -> Any:
    """Return a copy, since a generator may fill the same dict or buffer again. Its bytes are added to `sizes`."""
    sizes.append(sys.getsizeof(value))
    if type(value) in _IMMUTABLE:
        return value
    if depth > limits.NESTING + 1:
        return value  # too deep for any field, so the writer refuses it
    if isinstance(value, Mapping):
        return {key: _deep_copy(item, sizes, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if (numbers := kernel.array_from_lists(value)) is not None and numbers.ndim == 1:
            sizes.append(_size_of_items(value, numbers))
            return list(value)
        return [_deep_copy(item, sizes, depth + 1) for item in value]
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
    return _deep_copy(array.tolist(), sizes, depth + 1) if array.dtype == object else array.copy()


def _size_of_items(items: Sequence[object], numbers: NDArray[Any]) -> int:
    """Return the bytes of the objects in a list of numbers of one type, given the same as an array."""
    # Only the size of an int varies: it grows with each further digit of its distance from 0.
    if numbers.dtype.kind == "i" and np.count_nonzero(abs(numbers) >> _BITS_PER_DIGIT):
        return sum(map(sys.getsizeof, items))
    return len(items) * sys.getsizeof(items[0])
