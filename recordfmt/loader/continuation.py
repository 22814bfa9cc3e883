"""Finishing an epoch in its saved order, after the data has changed: `load_state_dict(state, changed="continue")`.

The order is the sampler's over the user's view as it was, so that view is made again of the saved versions. The saved
hashes then prove that view and order are the same. The rows are read from the present versions, by their ids.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.plan import replay
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.rows import chunks
from recordfmt.dataset.split import has_split
from recordfmt.errors import ArgumentError, NotFoundError, RowError, SchemaError
from recordfmt.kernel.contract import Integers
from recordfmt.loader import mix_resume, state
from recordfmt.loader.changes import START_ANEW, CatalogChange, changes_since, refusal
from recordfmt.loader.empty_steps import Stretch, find_empty_steps
from recordfmt.loader.reader import EpochOrders
from recordfmt.loader.schedule import Cursor
from recordfmt.loader.state import Beginning, Identity, Saved
from recordfmt.runtime.caller import warn_caller
from recordfmt.samplers.mixing.state import MixState
from recordfmt.samplers.orders import Batches, Rows


class ContinuedEpoch:
    """An epoch that began on earlier versions of the data. A `Cursor` within that epoch refers to it.

    Attributes:
        epoch: Its number.
        orders: The loader's, over the data as it was.
        beginning: What a state must keep of those versions.
        plan: The rows that the order numbers, with their present values.
    """

    def __init__(self, epoch: int, orders: EpochOrders, plan: Node, beginning: Beginning) -> None:
        self.epoch, self.orders, self.plan, self.beginning = epoch, orders, plan, beginning
        self._empty_steps: dict[Stretch, Integers] = {}

    def __reduce__(self) -> tuple[type["ContinuedEpoch"], tuple[int, EpochOrders, Node, Beginning]]:
        return ContinuedEpoch, (self.epoch, self.orders, self.plan, self.beginning)

    @functools.cached_property
    def order(self) -> Rows | Batches:
        """The whole epoch, with the rows that have been deleted since."""
        return self.orders.compute(self.epoch)

    @functools.cached_property
    def mix_state(self) -> MixState | None:
        """The state of the sampler's mix in this epoch, if it has one."""
        return mix_resume.mix_state_of(self.orders)

    def are_present(self, rows: Integers) -> NDArray[np.bool_]:
        """Return whether each of the order's rows can still be read."""
        return replay.are_present(self.plan, rows)

    def empty_steps(self, stretch: Stretch) -> Integers:
        """Return the numbers of the steps in which no rank has a row that can still be read, in rising order."""
        if stretch not in self._empty_steps:
            self._empty_steps[stretch] = find_empty_steps(stretch, len(self.order), self.have_present_rows)
        return self._empty_steps[stretch]

    def have_present_rows(self, units: Integers) -> NDArray[np.bool_]:
        """Return whether each of the order's units has a row that can still be read."""
        if isinstance(self.order, Rows):
            return self.are_present(self.order.many(units))
        return np.array([self.are_present(rows).any() for rows in self.order.many(units)])

    @functools.cached_property
    def first_present_row(self) -> int:
        """The epoch's first row that can still be read. There is one if any step is delivered."""
        order = self.order
        pieces = map(order.many, chunks(len(order))) if isinstance(order, Rows) else map(order.batch, range(len(order)))
        return next(int(row) for rows in pieces for row in rows[self.are_present(rows)])


def cursor_after_change(saved: Saved, identity: Identity, orders: EpochOrders, may_continue: bool) -> Cursor:
    """Return where a state goes on that is from other data or from a continued epoch, or raise if it cannot.

    Args:
        saved: The state.
        identity: The loader's.
        orders: The loader's, over the present data.
        may_continue: Whether the user has allowed that the data differs from the state's.
    """
    plan, is_same_data = plan_of(orders.dataset), saved.identity.data == identity.data
    if not saved.marks and may_continue and saved.cursor == Cursor(0):  # nothing was delivered, so no order is lost
        state.check_seed(saved.identity, identity)
        return saved.cursor
    if not saved.marks:
        raise ArgumentError(
            "the state is from other data: the dataset's content, or a view that picks its rows, differs; it names no "
            "version, as it is from release 1 or an unused loader, so load it on the data as it was and save it again"
        )
    catalogs = changes_since(saved.marks, plan)
    changes = [change for one in catalogs for change in one.changes]
    if not is_same_data and (all(one.is_none for one in changes) or any(one.obstacle for one in changes)):
        raise refusal(catalogs)
    if not is_same_data and not may_continue:
        raise refusal(catalogs, _lost_order(saved, catalogs, orders))
    state.check_seed(saved.identity, identity)
    cursor = saved.cursor
    if cursor.position:  # or else no epoch is under way
        cursor = cursor._replace(continued=_continued(saved, *_beginning(saved, catalogs, plan), orders, may_continue))
    if has_split(plan) and any(change.has_other_rows for change in changes):
        warn_caller(
            "rows were deleted or appended, so split now shares them out differently, and later epochs may train on "
            "rows that were held out; store each row's part in a field, and pick it with where"
        )
    return cursor


def _beginning(
    saved: Saved, catalogs: Sequence[CatalogChange], plan: Node
) -> tuple[Beginning, Sequence[CatalogChange]]:
    """Return the data on which a state's epoch began and the changes since then, given those since the state."""
    if saved.beginning is None:
        return Beginning(saved.identity.data, saved.identity.sampler, saved.marks), catalogs
    return saved.beginning, changes_since(saved.beginning.marks, plan)


def _lost_order(saved: Saved, catalogs: Sequence[CatalogChange], orders: EpochOrders) -> str | None:
    """Return why an epoch whose version is gone cannot be continued, or None if it can or the version is there.

    Trying is cheap then: the first look at that version's values fails, and its lengths are in the state.
    """
    if not saved.cursor.position:
        return None
    beginning, since_then = _beginning(saved, catalogs, plan_of(orders.dataset))
    if all(change.found for one in since_then for change in one.changes):
        return None
    try:
        state.check_seed(saved.identity, saved.identity._replace(seed=orders.seed))
        _continued(saved, beginning, since_then, orders, may_continue=True)
    except (NotFoundError, ArgumentError) as error:
        return str(error)
    return None


def _continued(
    saved: Saved, beginning: Beginning, catalogs: Sequence[CatalogChange], orders: EpochOrders, may_continue: bool
) -> ContinuedEpoch:
    changes = [change for one in catalogs for change in one.changes]
    if any(change.obstacle for change in changes):
        raise refusal(catalogs)
    survivors = [one.survivors() for one in catalogs]
    earlier_names = {new: old for change in changes for old, new in change.new_names.items()}
    plan = plan_of(orders.dataset)
    leaves = replay.leaves(plan)
    try:
        earlier = replay.replayed(plan, map(CatalogChange.earlier_leaf, catalogs, leaves))
    except (ArgumentError, SchemaError, RowError) as error:
        raise _cannot_continue(f"this view cannot be made of the data as it was ({error})", catalogs) from error
    if state.data_hash(earlier, earlier_names) != beginning.data:
        raise _cannot_continue(
            "made of the data as it was, this view has other rows than the state's; a condition, a slice's bounds and "
            "the numbers given to subset must be the same as then",
            catalogs,
        )
    orders = replace(orders, dataset=Dataset(earlier))
    try:
        found = state.identify(orders.dataset, orders.sampler, orders.seed, orders.compute(0), earlier_names)
    except (ArgumentError, SchemaError, RowError) as error:
        raise _cannot_continue(f"this sampler cannot order the data as it was ({error})", catalogs) from error
    try:
        sampler = mix_resume.sampler_to_resume(orders, found, saved, beginning.sampler, may_continue)
    except ArgumentError as error:
        raise _cannot_continue(str(error), catalogs) from None
    orders = replace(orders, sampler=sampler)
    if beginning.sampler != state.with_corrected_order(found).sampler:
        beginning = beginning._replace(sampler=found.sampler)  # which differs if a mix has new weights
    present = replay.with_present_values(earlier, zip(leaves, survivors, strict=True))
    return ContinuedEpoch(saved.cursor.epoch, orders, present, beginning)


def _cannot_continue(cause: str, catalogs: Sequence[CatalogChange]) -> ArgumentError:
    openings = dict.fromkeys(
        f"; the epoch began on rf.open({str(change.present)!r}, version={change.version_to_open})"
        for one in catalogs
        for change in one.changes
        if not change.is_none and change.version_to_open is not None
    )
    return ArgumentError(f"cannot continue the epoch: {cause}{''.join(openings)}; {START_ANEW}")
