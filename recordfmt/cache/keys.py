"""What an entry of the cache is known by."""

import functools
import hashlib
import os
from pathlib import Path
from typing import NamedTuple


class Key(NamedTuple):
    """All that an entry's content depends on."""

    purpose: str  # what it holds, with every setting that matters
    sources: tuple[str, ...]  # the digests of the manifests or files that it derives from

    def name(self) -> str:
        """Return the name of the entry's folder."""
        return hashlib.sha256(ascii((_installation(), *self)).encode()).hexdigest()[:40]


@functools.cache
def _installation() -> str:
    """Return a text that changes with the library's code, which may lay an entry out differently or have mended it.

    The version number would not do, as installs from git share one.
    """
    found = []
    for folder, subfolders, names in os.walk(Path(__file__).parent.parent):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for name in names:
            if name.endswith((".py", ".so", ".pyd")):
                status = os.stat(os.path.join(folder, name))
                found.append((name, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(ascii(sorted(found)).encode()).hexdigest()
