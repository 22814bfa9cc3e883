"""Match the patterns of a dataset card's `data_files`, in which `*` stays within a folder and `**` crosses them."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

# A wildcard matches none of these, which describe the data.
_DESCRIPTIONS = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


def matching_files(pattern: str, files: Mapping[str, Path]) -> Iterator[Path]:
    """Yield the files that a pattern matches, given each file by its path from the repository's top."""
    pattern = posixpath.normpath(pattern)
    if pattern in files:
        yield files[pattern]
    elif any(wildcard in pattern for wildcard in "*?["):
        steps = _steps(pattern)
        for name, file in files.items():
            if _matches(steps, name.split("/")) and not _is_by_product(file):
                yield file


def _steps(pattern: str) -> list[str]:
    """Return the pattern for each name in a path. Older cards have `**.csv` for `**/*.csv`."""
    steps = []
    for step in pattern.split("/"):
        if step != "**" and step.startswith("**"):
            steps.append("**")
        steps.append(step)
        if step != "**" and step.endswith("**"):
            steps.append("**")
    return steps


def _matches(steps: Sequence[str], names: Sequence[str]) -> bool:
    ends = {0}  # the numbers of names that the steps so far can stand for
    for step in steps:
        if step == "**":
            ends = set(range(min(ends), len(names) + 1))
        else:
            ends = {end + 1 for end in ends if end < len(names) and fnmatchcase(names[end], step)}
        if not ends:
            return False
    return len(names) in ends


def _is_by_product(file: Path) -> bool:
    return file.name in _DESCRIPTIONS or (file.match("cache-*.arrow") and (file.parent / "state.json").exists())
