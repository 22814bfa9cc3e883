"""The staging folder of a write job.

Each task writes a *part* there: a small dataset of its own rows. Readers see none of them until the driver merges the
parts into the destination.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from recordfmt.errors import NotFoundError, StorageError
from recordfmt.storage import AnyFolder, Folder
from recordfmt.storage.failures import attempt


@contextlib.contextmanager
def staging_in(destination: AnyFolder) -> Iterator[AnyFolder]:
    """Yield a new staging folder, and delete it afterwards. It is inside the destination, to allow hard links."""
    staging = destination.child(f".recordfmt-ray-{os.urandom(8).hex()}")
    if isinstance(staging, Folder):
        with _local_folder(staging.path):
            yield staging
        return
    try:
        yield staging
    finally:
        with contextlib.suppress(StorageError):
            staging.remove_tree()


@contextlib.contextmanager
def _local_folder(staging: Path) -> Iterator[None]:
    """Create a local staging folder. Afterwards delete it, and any parents created for it that are still empty."""
    missing = list(itertools.takewhile(lambda path: not Folder(path).exists(), staging.parents))
    try:
        Folder(staging).make()
        yield
    finally:
        with contextlib.suppress(OSError):
            # Renamed first, so that a task which outlives a failed job can add no file.
            shutil.rmtree(staging.rename(staging.with_suffix(".ended")), ignore_errors=True)
            for path in missing:
                path.rmdir()  # only if nothing was published, and nobody else put a file there


def new_part(staging: AnyFolder) -> AnyFolder:
    """Return a new folder for one attempt at a task. An earlier attempt may have left files, or still be running."""
    part = staging.child(os.urandom(8).hex())
    if not isinstance(part, Folder):
        return part
    try:
        with attempt("create the folder", part):
            part.path.mkdir()
    except NotFoundError:
        raise NotFoundError(
            f"a task cannot see {staging}, which the driver made; write to a file system that all nodes share"
        ) from None
    return part
