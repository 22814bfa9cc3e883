"""Write records as a folder: a file for each value that is one, and a line for each record in metadata.jsonl."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recordfmt.export.description import Description
from recordfmt.export.json_text import json_text
from recordfmt.format.record import Record
from recordfmt.recordings.containers import suffix_of
from recordfmt.recordings.source import Source
from recordfmt.schema import Field, Schema, images

LISTING = "metadata.jsonl"
DESCRIPTION = "recordfmt.json"  # so that the folder converts back
FILE_TYPES = ("image", "audio", "video", "bytes")
_ENDINGS = {"JPEG": "jpg", "MPO": "jpg", "JPEG2000": "jp2"}
_ENDINGS |= {name: name.lower() for name in ("PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")}


def write_folder(description: Description, records: Iterable[Record], count: int, folder: Path) -> None:
    """Create `folder` and write the records into it. `count` is their number, which sets the width of file names."""
    schema = Schema.parse(description.schema)
    subfolders, digits = _subfolders(schema), len(str(max(count - 1, 0)))
    folder.mkdir()
    (folder / DESCRIPTION).write_text(description.text(indent=2) + "\n", encoding="ascii")
    for name in subfolders.values():
        (folder / name).mkdir()
    with open(folder / LISTING, "x", encoding="ascii", newline="") as listing:
        for row, record in enumerate(records):
            paths = {
                name: _save(schema[name], record[name], folder, f"{subfolder}/{row:0{digits}}")
                for name, subfolder in subfolders.items()
            }
            listing.write(json_text(record | paths) + "\n")


def _subfolders(schema: Schema) -> dict[str, str]:
    """Return a safe folder name for each field of files. A field's name is any text, and a disk may ignore case."""
    names: dict[str, str] = {}
    taken = set()
    for position, field in enumerate(schema):
        if field.type in FILE_TYPES:
            name = re.sub(r"[^\w]", "_", field.name, flags=re.ASCII)[:60]
            if not name or name.lower() in taken:
                name += f"-{position}"
            names[field.name] = name
            taken.add(name.lower())
    return names


def _save(field: Field, value: Any, folder: Path, stem: str) -> object:
    """Write a value, or each item of a list, as a file. Return the path or paths, relative to `folder`."""
    if value is None:
        return None
    if isinstance(value, list):
        return [_save(field, item, folder, f"{stem}-{number}") for number, item in enumerate(value)]
    if field.is_recording:
        ending = suffix_of(field.type, Source(value))
    else:
        ending = _ENDINGS.get(images.caption(value).split()[0])
    name = f"{stem}.{ending or 'bin'}"
    (folder / name).write_bytes(value)
    return name
