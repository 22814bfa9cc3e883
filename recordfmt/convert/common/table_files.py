"""What the sources of tables share: finding their files, and the fields to index."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from recordfmt.convert.common.text_files import UNPACKERS
from recordfmt.convert.source import BadInput

_COMPANION_SUFFIXES = ("", ".md", ".txt", ".json", ".yaml", ".yml", ".pdf")  # READMEs, licences, dataset cards
_LISTED = 5
_NAME_OR_LABEL = re.compile(r"(^|[/_ ])(file[_ ]?(name|path)|path|label|class|category|split)$|^file$", re.IGNORECASE)


def suffix_of(path: Path) -> str:
    """A plain .json file in a folder describes the data, as a rule, and a compressed one is data."""
    suffix = path.suffix.lower()
    if suffix not in UNPACKERS:
        return suffix
    inner = Path(path.stem).suffix.lower()
    return ".jsonl" if inner == ".json" else inner


def is_table(path: Path, suffixes: Collection[str]) -> bool:
    """A folder of images with a table of their labels is not one."""
    if not path.is_dir():
        return suffix_of(path) in suffixes
    found = False
    for suffix in map(suffix_of, _walk(path)):
        if suffix not in suffixes and suffix not in _COMPANION_SUFFIXES:
            return False
        found = found or suffix in suffixes
    return found


def table_files(paths: Sequence[Path], suffixes: Collection[str], notes: list[str]) -> list[Path]:
    files: dict[Path, Path] = {}
    strays = []
    for path in paths:
        inside = list(_walk(path)) if path.is_dir() else []
        own = [file for file in inside if suffix_of(file) in suffixes] if path.is_dir() else [path]
        if not own:
            raise BadInput(f"{path} holds no file that ends in {' or '.join(suffixes)}; name the files themselves")
        for file in own:  # each once, however many patterns name it
            files.setdefault(Path(os.path.abspath(file)), file)
        strays += [str(file) for file in inside if suffix_of(file) not in suffixes]
    if strays:
        notes.append(f"left out, as files of another kind: {listed(strays)}")
    return list(files.values())


def names_and_labels(schema: Mapping[str, str]) -> list[str]:
    """The fields of text that are worth an index. Bytes named like a file may be its content."""
    kinds = {name: kind.partition("[")[0].rstrip("?") for name, kind in schema.items() if _NAME_OR_LABEL.search(name)}
    return [
        name
        for name, kind in kinds.items()
        if kind == "string" or (kind == "bytes" and name.endswith(("name", "label")))
    ]


def listed(texts: Sequence[str]) -> str:
    return ", ".join(texts[:_LISTED]) + f" and {len(texts) - _LISTED:,} more" * (len(texts) > _LISTED)


def _walk(folder: Path) -> Iterator[Path]:
    for name in sorted(os.listdir(folder)):
        if not name.startswith(".") and name not in ("_SUCCESS", "__MACOSX"):
            yield from _walk(folder / name) if (folder / name).is_dir() else [folder / name]


def refuse(reason: str) -> NoReturn:
    """The `load` of a row that is known to be bad."""
    raise BadInput(reason)
