"""The sampler with which a state goes on. A mix goes on from its saved state, also with new weights or data."""

from dataclasses import replace

from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.plan.concat import Concat
from recordfmt.errors import ArgumentError
from recordfmt.loader.reader import EpochOrders
from recordfmt.loader.schedule import Cursor
from recordfmt.loader.state import OTHER_ORDER, Identity, Saved, data_hash, with_corrected_order
from recordfmt.loader.timeline import Timeline, data_label
from recordfmt.samplers import Mix, Sampler
from recordfmt.samplers.base import as_in_release_1, first_in_chain, with_first_in_chain
from recordfmt.samplers.mix import BoundMix
from recordfmt.samplers.mixing.state import MixState

_NO_MIX_STATE = (
    "it does not say where each dataset of its mix is, as it has no Mix, is from release 1, or has lost its key "
    "'lineage' in torch.distributed.checkpoint; to change the weights, load it with the old ones, and save it again, "
    'or let that load it into an rf.torch.DataLoader that is made with changed="continue"'
)


def mix_state_of(orders: EpochOrders) -> MixState | None:
    """Return the state of the sampler's mix, or None if it has none."""
    mix = _bound_mix(orders)
    return None if mix is None else mix.state


def with_added_datasets(orders: EpochOrders, own: Identity, saved: Saved, timeline: Timeline) -> tuple[Saved, Timeline]:
    """Return a state as if its run had had the datasets at the end of the loader's list all along, with the weight 0.

    That run has delivered the same rows, so all that remains is a change of weights. A state whose mix has as many
    datasets as the loader's is returned as it is.

    Args:
        orders: The loader's, with its sampler as it was given.
        own: The loader's identity.
        saved: The state.
        timeline: The state's.
    """
    earlier, present = saved.mix_state, mix_state_of(orders)
    if earlier is None or present is None or len(earlier.sizes) == len(present.sizes) or saved.cursor == Cursor(0):
        return saved, timeline
    plan, count = plan_of(orders.dataset), len(earlier.sizes)
    is_longer_list = isinstance(plan, Concat) and count < len(present.sizes) and saved.beginning is None
    if not is_longer_list or data_hash(Concat(plan.children[:count]), {}) != saved.identity.data:
        raise ArgumentError(
            f"the state is from other data: from a mix of {count} dataset(s), and this one has {len(present.sizes)}; "
            "to stop a dataset, give it the weight 0; to add one, put it at the end of the list that the loader is "
            "given, at a resume that changes no other data and is not within an epoch that began on earlier data"
        )
    old_label, new_label = data_label(saved.identity.data), data_label(own.data)
    phases = tuple(
        phase._replace(setup=phase.setup._replace(data=new_label)) if phase.setup.data == old_label else phase
        for phase in timeline.phases
    )
    saved = saved._replace(identity=saved.identity._replace(data=own.data), mix_state=earlier.with_sources_of(present))
    return saved, replace(timeline, phases=phases)


def sampler_to_resume(orders: EpochOrders, own: Identity, saved: Saved, saved_hash: str, may_continue: bool) -> Sampler:
    """Return the sampler with which a state goes on over the same data, or raise if it is from another order.

    Args:
        orders: The loader's, with its sampler as it was given, over the data on which the state's epoch began.
        own: The identity of those orders.
        saved: The state.
        saved_hash: The `sampler` of the state's identity on that data.
        may_continue: Whether the user has allowed a change.
    """
    mix, earlier, cursor = _bound_mix(orders), saved.mix_state, saved.cursor
    if saved_hash in (own.sampler, with_corrected_order(own).sampler):
        if mix is not None and earlier is not None and earlier.stages:
            if earlier.sizes != mix.state.sizes:
                raise ArgumentError(OTHER_ORDER)
            return with_first_in_chain(orders.sampler, mix.with_state(earlier))
        if cursor.epoch > 0 and saved_hash == own.sampler:
            return as_in_release_1(orders.sampler, orders.dataset, orders.seed) or orders.sampler
        return orders.sampler
    if mix is None:
        raise ArgumentError(OTHER_ORDER)
    is_unused = cursor == Cursor(0)
    if not is_unused and (reason := _why_not_continue(mix.state, earlier, cursor)):
        raise ArgumentError(f"{OTHER_ORDER}; {reason}")
    if not may_continue:
        raise ArgumentError(
            f'{OTHER_ORDER}; if you have changed the mix, load_state_dict(state, changed="continue") '
            "lets each dataset go on from its own place"
        )
    if is_unused or earlier is None:
        return orders.sampler
    return with_first_in_chain(
        orders.sampler, mix.with_state(mix.with_new_weights(earlier, cursor.epoch, cursor.position))
    )


def sampler_on_other_data(orders: EpochOrders, saved: Saved, cursor: Cursor) -> Sampler:
    """Return the sampler for the epochs on the present data, after a state of other data that goes on at `cursor`."""
    mix, continued = _bound_mix(orders), cursor.continued
    earlier, epoch = (saved.mix_state, cursor.epoch) if continued is None else (continued.mix_state, cursor.epoch + 1)
    if mix is None or earlier is None:
        return orders.sampler
    return with_first_in_chain(orders.sampler, mix.with_state(mix.on_changed_data(earlier, epoch)))


def _why_not_continue(own: MixState, saved: MixState | None, cursor: Cursor) -> str | None:
    """Return why a run cannot go on from its places with this mix, or None if it can."""
    if saved is None:
        return _NO_MIX_STATE
    if (saved.order_hashes, saved.then) != (own.order_hashes, own.then):
        return (
            "a mix can go on with other weights, but `within`, and any sampler that follows it, must stay as they were"
        )
    if saved.epoch_rows != own.epoch_rows:
        return (
            f"a mix can go on with other weights, but its epochs must keep their {saved.epoch_rows:,} rows; pass "
            f"num_samples={saved.epoch_rows}, and to train for longer run more epochs, in which the datasets go on"
        )
    if cursor.position and saved.identity:
        return "the next sampler of a chain reorders the whole epoch, so its mix can change only between epochs"
    return None


def _bound_mix(orders: EpochOrders) -> BoundMix | None:
    first = first_in_chain(orders.sampler)
    if not isinstance(first, Mix):
        return None
    return BoundMix(first, orders.dataset, orders.seed, then=repr(orders.sampler).removeprefix(repr(first)))
