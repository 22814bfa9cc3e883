"""Finding out whether a view's maps change a stored field, by reading a sample of its rows.

The indexes know only stored values. So `where`, samplers and the like warn if a map has changed the field that they
use. Nothing but running the map can tell, and a change to only a few rows can escape the sample.
"""

import contextlib
import functools
import random
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from recordfmt.dataset.plan.concat import Concat
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.plan.scan import Scan
from recordfmt.format.key_paths import KeyPath
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field, Schema, images
from recordfmt.schema.handles import Handle
from recordfmt.schema.numbers import as_array, is_array, is_pil_image

Aspect = Literal["value", "length"]  # what is taken from the index about a field

_SAMPLE_ROWS = 128
_RUN_ROWS = 16
_MAX_BYTES = 16 << 20  # of stored rows, for each of the two samples
_MAX_SECONDS = 1

# What the sample of all rows has shown, for each view and field.
_verdicts: weakref.WeakKeyDictionary[Node, dict[tuple[Field | KeyPath, Aspect], bool]] = weakref.WeakKeyDictionary()


def is_changed(node: Node, subject: Field | KeyPath, aspect: Aspect, telling_rows: Integers) -> bool:
    """Return whether the node gives a stored field or path with another value or length than the stored one.

    It tries a sample of all rows, once for each node, and `telling_rows`: those that would best show a change.
    """
    if (subject.field if isinstance(subject, KeyPath) else subject.name) in node.unmapped_fields():
        return False
    verdicts, length = _verdicts.setdefault(node, {}), node.properties.length
    if (subject, aspect) not in verdicts:
        sample = permutation(length, 0, 0, "probe").many(np.arange(min(length, _SAMPLE_ROWS)))
        verdicts[subject, aspect] = _differs_at(node, subject, aspect, sample)
    return verdicts[subject, aspect] or _differs_at(node, subject, aspect, telling_rows)


def stored_values(node: Node, name: str) -> Node:
    """Return a plan of one field as it is stored, whose rows are the node's stored rows."""
    return Concat([Scan(one, Schema([one.catalog.schema[name]]), "bytes") for one in node.properties.catalogs])


def _differs_at(node: Node, subject: Field | KeyPath, aspect: Aspect, rows: Integers) -> bool:
    if not len(rows):
        return False
    deadline = time.monotonic() + _MAX_SECONDS
    rows = rows[: max(_MAX_BYTES // node.properties.stored_row_bytes, 1)]
    catalogs = node.properties.catalogs
    field = catalogs[0].catalog.schema[subject.field] if isinstance(subject, KeyPath) else subject
    if any(field.name not in one.catalog.schema.positions for one in catalogs):  # another has the name as a whole
        return False
    stored_data = stored_values(node, field.name)
    is_same: Callable[[Field, Any, Any], bool] = _is_same_value if aspect == "value" else _is_same_length
    if isinstance(subject, KeyPath):
        is_same = functools.partial(_is_same_at_path, subject)
    with random_state_kept():
        for request in ReadRequest(rows).in_runs(_RUN_ROWS):
            # A row that is damaged, or that a map refuses, raises its error when it is really read.
            with contextlib.suppress(Exception):
                stored_records = stored_data.stream(ReadRequest(node.stored_rows(request.rows)))
                for stored, record in zip(stored_records, node.stream(request), strict=True):
                    if isinstance(record, Mapping) and field.name in record:
                        before, after = stored[field.name], record[field.name]
                        # A window's stored row is its first one.
                        is_window = bool(node.properties.windows)
                        if not (is_same(field, before, after) or (is_window and is_same(field, before, after[0]))):
                            return True
                    if time.monotonic() > deadline:
                        return False
    return False


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """Put back the global generators of Python, NumPy and torch, so that no seeded program's results change."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if "numpy.random" in sys.modules:
            stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        if (torch := sys.modules.get("torch")) is not None:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def _is_same_value(field: Field, before: Any, after: Any) -> bool:
    """Return whether two values are equal, whatever holds them: the label 3 may have become a tensor."""
    before, after = (_as_python(value) for value in (before, after))
    if isinstance(before, list) and isinstance(after, list):
        pairs = zip(before, after, strict=False)
        return len(before) == len(after) and (before == after or all(_is_same_value(field, *pair) for pair in pairs))
    return bool(before == after or (before != before and after != after))


def _is_same_at_path(path: KeyPath, field: Field, before: Any, after: Any) -> bool:
    return _is_same_value(field, path.follow(before), path.follow(after))


def _as_python(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_array(value):
        return as_array(value).tolist()
    return list(value) if isinstance(value, tuple) else value


def _is_same_length(field: Field, before: Any, after: Any) -> bool:
    """Return whether the sizes that vary are still there, in order. Axes may be added, such as an image's channels."""
    if before is None or after is None:
        return before is after
    if isinstance(after, Handle):  # which only a scan makes
        return True
    if field.is_recording and not isinstance(after, bytes):
        return True  # samples or frames do not say how long they last
    sizes = _shape(field, before)
    if field.is_numeric:
        sizes = [size for size, declared in zip(sizes, field.shape or (), strict=True) if declared < 0]
    remaining = iter(_shape(field, after))
    return all(size in remaining for size in sizes)


def _shape(field: Field, value: Any) -> list[int]:
    """Return an array's shape, an image's height and width, or the length of anything else that has one."""
    if isinstance(value, bytes) and field.type == "image" and not field.shape:
        value = images.open_lazily(value)
    if is_pil_image(value):
        return [value.height, value.width]
    if is_array(value):
        return list(value.shape)
    if field.is_numeric and isinstance(value, list | tuple) and value:
        return [len(value), *_shape(field, value[0])]
    return [len(value)] if hasattr(value, "__len__") else []
