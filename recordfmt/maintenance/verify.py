"""`rf.verify`, which checks every byte of a dataset and changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

from recordfmt.errors import NotFoundError, StorageError, UnsupportedError
from recordfmt.maintenance.examine import IntactRecords, ShardExaminer
from recordfmt.maintenance.inventory import ExpectedShard, Inventory, take_inventory
from recordfmt.maintenance.problems import DamagedRows, Problem
from recordfmt.maintenance.progress import Progress, ProgressCounter
from recordfmt.storage import AnyFolder, Location, RemoteFolder, StorageOptions, folder_at
from recordfmt.table.files import has_unpublished_rows
from recordfmt.table.snapshot import Fragment

_Finding = IntactRecords | DamagedRows | str  # text is a problem of the file as a whole


@dataclass(frozen=True)
class Report:
    """What `rf.verify` found. It is true if nothing is wrong.

    Attributes:
        rows: The number of intact rows.
        shards: The number of shards that were checked.
        bytes: The size of those shards and their indexes.
        problems: All that is wrong. Each has a `file`, a `message`, and where they apply a `row`, `rows` and `field`.
        unfinished_job: Whether a job has rows here that are not published. They are checked only if there is no
            published dataset.
    """

    rows: int
    shards: int
    bytes: int
    problems: list[Problem]
    unfinished_job: bool

    @property
    def ok(self) -> bool:
        """Whether nothing is wrong."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(path: Location, *, progress: Progress | None = None, storage_options: StorageOptions = None) -> Report:
    """Check every byte of a dataset's shards, indexes and manifest, and change nothing.

    Args:
        path: The folder or URL of a dataset, or the path of a lone shard.
        progress: A function to call from time to time with the bytes done and the bytes in all.
        storage_options: Credentials and settings of the store, if `path` is a URL.

    Returns:
        A report that lists any damage. Damage is never raised.

    Raises:
        NotFoundError: There is no dataset at `path`.
        StorageError: A request to the store failed, which says nothing about the stored bytes.
    """
    inventory = take_inventory(folder_at(path, storage_options))
    sizes = [_size_to_check(inventory, shard) for shard in inventory.shards]
    counter = ProgressCounter(progress, sum(sizes))
    intact_rows, problems = 0, inventory.manifest_problems + inventory.missing_shards
    for shard, size in zip(inventory.shards, sizes, strict=True):
        file = inventory.folder.describe(shard.name)
        for finding in _check_shard(inventory.folder, shard):
            if isinstance(finding, IntactRecords):
                intact_rows += len(finding.bounds) - 1
                counter.reach(finding.file_offset)
            elif isinstance(finding, DamagedRows):
                problems.append(finding.as_problem(file, _first_row(inventory, shard)))
            else:
                problems.append(Problem(file, finding))
        if shard.fragment is not None:
            problems += _check_index(shard.fragment)
        counter.finish_file(size)
    is_unfinished = inventory.snapshot is not None and has_unpublished_rows(inventory.folder)
    return Report(intact_rows, len(sizes), sum(sizes), problems, is_unfinished)


def _size_to_check(inventory: Inventory, shard: ExpectedShard) -> int:
    if shard.fragment is None:
        return inventory.size_of(shard.name)
    return shard.fragment.entry.bytes + shard.fragment.entry.index_bytes


def _first_row(inventory: Inventory, shard: ExpectedShard) -> int | None:
    """Return the number that a shard's first row has in the dataset, if that is known."""
    if shard.fragment is not None:
        return shard.fragment.first_row
    return 0 if len(inventory.shards) == 1 else None


def _check_shard(folder: AnyFolder, shard: ExpectedShard) -> Iterator[_Finding]:
    """Yield the intact and the damaged rows of a shard, and the problems of its file."""
    fragment = shard.fragment
    entry = fragment.entry if fragment else None

    def all_lost(reason: str) -> _Finding:
        return DamagedRows(0, entry.rows, None, reason) if entry and entry.rows else reason

    try:
        with folder.open_whole(shard.name) as file:
            examiner = ShardExaminer(file)
            if fragment and (mismatch := fragment.mismatch(examiner.header, examiner.stated_trailer)):
                yield all_lost(mismatch)
                return
            if entry and entry.bytes != file.size:
                yield f"it has {file.size:,} bytes where the manifest says {entry.bytes:,}"
            if examiner.header is None:
                yield all_lost("neither copy of its header is intact")
            else:
                yield from examiner.records(examiner.header, entry.rows if entry else examiner.stated_rows)
            examiner.check_file()
            yield from examiner.problems
    except NotFoundError:
        yield all_lost("the shard is missing")
    except (StorageError, UnsupportedError) as error:
        _raise_if_request_failed(folder, error)
        yield all_lost(str(error))


def _check_index(fragment: Fragment) -> list[Problem]:
    """Return the problem of a fragment's index, if it has one."""
    if not fragment.snapshot.is_published:
        return []  # resuming the job mends it
    try:
        problem = fragment.index_problem()
    except StorageError as error:
        _raise_if_request_failed(fragment.folder, error)
        problem = str(error)
    path = fragment.folder.describe(fragment.entry.index_path)
    return [Problem(path, f"{problem}; `recordfmt reindex` rebuilds it")] if problem else []


def _raise_if_request_failed(folder: AnyFolder, error: Exception) -> None:
    """Raise a store's failure again. Reported as damage, it could get a sound dataset thrown away."""
    if isinstance(folder, RemoteFolder) and isinstance(error, StorageError):
        raise error
