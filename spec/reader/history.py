"""history.md: which versions are kept, and their manifests."""

import hashlib
from pathlib import Path
from typing import Any

from .conventions import Refused, member, require
from .edits import Listing, has_history
from .manifest import count, read_checked_json, read_manifest
from .row_sets import rises


def read_with_origin(path: Path) -> tuple[dict[str, Any], str]:
    manifest, data = read_manifest(path)
    if has_history(manifest):
        return manifest, member(member(manifest, "history", dict), "origin", str)
    return manifest, hashlib.sha256(data).hexdigest()


def read_history_file(path: Path) -> dict[str, Any]:
    history, _ = read_checked_json(path, "recordfmt-history")
    member(history, "origin", str)
    member(history, "origin_time", str)
    count(history, "purged")
    kept = [-1, *member(history, "kept", list), count(history, "kept_from")]
    require(all(type(version) is int for version in kept) and rises(kept), "'kept' does not hold rising versions")
    for name in member(history, "tags", dict):
        count(history["tags"], name)
    return history


class History:
    """The versions that a folder keeps, rising, and its tags."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.latest, self.origin = read_with_origin(folder / "manifest.json")
        newest = self.latest["generation"]
        path = folder / "versions" / "history.json"
        history = read_history_file(path) if path.exists() else None
        self.tags: dict[str, int] = {}
        earlier: list[int] = []
        if history and history["origin"] == self.origin:
            earlier = [*history["kept"], *range(history["kept_from"], newest)]
            self.tags = {name: version for name, version in history["tags"].items() if version <= newest}
        elif has_history(self.latest):
            found = (int(file.stem) for file in path.parent.glob("*.json") if file.stem.isdecimal())
            earlier = [version for version in found if self.is_sound(version)]
        self.versions: list[int] = sorted({version for version in earlier if version < newest} | {newest})

    def path_of(self, version: int) -> Path:
        return self.folder / "versions" / f"{version:08d}.json"

    def is_sound(self, version: int) -> bool:
        try:
            Listing(self.folder, self.read_earlier(version))
        except Refused as refusal:
            if refusal.kind == "unsupported":
                raise
            return False
        return True

    def read_earlier(self, version: int) -> dict[str, Any]:
        require(self.path_of(version).exists(), f"the manifest of version {version} is gone", "absent")
        manifest, origin = read_with_origin(self.path_of(version))
        require((manifest["generation"], origin) == (version, self.origin), "another version's manifest")
        return manifest

    def manifest(self, wanted: int | str) -> dict[str, Any]:
        """Give the manifest of a version, or of the version that a tag names."""
        if isinstance(wanted, str):
            require(wanted in self.tags, f"there is no tag {wanted!r}", "absent")
            return self.manifest(self.tags[wanted])
        require(wanted in self.versions, f"version {wanted} is not kept", "absent")
        return self.latest if wanted == self.latest["generation"] else self.read_earlier(wanted)
