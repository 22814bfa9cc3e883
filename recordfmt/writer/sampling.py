"""Inferring a schema for `rf.write` from a sample of the records, which are then all written."""

import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel, limits
from recordfmt.schema.infer import Inference
from recordfmt.schema.numbers import as_array, is_array, is_pil_image
from recordfmt.schema.refusal import Refusal
from recordfmt.writer.records import as_mapping, from_row

_SAMPLE_ROWS = 10_000
_SAMPLE_BYTES = 64 << 20


def show_sample(inference: Inference, records: Any) -> Iterable[Any]:
    """Show `inference` all of a list, or the first records of anything else. Return all records again."""
    in_memory, rest = isinstance(records, list | tuple), from_row(records, 0)
    sample, size = [], 0
    for row, record in enumerate(rest):
        mapping = as_mapping(record, None, row)
        mapping = mapping if type(mapping) is dict else {name: mapping[name] for name in mapping.keys()}  # noqa: SIM118
        inference.see(mapping)
        if not in_memory:
            sizes: list[int] = []
            sample.append(_deep_copy(mapping, sizes))
            size += sum(sizes)
            if len(sample) >= _SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                break
    return list(records) if in_memory else itertools.chain(sample, rest)


def _deep_copy(value: Any, sizes: list[int], depth: int = 0) -> Any:
    """Return a copy, since a generator may fill the same dict or buffer again. Its bytes are added to `sizes`."""
    sizes.append(sys.getsizeof(value))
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
    # The size of an int grows with its distance from 0.
    sizes = {sys.getsizeof(number.item()) for number in (numbers.dtype.type(0), numbers.min(), numbers.max())}
    return len(items) * sizes.pop() if len(sizes) == 1 else sum(map(sys.getsizeof, items))
