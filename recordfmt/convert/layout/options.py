"""The options with which the user overrides what is decided about a source's layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path


@dataclass(frozen=True)
class LayoutOptions:
    """What the user has said about the layout. `convert` documents the options of the same names.

    Attributes:
        include: Patterns of which a file must match one, if there are any.
        exclude: Patterns of which a file must match none.
        finds_splits: False if names are not to be taken for splits.
        splits: The patterns of each split's files, if the user has given them.
        subset: The configuration of a Hugging Face repository.
        class_level: How many folders down the class folders are, or 0 if there are none.
        label_map: The file that gives images their labels.
        files: The columns of a table that hold paths, as in `SourceOptions`.
        matched: The patterns that have matched files which were then not downloaded or unpacked.
        as_release_1: Whether to decide as release 1 did, in order to finish a conversion that it began.
    """

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    finds_splits: bool = True
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict)
    subset: str | None = None
    class_level: int | None = None
    label_map: Path | None = None
    files: Mapping[str, Path | None] = field(default_factory=dict)
    matched: frozenset[str] = frozenset()
    as_release_1: bool = False


def matches(pattern: str, names: Sequence[str]) -> bool:
    """Return whether a pattern matches a path's names, or any run of them: "b/*" and "b" both match a/b/c.csv."""
    wanted = [name for name in pattern.replace("\\", "/").replace("**", "*").split("/") if name not in ("", ".")]
    if "**/" in pattern:  # any number of folders, which the names on its two sides must merely be in order for
        before, _, after = pattern.partition("**/")
        cuts = range(len(names))
        return any((not before or matches(before, names[:cut])) and matches(after, names[cut:]) for cut in cuts)
    runs = (names[start : start + len(wanted)] for start in range(len(names) - len(wanted) + 1))
    return any(all(map(fnmatchcase, run, wanted)) for run in runs)
