"""SQL text as tokens. sqlglot finds where each starts and ends, and this module reads it by SQLite's rules."""

import enum
import re
from typing import ClassVar, NamedTuple

from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from recordfmt.index.predicate.tree import Span, SqlMistake, Value

_DECIMAL = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]+")
_BLOB = re.compile(r"[xX]'([0-9a-fA-F]{2})*'")
_PARAMETER = re.compile(r"\?[0-9]{0,9}|[:@$]\w+")
_WORD = re.compile(r"[\w\x80-\U0010ffff][\w$\x80-\U0010ffff]*")
_MOST_INTEGER_DIGITS = 98  # Python refuses to read thousands of digits as an int


class UnreadableSql(SqlMistake):
    """SQL text makes no sense from some place on."""

    def __init__(self, sql: str, at: int) -> None:
        super().__init__(f"cannot read the query from {sql[at : at + 20]!r} on", at)


class Kind(enum.Enum):
    """What a token is."""

    WORD = enum.auto()
    QUOTED_NAME = enum.auto()
    LITERAL = enum.auto()
    PARAMETER = enum.auto()
    SYMBOL = enum.auto()


class Token(NamedTuple):
    """One token of SQL."""

    kind: Kind
    text: str  # as it was written, except that a name has lost its quotes
    span: Span
    key: str = ""  # a word in capitals or a symbol, by which the parser knows it
    value: Value = None  # of a literal


class _Tokenizer(SQLite.Tokenizer):
    """sqlglot's tokenizer without its keywords, many of which are good names for a field in SQLite."""

    KEYWORDS: ClassVar = dict.fromkeys(["<=", ">=", "<>", "!=", "==", "||", "<<", ">>", "->", "->>"], TokenType.UNKNOWN)


def tokenize(sql: str) -> list[Token]:
    """Return the tokens of SQL text, without its spaces and comments."""
    tokenizer = _Tokenizer(SQLite())
    try:
        found = tokenizer.tokenize(sql)
    except TokenError:
        end = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        raise UnreadableSql(sql, len(sql) - len(sql[end:].lstrip())) from None
    spans: list[Span] = []
    for token in found:
        start, end = token.start, token.end + 1
        if spans and spans[-1][1] == start and _is_one_token(sql[spans[-1][0] : end]):
            start = spans.pop()[0]
        spans.append((start, end))
    return [_read(sql[start:end], (start, end)) for start, end in spans]


def _is_one_token(text: str) -> bool:
    """Return whether two tokens of sqlglot's are one here, as are `?1`, `:name`, `.5` and the name `2d`."""
    return bool(_PARAMETER.fullmatch(text) or _DECIMAL.fullmatch(text) or _WORD.fullmatch(text))


def _read(text: str, span: Span) -> Token:
    """Return the token that this text spells."""
    first = text[0]
    if first in '"`[':
        name = text[1:-1] if first == "[" else text[1:-1].replace(first * 2, first)
        return Token(Kind.QUOTED_NAME, name, span)
    if (value := _literal_value(text)) is not None:
        return Token(Kind.LITERAL, text, span, value=value)
    if _PARAMETER.fullmatch(text):
        return Token(Kind.PARAMETER, text, span)
    return Token(Kind.WORD if _WORD.fullmatch(text) else Kind.SYMBOL, text, span, text.upper())


def _literal_value(text: str) -> Value:
    """Return the value of a number, string or blob, or None for other text. Unlike SQLite's, an int has any size."""
    if text[0] == "'":
        return text[1:-1].replace("''", "'")
    if _DECIMAL.fullmatch(text):
        return int(text) if text.isdigit() and len(text) <= _MOST_INTEGER_DIGITS else float(text)
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    return bytes.fromhex(text[2:-1]) if _BLOB.fullmatch(text) else None
