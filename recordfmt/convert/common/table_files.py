"""Find the files of a table (CSV, JSON Lines or Parquet) by their suffixes, at any depth in a folder."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.text_files import COMPRESSION_SUFFIXES
from recordfmt.convert.source import BadInput

_DOCUMENT_SUFFIXES = ("", ".md", ".txt", ".json", ".yaml", ".yml", ".pdf")  # READMEs, licences and dataset cards


def format_suffix(path: Path) -> str:
    """Return the suffix that tells a file's format, in lower case: ".csv" for a.CSV and for a.csv.gz."""
    suffix = path.suffix.lower()
    if suffix not in COMPRESSION_SUFFIXES:
        return suffix
    inner = Path(path.stem).suffix.lower()
    # A plain .json file in a folder usually describes the data, but a compressed one is the data.
    return ".jsonl" if inner == ".json" else inner


def is_table(path: Path, suffixes: Collection[str]) -> bool:
    """Return whether a path is a file with one of the suffixes, or a folder that holds only those and documents.

    So a folder of images with a table of their labels is not a table.
    """
    if not path.is_dir():
        return format_suffix(path) in suffixes
    has_table_file = False
    for suffix in map(format_suffix, _walk(path)):
        if suffix in suffixes:
            has_table_file = True
        elif suffix not in _DOCUMENT_SUFFIXES:
            return False
    return has_table_file


def find_table_files(paths: Sequence[Path], suffixes: Collection[str]) -> tuple[list[Path], list[str]]:
    """Return the files named and those with the suffixes in the folders named, each once, and notes on the rest."""
    found: dict[Path, Path] = {}
    left_out: list[str] = []
    for path in paths:
        if path.is_dir():
            inside = list(_walk(path))
            files = [file for file in inside if format_suffix(file) in suffixes]
            left_out += [str(file) for file in inside if format_suffix(file) not in suffixes]
        else:
            files = [path]
        if not files:
            raise BadInput(f"{path} holds no file that ends in {' or '.join(suffixes)}; name the files themselves")
        for file in files:
            found.setdefault(Path(os.path.abspath(file)), file)
    notes = [f"left out, as files of another kind: {short_list(left_out)}"] if left_out else []
    return list(found.values()), notes


def _walk(folder: Path) -> Iterator[Path]:
    """Yield the files under a folder in order of name, without hidden ones and what Spark and macOS leave behind."""
    for name in sorted(os.listdir(folder)):
        if name.startswith(".") or name in ("_SUCCESS", "__MACOSX"):
            continue
        if (folder / name).is_dir():
            yield from _walk(folder / name)
        else:
            yield folder / name
