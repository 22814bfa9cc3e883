"""What has become of each dataset since a state was saved, and the earlier rows that can be worked out from that."""

import functools
from collections.abc import Sequence

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.replay import Expired, Survivors, earlier_leaf
from recordfmt.errors import ArgumentError, NotFoundError
from recordfmt.kernel.bit_maps import RisingMap
from recordfmt.kernel.row_map import RowMap
from recordfmt.loader import lineage
from recordfmt.loader.lineage import Found, Mark
from recordfmt.table.catalog import Catalog
from recordfmt.table.snapshot import Snapshot, check_same_schema

START_ANEW = "to start the epoch anew on this data, call set_epoch(state['epoch']) in place of load_state_dict"


class Change:
    """One dataset at two times: the version that a state has marked, and the one that the loader reads."""

    def __init__(self, saved: Mark, present: Snapshot) -> None:
        self.saved, self.present, self._now = saved, present, Mark.of(present)
        self.is_none = saved.content == self._now.content

    @functools.cached_property
    def found(self) -> Found | None:
        """The saved version, if its files are still there."""
        return Found(self.present, True) if self.is_none else lineage.find(self.saved, self.present)

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Why the present rows are not the saved ones after some edits and appends, or None if they are."""
        if self.is_none:
            return None
        if self.found is None and not (self.saved.origin and self.saved.origin == self._now.origin):
            return (
                f"{self.present} has no trace of the state's version {self.saved.version}: it is another dataset, or "
                "was overwritten, or was compacted and that version was not kept (rf.tag keeps a version)"
            )
        if self.found is None and lineage.keeps(self.present, self.saved.version):
            return (
                f"{self.present} has another version {self.saved.version} than the state's: it is a copy that was "
                "edited in another way"
            )
        if not self.saved.shares_ids_with(self._now):
            return (
                f"{self.present} has none of the rows of the state's version {self.saved.version}: it was overwritten"
            )
        return None

    @property
    def has_other_rows(self) -> bool:
        """Whether rows have been deleted or appended."""
        saved, now = self.saved, self._now
        return not self.is_none and (saved.rows != now.rows or now.end_id > saved.end_id)

    @property
    def version_to_open(self) -> int | None:
        """The number of a version that has the saved content, or None if none that is kept has."""
        return self.found.snapshot.version if self.found and self.found.can_be_opened else None

    @property
    def new_names(self) -> dict[str, str]:
        """The present name of each field that is known to have been renamed, by its earlier name."""
        return lineage.new_names(self.found.snapshot.manifest, self.present.manifest) if self.found else {}

    @property
    def expiry(self) -> str:
        """The message for an order that cannot be worked out without the saved version."""
        return (
            f"cannot continue the epoch: its order depends on version {self.saved.version} of {self.present}, which "
            f"was expired or purged; {START_ANEW}; to finish an epoch another time, rf.tag its version, and untag and "
            "purge only after the epoch has ended"
        )

    def maps_to_ids(self) -> list[RisingMap] | None:
        """Return the maps that take a saved row to its id, as `Survivors` wants them."""
        saved, stamp = self.saved, self.present.manifest.stamp
        if self.is_none:
            return None
        if self.found is not None:
            return [self.found.snapshot.numbering.records, self.found.snapshot.numbering.ids]
        if saved.end_id - saved.first_id == saved.rows:  # its ids had no gap
            return [RowMap(np.array([0, saved.rows]), np.array([saved.first_id]))]
        if stamp is not None and stamp.last_removal <= saved.version < self._now.version:
            return None  # nothing has been taken out since, so the rows have their numbers still
        raise NotFoundError(self.expiry)


class CatalogChange:
    """The changes of the datasets that one call of `rf.open` reads."""

    def __init__(self, opened: OpenCatalog, marks: Sequence[Mark]) -> None:
        self._opened, self._identity = opened, marks[0].catalog or marks[0].content
        self._lengths = [mark.rows for mark in marks]
        self.changes = list(map(Change, marks, opened.catalog.snapshots))

    def earlier_leaf(self, present: Node) -> Node:
        """Return what one of the plan's leaves was when the state was saved, with the fields' present names."""
        if all(change.is_none for change in self.changes):
            return present
        for change in self.changes:
            if change.found is None:
                return Expired(present, self._lengths, self._identity, change.expiry)
        return earlier_leaf(present, self._earlier)

    def survivors(self) -> Survivors:
        """Return the selector from the saved stored rows to the present ones."""
        return Survivors(self._opened.catalog, self._lengths, [change.maps_to_ids() for change in self.changes])

    @functools.cached_property
    def _earlier(self) -> OpenCatalog:
        snapshots = [lineage.renamed(one.found.snapshot, one.new_names) for one in self.changes if one.found]
        check_same_schema(snapshots)
        catalog = Catalog(snapshots)
        catalog.identity = self._identity  # which new names would alter
        return OpenCatalog(catalog, self._opened.shards.mmap)


def changes_since(marks: Sequence[Mark], plan: Node) -> list[CatalogChange]:
    """Return the change of each of a plan's catalogs, or raise if the marks are of another number of datasets."""
    if len(marks) != (count := len(plan.properties.snapshots)):
        raise ArgumentError(f"the state is from other data: from {len(marks)} dataset(s), and this loader has {count}")
    change_of, remaining = functools.cache(CatalogChange), iter(marks)  # members of a list may share a catalog
    return [change_of(one, tuple(next(remaining) for _ in one.catalog.snapshots)) for one in plan.properties.catalogs]


def refusal(catalogs: Sequence[CatalogChange], why_not_continue: str | None = None) -> ArgumentError:
    """Return the error for a state from other data, with what the user can do about it.

    It offers to continue, unless a change rules that out or `why_not_continue` gives another reason.
    """
    changed = [change for one in dict.fromkeys(catalogs) for change in one.changes if not change.is_none]
    if not changed:
        return ArgumentError(
            "the state is from other data: the content is the same, but a view picks other rows; its conditions, "
            "slices, splits, shuffles, windows and packing must be as they were"
        )
    causes = []
    for change in changed:
        cause = change.obstacle or (
            f"it was saved at version {change.saved.version} of {change.present}, and this loader reads version "
            f"{change.present.version}"
        )
        if change.version_to_open is not None:
            cause += f"; rf.open({str(change.present)!r}, version={change.version_to_open}) gives the data as it was"
        elif not change.obstacle:
            cause += f"; version {change.saved.version} is no longer kept"
        causes.append(cause)
    if not any(change.obstacle for change in changed):
        causes.append(why_not_continue or 'load_state_dict(state, changed="continue") goes on with the changed data')
    return ArgumentError(f"the state is from other data: {'; '.join(causes)}")
