"""Find the text of each row in a JSON file."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.text_files import open_text, read_lines
from recordfmt.convert.formats.json_lines.stream import JsonStream
from recordfmt.convert.source import BadInput, Part

# A part's `member` is None for JSON Lines. Otherwise it is a key such as "data", "a.b" or "a.*", or one of these.
OUTER_ARRAY = ""  # the rows are the items of the array that the file is
OUTER_OBJECTS = "."  # each outermost object is a row

_MAX_LINE_CHARACTERS = 1 << 30
_KEYS_TO_LIST = 100


class JsonRow(NamedTuple):
    """One row of a JSON file, not yet parsed.

    Attributes:
        place: Its file, and its line or item there.
        text: Its JSON.
        key: The key whose value it is, if the rows are the values of an object.
        problem: Why it is bad, if that is known already.
    """

    place: str
    text: str
    key: str | None = None
    problem: str | None = None


def read_rows(part: Part, encoding: str, on_other_key: Callable[[str], object] = lambda key: None) -> Iterator[JsonRow]:
    """Yield the rows of a part, and call `on_other_key` with each key beside them that is passed over."""
    if part.member is None:
        path = str(part.path)
        for line in read_lines(part.path, encoding, _MAX_LINE_CHARACTERS):
            if line.text.strip():
                yield JsonRow(f"{path}, line {line.number}", line.text, None, line.problem)
        return
    with open_text(part.path, encoding, None) as file:
        stream = JsonStream(file, part.path)
        if part.member == OUTER_ARRAY:
            yield from _items(stream, "")
            if stream.peek():
                raise BadInput(
                    f"{part.path}, line {stream.line()}: there is more after the end of the array; a file must be one "
                    'array of rows, or have an object such as {"items": [...]} for each row'
                )
        while stream.peek():
            if part.member == OUTER_OBJECTS:
                yield JsonRow(f"{part.path}, line {stream.line()}", stream.take_value())
            else:
                yield from _KeySearch(stream, part.member, on_other_key).rows()


def _items(stream: JsonStream, key: str) -> Iterator[JsonRow]:
    """Yield the items of the array at the stream's position."""
    of_key = f" of {key!r}" if key else ""
    for number in stream.items():
        stream.peek()
        yield JsonRow(f"{stream.path}, line {stream.line()}, item {number}{of_key}", stream.take_value())


class _KeySearch:
    """A search for the rows under a key, in the value at a stream's position."""

    def __init__(self, stream: JsonStream, wanted: str, on_other_key: Callable[[str], object]) -> None:
        self._stream, self._wanted, self._on_other_key = stream, wanted, on_other_key
        self._is_found = False
        self._other_keys: list[str] = []

    def rows(self) -> Iterator[JsonRow]:
        """Yield the rows, or raise a `BadInput` if there is no such key."""
        place = f"{self._stream.path}, line {self._stream.line()}"
        if self._stream.peek() == "{":
            yield from self._search("")
        if not self._is_found:
            others = f"its keys are {short_list(self._other_keys)}" if self._other_keys else "it has no keys"
            raise BadInput(f"{place}: there is no --key {self._wanted!r} in this value; {others}")

    def _search(self, prefix: str) -> Iterator[JsonRow]:
        """Yield the rows within the object at the stream's position, whose own key and a dot are `prefix`."""
        stream = self._stream
        takes_values = self._wanted == f"{prefix}*"
        self._is_found |= takes_values
        for key in stream.keys():  # noqa: SIM118, as this is no dict
            name, bracket = prefix + key, stream.peek()
            if takes_values:
                yield JsonRow(f"{stream.path}, line {stream.line()}, key {key!r:.80}", stream.take_value(), key)
            elif name == self._wanted:
                if bracket != "[":
                    advice = f"; --key '{name}.*' makes a row of each of its values" if bracket == "{" else ""
                    raise BadInput(f"{stream.path}, line {stream.line()}: {name!r} holds no array of rows{advice}")
                self._is_found = True
                yield from _items(stream, name)
            elif bracket == "{" and self._wanted.startswith(f"{name}."):
                yield from self._search(f"{name}.")
            else:
                stream.skip_value()
                self._on_other_key(name)
                if len(self._other_keys) < _KEYS_TO_LIST:
                    self._other_keys.append(repr(name))
