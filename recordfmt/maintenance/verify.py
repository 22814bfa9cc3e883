"""rf.verify."""

from collections.abc import Iterator
from dataclasses import dataclass

from recordfmt.errors import NotFoundError, StorageError, UnsupportedError
from recordfmt.format.manifest import ShardEntry
from recordfmt.maintenance import Progress, Tally
from recordfmt.maintenance.examine import Damaged, Examination
from recordfmt.maintenance.survey import Problem, Survey, survey
from recordfmt.storage import Location, RemoteFolder, StorageOptions, folder_at
from recordfmt.table.files import has_unpublished_rows
from recordfmt.table.snapshot import Fragment, Snapshot


@dataclass(frozen=True)
class Report:
    """`rows` counts the intact ones. Each problem has a `file`, `message`, `row`, `rows` and `field`."""

    rows: int
    shards: int
    bytes: int
    problems: list[Problem]
    unfinished_job: bool  # whose rows are not published; they are checked only if it is the first

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(path: Location, *, progress: Progress | None = None, storage_options: StorageOptions = None) -> Report:
    """Check every byte of a dataset's shards, indexes and manifest, or of a lone shard, and change nothing.

    Damage is reported, not raised. `progress` is called with the bytes done and the bytes in all.
    """
    found = survey(folder_at(path, storage_options))
    sizes = [entry.bytes + entry.index_bytes if entry else found.size_of(name) for name, entry in found.shards]
    tally, problems = Tally(progress, sum(sizes)), found.problems + found.missing
    intact, first_row = 0, 0
    for (name, entry), size in zip(found.shards, sizes, strict=True):
        file = found.folder.describe(name)
        for finding in _check_shard(found, name, entry, tally):
            if isinstance(finding, int):
                intact += finding
            elif isinstance(finding, str):
                problems.append(Problem(file, finding))
            else:
                problems.append(Problem.of_rows(file, finding, first_row if entry or len(sizes) == 1 else None))
        if entry is not None:
            problems += _check_index(found, entry)
            first_row += entry.rows
        tally.finish(size)
    is_unfinished = bool(found.manifest) and has_unpublished_rows(found.folder)
    return Report(intact, len(sizes), sum(sizes), problems, is_unfinished)


def _check_shard(found: Survey, name: str, entry: ShardEntry | None, tally: Tally) -> Iterator[int | str | Damaged]:
    """Counts of intact rows, problems of the file, and damaged rows."""

    def all_lost(problem: str) -> str | Damaged:
        return Damaged(0, entry.rows, None, problem) if entry and entry.rows else problem

    try:
        with found.folder.open_whole(name) as file:
            shard = Examination(file)
            stated, header = shard.stated, shard.header
            if entry and stated and (stated.id, stated.rows) != (entry.id, entry.rows):
                yield all_lost("it is another shard than the manifest lists under this name")
                return
            if header and found.manifest and header.schema != found.manifest.schema:
                yield all_lost(str(header.schema.difference(found.manifest.schema, "the shard", "the manifest")))
                return
            if entry and entry.bytes != file.size:
                yield f"it has {file.size:,} bytes where the manifest says {entry.bytes:,}"
            if header is None:
                yield all_lost("neither copy of its header is intact")
            else:
                for finding in shard.records(header, entry.rows if entry else stated.rows if stated else None):
                    if isinstance(finding, Damaged):
                        yield finding
                    else:
                        yield len(finding.bounds) - 1
                        tally.within(finding.reached)
            shard.check_footer()
            yield from shard.problems
    except NotFoundError:
        yield all_lost("the shard is missing")
    except (StorageError, UnsupportedError) as error:
        _raise_failed_request(found, error)
        yield all_lost(str(error))


def _raise_failed_request(found: Survey, error: Exception) -> None:
    """It says nothing of the stored bytes, and reported as damage it could get a sound dataset thrown away."""
    if isinstance(found.folder, RemoteFolder) and isinstance(error, StorageError):
        raise error


def _check_index(found: Survey, entry: ShardEntry) -> list[Problem]:
    assert found.manifest is not None
    if found.manifest.digest is None:
        return []  # an unfinished job's, which resuming mends
    try:
        problem = Fragment(Snapshot(found.folder, found.manifest), entry, 0).index_problem()
    except StorageError as error:
        _raise_failed_request(found, error)
        problem = str(error)
    path = found.folder.describe(entry.index_path)
    return [Problem(path, f"{problem}; `recordfmt reindex` rebuilds it")] if problem else []
