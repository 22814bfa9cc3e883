"""The layout of a source: what was decided about its files before any is read."""

from dataclasses import dataclass, field
from pathlib import Path

from recordfmt.convert.common.notes import Tally
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.source import Part

_PATHS_KEPT = 100


class LeftOut:
    """The files and folders that are no part of the dataset, counted by the reason.

    Attributes:
        first_paths: The first hundred of them.
    """

    def __init__(self) -> None:
        self.first_paths: list[Path] = []
        self._expected: dict[str, Tally] = {}
        self._doubtful: dict[str, Tally] = {}

    def add(self, path: Path, which: str, *, is_doubtful: bool = False) -> None:
        """Count a file or folder.

        Args:
            path: The file or folder.
            which: The end of the sentence "left out ...", such as "files that are not CSV".
            is_doubtful: Whether the user may well have meant it to be converted, which makes the note a warning.
        """
        tallies = self._doubtful if is_doubtful else self._expected
        if which not in tallies:
            tallies[which] = Tally(f"left out {which}")
        tallies[which].add(path)
        if len(self.first_paths) < _PATHS_KEPT:
            self.first_paths.append(path)

    def notes(self) -> list[str]:
        return [note for tally in self._expected.values() for note in tally.notes()]

    def warnings(self) -> list[str]:
        return [note for tally in self._doubtful.values() for note in tally.notes()]


@dataclass
class Layout:
    """The parts of a source, and what the user should know about them. A format of folders may have a subclass.

    The driver reports the notes, the warnings and the files left out, so a reader need not pass them on.

    Attributes:
        parts: The runs of rows, in order.
        roots: The files and folders that the user has named.
        left_out: The files that are not read.
        options: What the user has said about the layout.
        classes: The class names that a description beside the files gives, by field.
        notes: Sentences about what was decided.
        warnings: Sentences about what is almost surely not as the user wants it.
        companions: The files outside `roots` that the decision rests on, as in `Source`.
        keeps_lone_split: Whether the rows get the field `split` even if all are in the same one.
        revision: Any text, if release 1 decided otherwise for these files, as in `Source`.
    """

    parts: list[Part]
    roots: list[Path] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=LeftOut)
    options: LayoutOptions = field(default_factory=LayoutOptions)
    classes: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    companions: list[Path] = field(default_factory=list)
    keeps_lone_split: bool = False
    revision: str = ""

    @property
    def files(self) -> list[Path]:
        """The path of each part."""
        return [part.path for part in self.parts]
