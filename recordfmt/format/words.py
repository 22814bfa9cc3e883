"""How a text is cut into the words of a search file: see "Words" in spec/search.md.

All that depends on Unicode is done here. SQLite gets words with spaces between them, and needs to know only ASCII.
"""

import bisect
import re
import unicodedata

from recordfmt.format.unicode14 import LETTERS_MARKS_AND_NUMBERS

GAP = "¦"  # the word for whatever separates two unspaced characters, so that they are not taken for neighbours
NEXT_ITEM = "¶"  # the word between the items of a list, which no phrase can span


class _CodePoints:
    """A set of characters, given as code points and ranges of them in hexadecimal, such as "AD 300-36F"."""

    def __init__(self, listed: str) -> None:
        ends = [(one.partition("-")[0], one.rpartition("-")[2]) for one in listed.split()]
        self._ranges = sorted((chr(int(first, 16)), chr(int(last, 16))) for first, last in ends)
        self._firsts = [first for first, _ in self._ranges]

    def __contains__(self, character: str) -> bool:
        place = bisect.bisect_right(self._firsts, character)
        return place > 0 and character <= self._ranges[place - 1][1]

    def pattern(self) -> str:
        """Return a regular expression for one of the characters, none of which may be ASCII."""
        return "[" + "".join(f"{first}-{last}" for first, last in self._ranges) + "]"


_ALPHANUMERIC = _CodePoints(LETTERS_MARKS_AND_NUMBERS)
_RADICALS = _CodePoints("2E80-2EF3 2F00-2FD5")  # which text from PDF files often has in the place of ideographs
_IDEOGRAPHIC_PLANES = _CodePoints("20000-3FFFF")  # with the ideographs that later versions add
_PICTOGRAPHS = _CodePoints("2600-27BF 1F300-1FAFF")
# Accents, the vowel signs of Hebrew and Arabic, skin tones, and characters that only steer how a text is shown.
_IGNORED = _CodePoints(
    "AD 300-305 307 309-36F 483-489 591-5BD 5BF 5C1-5C2 5C4-5C5 5C7 610-61A 61C 640 64B-65F 670 6D6-6DC 6DF-6E4 "
    "6E7-6E8 6EA-6ED 180B-180F 1AB0-1AFF 1DC0-1DFF 200C-200F 202A-202E 2060 2066-2069 20D0-20FF FE00-FE0F FE20-FE2F "
    "FEFF 1F3FB-1F3FF E0100-E01EF"
)
# Thai, Lao, Myanmar, Khmer, Chinese, Japanese, Yi and Korean. The last has spaces, but none before a particle.
_UNSPACED = _CodePoints(
    "E00-EFF 1000-109F 1100-11FF 1780-17FF 2E80-2EFF 3005-3007 3021-3029 3031-303C 3041-312F 31A0-31FF 3400-A48F "
    "AC00-D7FF F900-FAFF 20000-3FFFF"
)
_MARKS_OF_UNSPACED = _CodePoints(
    "E31 E34-E3A E47-E4E EB1 EB4-EBC EC8-ECD 102B-103E 1056-1059 105E-1060 1062-1064 1067-106D 1071-1074 1082-108D "
    "108F 109A-109D 17B4-17D3 17DD 3099-309A"
)
# Letters that Unicode does not decompose, but that people type in this way. The last is an apostrophe.
_PLAIN_LETTERS = {"æ": "ae", "đ": "d", "ħ": "h", "ı": "i", "ł": "l", "ø": "o", "œ": "oe", "ŧ": "t", "\u02bc": " "}

# A breve or a diaeresis is an accent, except in the Cyrillic letters short i, short u and yi.
_BREVES_AND_DIAERESES = re.compile("[\u0306\u0308](?<![\u0438\u0443]\u0306)(?<!\u0456\u0308)")
_SPACES_BETWEEN_UNSPACED = re.compile(f" (?<={_UNSPACED.pattern()} ) *(?={_UNSPACED.pattern()})")
_UNSPACED_CHARACTER = re.compile(f"({_UNSPACED.pattern()}{_MARKS_OF_UNSPACED.pattern()}*)")


class _Folding(dict[int, str]):
    """The table for `str.translate` that folds each character. An entry is worked out when it is first needed."""

    def __missing__(self, code_point: int) -> str:
        folded = self[code_point] = _folded(chr(code_point))
        return folded


def _folded(character: str) -> str:
    """Return a character decomposed, in lower case and with no accent, or a space if it is no part of a word."""
    if character in _IGNORED:
        return ""
    if character in _PICTOGRAPHS:
        return f" {character} "
    if not (character in _ALPHANUMERIC or character in _RADICALS or character in _IDEOGRAPHIC_PLANES):
        return " "
    # Unicode promises never to change how a character is decomposed or, after that, how its case is folded.
    simpler = unicodedata.normalize("NFKD", character)
    if simpler == character:
        simpler = character.casefold()
    return _PLAIN_LETTERS.get(character, character) if simpler == character else "".join(map(_folded, simpler))


_FOLDING = _Folding()


def spaced_words(text: str) -> str:
    """Return the words of a text with one or more spaces between them, and perhaps before and after."""
    text = _BREVES_AND_DIAERESES.sub("", text.translate(_FOLDING))
    if text.isascii():
        return text
    text = _SPACES_BETWEEN_UNSPACED.sub(GAP, unicodedata.normalize("NFC", text))
    return " ".join(_UNSPACED_CHARACTER.split(text))


def searched_text(value: str | list[str] | None) -> str:
    """Return what SQLite is to index for a field's value. It finds the words of ASCII text by itself."""
    if isinstance(value, str):
        return value if value.isascii() else spaced_words(value)
    return f" {NEXT_ITEM} ".join(map(searched_text, value or ()))
