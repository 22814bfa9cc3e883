"""The words of a text, and which texts a query finds: search.md. This takes the Unicode version of Python itself."""

import functools
import re
import unicodedata

IGNORED = """AD 300-305 307 309-36F 483-489 591-5BD 5BF 5C1-5C2 5C4-5C5 5C7 610-61A 61C 640 64B-65F 670 6D6-6DC
6DF-6E4 6E7-6E8 6EA-6ED 180B-180F 1AB0-1AFF 1DC0-1DFF 200C-200F 202A-202E 2060 2066-2069 20D0-20FF FE00-FE0F FE20-FE2F
FEFF 1F3FB-1F3FF E0100-E01EF"""
UNSPACED = """E00-EFF 1000-109F 1100-11FF 1780-17FF 2E80-2EFF 3005-3007 3021-3029 3031-303C 3041-312F 31A0-31FF
3400-A48F AC00-D7FF F900-FAFF 20000-3FFFF"""
REPLACED = dict(zip("æđħıłøœŧ\u02bc", ["ae", "d", "h", "i", "l", "o", "oe", "t", " "], strict=True))
KEPT_PAIRS = ("\u0438\u0306", "\u0443\u0306", "\u0456\u0308")
QUOTES = '"“”„'


@functools.cache
def within(character, ranges):
    ends = (one.split("-") for one in ranges.split())
    return any(int(one[0], 16) <= ord(character) <= int(one[-1], 16) for one in ends)


def fold(character):
    if within(character, IGNORED):
        return ""
    if within(character, "2600-27BF 1F300-1FAFF"):
        return f" {character} "
    if unicodedata.category(character)[0] not in "LMN" and not within(character, "2E80-2EF3 2F00-2FD5 20000-3FFFF"):
        return " "
    for simpler in (unicodedata.normalize("NFKD", character), character.casefold()):
        if simpler != character:
            return "".join(map(fold, simpler))
    return REPLACED.get(character, character)


def words(text):
    folded = "".join(map(fold, text))
    pairs = zip(" " + folded, folded, strict=False)
    kept = "".join(one for before, one in pairs if one not in "\u0306\u0308" or before + one in KEPT_PAIRS)
    found = []
    for run in unicodedata.normalize("NFC", kept).split():
        if found and within(found[-1][-1], UNSPACED) and within(run[0], UNSPACED):
            found.append("¦")
        found.append(run[0])
        for before, one in zip(run, run[1:], strict=False):  # noqa: RUF007
            is_unspaced = within(one, UNSPACED)
            if is_unspaced == within(before, UNSPACED) and (not is_unspaced or unicodedata.category(one)[0] == "M"):
                found[-1] += one
            else:
                found.append(one)
    return found


def terms(query):
    """Every second piece is a quoted term."""
    pieces = re.split(rf"([{QUOTES}][^{QUOTES}]*[{QUOTES}]\*?)", query)
    return pieces[1::2] + " ".join(pieces[::2]).split()


def has_phrase(own, phrase, is_prefix):
    for start in range(len(own) - len(phrase) + 1):
        *first, last = own[start : start + len(phrase)]
        if first == phrase[:-1] and (last.startswith(phrase[-1]) if is_prefix else last == phrase[-1]):
            return True
    return False


def matches(text, query):
    own, phrases = words(text), [(words(term), term.rstrip(QUOTES).endswith("*")) for term in terms(query)]
    verdicts = [has_phrase(own, *phrase) for phrase in phrases if phrase[0]]
    return bool(verdicts) and all(verdicts)
