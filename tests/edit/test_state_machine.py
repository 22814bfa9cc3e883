"""Random sequences of all jobs, against plain dicts, in every version that is kept."""

import contextlib
import dataclasses
import itertools
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support import jobs
from support.disk import Disk, failing, image_of

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex

pytestmark = pytest.mark.once
randoms = st.randoms(use_true_random=True)  # seeded by Hypothesis
TAGS = st.sampled_from(["a", "b"])


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@dataclasses.dataclass(frozen=True)
class Field:
    key: int  # no two fields ever have the same
    type: str


@dataclasses.dataclass(frozen=True)
class Version:
    names: dict  # by field
    rows: dict  # by row id: the value of each field, by the field
    indexed: frozenset
    metadata: dict
    number: int = 0
    operation: str = ""
    follows_removal: bool = False

    @property
    def schema(self):
        return {name: field.type for field, name in self.names.items()}

    def records(self, rows=None):
        return [{name: row.get(field) for field, name in self.names.items()} for row in rows or self.rows.values()]

    def values(self):
        return {(row_id, field, row.get(field)) for row_id, row in self.rows.items() for field in self.names}


def some(random, items):
    """A few of the items, about half, or all, in any order."""
    items = list(items)
    count = random.choice([1, 1, 2, len(items) // 2, len(items)])
    return random.sample(items, min(max(count, 1), len(items)))


class AllJobs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.path, self.numbers = self.folder / "data", itertools.count()
        self.kept, self.tags, self.has_history, self.next_id = {}, {}, False, 0
        self.views = []  # an open dataset and its model, for each version that there ever was

    def teardown(self):
        shutil.rmtree(self.folder)

    @property
    def latest(self):
        return self.kept[max(self.kept)]

    def value(self, random, field):
        """A value that occurs nowhere else."""
        if field.type.endswith("?") and random.random() < 0.2:
            return None
        return next(self.numbers) if "int" in field.type else f"<{next(self.numbers)}>"

    def new_rows(self, random, version, count):
        return [{field: self.value(random, field) for field in version.names} for _ in range(count)]

    def publish(self, version, operation, removes=False):
        follows_removal = self.has_history and (removes or self.latest.follows_removal)
        number = max(self.kept, default=0) + 1
        version = dataclasses.replace(version, number=number, operation=operation, follows_removal=follows_removal)
        self.kept = (self.kept if self.has_history else {}) | {number: version}
        self.views.append((rf.open(self.path), version))

    def publish_edit(self, operation, removes=False, **changes):
        self.has_history = True
        self.publish(dataclasses.replace(self.latest, **changes), operation, removes)

    def publish_rows(self, version, rows, operation):
        if operation in ("create", "overwrite") and not self.has_history:
            self.next_id = 0
        added, self.next_id = dict(enumerate(rows, self.next_id)), self.next_id + len(rows)
        self.publish(dataclasses.replace(version, rows=version.rows | added), operation, operation == "overwrite")

    def run(self, random, job):
        """Run a job. Now and then the disk fails first, and the job is run again unless it has published."""
        if random.random() < 0.25:
            with Disk(self.path, failing(random.randrange(1, 90))).installed(), contextlib.suppress(rf.StorageError):
                return job()
            if rf.open(self.path).version != self.latest.number:
                return None
        return job()

    def pick_view(self, random):
        return random.choice(self.views[-4:]) if random.random() < 0.4 else self.views[-1]

    def edit(self, random, seen, job, conflicts=False):
        """Run an edit through a view of the version `seen`, and return whether it was accepted."""
        must_refuse = conflicts or self.latest.names.keys().isdisjoint(seen.names)
        try:
            self.run(random, job)
        except (rf.ConflictError, rf.ReplacedError):
            assert must_refuse or seen.number not in self.kept
            return False
        assert not must_refuse
        return True

    def empty_version(self):
        names = {Field(next(self.numbers), "int64"): "n", Field(next(self.numbers), "string"): "text"}
        return Version(names, {}, frozenset(names), {})

    @initialize(random=randoms)
    def create(self, random):
        version = self.empty_version()
        rows = self.new_rows(random, version, 14)
        rf.write(self.path, version.records(rows), version.schema, index=["n", "text"], shard_rows=5)
        self.publish_rows(version, rows, "create")

    @rule(
        random=randoms,
        mode=st.sampled_from(["append"] * 3 + ["overwrite"]),
        resume=st.sampled_from([None, True, False]),
    )
    def write(self, random, mode, resume):
        """Unless `resume` is None, a first attempt is interrupted."""
        version = self.latest if mode == "append" else self.empty_version()
        rows = self.new_rows(random, version, random.randrange(3, 10))
        options = {"mode": mode, "shard_rows": random.choice([2, 6]), "compression": random.choice([None, "zstd"])}
        options |= {"index": ["n", "text"]} if mode == "overwrite" else {}
        if resume is not None:
            first = rows[:2] if resume else self.new_rows(random, version, 2)
            with contextlib.suppress(InterruptedError), rf.Writer(self.path, version.schema, **options) as writer:
                for record in version.records(first):
                    writer.write(record)
                writer.checkpoint()
                raise InterruptedError
            with pytest.raises(rf.UnfinishedError):
                random.choice([rf.compact, rf.expire, rf.purge, lambda path: rf.tag(path, "c")])(self.path)
        rf.write(self.path, version.records(rows), version.schema, resume=resume, **options)
        self.publish_rows(version, rows, mode)

    @rule(random=randoms)
    def merge(self, random):
        rows = self.new_rows(random, self.latest, 3)
        rf.write(self.folder / "part", self.latest.records(rows), self.latest.schema)
        rf.merge([self.folder / "part"], self.path, mode="append")
        shutil.rmtree(self.folder / "part")
        self.publish_rows(self.latest, rows, "merge")

    @rule(random=randoms)
    def reindex(self, random):
        fields = frozenset(some(random, self.latest.names))
        reindex(self.path, [self.latest.names[field] for field in fields])
        if rf.open(self.path).version != self.latest.number or fields != self.latest.indexed:
            self.publish(dataclasses.replace(self.latest, indexed=fields), "reindex")

    def pick_rows(self, random, most=None):
        dataset, seen = self.pick_view(random)
        places = some(random, range(len(seen.rows)))[:most]
        return dataset.subset(places), seen, [list(seen.rows)[place] for place in places]

    @rule(random=randoms)
    def delete(self, random):
        view, seen, ids = self.pick_rows(random, random.choice([3, 3, 6, None]))
        if self.edit(random, seen, lambda: rf.delete(view)) and not self.latest.rows.keys().isdisjoint(ids):
            self.publish_edit("delete", True, rows={id: row for id, row in self.latest.rows.items() if id not in ids})

    @rule(random=randoms, times=st.integers(1, 3))
    def update(self, random, times):
        for _ in range(times):
            self.update_once(random)

    def update_once(self, random):
        (view, seen, ids), rows = self.pick_rows(random), self.latest.rows
        fields = some(random, seen.names)
        new = {id: {field: self.value(random, field) for field in fields} for id in ids}
        columns = {seen.names[field]: [new[id][field] for id in ids] for field in fields}
        conflicts = any(field not in self.latest.names for field in fields) or any(
            id not in rows or rows[id].get(field) != seen.rows[id].get(field) for id in ids for field in fields
        )
        if self.edit(random, seen, lambda: rf.update(view, columns), conflicts) and ids:
            self.publish_edit("update", True, rows={id: row | new.get(id, {}) for id, row in rows.items()})

    @rule(random=randoms, name=st.sampled_from(["x", "y", "z", "text"]), type=st.sampled_from(["int64?", "string?"]))
    def add_fields(self, random, name, type):
        (view, seen, ids), latest = self.pick_rows(random), self.latest
        if name in seen.schema:
            return
        field = Field(next(self.numbers), type)
        new = {id: {field: self.value(random, field)} for id in ids}
        arguments = view, {name: [new[id][field] for id in ids]}, {name: type}
        if self.edit(random, seen, lambda: rf.add_fields(*arguments, index=name), name in latest.schema):
            rows = {id: row | new.get(id, {}) for id, row in latest.rows.items()}
            self.publish_edit(
                "add_fields", names=latest.names | {field: name}, rows=rows, indexed=latest.indexed | {field}
            )

    @precondition(lambda self: len(self.latest.names) > 1)
    @rule(random=randoms)
    def drop_fields(self, random):
        (dataset, seen), latest = self.pick_view(random), self.latest
        field = random.choice(list(seen.names))
        if self.edit(random, seen, lambda: rf.drop_fields(dataset, seen.names[field]), field not in latest.names):
            names = {other: name for other, name in latest.names.items() if other != field}
            self.publish_edit("drop_fields", True, names=names, indexed=latest.indexed - {field})

    @rule(random=randoms)
    def rename_fields(self, random):
        """Two fields swap their names, or one gets a new name."""
        (dataset, seen), latest = self.pick_view(random), self.latest
        first, second = random.choices(list(seen.names), k=2)
        new = {first: seen.names[second], second: seen.names[first] if first != second else f"f{next(self.numbers)}"}
        conflicts = any(latest.names.get(field) != seen.names[field] for field in new)
        names = {seen.names[field]: name for field, name in new.items()}
        if self.edit(random, seen, lambda: rf.rename_fields(dataset, names), conflicts):
            self.publish_edit("rename_fields", names=latest.names | new)

    @rule(random=randoms, key=TAGS)
    def update_metadata(self, random, key):
        (dataset, seen), latest, values = self.pick_view(random), self.latest, {key: next(self.numbers)}
        conflicts = seen.metadata.get(key) != latest.metadata.get(key)
        if self.edit(random, seen, lambda: rf.update_metadata(dataset, values), conflicts):
            self.publish_edit("update_metadata", metadata=latest.metadata | values)

    @rule(random=randoms, name=TAGS)
    def tag_or_untag(self, random, name):
        if self.tags.pop(name, None):
            rf.untag(self.path, name)
        else:
            self.tags[name], self.has_history = random.choice(list(self.kept)), True
            self.run(random, lambda: rf.tag(self.path, name, self.tags[name]))

    @precondition(lambda self: len(self.kept) > 1)
    @rule(random=randoms)
    def restore(self, random):
        number = random.choice(list(self.kept)[:-1])
        self.run(random, lambda: rf.restore(self.path, number))
        self.publish(self.kept[number], "restore", removes=True)

    @rule(random=randoms, shard_size=st.sampled_from([1, 700, "1MB"]))
    def compact(self, random, shard_size):
        self.run(random, lambda: rf.compact(self.path, shard_size=shard_size))
        if rf.open(self.path).version != self.latest.number:
            self.publish_edit("compact")

    @rule(random=randoms, keep=st.integers(1, 4))
    def expire(self, random, keep):
        old = [number for number in list(self.kept)[:-keep] if number not in self.tags.values()]
        assert rf.expire(self.path, keep, dry_run=True).versions == old
        self.run(random, lambda: rf.expire(self.path, keep))
        self.kept = {number: version for number, version in self.kept.items() if number not in old}
        assert not jobs.strays(image_of(self.path))

    @rule()
    def purge(self):
        present, before = self.latest.values(), image_of(self.path)
        plan = rf.purge(self.path, dry_run=True, shard_size=2000)
        for number, version in self.kept.items():
            if not version.values() <= present:
                assert number in plan.versions
            elif number in self.tags.values() and not version.follows_removal:
                assert number not in plan.versions or not version.names.keys() <= self.latest.names.keys()
        if blocking := {name: number for name, number in self.tags.items() if number in plan.versions}:
            with pytest.raises(rf.Error, match=f"'{min(blocking)}'"):
                rf.purge(self.path)
            assert plan.blocking_tags == blocking and image_of(self.path) == before
            return
        done = rf.purge(self.path, shard_size=2000)
        assert vars(done) | {"deleted_files": None, "deleted_bytes": None} == vars(plan)
        if rf.open(self.path).version != self.latest.number:
            self.publish_edit("purge")
        self.kept = {number: version for number, version in self.kept.items() if number not in plan.versions}
        image, texts = image_of(self.path), {value.encode() for _, _, value in present if isinstance(value, str)}
        assert {text for data in image.values() for text in re.findall(rb"<[0-9]{2,}>", data)} <= texts
        assert not jobs.strays(image)

    @rule(random=randoms)
    def diff(self, random):
        old, new = random.choices(list(self.kept.values()), k=2)
        found = rf.diff(*(rf.open(self.path, version=version.number) for version in (old, new)))
        assert found.added.row_ids().tolist() == [id for id in new.rows if id not in old.rows]
        assert found.removed.row_ids().tolist() == [id for id in old.rows if id not in new.rows]
        shared = [field for field in old.names if field in new.names]
        if set(old.schema).isdisjoint(name for field, name in new.names.items() if field not in shared):
            both = [id for id in new.rows if id in old.rows]
            changed = [id for id in both if any(old.rows[id].get(one) != new.rows[id].get(one) for one in shared)]
            assert found.changed.row_ids().tolist() == changed
        renamed = {old.names[field]: new.names[field] for field in shared if old.names[field] != new.names[field]}
        assert found.renamed_fields == renamed

    @rule(random=randoms)
    def query_and_verify(self, random):
        for version in (self.latest, random.choice(list(self.kept.values()))):
            dataset = rf.open(self.path, version=version.number)
            for field in version.indexed:
                # Values that only other versions have must not be found.
                known = [row.get(field) for _, seen in self.views for row in seen.rows.values()]
                wanted = random.sample(known, len(known) // 4)
                found = dataset.where(**{version.names[field]: [value for value in wanted if value is not None]})
                expected = [id for id, row in version.rows.items() if row.get(field) in set(wanted) - {None}]
                assert found.row_ids().tolist() == expected
        assert rf.verify(self.path).ok

    @rule(random=randoms)
    def read_through_an_earlier_view(self, random):
        dataset, seen = random.choice(self.views)
        try:
            assert list(dataset) == seen.records()
        except rf.ReplacedError:
            assert seen.number not in self.kept
        if seen.number not in self.kept:
            with pytest.raises(rf.NotFoundError):
                rf.open(self.path, version=seen.number)

    @invariant()
    def each_version_reads_as_its_model(self):
        expected = {number: (list(one.rows), one.records(), one.metadata) for number, one in self.kept.items()}
        assert jobs.state_of(self.path) == jobs.State(expected, self.tags)
        assert list(rf.open(self.path).schema.items()) == list(self.latest.schema.items())
        for listed, version in zip(rf.history(self.path), self.kept.values(), strict=True):
            assert listed.rows == len(version.rows) and listed.operation in (version.operation, "write")


TestAllJobs = AllJobs.TestCase
TestAllJobs.settings = settings(max_examples=12, stateful_step_count=25)
