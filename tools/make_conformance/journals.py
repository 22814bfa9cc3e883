"""Journals of other implementations' jobs, and what becomes of a folder's files when a writer discards each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import build
from .assembled import write_files
from .build import MISSING, fields, flipped
from .case import FEATURE, VERSION
from .edited import SCHEMA, Folder, four_versions, journal, record_file, sha256
from .expected import json_lines

NEW = build.entry(record_file(SCHEMA, [(9, "new")]), path="new.rec", index_path="new.db")
NEW_FILES = ["new.db", "new.rec"]
# No journal names the last, which may be the user's own.
UNLISTED = {"new.rec": record_file(SCHEMA, [(9, "new")])} | dict.fromkeys(["new.db", "new.rows", "own.rec"], b"any\n")


def folders() -> dict[str, dict[str, bytes]]:
    plain = Folder()
    manifest = build.manifest(fields(SCHEMA), [plain.shard(first_id=MISSING)])
    history = build.changed(four_versions(kept_from=3), {".pending": MISSING})
    return {
        "first": UNLISTED,
        "plain": UNLISTED | plain.files | {"manifest.json": manifest},
        "history": UNLISTED | history,
    }


def cases(files: dict[str, dict[str, bytes]]) -> Iterator[tuple[str, str, str, bytes, Any]]:
    """Yield a name, a reason, a folder, a journal, and either the files that are deleted or a kind of refusal."""
    base, shard, other = sha256(files["plain"]["manifest.json"]), {"shard": NEW}, "0" * 64
    start, listed = {"job": {"base": base, "tool": "another"}}, build.entry(files["plain"]["a.rec"], path="a.rec")
    sound = journal(start, shard)

    def fenced(**settings: Any) -> bytes:
        return journal({"job": {"base": base, "settings": settings}}, shard)

    yield (
        "first-job",
        "A job that was to create the dataset.",
        "first",
        journal({"job": {"base": None}}, shard),
        NEW_FILES,
    )
    yield "manifest-lost", "The manifest that the job started from is gone.", "first", sound, []
    yield "no-base", "A job that does not say what it started from.", "first", journal({"job": "create"}, shard), []
    expired = ["v2.rows", "versions/00000002.json"]
    job = {"base": sha256(files["history"]["manifest.json"]), "settings": {"requires": ["history"]}}
    expiry = journal({"job": job}, {"files": [*expired, "v3.rows", "versions/00000003.json", "a.rec"]})
    yield "kept-versions", "The files of kept versions stay.", "history", expiry, expired
    for name, reason, version, deleted in [
        ("lost-race", "The job started from the version just before the latest.", 3, NEW_FILES),
        ("older-base", "The job started from a version before that.", 2, []),
    ]:
        earlier = job | {"base": sha256(files["history"][f"versions/{version:08d}.json"])}
        yield name, reason, "history", journal({"job": earlier}, shard), deleted

    odd = journal({"job": {"base": base, "kind": [1], "settings": {"version": 3, "requires": 1}}}, shard, {"later": 1})
    published = journal({"job": None}, {"shard": listed}, {"publish": base, "obsolete": [NEW]}, {"writer": "x"})
    for name, reason, data, outcome in [
        ("checkpoint", "A job with a checkpoint.", sound, NEW_FILES),
        ("odd-job", "Other keys of `job`, and an unknown line.", odd, NEW_FILES),
        ("obsolete", "What the job before it left.", journal(start | {"obsolete": [NEW]}), NEW_FILES),
        (
            "files",
            "A `files` line, with a name of no file.",
            journal(start, {"files": ["new.rows", "no.side"]}),
            ["new.rows"],
        ),
        ("listed", "What the manifest lists stays.", journal(start, {"shard": listed}, {"files": ["a.rec"]}), []),
        ("torn", "The last line has no LF.", sound[:-1], []),
        ("published", "The job ended after it had published.", published, NEW_FILES),
        (
            "unpublished",
            "The job ended before it published.",
            sound + journal({"publish": other, "obsolete": [listed]}),
            NEW_FILES,
        ),
        ("other-base", "The job never saw this manifest.", journal({"job": {"base": other}}, shard), []),
        ("job-array", "`job` is an array.", journal({"job": [base]}, shard), []),
        ("done", "The job is done.", sound + journal({"done": True}), []),
        ("requires", "The settings require an unknown feature.", fenced(requires=[FEATURE]), "unsupported"),
        (
            "requires-done",
            "So do those of a job that is done.",
            fenced(requires=[FEATURE]) + journal({"done": True}),
            "unsupported",
        ),
        ("requires-first", "The feature brings other lines.", fenced(requires=[FEATURE]) + b"later\n", "unsupported"),
        (
            "version",
            "The settings have an unknown version.",
            fenced(format="recordfmt", version=VERSION),
            "unsupported",
        ),
        ("checksum", "A bit of a line is flipped.", flipped(sound, -9), "damaged"),
        ("no-line", "There is no whole line.", b"torn", "damaged"),
        ("no-job", "The first line has no `job`.", journal(shard), "damaged"),
        ("line-array", "A line is an array.", sound + journal([]), "damaged"),
        ("obsolete-names", "`obsolete` holds names.", journal(start | {"obsolete": ["new.rec"]}), "damaged"),
        (
            "shard-parent",
            "A shard's path leaves the folder.",
            journal(start, {"shard": NEW | {"path": "../new.rec"}}),
            "damaged",
        ),
        ("files-parent", "A name leaves the folder.", journal(start, {"files": ["../new.rec"]}), "damaged"),
        ("files-manifest", "A name is the manifest's.", journal(start, {"files": ["manifest.json"]}), "damaged"),
        ("files-marker", "A name is the marker's.", journal(start, {"files": ["recordfmt-history.rec"]}), "damaged"),
    ]:
        yield name, reason, "plain", data, outcome


def generate(root: Path) -> None:
    files, listed = folders(), []
    for name, content in files.items():
        write_files(root / name, content)
    for name, reason, folder, data, outcome in cases(files):
        verdict = {"kind": outcome} if isinstance(outcome, str) else {"deleted": outcome}
        listed.append({"name": name, "reason": reason, "folder": folder, **verdict, "journal": data.decode()})
    (root / "cases.json").write_bytes(f"{json_lines(listed)}\n".encode())
