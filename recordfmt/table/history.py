"""Reading which versions a dataset keeps, and their manifests: see spec/history.md."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence

from recordfmt import limits
from recordfmt.arguments import integer, suggestion
from recordfmt.errors import CorruptError, NotFoundError
from recordfmt.format.edits import time_text
from recordfmt.format.history import HISTORY_FILE, VERSIONS, History, parse_history, version_file
from recordfmt.format.manifest import MANIFEST, Manifest
from recordfmt.runtime.executor import gather
from recordfmt.storage import AnyFolder, Folder
from recordfmt.table.files import read_manifest

_VERSION_FILE = re.compile(r"([0-9]{8,18})\.json")
_MANIFESTS_AT_ONCE = 32


def read_stored_history(folder: AnyFolder) -> History | None:
    """Return what `history.json` holds, which may be left from an earlier dataset, or None if there is no such file."""
    try:
        data = folder.read(HISTORY_FILE, limits.MANIFEST_BYTES)
    except NotFoundError:
        return None
    return parse_history(data or b"", folder.describe(HISTORY_FILE))


def read_history(folder: AnyFolder, latest: Manifest) -> History | None:
    """Return the history up to a manifest that was just read from the folder, or None if the dataset has none."""
    return history_up_to(folder, latest, read_stored_history(folder))


def history_up_to(folder: AnyFolder, latest: Manifest, stored: History | None) -> History | None:
    """As `read_history`, given the result of `read_stored_history`."""
    if stored is None or stored.origin != latest.origin:
        return None if latest.stamp is None else _recovered_history(folder, latest)
    # What lies beyond the latest version is of jobs that ran meanwhile, or of a dataset that started with equal bytes.
    last = latest.generation
    return dataclasses.replace(
        stored,
        kept_from=min(stored.kept_from, last),
        kept=tuple(version for version in stored.kept if version < last),
        tags={name: version for name, version in stored.tags.items() if version <= last},
        purged=min(stored.purged, latest.stamp.last_removal if latest.stamp else 0),
    )


def new_history(folder: AnyFolder, latest: Manifest) -> History:
    """Return a history that starts with the folder's manifest."""
    assert latest.origin is not None
    return History(latest.origin, time_text(folder.modified(MANIFEST)), latest.generation)


def read_or_new_history(folder: AnyFolder, latest: Manifest) -> History:
    """Return the dataset's history or, if it has none, the one that its first edit would start. Nothing is stored."""
    return read_history(folder, latest) or new_history(folder, latest)


def listed_versions(folder: AnyFolder) -> list[int]:
    """Return the numbers of the manifests that lie in `versions/`, whether or not they are kept."""
    versions = folder.child(VERSIONS)
    names = versions.names() if versions.exists() else []
    return sorted(int(match[1]) for name in names if (match := _VERSION_FILE.fullmatch(name)))


def _recovered_history(folder: AnyFolder, latest: Manifest) -> History:
    """Return the history of a dataset that has lost `history.json`, as a copy without its `versions/` has."""
    kept = []
    for version in listed_versions(folder):
        with contextlib.suppress(CorruptError):
            if version < latest.generation and read_version(folder, latest, version):
                kept.append(version)
    return dataclasses.replace(new_history(folder, latest), kept=tuple(kept))


def read_version(folder: AnyFolder, latest: Manifest, version: int) -> Manifest | None:
    """Return the manifest of a version up to the latest, or None if its file is gone."""
    if version == latest.generation:
        return latest
    name = version_file(version)
    try:
        manifest = read_manifest(folder, name)
        if manifest is not None and (manifest.generation, manifest.origin) != (version, latest.origin):
            raise CorruptError(f"{folder.describe(name)} is the manifest of another version or dataset")
    except CorruptError as error:
        problem = str(error).partition("; `recordfmt repair`")[0]
        raise CorruptError(f"{problem}; deleting the file gives version {version} up") from None
    return manifest


def read_versions(folder: AnyFolder, latest: Manifest, versions: Sequence[int]) -> Iterator[Manifest]:
    """Yield the manifests of some versions, but for any whose file is gone. Only a few are in memory at a time."""

    def read(version: int) -> Manifest | None:
        return read_version(folder, latest, version)

    for start in range(0, len(versions), _MANIFESTS_AT_ONCE):
        some = versions[start : start + _MANIFESTS_AT_ONCE]
        yield from filter(None, map(read, some) if isinstance(folder, Folder) else gather(read, some))


def find_version(folder: AnyFolder, latest: Manifest, history: History | None, version: object) -> Manifest:
    """Return the manifest of a user's `version`, a number or a tag, or raise NotFoundError that says what there is."""
    if isinstance(version, str):
        tags = history.tags if history else {}
        if version not in tags:
            advice = suggestion(version, tags) if tags else "it has no tags"
            advice += "; give a version's number as an int" if version.isdecimal() else ""
            raise NotFoundError(f"{folder} has no tag {version!r}; {advice}")
        version = tags[version]
    number, last = integer("version", version), latest.generation
    if not 1 <= number <= last and number != last:
        raise NotFoundError(f"{folder} has no version {number}; the latest is {last}")
    if number != last and (history is None or not history.keeps(number)):
        why = "it was expired, or is from before the first edit or tag"
        why = why if history else "earlier versions are kept only from the first edit or tag on"
        raise NotFoundError(f"{folder} no longer has version {number}: {why}; `recordfmt log` lists those that it has")
    if (manifest := read_version(folder, latest, number)) is None:
        raise NotFoundError(f"cannot open version {number}, as {folder.describe(version_file(number))} is missing")
    return manifest
