"""Finding out whether a map changes a field, by trying it on a sample of the rows.

The indexes know only stored values. So `where`, samplers and the like warn if a map in front of them has changed the
field that they use. Nothing but running the function can tell, and a change to only a few rows can escape the sample.
"""

import collections
import contextlib
import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from recordfmt.dataset.plan.node import Aspect, Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.format.order import permutation
from recordfmt.format.record import Record
from recordfmt.schema.numbers import as_array, is_array, is_pil_image

_SAMPLE_ROWS = 128
_RUN_ROWS = 16
_MAX_SECONDS = 3  # only a very slow function is tried on fewer rows


def changed_fields(
    child: Node,
    apply: Callable[[ReadRequest, Iterator[Record]], Iterator[Record]],
    names: Sequence[str],
    aspect: Aspect,
) -> set[str]:
    """Return those of `names` that a map gives another value or length, or adds. `apply` is `Map.apply`."""
    length, deadline = child.properties.length, time.monotonic() + _MAX_SECONDS
    sample = permutation(length, 0, 0, "probe").many(np.arange(min(length, _SAMPLE_ROWS)))
    is_same = _is_same_value if aspect == "value" else _is_same_length
    changed: set[str] = set()
    before: Record = {}

    def remember(record: Record) -> Record:
        before.clear()
        before.update({name: copy.deepcopy(record[name]) for name in names if name in record})
        return record

    for request in ReadRequest(sample).in_runs(_RUN_ROWS):
        # A row that is damaged, or that the function refuses, raises its error when it is really read.
        with contextlib.suppress(Exception):
            for after in apply(request, map(remember, child.stream(request))):
                given = [name for name in names if name in after] if isinstance(after, Mapping) else []
                changed.update(name for name in given if name not in before or not is_same(before[name], after[name]))
                if len(changed) == len(names) or time.monotonic() > deadline:
                    return changed
    return changed


def _is_same_value(before: Any, after: Any) -> bool:
    """Return whether two values are equal, whatever holds them: the label 3 may have become a tensor."""
    if before is None or after is None:
        return before is after
    if is_array(before) or is_array(after):
        before, after = (as_array(value).tolist() if is_array(value) else value for value in (before, after))
    if isinstance(before, list | tuple) and isinstance(after, list | tuple):
        return len(before) == len(after) and (before == after or all(map(_is_same_value, before, after)))
    return bool(before == after or (before != before and after != after))


def _is_same_length(before: Any, after: Any) -> bool:
    """Return whether the sizes are still there. Moving or adding an axis, as for an image's channels, changes none."""
    sizes_before, sizes_after = _sizes(before), _sizes(after)
    if not sizes_before or not sizes_after:
        return sizes_before == sizes_after
    return sizes_before <= sizes_after or sizes_after <= sizes_before


def _sizes(value: Any) -> collections.Counter[int]:
    if is_pil_image(value):
        return collections.Counter(value.size)
    if is_array(value):
        return collections.Counter(as_array(value).shape)
    return collections.Counter([len(value)] if hasattr(value, "__len__") else [])
