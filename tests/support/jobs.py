"""Every kind of job that changes a dataset with a history, and what must hold when one is cut short."""

import contextlib
import dataclasses
import json
import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex

SCHEMA = {"n": "int64", "text": "string"}
SECRET = b"classified"  # is in the row that a "later" dataset has deleted, and in no other
USER_FILES = {"notes.txt": b"mine"}


def row(n):
    return {"n": n, "text": "classified" if n == 1 else f"row {n}"}


class State(NamedTuple):
    """All that a user can learn of a dataset: the content of each version by its number, and the tags."""

    versions: dict
    tags: dict

    @property
    def latest(self):
        return self.versions[max(self.versions)]


def content(dataset):
    return dataset.row_ids().tolist(), list(dataset), dataset.metadata


def state_of(path, **where):
    listed = rf.history(path, **where)
    versions = {one.version: content(rf.open(path, version=one.version, **where)) for one in listed}
    return State(versions, {name: one.version for one in listed for name in one.tags})


def strays(image):
    """Return the files that neither the dataset nor the user has a use for. It reads them by the spec alone."""
    latest = json.loads(image["manifest.json"])["generation"]
    needed, manifests = {"manifest.json", ".lock", *USER_FILES}, ["manifest.json"]
    if "versions/history.json" in image:
        history = json.loads(image["versions/history.json"])
        manifests += [f"versions/{n:08}.json" for n in [*history["kept"], *range(history["kept_from"], latest + 1)]]
        needed |= {"versions/history.json", "recordfmt-history.rec", ".pending", *manifests}
    for name in manifests:
        needed.update(re.findall(r'path": "(.*?)"', image.get(name, b"").decode()))
    return sorted(set(image) - needed)


def holders(image, secret=SECRET):
    return [name for name, data in image.items() if secret in data]


def purge(path, **options):
    """Purge, and return the warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return rf.purge(path, **options).warnings


def interrupt(path, rows, **options):
    """Leave a writer's job unfinished, with a checkpoint after every second row."""
    with contextlib.suppress(InterruptedError), rf.Writer(path, SCHEMA, shard_rows=2, **options) as writer:
        for n in rows:
            writer.write(row(n))
        raise InterruptedError


@dataclasses.dataclass(frozen=True)
class Job:
    """One job, and the dataset that it starts from.

    Attributes:
        action: Takes the path, and `storage_options` by name.
        is_first: Whether the dataset has no history yet.
        setup: What else to do to the dataset first.
        repeats: Whether the job can be run again once it has taken effect, and changes nothing more then.
    """

    action: Callable
    is_first: bool = False
    setup: Callable = lambda path: None
    repeats: bool = False

    def prepare(self, path):
        """Write the dataset in a local folder. A later job finds versions 1 to 3, of which the third has a tag."""
        rf.write(path, map(row, range(6)), SCHEMA, index=["n", "text"], shard_rows=4)
        for name, data in USER_FILES.items():
            (path / name).write_bytes(data)
        if not self.is_first:
            rf.update(rf.delete(rf.open(path)[1:2])[:1], {"text": "patched"})
            rf.tag(path, "kept")
        self.setup(path)
        return path

    def run(self, path, **where):
        self.action(path, **where)

    def check_and_finish(self, path, old, new, finished, **where):
        """Check what a run has left, which `finished` or not, and then run the job again if it needs that."""
        found = state_of(path, **where)
        if found != new:
            assert not finished
            # A purge first publishes the same rows again, and then gives up the other versions.
            halfway = State(old.versions | new.versions, old.tags) if self.action is purge else old
            assert found in (old, halfway)
        if found != new or self.repeats:
            self.run(path, **where)
            assert state_of(path, **where) == new


def _edit(function):
    return lambda path, **where: function(rf.open(path, **where))


def _write(mode, resume):
    def action(path, **where):
        rf.write(path, map(row, range(10, 13)), SCHEMA, shard_rows=2, mode=mode, resume=resume, **where)

    return action


def _merge(path, **where):
    rf.merge([f"{str(path).rpartition('/')[0]}/part"], path, mode="append", **where)


def _write_part(path):
    rf.write(path.parent / "part", [row(10)], SCHEMA, index=["n", "text"], mode="overwrite")


def _untag(path):
    rf.untag(path, "kept")


def _compact_and_untag(path):
    rf.compact(path)
    _untag(path)


def _tag_the_compacted(path):
    _compact_and_untag(path)
    rf.tag(path, "kept")


_EITHER = {
    "delete": Job(_edit(lambda ds: rf.delete(ds[2:3]))),
    "sparse update": Job(_edit(lambda ds: rf.update(ds[1:2], {"text": "new"}))),
    "dense update": Job(_edit(lambda ds: rf.update(ds[:3], {"text": "new"}))),
    "add_fields": Job(_edit(lambda ds: rf.add_fields(ds, {"more": list(range(len(ds)))}))),
    "drop_fields": Job(_edit(lambda ds: rf.drop_fields(ds, "text"))),
    "rename_fields": Job(_edit(lambda ds: rf.rename_fields(ds, {"text": "words"}))),
    "update_metadata": Job(_edit(lambda ds: rf.update_metadata(ds, {"a": 1})), repeats=True),
    "tag": Job(lambda path, **where: rf.tag(path, "new", **where), repeats=True),
    "compact": Job(rf.compact, repeats=True),
}
JOBS = {
    **{f"first {name}": dataclasses.replace(job, is_first=True) for name, job in _EITHER.items()},
    **_EITHER,
    "untag": Job(lambda path, **where: rf.untag(path, "kept", **where)),
    "restore": Job(lambda path, **where: rf.restore(path, 1, **where)),
    "expire": Job(rf.expire, setup=_tag_the_compacted, repeats=True),
    "purge": Job(purge, setup=_untag, repeats=True),
    "append": Job(_write("append", True)),
    "overwrite": Job(_write("overwrite", True)),
    "resume": Job(_write("append", True), setup=lambda path: interrupt(path, [10, 11], mode="append")),
    "discard": Job(_write("overwrite", False), setup=lambda path: interrupt(path, [7, 8], mode="append")),
    "merge": Job(_merge, setup=_write_part),
    "reindex": Job(lambda path, **where: reindex(path, ["n"])),
}


def next_job(path, **where):
    """Run a job that is sure to have work, and so deletes whatever an earlier one has left."""
    rf.tag(path, "next", **where)
