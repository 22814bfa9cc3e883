"""One change to a dataset, which readers see whole or not at all: see "Publishing" in spec/manifest.md."""

from recordfmt.storage import AnyFolder, Folder
from recordfmt.writer.job.base import MODES, Job
from recordfmt.writer.job.local import LocalJob

__all__ = ["MODES", "Job", "open_job"]


def open_job(folder: AnyFolder) -> Job:
    if isinstance(folder, Folder):
        return LocalJob(folder)
    from recordfmt.writer.job.remote import RemoteJob

    return RemoteJob(folder)
