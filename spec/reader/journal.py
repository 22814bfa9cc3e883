"""journal.md: which files a writer deletes when it discards another's job."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from .conventions import VALUE_FEATURES, Refused, check_requires, check_version, crc32c, member, parsing, require
from .edits import Listing
from .history import History
from .manifest import PART, check_entry

DELETABLE = re.compile(rf"({PART}/)*{PART}\.(rec|side|patch|rows|db)|versions/[0-9]+\.json")


def parse_line(line: bytes) -> dict[str, Any]:
    require(line[:9] == b"%08x " % crc32c(line[9:]), "wrong checksum of a line")
    with parsing("journal"):
        content: dict[str, Any] = json.loads(line[9:].decode())
    require(type(content) is dict, "a line is not an object")
    return content


def check_fence(settings: Any) -> None:
    if type(settings) is dict:
        if settings.get("format") == "recordfmt" and type(settings.get("version")) is int:
            check_version(settings["version"])
        if type(settings.get("requires")) is list:
            check_requires(settings, ("history", "index_paths", "search", *VALUE_FEATURES))


def read_journal(folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
    """Give the keys of the job and all lines, or None if the job is done."""
    whole_lines = (folder / ".pending").read_bytes().split(b"\n")[:-1]
    require(whole_lines, "the journal has no line")
    first = parse_line(whole_lines[0])
    require("job" in first, "the first line has no 'job'")
    job = first["job"] if type(first["job"]) is dict else {}
    check_fence(job.get("settings"))
    later = [parse_line(line) for line in whole_lines[1:]]
    return None if later and later[-1].get("done") is True else (job, [first, *later])


def has_unfinished_job(folder: Path) -> bool:
    try:
        return (folder / ".pending").exists() and read_journal(folder) is not None
    except Refused:
        return True


def named_files(line: dict[str, Any]) -> list[str]:
    names = list(member(line, "files", list)) if "files" in line else []
    entries = list(member(line, "obsolete", list)) if "obsolete" in line else []
    for entry in entries + ([line["shard"]] if "shard" in line else []):
        check_entry(entry, "rec")
        names += entry["path"], entry["index_path"]
    for name in names:
        is_allowed = type(name) is str and DELETABLE.fullmatch(name) and name != "recordfmt-history.rec"
        require(is_allowed, "the journal names a file that no job may delete")
    return names


def needed_files(folder: Path) -> set[str]:
    """Give the files of every version that is kept."""
    history, names = History(folder), set()
    for version in history.versions:
        names.add(history.path_of(version).relative_to(folder).as_posix())
        for file in Listing(folder, history.manifest(version)).record_files():
            names |= {file.entry["path"], file.entry["index_path"]}
            names |= {file.entry[key]["path"] for key in ("ids", "deleted") if key in file.entry}
    return names


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def previous_manifest(folder: Path) -> list[Path]:
    """Give the manifest of the version just before the latest, or nothing if that is not kept."""
    history = History(folder)
    version = history.latest["generation"] - 1
    return [history.path_of(version)] if version in history.versions and history.path_of(version).exists() else []


def discarded_files(folder: Path) -> set[str]:
    """Give the names of the files that are deleted with the folder's journal. Some may not exist."""
    if (journal := read_journal(folder)) is None:
        return set()
    job, lines = journal
    names = {name for line in lines for name in named_files(line)}
    published = [member(line, "publish", str) for line in lines if "publish" in line][-1:]
    base = [job["base"]] if "base" in job else []
    manifest = folder / "manifest.json"
    if not manifest.exists():
        return names if None in base else set()
    if digest(manifest) in base + published or any(digest(path) in base for path in previous_manifest(folder)):
        return names - needed_files(folder)
    return set()
