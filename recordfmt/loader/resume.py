"""Where a saved state goes on in a loader, whose data or mix may have changed since."""

from collections.abc import Mapping
from typing import NamedTuple

from recordfmt.loader import mix_resume, state
from recordfmt.loader.reader import EpochOrders
from recordfmt.loader.schedule import Cursor
from recordfmt.loader.timeline import Timeline
from recordfmt.samplers import Sampler


class ResumePoint(NamedTuple):
    """All that a loader takes from a state.

    Attributes:
        cursor: Where the next loop starts.
        sampler: The loader's sampler, with the saved state of its mix if it has one.
        timeline: The run up to the cursor.
        has_other_data: Whether the state was saved on other data than the loader's.
    """

    cursor: Cursor
    sampler: Sampler
    timeline: Timeline
    has_other_data: bool


def resume_point(
    state_dict: Mapping[str, object], orders: EpochOrders, own: state.Identity, may_continue: bool
) -> ResumePoint:
    """Return where a state goes on, or raise if it is not for this loader.

    Args:
        state_dict: What `Loader.state_dict` returned.
        orders: The loader's orders, with its sampler as it was given.
        own: The loader's identity.
        may_continue: Whether the user has allowed a change of the data or of a mix.
    """
    saved = state.parse(state_dict)
    timeline = state.timeline_of(state_dict, saved.cursor)
    saved, timeline = mix_resume.with_added_datasets(orders, own, saved, timeline)
    has_other_data = saved.identity.data != own.data
    if not has_other_data and saved.beginning is None:
        state.check_seed(saved.identity, own)
        cursor = saved.cursor
        sampler = mix_resume.sampler_to_resume(orders, own, saved, saved.identity.sampler, may_continue)
    else:
        from recordfmt.loader.continuation import cursor_after_change

        cursor = cursor_after_change(saved, own, orders, may_continue)
        sampler = mix_resume.sampler_on_other_data(orders, saved, cursor)
    return ResumePoint(cursor, sampler, timeline, has_other_data)
