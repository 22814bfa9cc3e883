"""Stands in for `os` under recordfmt.storage. It fails a chosen call, and knows what a crash would leave behind."""

import contextlib
import errno
import itertools
import os
from pathlib import Path

import pytest

from recordfmt.storage import files, folder, lock

CALLS = ("open", "write", "pread", "fsync", "replace", "link", "unlink", "makedirs", "listdir", "lstat", "fstat")


class Node:
    def __init__(self, data=b""):
        self.data = self.synced = data


class Disk:
    """Watches one folder. Real files are still written; the model says which of their bytes and names are durable."""

    def __init__(self, path, before_call=None, after_call=None):
        self.watched, self.calls = path, 0
        self._before, self._after = before_call, after_call
        self._live = {file.name: Node(file.read_bytes()) for file in path.glob("*")}
        self._durable, self._unsynced = dict(self._live), []
        self._folder_is_durable, self._descriptors = path.exists(), {}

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
        return Path(path).name if Path(path).parent == self.watched and Path(path).name != ".lock" else None

    def _change(self, **names):
        self._unsynced.append(names)
        self._live = _applied(self._live, [names])

    def _note(self, call, arguments, result):
        first = arguments[0]
        if call == "open":
            if (name := self._name(first)) and name not in self._live:
                self._change(**{name: Node()})
            self._descriptors[result] = self._live[name] if name else Path(first)
        elif call == "write" and isinstance(node := self._descriptors[first], Node):
            node.data += bytes(arguments[1][:result])
        elif call == "fsync":
            target = self._descriptors[first]
            if isinstance(target, Node):
                target.synced = target.data
            elif target == self.watched:
                self._durable, self._unsynced = dict(self._live), []
            elif target == self.watched.parent:
                self._folder_is_durable = True
        elif call == "replace":
            self._change(**{self._name(arguments[1]): self._live[self._name(first)], self._name(first): None})
        elif call == "link":
            self._change(**{self._name(arguments[1]): Node(Path(first).read_bytes())})
        elif call == "unlink" and self._name(first):
            self._change(**{self._name(first): None})

    def after_death(self):
        return {name: node.data for name, node in self._live.items()}

    def after_power_loss(self):
        """Any of the unsynced changes to the folder may have reached the disk, and none or part of unsynced data."""
        if not self._folder_is_durable:
            yield {}
        for kept in itertools.product([False, True], repeat=len(self._unsynced)):
            names = _applied(self._durable, itertools.compress(self._unsynced, kept))
            yield {name: node.synced for name, node in names.items()}
            yield {name: node.data[: (len(node.synced) + len(node.data)) // 2] for name, node in names.items()}


def _applied(names, changes):
    for change in changes:
        names = {name: node for name, node in (names | change).items() if node is not None}
    return names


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
