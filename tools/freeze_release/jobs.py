"""Writers that are killed in the middle of a job, and what resumes them."""

import resource
import signal
from pathlib import Path

import recordfmt as rf
from freeze_release import datasets
from freeze_release.contents import COMPRESSIBLE, compressible

KILLED = -signal.SIGXFSZ  # the exit status of `die_writing`
CHECKPOINTED_ROWS = 10
CASE = datasets.Case(COMPRESSIBLE, compressible, range(4), {"compression": "zstd", "metadata": datasets.METADATA})
_JOB_IDS = range(10, 30)
# For each mode, the ids that readers see before the job is finished, and after.
IDS = {
    "create": (None, list(_JOB_IDS)),
    "append": (list(CASE.ids), [*CASE.ids, *_JOB_IDS]),
    "overwrite": (list(CASE.ids), list(_JOB_IDS)),
}


def die_writing(path: str, mode: str) -> None:
    """Make a checkpoint, and then have the system kill this process part of the way through the next shard."""
    if mode != "create":
        CASE.write(Path(path))
    writer = rf.Writer(path, CASE.schema, mode=mode, **CASE.options)
    for n in _JOB_IDS:
        writer.write(CASE.record(n))
        if writer.rows == CHECKPOINTED_ROWS:
            writer.checkpoint()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    writer.close()


def tear_journal(path: Path) -> None:
    """End the journal with half a line, as a loss of power during the next checkpoint would."""
    journal = path / ".pending"
    lines = journal.read_bytes()
    journal.write_bytes(lines + lines.splitlines()[-1][:40])


def finish(path: str | Path, mode: str) -> int:
    """Resume the job with the settings that its journal holds, and return the number of rows that had survived."""
    with rf.Writer(path, mode=mode, resume=True) as writer:
        survivors = writer.rows
        for n in _JOB_IDS[survivors:]:
            writer.write(CASE.record(n))
    return survivors
