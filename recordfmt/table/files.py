"""Reading a folder's manifest and journal, and describing the files that wait there to be committed."""

from typing import TYPE_CHECKING, NamedTuple

from recordfmt import limits
from recordfmt.errors import CorruptError, NotFoundError, UnsupportedError
from recordfmt.format.entries import SummaryEntry
from recordfmt.format.manifest import MANIFEST, Manifest, parse_manifest
from recordfmt.format.shard import Trailer
from recordfmt.storage import AnyFolder

if TYPE_CHECKING:
    from recordfmt.format.journal import Journal
    from recordfmt.table.summaries.spool import FileSummary

MODES = ("create", "append", "overwrite")  # of a writer, whose jobs are the only ones that can be resumed
# A journal may list the shards of the old manifest, of the new one and of a discarded job.
_MAX_JOURNAL_BYTES = 4 * limits.MANIFEST_BYTES


class IndexFile(NamedTuple):
    """A finished index or search file that is synced under a temporary name, for a transaction to add."""

    name: str
    sha256: str
    size: int
    summary: "FileSummary | None" = None  # what it holds, if that was noted as it was built


class SealedFile(NamedTuple):
    """A finished file of records that is synced under a temporary name, with its index and any search file."""

    name: str
    trailer: Trailer
    index_file: IndexFile
    search_file: IndexFile | None = None


def read_manifest(folder: AnyFolder, name: str = MANIFEST) -> Manifest | None:
    """Return the folder's published manifest, or an earlier one by its name, or None if there is no such file."""
    data = read_manifest_bytes(folder, name)
    return None if data is None else parse_manifest(data, folder.describe(name))


def read_manifest_bytes(folder: AnyFolder, name: str = MANIFEST) -> bytes | None:
    """As `read_manifest`, but return the file as it is."""
    try:
        data = folder.read(name, limits.MANIFEST_BYTES)
    except NotFoundError:
        return None
    if data is None:
        raise CorruptError(f"{folder.describe(name)} is above the limit of 256 MiB")
    return data


def read_journal(folder: AnyFolder) -> "Journal | None":
    """Return the journal of the folder's unfinished job, or None if it has none."""
    from recordfmt.format.journal import JOURNAL, parse_journal  # a reader never needs it

    try:
        data = folder.read(JOURNAL, _MAX_JOURNAL_BYTES)
    except NotFoundError:
        return None
    return parse_journal(data or b"", folder.describe(JOURNAL))


def summary_problem(folder: AnyFolder, entry: SummaryEntry) -> str | None:
    """Return why a summary is not the file that is listed, or None. It reads all of the file."""
    try:
        with folder.open(entry.path) as file:
            return None if file.size == entry.bytes and file.sha256() == entry.sha256 else "it is damaged"
    except NotFoundError:
        return "it is missing"


def has_unpublished_rows(folder: AnyFolder) -> bool:
    """Return whether a job that adds rows is at work in the folder, or was left unfinished there."""
    try:
        journal = read_journal(folder)
    except (CorruptError, UnsupportedError):
        return True
    return journal is not None and journal.kind in (*MODES, "merge", "repair")
