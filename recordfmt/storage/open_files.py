"""The cache of open shard files that are not memory-mapped, with one limit for all the datasets of a process."""

import contextlib
from collections import OrderedDict

from recordfmt.storage.files import InputFile

_MAX_FILES = 16_384  # every fork copies each descriptor


def descriptor_budget() -> int:
    """Return how many files a cache may keep open: a quarter of what the process is allowed."""
    try:
        import resource
    except ImportError:
        return 1024  # Windows allows 8,192
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1024 if allowed == resource.RLIM_INFINITY else max(1, min(_MAX_FILES, allowed // 4))


class OpenFiles:
    """A cache of open files that drops the oldest first. A key is a number for the owner and one for its shard.

    It takes no lock, since a fork could leave one held. Each step is one operation on a dict, and so is atomic.
    """

    def __init__(self) -> None:
        self._files: OrderedDict[tuple[int, int], InputFile] = OrderedDict()

    def get(self, owner: int, number: int) -> InputFile | None:
        """Return a file if it is still in the cache."""
        return self._files.get((owner, number))

    def put(self, owner: int, number: int, file: InputFile) -> InputFile:
        """Keep a file and return it. A file that has to make room is closed once no thread is using it."""
        limit = descriptor_budget()
        self._files[owner, number] = file
        with contextlib.suppress(KeyError):  # other threads emptied it
            while len(self._files) > limit:
                self._files.popitem(last=False)
        return file

    def drop(self, owner: int) -> None:
        """Forget all the files of one owner."""
        for key in list(self._files):
            if key[0] == owner:
                self._files.pop(key, None)


OPEN_FILES = OpenFiles()
