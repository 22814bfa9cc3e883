"""Settle what becomes of the arrays and attributes that lie beside the rows: metadata, a field, or nothing."""

import math
from collections import defaultdict
from typing import Any

from recordfmt.convert.common.notes import Tally, short_list
from recordfmt.convert.formats.arrays.values import column, leaves
from recordfmt.convert.layout.arrays.plan import Array, OpenFiles, Plan, SideValue
from recordfmt.convert.layout.arrays.rows import MOST_SIDE_VALUES, lists_a_split
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field
from recordfmt.schema.nested import plain
from recordfmt.schema.refusal import Refusal


class _NotJson(Exception):
    """An array cannot go in the metadata."""


def settle_side_values(plan: Plan) -> dict[str, Any]:
    """Return the metadata that a plan's side values make. Those that differ between tables may become fields."""
    by_name: dict[str, list[SideValue]] = defaultdict(list)
    for side in plan.side_values:
        by_name[side.name].append(side)
    taken = {name for table in plan.tables for name in table.arrays}
    has_samples = any(not table.columns for table in plan.tables)
    metadata: dict[str, Any] = {}
    made_fields = Tally("made fields of values that differ between files, groups or samples")
    unfit = Tally("left out values that are not rows, and that the metadata's JSON cannot hold or that are too large")
    differing = Tally("left out arrays that are not rows, and differ between files")
    for name, sides in by_name.items():
        try:
            found = _shared_value(sides, len(plan.tables) if has_samples else None)
        except _NotJson:
            found = None
            if len(sides) == 1 or any(side.array.problem for side in sides):
                unfit.add(name)
                continue
        if found:
            metadata[name] = found[0]
        elif name not in taken and (has_samples or all(not side.array.shape for side in sides)):
            made_fields.add(name)
            for side in sides:
                for table in side.tables:
                    table.repeated[name] = side.array
        else:
            differing.add(name)
    kept = Tally("put values that are not rows in the metadata", metadata)
    plan.notes += [*kept.notes(), *made_fields.notes(), *unfit.notes(), *differing.notes()]
    listing = [name for name, sides in by_name.items() if lists_a_split(name, sides[0].array)]
    if listing and not any(table.part.split for table in plan.tables):
        plan.warnings.append(f"{short_list(listing)} may list the rows of splits, but no field tells those rows apart")
    return metadata


def _shared_value(sides: list[SideValue], samples: int | None) -> list[Any]:
    """Return a list of the value that like-named arrays all have, or of their value by split, or else an empty one.

    Args:
        sides: The arrays.
        samples: The number of samples, if the rows are that. A value must then be that of each of them.
    """
    if samples is not None and 1 < samples != sum(len(side.tables) for side in sides) and len(sides[0].tables) == 1:
        return []
    by_split: dict[str | None, Any] = {}
    for side in sides:
        value = _json_value(side.array)
        if any(by_split.setdefault(split, value) != value for split in {table.part.split for table in side.tables}):
            return []
    first, *others = by_split.values()
    if all(other == first for other in others):
        return [first]
    return [by_split] if None not in by_split and samples is None else []


def _json_value(array: Array) -> Any:
    """Return an array as numbers, text and lists, with a structured dtype as a dict of those."""
    if array.problem or math.prod(array.shape) > MOST_SIDE_VALUES:
        raise _NotJson
    with OpenFiles() as files:
        chunk = array.whole(files)[None]
    nested = Field("", "msgpack")
    try:
        values = {".".join(leaf.path): column(chunk, leaf.path, nested, True)[0] for leaf in leaves(array.dtype, ())}
        return plain(values.get("", values), json=True)
    except (Refusal, BadInput):
        raise _NotJson from None
