"""What a user's view means to an edit: a dataset, one of its versions, and some rows."""

import functools
import reprlib

import numpy as np

from recordfmt.dataset.dataset import Dataset, catalog_of, plan_of
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.opening import dataset_of
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import Pick
from recordfmt.dataset.selectors import HeldRows
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.format.manifest import Manifest
from recordfmt.kernel.contract import Integers
from recordfmt.table.snapshot import Snapshot


class Target:
    """The view that was passed to an edit.

    Args:
        view: The user's argument.
        operation: The name of the function, for messages.

    Attributes:
        opened: The stored data behind the view.
        snapshot: The version that the view reads.
    """

    def __init__(self, view: object, operation: str) -> None:
        if not isinstance(view, Dataset):
            raise ArgumentTypeError(f"{operation} takes a dataset or a view, as from rf.open, not {reprlib.repr(view)}")
        self.view, self.operation = view, operation
        self.opened: OpenCatalog = catalog_of(view)
        self.snapshot, *others = self.opened.catalog.snapshots
        if others:
            raise ArgumentError(
                f"{operation} works on one dataset, but this view reads {1 + len(others)}; open each alone"
            )
        if self.snapshot.is_lone:
            raise ArgumentError(f"{self.snapshot} is a lone shard, with no versions; rf.merge makes a dataset of it")
        if (properties := plan_of(view).properties).windows or properties.packs:
            kind = "packs" if properties.packs else "windows"
            raise ArgumentError(f"{operation} works on rows, and not on {kind}; pass the view that they were made of")

    @functools.cached_property
    def rows(self) -> Integers:
        """The row that each of the view's rows is in its version."""
        return plan_of(self.view).stored_rows(np.arange(len(self.view)))

    @functools.cached_property
    def row_ids(self) -> Integers:
        """The id of each of the view's rows."""
        return self.snapshot.numbering.row_ids(self.rows)

    def condition_fields(self) -> list[str]:
        """Return the stored fields by which `where` has chosen the view's rows."""
        selectors = (one for node in self._nodes() if isinstance(node, Pick) for one in node.selectors)
        names = {name for one in selectors if isinstance(one, HeldRows) for name in one.condition_fields}
        return [name for name in self.snapshot.manifest.schema.positions if name in names]

    def check_distinct(self) -> None:
        """Raise ArgumentError if the view has a row twice, which could then be given two values."""
        rows = self.rows
        if (np.diff(rows) > 0).all():
            return
        rising = np.sort(rows)
        if len(repeated := rising[1:][np.diff(rising) == 0]):
            first, second = np.flatnonzero(rows == repeated[0])[:2]
            raise ArgumentError(
                f"rows {first} and {second} of the view are both row {repeated[0]} of {self.snapshot}, so "
                f"{self.operation} would have two values for it; pick each row once"
            )

    def check_whole(self) -> None:
        """Raise ArgumentError if the view leaves rows out, as the user may then expect those to stay as they are."""
        total = self.opened.catalog.rows
        if not plan_of(self.view).properties.is_whole and len(np.unique(self.rows)) < total:
            raise ArgumentError(
                f"{self.operation} changes the whole dataset, but this view has only some of its {total:,} rows; pass "
                "the dataset itself"
            )

    def reopened(self, manifest: Manifest) -> Dataset:
        """Return the whole dataset at another version, to be read in the way that the view's is."""
        earlier, by_id = self.snapshot.manifest, dict(zip(manifest.field_ids, manifest.schema.positions, strict=True))
        pairs = zip(earlier.field_ids, earlier.schema.positions, strict=True)
        new_names = {name: by_id[field_id] for field_id, name in pairs if field_id in by_id}
        forms = self.opened.forms.for_schema(manifest.schema, new_names) if self.opened.forms else "rgb"
        return dataset_of([Snapshot(self.snapshot.folder, manifest)], forms, self.opened.shards.mmap)

    def _nodes(self) -> list[Node]:
        """Return the view's plan, from its top down to the scan."""
        nodes = [plan_of(self.view)]
        while nodes[-1].children:
            nodes.append(nodes[-1].children[0])
        return [step for node in nodes for step in reversed(node.steps)]
