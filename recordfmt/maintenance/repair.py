"""Saving the intact records of a damaged dataset into a new one."""

import collections
import contextlib
import dataclasses
import functools
from dataclasses import dataclass, field

from recordfmt.errors import ArgumentError, CorruptError, ExistsError, NotFoundError, SchemaError, StorageError
from recordfmt.format.manifest import MANIFEST, Manifest, ShardEntry
from recordfmt.format.shard import Header, stated_trailer
from recordfmt.maintenance import Progress, Tally
from recordfmt.maintenance.examine import Damaged, Examination
from recordfmt.maintenance.survey import Problem, Survey, survey
from recordfmt.storage import Location, folder_at, is_within
from recordfmt.writer.job import Job, open_job
from recordfmt.writer.shard_builder import ShardBuilder


@dataclass
class Outcome:
    saved: int = 0
    lost_rows: int = 0  # those that could be counted
    lost: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)


def repair(source: Location, destination: Location, progress: Progress | None = None) -> Outcome:
    """Records are checked and then copied as stored, with their values' checksums. Only row numbers change."""
    found = survey(source)
    if found.unsupported is not None:
        raise found.unsupported  # it may mean rows other than those that the shards hold
    folder = folder_at(destination)
    if is_within(folder, folder_at(source)) or str(folder) == str(found.folder):
        raise ArgumentError("repair leaves its source alone, so the destination must be a folder outside it")
    salvage = _Salvage(found)
    settings = salvage.settings()
    with open_job(folder) as job:
        job.refuse_to_discard()
        if job.base is not None:
            raise ExistsError(f"{job.folder} already holds a dataset; repair needs a new folder")
        job.begin("repair", settings, keeps_base=False)
        salvage.run(job, progress)
        job.publish()
    return salvage.outcome


class _Salvage:
    def __init__(self, found: Survey) -> None:
        self._found = found
        self.outcome = Outcome(lost=list(found.missing), notes=list(found.problems))
        if found.problems and found.manifest is None:
            self._note(MANIFEST, "so the shards are taken in the order of their names, and any metadata is lost")
            numbers = collections.Counter(name.partition("-")[0] for name, _ in found.shards)
            for name, _ in found.shards:
                if numbers[name.partition("-")[0]] > 1 and name[:5].isdigit():
                    self._note(name, "another shard has its number; one may be of an older job, but both are saved")

    def _note(self, name: str, message: str) -> None:
        self.outcome.notes.append(Problem(self._found.folder.describe(name), message))

    def settings(self) -> Manifest:
        if self._found.manifest is not None:
            return self._found.manifest
        headers = {}
        for name, _ in self._found.shards:
            with contextlib.suppress(NotFoundError), self._found.folder.open_failing(name) as file:
                if header := Examination(file).header:
                    headers[name] = header
        if not headers:
            raise CorruptError(f"nothing in {self._found.folder} can be saved: no manifest or header gives a schema")
        (first_name, first), *others = headers.items()
        for name, header in others:
            if difference := first.schema.difference(header.schema, first_name, name):
                raise SchemaError(f"the shards are not of one dataset, so repair them one by one: {difference}")
        return Manifest(first.schema, first.index)

    def run(self, job: Job, progress: Progress | None) -> None:
        found = self._found
        sizes = [found.size_of(name) for name, _ in found.shards]
        tally, used = Tally(progress, sum(sizes)), set()
        first_row: int | None = None if found.missing else 0
        for (name, entry), size in zip(found.shards, sizes, strict=True):
            actual = self._locate(name, entry)
            used.add(actual)
            if actual is None:
                rows = entry.rows if entry else None
                self._lose(name, Damaged(0, rows, None, "the shard is missing, or another has its name"), first_row)
            else:
                rows = self._save(job, actual, entry, first_row, tally)
            first_row = None if first_row is None or rows is None else first_row + rows
            tally.finish(size)
        if found.manifest is not None:
            for name in found.folder.names():
                if name.endswith(".rec") and name not in used:
                    self._note(name, "it is no part of the dataset and was left out; it can be repaired by itself")

    def _stated_id(self, name: str) -> str | None:
        """Empty if the trailer is lost, and None if the file is."""
        with contextlib.suppress(NotFoundError), self._found.folder.open_failing(name) as file:
            stated = stated_trailer(file)
            return stated.id if stated else ""
        return None

    @functools.cached_property
    def _names_by_id(self) -> dict[str | None, str]:
        names = {}
        for name in self._found.folder.names():
            with contextlib.suppress(StorageError):  # a user's own file or folder
                names[self._stated_id(name)] = name
        return names

    def _locate(self, name: str, entry: ShardEntry | None) -> str | None:
        """The file that holds a shard, which may have been renamed or swapped with another."""
        stated = self._stated_id(name)
        if entry is None or stated == entry.id:
            return None if stated is None else name
        if elsewhere := self._names_by_id.get(entry.id):
            self._note(name, f"its content was found in {elsewhere}")
        return elsewhere or (name if stated == "" else None)

    def _lose(self, name: str, damaged: Damaged, first_row: int | None) -> None:
        if damaged.rows == 0:
            return
        problem = Problem.of_rows(self._found.folder.describe(name), damaged, first_row)
        before = self.outcome.lost[-1] if self.outcome.lost else None
        if before is None or (before.file, before.row) != (problem.file, problem.row):  # not a second field of one row
            self.outcome.lost_rows += damaged.rows or 0
        self.outcome.lost.append(problem)

    def _save(self, job: Job, name: str, entry: ShardEntry | None, first_row: int | None, tally: Tally) -> int | None:
        """Gives the number of rows that the shard had, if it is known."""
        settings = job.journal.settings
        with self._found.folder.open_whole(name) as file:
            shard = Examination(file)
            rows = entry.rows if entry else shard.stated.rows if shard.stated else None
            if shard.header is None:
                self._note(name, "its header is lost, so it is read with the dataset's schema and no dictionary")
            elif shard.header.schema != settings.schema:
                self._lose(name, Damaged(0, rows, None, "the shard has another schema"), first_row)
                return rows
            header = dataclasses.replace(shard.header or Header(settings.schema, (), {}), index=settings.index)
            with contextlib.closing(ShardBuilder(job, header)) as builder:
                for finding in shard.records(header, rows):
                    if isinstance(finding, Damaged):
                        self._lose(name, finding, first_row)
                    else:
                        start, end = finding.bounds[[0, -1]]
                        builder.append(finding.buffer[start:end].copy(), finding.bounds - start)
                        tally.within(finding.reached)
                self.outcome.saved += builder.rows
                if builder.rows:
                    builder.seal()
        return rows
