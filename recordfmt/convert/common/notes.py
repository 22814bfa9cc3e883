"""Word the notes that tell the user what a conversion left out or changed."""

from collections.abc import Iterable, Sequence

_NAMES_IN_A_TALLY = 5
_TEXTS_IN_A_SHORT_LIST = 5


class Tally:
    """A count of things that deserve a note, such as files left out, which remembers only the first few names."""

    def __init__(self, description: str, names: Iterable[object] = ()) -> None:
        self.count = 0
        self._description = description
        self._first_names: list[str] = []
        for name in names:
            self.add(name)

    def add(self, name: object) -> None:
        """Count one more thing."""
        self.count += 1
        if len(self._first_names) < _NAMES_IN_A_TALLY:
            self._first_names.append(str(name))

    def notes(self) -> list[str]:
        """Return a list of one note, or an empty list if nothing was counted."""
        if not self.count:
            return []
        more = ", ..." if self.count > len(self._first_names) else ""
        return [f"{self._description} ({self.count:,}): {', '.join(self._first_names)}{more}"]


def short_list(texts: Sequence[str]) -> str:
    """Join the first few texts with commas, and say how many more there are."""
    shown = ", ".join(texts[:_TEXTS_IN_A_SHORT_LIST])
    rest = len(texts) - _TEXTS_IN_A_SHORT_LIST
    return f"{shown} and {rest:,} more" if rest > 0 else shown
