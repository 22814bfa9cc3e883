"""`Loader.describe`, and the loader that such a description makes again, proved against the state that it holds.

Users keep descriptions in checkpoints, so their form must stay readable. docs/tracing.md says what one holds.
"""

from collections.abc import Callable, Iterator, Sequence

from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.description import Description, NotDescribableError, describe_view, make_view
from recordfmt.errors import ArgumentError, Error, NotFoundError, UnsupportedError
from recordfmt.loader import state
from recordfmt.loader.changes import Change
from recordfmt.loader.lineage import Mark
from recordfmt.loader.loader import Loader
from recordfmt.loader.progress import Progress
from recordfmt.loader.reader import EpochReader
from recordfmt.loader.state import LoaderState
from recordfmt.loader.step_finder import present_schedule
from recordfmt.samplers import Sampler
from recordfmt.samplers.description import describe_sampler, make_sampler
from recordfmt.storage import Location
from recordfmt.table.opening import open_snapshot
from recordfmt.table.snapshot import Snapshot

RUN_FILE = "recordfmt_run.json"  # where `recordfmt explain` looks in a checkpoint's folder
RUN_KEY = "recordfmt_run"  # whose value is the version of this layout
RUN_VERSION = 1
_OPTIONS = ("seed", "num_samples", "batch_size", "num_shards", "remainder", "drop_last")


def describe_run(reader: EpochReader, sampler: Sampler, progress: Progress, saved: LoaderState) -> Description:
    """Return the result of `Loader.describe`. It must not end a run, so what it cannot describe it only names."""
    schedule = present_schedule(reader, progress)
    orders, sharing, timeline = reader.orders, schedule.sharing, progress.timeline.entered(schedule)
    run: Description = {RUN_KEY: RUN_VERSION}
    try:
        run |= {"data": describe_view(plan_of(orders.dataset)), "sampler": describe_sampler(sampler)}
    except NotDescribableError as error:
        run["not_described"] = str(error)
    return run | {
        "seed": orders.seed,
        "num_samples": orders.num_samples,
        "batch_size": sharing.batch_size,
        "num_shards": sharing.num_shards,
        "remainder": sharing.remainder,
        "drop_last": sharing.drop_last,
        "accumulate": timeline.phases[-1].setup.accumulate or None,
        "first": timeline.first,
        "state": saved,
    }


def make_loader(run: Description, paths: Sequence[str], locate: Callable[[str], Location]) -> Loader:
    """Return rank 0's loader of a run, at the run's state. Loading that proves that data and order are the run's.

    Args:
        run: What `describe_run` gave. Its "state" may be None, and then nothing is proved.
        paths: Where the datasets are now, in the order of the description. With none, they have not moved.
        locate: Gives a path or a URL as it must be opened.
    """
    if run.get(RUN_KEY) != RUN_VERSION:
        raise UnsupportedError(f"the run's description has version {run.get(RUN_KEY)!r}; upgrade recordfmt")
    if "not_described" in run:
        raise ArgumentError(
            f"the run cannot be made again of its description, as it had {run['not_described']}; in Python, make the "
            'loader as the run did, and call load_state_dict(run["state"]) and explain(step)'
        )
    try:
        marks = [] if run["state"] is None else state.parse(run["state"]).marks
        snapshots = iter(_snapshots(list(_opened(run["data"])), paths, marks, locate))
        dataset = make_view(run["data"], snapshots)
        options = {name: run[name] for name in _OPTIONS}
        loader = Loader(dataset, sampler=make_sampler(run["sampler"]), shard_id=0, **options)
        if run["accumulate"] is not None:
            loader.count_steps(run["accumulate"], run["first"])
    except Error:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise ArgumentError(
            f"the run's description is not what Loader.describe() gave, or is from a newer release: {error!r}"
        ) from error
    if run["state"] is not None:
        loader.load_state_dict(run["state"])
    return loader


def recorded_in(saved: Description) -> Description:
    """Return the settings of a description that a state alone tells."""
    cursor, identity, *_ = state.parse(saved)
    timeline = state.timeline_of(saved, cursor)
    recorded: Description = {"seed": identity.seed} | ({"num_shards": cursor.num_shards} if cursor.num_shards else {})
    if timeline.phases:
        setup = timeline.phases[-1].setup
        recorded |= {name: value for name, value in setup._asdict().items() if name in _OPTIONS}
        recorded |= {"accumulate": setup.accumulate or None, "first": timeline.first}
    return recorded


def _opened(described: Description) -> Iterator[Description]:
    """Yield the path and the version of each of a view's datasets."""
    yield from described.get("open", ())
    for member in described.get("list", ()):
        yield from _opened(member)


def _snapshots(
    opened: list[Description], paths: Sequence[str], marks: Sequence[Mark], locate: Callable[[str], Location]
) -> list[Snapshot]:
    """Return the version of each dataset that the run read. A state's marks find it even after appends."""
    listed = ", ".join(one["path"] for one in opened)
    if len(paths) not in (0, len(opened)):
        raise ArgumentError(f"give no path, or one for each of the run's datasets, in this order: {listed}")
    if len(marks) not in (0, len(opened)):
        raise ArgumentError(f"the state is from {len(marks)} dataset(s), and not from {len(opened)}")
    locations = list(map(locate, paths or [one["path"] for one in opened]))
    if not marks:
        return [open_snapshot(location, one["version"]) for location, one in zip(locations, opened, strict=True)]
    try:
        changes = [Change(mark, open_snapshot(location)) for mark, location in zip(marks, locations, strict=True)]
    except NotFoundError as error:
        raise NotFoundError(f"{error}; after the checkpoint, give the path that each dataset has now") from error
    if len(paths) > 1 and (obstacle := next((one.obstacle for one in changes if one.found is None), None)):
        raise NotFoundError(f"{obstacle}; the paths must be in the order of the run's datasets: {listed}")
    return list(map(_marked_version, changes))


def _marked_version(change: Change) -> Snapshot:
    if change.found is None:
        expiry = f"the run read version {change.saved.version} of {change.present}, which was expired or purged"
        raise NotFoundError(change.obstacle or f"{expiry}; rf.tag keeps the version that a run reads")
    return change.found.snapshot
