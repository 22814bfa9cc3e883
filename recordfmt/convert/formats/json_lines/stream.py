"""Walk a JSON text of any size, one value at a time.

The standard decoder finds where each value ends, and this module only steps over the brackets and commas around them.
So a row of an array means just what it would on a line. ijson would refuse the NaN that Python writes, and silently
change half a surrogate pair.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from recordfmt.convert.source import BadInput

_MAX_VALUE_CHARACTERS = 1 << 28
_CHUNK_CHARACTERS = 1 << 16
# What the decoder finds this near the end of the text so far, such as "-Infin" or "1.5e", may go on after it.
_MARGIN = 16
_WHITESPACE = re.compile(r"[ \t\r\n]*")
_SKIMMER = json.JSONDecoder(parse_int=len, parse_float=len)  # its values are not used, so numbers need no converting


class JsonStream:
    """A position in a JSON text, which moves forward. Malformed JSON raises `BadInput`."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self.path, self._file = path, file
        self._text, self._position = "", 0
        self._dropped = 0  # characters, before `_text`
        self._line, self._line_position = 1, 0

    @property
    def offset(self) -> int:
        """The number of characters before the position."""
        return self._dropped + self._position

    def line(self) -> int:
        """Return the number of the position's line."""
        self._line += self._text.count("\n", self._line_position, self._position)
        self._line_position = self._position
        return self._line

    def peek(self) -> str:
        """Move past whitespace, and return the next character, or "" at the end."""
        while True:
            whitespace = _WHITESPACE.match(self._text, self._position)
            assert whitespace is not None
            self._position = whitespace.end()
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def take_value(self) -> str:
        """Move past the next value, and return its text."""
        self.peek()
        while True:
            try:
                _, end = _SKIMMER.raw_decode(self._text, self._position)
                if end + _MARGIN < len(self._text) or not self._read_more():
                    break
            except json.JSONDecodeError as error:
                may_go_on = error.pos + _MARGIN >= len(self._text) or error.msg.startswith("Unterminated string")
                if not (may_go_on and self._read_more()):
                    self._position = error.pos
                    raise self._malformed(error.msg.removesuffix(" at").removesuffix(" starting")) from None
            except RecursionError:
                raise self._malformed("it is nested too deep") from None
        start, self._position = self._position, end
        return self._text[start:end]

    def skip_value(self, levels: int = 3) -> None:
        """Move past the next value. Its outer levels are walked, so that a large one need not be held whole."""
        if levels and (bracket := self.peek()) in ("[", "{"):
            for _ in self.items() if bracket == "[" else self.keys():
                self.skip_value(levels - 1 if bracket == "{" else 0)
        else:
            self.take_value()

    def items(self) -> Iterator[int]:
        """Enter an array, and yield each item's number from 1. The caller must move past the item before the next."""
        self._take("[")
        if self.peek() == "]":
            self._take("]")
            return
        number = 1
        yield number
        while self._take(",", "]") == ",":
            number += 1
            yield number

    def keys(self) -> Iterator[str]:
        """Enter an object, and yield each key. The caller must move past the key's value before the next."""
        self._take("{")
        mark = self._take("}") if self.peek() == "}" else ","
        while mark == ",":
            if self.peek() != '"':
                raise self._malformed("Expecting a key in double quotes")
            key: str = json.loads(self.take_value())
            self._take(":")
            yield key
            mark = self._take(",", "}")

    def _take(self, *marks: str) -> str:
        """Move past the next character, which must be one of these, and return it."""
        if (mark := self.peek()) not in marks:
            raise self._malformed(f"Expecting {' or '.join(map(repr, marks))}")
        self._position += 1
        return mark

    def _read_more(self) -> bool:
        """Drop the text before the position and at least double the rest. Return False at the end of the file."""
        held = len(self._text) - self._position
        if held > _MAX_VALUE_CHARACTERS:
            raise self._malformed(f"a value is longer than the limit of {_MAX_VALUE_CHARACTERS:,} characters")
        if not (more := self._file.read(max(held, _CHUNK_CHARACTERS))):
            return False
        self.line()
        self._dropped += self._position
        self._text, self._position, self._line_position = self._text[self._position :] + more, 0, 0
        return True

    def _malformed(self, problem: str) -> BadInput:
        found = self._text[self._position : self._position + 20]
        where = f"at {found!r}" if found else "at the end, so the file may be cut short"
        return BadInput(f"{self.path}, line {self.line()}: cannot read the JSON: {problem} {where}")
