"""Lay out the output of a Spark stream by its log. The folder also holds the files of batches that failed."""

import json
from pathlib import Path
from urllib.parse import unquote

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.layout.file_sets import part_of
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.layout.recorded import RecordedLayout
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput

_LOG = "_spark_metadata"


def is_spark_stream(folder: Path) -> bool:
    """Return whether a folder has the log of a Spark stream's files."""
    return (folder / _LOG).is_dir()


def spark_stream_layout(folder: Path) -> RecordedLayout:
    """Return the files that the stream has committed, in order of their paths."""
    # The log has the addresses at which the files were written, so they are known by their last names.
    committed = {tuple(address.split("/")) for batch in _batches(folder / _LOG) for address in _addresses(batch)}
    by_last_names = {
        names[-depth:]: names for names in committed for depth in range(1, 2 + sum("=" in name for name in names))
    }
    layout = RecordedLayout([])
    for file in Tree([folder], LayoutOptions()).files():
        if address := by_last_names.get(file.relative_to(folder).parts):
            layout.parts.append(part_of(file, folder))
            committed.discard(address)
    if committed:
        raise BadInput(
            f"{folder / _LOG} lists {'/'.join(min(committed))}, which is missing, so the folder is incomplete"
        )
    return layout


def _batches(log: Path) -> list[Path]:
    """Return the log's last compacted batch, which repeats all before it, and those after it."""
    by_number = {int(file.stem): file for file in sorted(log.iterdir()) if file.stem.isdecimal()}
    first = max((number for number, file in by_number.items() if file.suffix == ".compact"), default=0)
    numbers = sorted(number for number in by_number if number >= first)
    if numbers != list(range(first, first + len(numbers))):
        raise BadInput(f"{log} lacks some of its batches, so it does not tell which of the Spark stream's files count")
    return [by_number[number] for number in numbers]


def _addresses(batch: Path) -> list[str]:
    """Return the files that one batch adds. It has a line with its version, and then one of JSON for each file."""
    with reading(batch):
        lines = batch.read_bytes().splitlines()
    try:
        if lines[0] != b"v1":
            raise ValueError
        return [unquote(entry["path"]) for entry in map(json.loads, lines[1:]) if entry["action"] == "add"]
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"{batch} is not a batch of a Spark stream's log, or is damaged") from None
