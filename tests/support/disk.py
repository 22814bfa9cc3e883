"""Stands in for `os` under recordfmt.storage. It fails a chosen call, and knows what a crash would leave behind."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

import pytest

from recordfmt.storage import files, folder, lock

CALLS = ("open", "write", "pread", "fsync", "replace", "link", "unlink", "makedirs", "listdir", "lstat", "fstat")
TEMPORARY = f".recordfmt-{0:016}.tmp"  # temporary files are never read after a crash, so an empty one stands for all
FOLDER = object()


class Node:
    def __init__(self, data=b""):
        self.data = self.synced = data


class Disk:
    """Watches a folder and those within it. Real files are written; the model says which bytes and names are durable.

    An *image* is what the folder may hold after a crash: the content of each file, by its path within the folder.
    """

    def __init__(self, path, before_call=None, after_call=None):
        self.watched, self.calls = path, 0
        self._before, self._after = before_call, after_call
        self._live = {self._name(one): FOLDER if one.is_dir() else Node(one.read_bytes()) for one in path.rglob("*")}
        self._live |= {".": FOLDER} if path.exists() else {}
        self._live.pop(None, None)
        self._durable, self._unsynced, self._descriptors = dict(self._live), [], {}

    @contextlib.contextmanager
    def installed(self):
        with pytest.MonkeyPatch.context() as patch:
            for module in (files, folder, lock):
                patch.setattr(module, "os", self)
            yield self

    def __getattr__(self, name):
        real = getattr(os, name)
        if name not in CALLS:
            return real

        def call(*arguments, **options):
            self.calls += 1
            if self._before:
                self._before(self, name, arguments)
            result = real(*arguments, **options)
            self._note(name, arguments, result)
            if self._after:
                self._after(self, name)
            return result

        return call

    def _name(self, path):
        path, top = os.fspath(path), os.fspath(self.watched)
        if path == top:
            return "."
        return path[len(top) + 1 :] if path.startswith(f"{top}/") and not path.endswith("/.lock") else None

    def _change(self, names):
        """Each folder's part of a change becomes durable by itself, when that folder is synced."""
        for holder in dict.fromkeys(map(_holder, names)):
            self._unsynced.append((holder, {name: node for name, node in names.items() if _holder(name) == holder}))
        self._live = _applied(self._live, names)

    def _note(self, call, arguments, result):
        first = arguments[0]
        if call == "open":
            if (name := self._name(first)) and name not in self._live:
                self._change({name: Node()})
            node = self._live.get(name)
            self._descriptors[result] = node if isinstance(node, Node) else Path(first)
        elif call == "write" and isinstance(node := self._descriptors[first], Node):
            node.data += bytes(arguments[1][:result])
        elif call == "fsync":
            self._sync(self._descriptors[first])
        elif call == "replace" and self._name(first):
            self._change({self._name(arguments[1]): self._live[self._name(first)], self._name(first): None})
        elif call == "link":
            self._change({self._name(arguments[1]): Node(Path(first).read_bytes())})
        elif call in ("unlink", "makedirs") and self._name(first):
            self._change({self._name(first): FOLDER if call == "makedirs" else None})

    def _sync(self, target):
        if isinstance(target, Node):
            target.synced = target.data
            return
        synced = ".." if target == self.watched.parent else self._name(target)
        for holder, names in self._unsynced:
            if holder == synced:
                self._durable = _applied(self._durable, names)
        self._unsynced = [change for change in self._unsynced if change[0] != synced]

    def after_death(self):
        return _image(self._live, lambda node: node.data)

    def after_power_loss(self):
        """Any of the unsynced changes to folders may have reached the disk, and none or part of unsynced data."""
        outcomes = [self._durable]
        for _, names in self._unsynced:
            lasting = {name: node for name, node in names.items() if node is not None or not name.endswith(".tmp")}
            if all(name.endswith(".tmp") for name in names):  # only the worst case counts: the file is there
                outcomes = [_applied(outcome, lasting) for outcome in outcomes]
            else:
                outcomes += [_applied(outcome, lasting) for outcome in outcomes]
        for names in outcomes:
            yield _image(names, lambda node: node.synced)
            yield _image(names, lambda node: node.data[: (len(node.synced) + len(node.data)) // 2])

    def crash_images(self):
        return {frozenset(image.items()) for image in (self.after_death(), *self.after_power_loss())}


def _holder(name):
    return ".." if name == "." else name.rpartition("/")[0] or "."


def _applied(names, change):
    return {name: node for name, node in (names | change).items() if node is not None}


def _image(names, content):
    def is_reachable(name):
        return name == ".." or (name in names and is_reachable(_holder(name)))

    found = {name: node for name, node in names.items() if node is not FOLDER and is_reachable(name)}
    return dict((TEMPORARY, b"") if name.endswith(".tmp") else (name, content(node)) for name, node in found.items())


def image_of(path):
    """The content of every file in a folder and below it, by its path within the folder."""
    return {str(file.relative_to(path)): file.read_bytes() for file in sorted(path.rglob("*")) if file.is_file()}


def lay_out(path, image):
    """Make a folder hold just these files. With none, it does not exist."""
    shutil.rmtree(path, ignore_errors=True)
    for name in {_holder(name) for name in image}:
        (path / name).mkdir(parents=True, exist_ok=True)
    for name, data in image.items():
        (path / name).write_bytes(data)


def failing(number):
    """A `before_call` that fills the disk at one call. A write gets half of its bytes out first."""

    def before_call(disk, name, arguments):
        if disk.calls == number:
            if name == "write":
                half = arguments[1][: len(arguments[1]) // 2]
                disk._note(name, arguments, os.write(arguments[0], half))
            code = errno.ENOSPC if name in ("write", "open", "makedirs") else errno.EIO
            raise OSError(code, os.strerror(code))

    return before_call
