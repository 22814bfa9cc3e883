"""Deciding which results of earlier runs of `add_fields` still hold.

Results are staged by row id, so the view may have other rows than before, and may read another version. A result holds
if the function would get the same input for that row now. Only the user knows whether the function is the same.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.map import FunctionNode
from recordfmt.dataset.user_code import name_of
from recordfmt.edit.batch_function import NewFields
from recordfmt.edit.comparing import differing_rows
from recordfmt.edit.staging import Run
from recordfmt.edit.target import Target
from recordfmt.errors import ConflictError, CorruptError, NotFoundError, ReplacedError, SchemaError, UnfinishedError
from recordfmt.format.manifest import Manifest
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import Catalog
from recordfmt.table.snapshot import Snapshot


def input_fields(view: Dataset) -> dict[str, str]:
    """Return the name and type of each stored field that a view reads."""
    scans = [scan for scan, rows in plan_of(view).origins(np.arange(min(len(view), 1))) if len(rows)]
    return {field.name: str(field) for scan in scans for field in scan.properties.schema or ()}


def describe_inputs(view: Dataset) -> dict[str, Any]:
    """Return, as JSON values, how a view makes the function's input of a stored row."""
    plan = node = plan_of(view)
    maps: list[str] = []
    while node.children:
        maps += (name_of(step.function) for step in reversed(node.steps) if isinstance(step, FunctionNode))
        (node,) = node.children
    return {
        "stored fields": input_fields(view),
        "maps": maps,
        "fields": view.schema,
        "images": node.properties.images if plan.decodes_images() else "bytes",
        **({"transforms": plan.properties.transforms} if plan.properties.transforms else {}),
        # A random map's values depend on the rows' positions and on any seed.
        "order": plan.identity() if plan.properties.random_maps else None,
    }


def resumed_fields(runs: Sequence[Run], wanted: NewFields, inputs: dict[str, Any]) -> NewFields:
    """Return the fields with which to go on from some runs, or raise if those computed something else."""
    if wanted.is_inferred:  # a schema that the user once gave counts for more than one that was inferred
        wanted = min((run.description.fields for run in runs), key=lambda fields: fields.is_inferred, default=wanted)
    for run in runs:
        before = run.description
        for what, now in inputs.items():
            if before.inputs.get(what) != now:
                raise UnfinishedError(
                    f"cannot resume from {run.folder}, whose view had the {what} {before.inputs.get(what)}, where this "
                    f"one has {now}; make the same view, if need be of rf.open(..., version={before.version}), or "
                    "pass resume=False to start afresh"
                )
        # Values of an inferred type are exactly what the function returned, so they can be converted to another.
        if not before.fields.is_inferred and before.fields.schema.spelling() != wanted.schema.spelling():
            raise SchemaError(
                f"cannot resume from {run.folder}, which has schema={before.fields.schema.spelling()}; pass that, or "
                "resume=False to start afresh"
            )
    return wanted


def view_rows_of(target: Target, ids: Integers) -> Integers:
    """Return the row of the view that has each id, or NOWHERE. The view must have a row."""
    order = np.argsort(target.row_ids, kind="stable")
    rows = order[np.searchsorted(target.row_ids[order], ids).clip(max=len(order) - 1)]
    return np.where(target.row_ids[rows] == ids, rows, NOWHERE)


def has_same_input(target: Target, run: Run, rows: Integers) -> NDArray[np.bool_]:
    """Return, for some rows of the view that a run has computed, whether their stored values are still the same."""
    now, names, same = target.snapshot.manifest, input_fields(target.view), np.ones(len(rows), bool)
    if run.description.digest == now.digest or not len(rows):
        return same
    if (before := run.input_manifest()) is None:
        return ~same
    snapshot = Snapshot(target.snapshot.folder, before)
    try:
        old, old_rows = OpenCatalog(Catalog([snapshot]), False), snapshot.numbering.rows_of_ids(target.row_ids[rows])
        for name in names:
            new = target.opened, now.schema[name], target.rows[rows]
            same &= ~differing_rows(old, before.schema[name], old_rows, *new)
    except (CorruptError, NotFoundError, ReplacedError) as error:
        if not _has_only_gained(before, now, list(names)):
            raise ConflictError(
                f"cannot resume from {run.folder}: it was computed from version {before.generation}, which can no "
                "longer be read, so nothing shows which inputs have changed since; pass resume=False to start afresh, "
                "and tag the version that a long run reads"
            ) from error
    return same


def _has_only_gained(before: Manifest, now: Manifest, names: list[str]) -> bool:
    """Return whether the manifests alone show that a later version has all values of some fields of an earlier one."""
    if now.stamp is None or now.origin != before.origin:
        return False
    has_same_fields = all(before.field_id(name) == now.field_id(name) for name in names)
    return now.stamp.last_removal <= before.generation < now.generation and has_same_fields
