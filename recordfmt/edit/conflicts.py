"""Applying an edit to the latest version, though its view reads an earlier one.

Rows and fields are found again by their ids. The edit is refused where it would undo what another job has done.
"""

from collections.abc import Iterable

import numpy as np

from recordfmt.edit.comparing import differing_rows
from recordfmt.edit.job import EditJob
from recordfmt.edit.target import Target
from recordfmt.errors import ConflictError
from recordfmt.format.history import History
from recordfmt.format.manifest import Manifest
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.schema import Field
from recordfmt.table.history import read_version


class Rebase:
    """The step from the version of an edit's view to the latest, which as a rule is the same.

    Raises:
        ConflictError: The latest version does not descend from the view's, so that ids say nothing about it.
    """

    def __init__(self, target: Target, job: EditJob) -> None:
        self._target, self._job, self._seen, self._latest = target, job, target.snapshot.manifest, job.base.manifest
        self.is_current = self._seen.digest == self._latest.digest
        check_descent(target, self._latest, job.history)

    def conflict(self, what: str) -> ConflictError:
        """Return the error for an edit that another job's change, described by `what`, stands in the way of."""
        return _conflict(self._target, self._latest, what)

    def rows(self) -> Integers:
        """Return the row that each of the view's rows is in the latest version, or NOWHERE if it was deleted."""
        if self.is_current:
            return self._target.rows
        return self._job.base.numbering.rows_of_ids(self._target.row_ids)

    def has_field(self, name: str) -> bool:
        """Return whether the latest version still has a field of the view's, under any name."""
        return self._seen.field_id(name) in self._job.base.field_positions

    def field(self, name: str) -> Field:
        """Return what a field of the view's version is in the latest, where it may have another name."""
        position = self._seen.schema.positions[self._seen.schema[name].name]
        now = self._job.base.field_positions.get(self._seen.field_ids[position])
        if now is None:
            raise self.conflict(f"field {name!r} was dropped meanwhile")
        return self._latest.schema.fields[now]

    def check_unchanged(self, names: Iterable[str]) -> None:
        """Raise ConflictError if one of these fields has been given another value in a row of the view."""
        if self.is_current:
            return
        rows = self.rows()
        places = np.flatnonzero(rows != NOWHERE)
        for name in names:
            before = self._target.opened, self._seen.schema[name], self._target.rows[places]
            differs = differing_rows(*before, self._job.opened, self.field(name), rows[places])
            if differs.any():
                raise self.conflict(
                    f"field {name!r} of the view's row {places[differs.argmax()]} was updated meanwhile"
                )


def check_descent(target: Target, latest: Manifest, history: History) -> None:
    """Raise ConflictError unless the latest version, with its stamp, is the view's or is known to descend from that."""
    seen = target.snapshot.manifest

    def kept(version: int) -> Manifest | None:
        is_kept = version <= latest.generation and history.keeps(version)
        return read_version(target.snapshot.folder, latest, version) if is_kept else None

    if seen.digest == latest.digest:
        return
    if seen.origin == latest.origin:
        same = kept(seen.generation)
        if same is None or same.digest != seen.digest:
            raise _conflict(target, latest, "the view's version is not among those that the dataset keeps")
    else:  # the view's version may be from before the history, which kept no trace of an append
        first = kept(history.versions(latest.generation)[0])
        if seen.stamp or first is None or first.digest != history.origin or not _was_appended_to(seen, first):
            what = "the dataset was overwritten meanwhile, or its earlier versions were expired"
            raise _conflict(target, latest, what)
    if set(seen.field_ids).isdisjoint(latest.field_ids):
        raise _conflict(target, latest, "the dataset was overwritten meanwhile")


def _conflict(target: Target, latest: Manifest, what: str) -> ConflictError:
    return ConflictError(
        f"{target.operation} changed nothing: its view reads version {target.snapshot.version} of {target.snapshot}, "
        f"the latest is {latest.generation}, and {what}; open the dataset again"
    )


def _was_appended_to(earlier: Manifest, later: Manifest) -> bool:
    """Return whether an unedited version starts with all the rows of another."""
    earlier_ids, later_ids = ([entry.id for entry in one.shards] for one in (earlier, later))
    return earlier.schema == later.schema and earlier_ids == later_ids[: len(earlier_ids)]
