"""The files that a process keeps open for plain reads, bounded over all its datasets."""

import contextlib
from collections import OrderedDict

from recordfmt.storage.files import InputFile

_MOST_FILES = 16_384  # each is copied by every fork


def descriptor_budget() -> int:
    try:
        import resource
    except ImportError:
        return 1024  # Windows allows 8,192
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1024 if allowed == resource.RLIM_INFINITY else max(1, min(_MOST_FILES, allowed // 4))


class OpenFiles:
    """Takes no lock, which a fork could leave held: each step is one operation on a dict."""

    def __init__(self) -> None:
        self._files: OrderedDict[tuple[int, int], InputFile] = OrderedDict()

    def get(self, owner: int, number: int) -> InputFile | None:
        return self._files.get((owner, number))

    def put(self, owner: int, number: int, file: InputFile) -> InputFile:
        most = descriptor_budget()
        self._files[owner, number] = file
        with contextlib.suppress(KeyError):  # other threads emptied it
            while len(self._files) > most:
                self._files.popitem(last=False)
        return file

    def drop(self, owner: int) -> None:
        for key in list(self._files):
            if key[0] == owner:
                self._files.pop(key, None)


OPEN_FILES = OpenFiles()
