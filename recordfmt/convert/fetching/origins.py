"""Spell the paths of the scratch folder as the URLs and archives that they came from."""

import os
import re
from pathlib import Path

_END_OF_A_PATH = re.compile(r"""[/\\\s,:;.)'"]|$""")
_LONGEST_PATH = 4096


class Origins:
    """What the user calls each file and folder that was downloaded or unpacked."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._top = ""  # the folder that holds them all

    def add(self, path: Path, name: str) -> None:
        """Record the name of a file or folder. The paths below a folder follow from its name."""
        self._names[str(path)] = name
        self._top = os.path.commonpath([self._top or path, path])

    def as_named(self, text: object) -> str:
        """Return a path or a message with each recorded path in it replaced by its name."""
        if not self._names:
            return str(text)
        first, *others = str(text).split(self._top)
        return first + "".join(self._rename_start(self._top + rest) for rest in others)

    def _rename_start(self, text: str) -> str:
        """Replace the longest recorded path with which a text starts."""
        ends = [match.start() for match in _END_OF_A_PATH.finditer(text, len(self._top), _LONGEST_PATH)]
        for end in reversed(ends):
            if (name := self._names.get(text[:end])) is not None:
                return name + text[end:]
        return text
