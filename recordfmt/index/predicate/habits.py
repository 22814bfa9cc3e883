"""Spellings that people bring to SQL from Python, pandas, C and word processors, and the SQL for each.

Only text that has been refused comes here, and the result is only ever shown as an example.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from recordfmt.format.key_paths import quote

_QUOTED = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_NAME = r"(?<![\w.])[^\W\d][\w.]*"
_VALUE = r"(?:-?[\w.]+|'_*'|\?)"
_COMPARISON = r"(?:[=!<>]=|<>|[<>=])"
_FRAME = r"\b(?:df|ds|data|row|record|records|x|r)"
_MOST_OF_A_HABIT = 50
_LONGEST_REWRITTEN = 2000  # characters; some of the patterns take quadratic time


class Habit(NamedTuple):
    """A spelling that SQL does not have."""

    pattern: str  # which sees underscores in place of what is in quotes. Its group `near`, if any, is the mistake.
    replacement: str | Callable[[str], str]  # with {1} for a group's text, or a function of the first group's text
    advice: str  # with {1} likewise


class Rewriting(NamedTuple):
    """A user's text with its habits spelled as SQL."""

    text: str
    advice: list[str]
    at: int | None  # where the first habit starts in the user's text, if it can be seen there
    near: str  # what stands there


_JOINING = "SQL joins conditions with AND and OR, as & and | work on bits"
_NULL = "in SQL None is NULL, and is found with IS"
_LIST = "SQL has a list in (parentheses), after IN"
_SYMBOLS = {"\u2265": ">=", "\u2264": "<=", "\u2260": "!=", "\u2212": "-", "\u2013": "-", "\uff1d": "="}
_SYMBOLS |= {"=>": ">=", "=<": "<=", "===": "=", "!==": "!=", "=!": "!=", "~=": "!="}

_ANYWHERE = (
    Habit(
        "[\u2018\u201a\u201c\u201e\u00ab\u00b4]([^'\u2018\u2019\u201c\u201d\u00bb\u00b4]*)[\u2019\u201c\u201d\u00bb\u00b4']",
        "'{1}'",
        "text goes in straight 'single quotes'",
    ),
    Habit("[\0-\x08\x0b\x0e-\x1f\x7f-\xa0\u200b-\u200f\u2060\ufeff]+", " ", "it has a character that cannot be seen"),
    Habit(f"({'|'.join(_SYMBOLS)})", _SYMBOLS.__getitem__, "SQL compares with =, !=, <, <=, > and >="),
    Habit(rf"{_FRAME}\[(?:'(_*)'|(x+))\]", lambda name: _as_name(name), "a field's name stands by itself"),
    Habit(r"\b(?:df|ds)\.(?=[^\W\d])", "", "a field's name stands by itself"),
    Habit(r"(?<=\w)\[(?:'(_*)'|\"(_*)\"|(x+))\]", lambda key: f".{_as_name(key)}", "a path has dots between its keys"),
    Habit(r"\.isin\(\s*[\[({]([^\])}]*)[\])}]\s*\)", " IN ({1})", _LIST),
    Habit(r"\.between\(([^,()]*), *([^,()]*)\)", " BETWEEN {1} AND {2}", "SQL has BETWEEN"),
    Habit(r"(?:\.str)?\.contains\(.(_*).\)", " LIKE '%{1}%'", "SQL matches text with LIKE"),
    Habit(r"(?:\.str)?\.startswith\(.(_*).\)", " LIKE '{1}%'", "SQL matches text with LIKE"),
    Habit(r"(?:\.str)?\.endswith\(.(_*).\)", " LIKE '%{1}'", "SQL matches text with LIKE"),
    Habit(r"\bILIKE\b", "LIKE", "in SQLite, LIKE itself ignores ASCII case"),
    Habit(
        r"(?P<near>\b(?:MATCH|CONTAINS))\s+'(_*)'",
        "LIKE '%{2}%'",
        "SQL matches text with LIKE, and `search` finds words",
    ),
    Habit(
        r"(?P<near>\b(?:REGEXP|RLIKE))\s+'(_*)'",
        "GLOB '*abc*'",
        "there are no regular expressions; LIKE and GLOB match patterns",
    ),
    Habit(r"\.is_?(?:na|null)\(\)|\s*(?:(?<![!<>])==?|\bIS)\s*None\b", " IS NULL", _NULL),
    Habit(r"\.not_?(?:na|null)\(\)|\s*(?:!=|<>|\bIS\s+NOT)\s*None\b", " IS NOT NULL", _NULL),
    Habit(r"(?:\bIN|(?<![!<>=])==?)\s*[\[{]([^\]}]*)[\]}]", "IN ({1})", _LIST),
    Habit(r",\s*\)", ")", "a list has no comma at its end"),
    Habit(
        rf'({_COMPARISON}\s*|\bLIKE\s+|\bIN\s*\((?:[^()]*,)?\s*)(?P<near>"(_*)")',
        "{1}'{3}'",
        "there is no field '{3}', and text goes in 'single quotes'",
    ),
    Habit(r"\s*(?P<near>&&)\s*", " AND ", _JOINING),
    Habit(rf"({_COMPARISON}\s*{_VALUE}\)*)\s*(?P<near>&)\s*(?=[(!~ ]*[\w.()]+\s*{_COMPARISON})", "{1} AND ", _JOINING),
    Habit(
        rf"({_COMPARISON}\s*{_VALUE}\)*)\s*(?P<near>\|\|?)\s*(?=[(!~ ]*[\w.()]+\s*{_COMPARISON})", "{1} OR ", _JOINING
    ),
    Habit(r"[!~](?!=)\s*", "NOT ", "in SQL ~ flips bits and ! means nothing; write NOT"),
    Habit(
        rf"({_VALUE}\s*[<>]=?\s*({_NAME}))\s*(?P<near>[<>]=?)",
        "{1} AND {2} {3}",
        "in SQL comparisons do not chain; write AND or BETWEEN",
    ),
    Habit(r"\s*(?P<near>\b(?:AND|OR)\b)(?=\s*(?:$|[);]|(?:GROUP|ORDER|LIMIT)\b))", "", "a condition must follow it"),
)
_IN_CONDITIONS = (
    Habit(r"^\s*(?:(?:SELECT\b.*?\b)?WHERE\b|lambda\b[^:]*:)\s*", "", "give only the condition, as it follows WHERE"),
    *_ANYWHERE,
    Habit(
        r"\s(?P<near>ORDER\s+BY\b|GROUP\s+BY\b|LIMIT(?=\s+[\d?:])).*",
        "",
        "a condition only chooses rows; to order, count or limit them, use the view's `sort`, `counts` or a slice",
    ),
    Habit(r"\s*(?P<near>;)\s*$", "", "a condition has no semicolon"),
    Habit(r"%[sd]\b|\{\}", "?", "a parameter is ? or :name"),
    Habit(rf"^([^(),]*{_COMPARISON}[^(),]*)(?P<near>,)(?=[^(),]*{_COMPARISON})", "{1} AND", _JOINING),
)
_IN_STATEMENTS = (
    Habit(r"^\s*(?:WHERE\s+)?(?!\s|SELECT\b|WITH\b|VALUES\b|FROM\b)(?=.*[=<>])", "SELECT * FROM records WHERE ", ""),
    *_ANYWHERE,
    Habit(r"\s*(?P<near>,)(?=\s*FROM\b)", "", "the last column has no comma after it"),
)


def rewritten(sql: str, fields: Collection[str], is_statement: bool) -> Rewriting | None:
    """Return a condition or a statement with its habits spelled as SQL, or None if it shows none."""
    if len(sql) > _LONGEST_REWRITTEN:
        return None
    text, advice = _with_quotes_closed(sql)
    places: list[tuple[int, str]] = []
    for habit in _IN_STATEMENTS if is_statement else _IN_CONDITIONS:
        pattern = re.compile(habit.pattern, re.IGNORECASE | re.DOTALL)
        for _ in range(_MOST_OF_A_HABIT):
            if (match := pattern.search(_masked(text, fields))) is None:
                break
            groups = [text[slice(*match.span(number))] for number in range(pattern.groups + 1)]
            replace = habit.replacement
            new = replace.format(*groups) if isinstance(replace, str) else replace("".join(groups[1:]))
            text = text[: match.start()] + new + text[match.end() :]
            advice.setdefault(habit.advice, habit.advice.format(*groups))
        if habit.advice in advice and (first := pattern.search(_masked(sql, fields))) and first[0]:
            start, end = first.span("near" if "near" in pattern.groupindex else 0)
            near = sql[start:end].strip(" ") or sql[start:end]
            places.append((sql.index(near, start), near))
    masked = _masked(text, fields)
    unclosed = masked.count("(") - masked.count(")")
    if text == sql and unclosed <= 0:
        return None
    words = (text[word.start() : word.end()] for word in re.finditer(r"\S+", masked))  # on one line, with no comments
    at, near = min(places, default=(None, ""))
    return Rewriting(" ".join(words) + ")" * unclosed, list(filter(None, advice.values())), at, near)


def _masked(sql: str, fields: Collection[str]) -> str:
    """Return text of the same length with nothing in it that is quoted. A field in quotes becomes a plain word."""

    def mask(match: re.Match[str]) -> str:
        text = match[0]
        if text[0] in "-/":
            return " " * len(text)
        if text[0] == "`" or (text[0] == '"' and text[1:-1].replace('""', '"') in fields):
            return "x" * len(text)
        return text[0] + "_" * (len(text) - 2) + text[0]

    return _QUOTED.sub(mask, sql)


def _as_name(name: str) -> str:
    bare = name.strip('"')
    return bare if bare.isidentifier() else quote(bare)


def _with_quotes_closed(sql: str) -> tuple[str, dict[str, str]]:
    """Return text with no quote left open, and the advice for that, by itself."""
    unclosed = re.search("['\"]", _QUOTED.sub("", sql))
    if unclosed is None or re.search("[\u2018\u201c]", sql):
        return sql, {}
    text, advice = re.sub(r"\\'|(?<=\w)'(?=\w)", "''", sql), "an apostrophe in text is written twice"
    if text == sql:
        text, advice = sql + unclosed[0], "a quote is not closed"
    return text, {advice: advice}
