"""The layout of a folder whose tool has left a record of it, and the reading of such records."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyroaring import BitMap64

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.hugging_face.features import Feature
from recordfmt.convert.source import BadInput, Part


class DeltaFile(NamedTuple):
    """What a Delta table's log says about one of its Parquet files.

    Attributes:
        columns: The table's columns but for its partitions, as the log's JSON describes them.
        deleted_rows: The rows that are still in the file, but that a deletion vector has taken out of the table.
    """

    columns: list[dict[str, Any]]
    deleted_rows: BitMap64


@dataclass
class RecordedLayout(Layout):
    """A layout with what the tool's records say about the files' contents.

    Attributes:
        features: Hugging Face's description of the columns, for files that do not carry their own.
        delta_files: The log's entry for each file of a Delta table.
    """

    features: list[Feature] = field(default_factory=list)
    delta_files: dict[Path, DeltaFile] = field(default_factory=dict)

    def extend(self, other: "RecordedLayout") -> None:
        """Add the parts of another folder, and all that is known about them."""
        self.parts += other.parts
        self.notes += [*other.left_out.notes(), *other.notes]
        self.warnings += [*other.left_out.warnings(), *other.warnings]
        self.left_out.first_paths += other.left_out.first_paths
        self.features, self.classes = self.features or other.features, self.classes or other.classes
        self.delta_files |= other.delta_files

    def keep_within(self, folder: Path) -> None:
        """Keep only the parts under one partition's folder, and spell their paths from it."""
        parts, self.parts = self.parts, []
        real = folder.resolve()
        named = {unquote(name.partition("=")[0]) for name in real.parts if "=" in name}
        for part in parts:
            if (place := part.path.parent.resolve() / part.path.name).is_relative_to(real):
                path = folder / place.relative_to(real)
                self.parts.append(Part(path, partitions=tuple(one for one in part.partitions if one[0] not in named)))
                if part.path in self.delta_files:
                    self.delta_files[path] = self.delta_files.pop(part.path)


def read_json_object(file: Path) -> dict[str, Any]:
    """Return the JSON object in a small file, or an empty one if the file is absent or holds anything else."""
    if not file.is_file():
        return {}
    with reading(file):
        content = file.read_bytes()
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def listed_path(folder: Path, name: object, record: Path) -> Path:
    """Return the file or folder that a record lists by a relative path. It must exist, and lie within `folder`."""
    path = Path(os.path.normpath(os.path.join(folder, name))) if isinstance(name, str) else None
    if path is None or not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder)) or "://" in str(name):
        raise BadInput(f"{record} lists {name!r:.200}, which is not a path within {folder}")
    if not os.path.exists(path):
        raise BadInput(f"{record} lists {path}, which is missing, so the folder is incomplete")
    return folder / os.path.relpath(path, folder)
