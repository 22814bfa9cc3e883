"""A user's SQL condition as tokens, with its names resolved and its parameters filled in."""

import re
import reprlib
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.index import quote
from recordfmt.index.indexes import Indexes
from recordfmt.schema.numbers import as_array, is_array
from recordfmt.schema.refusal import Refusal, describe

TOKEN = re.compile(
    r"""(?P<space> \s+ | --[^\n]* | /\*.*?\*/ )
      | (?P<blob> [xX]'(?:[0-9a-fA-F]{2})*' )
      | (?P<string> '(?:[^']|'')*' )
      | (?P<quoted> "(?:[^"]|"")*" | `(?:[^`]|``)*` | \[[^\]]*\] )
      | (?P<number> 0[xX][0-9a-fA-F]+ | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? ) (?!\w)
      | (?P<parameter> \?[0-9]{0,9} | [:@$]\w+ )
      | (?P<word> \w+ )
      | (?P<symbol> <= | >= | <> | != | == | \|\| | << | >> | ->> | -> | [-+*/%&|~<>=(),] )""",
    re.VERBOSE | re.DOTALL,
)

# Each token has a kind of one letter, so that a regular expression can find comparisons among them:
# c a field, v a value, o a comparison, k a word of CASE, x anything else, and those below.
KINDS = {"AND": "A", "OR": "O", "NOT": "N", "IN": "I", "BETWEEN": "B", "IS": "S", "(": "(", ")": ")", ",": ","}
KINDS |= dict.fromkeys(["=", "==", "!=", "<>", "<", "<=", ">", ">="], "o")
KINDS |= dict.fromkeys(["CASE", "WHEN", "THEN", "ELSE", "END"], "k")
KINDS |= dict.fromkeys(["LIKE", "GLOB", "ESCAPE", "CAST", "AS", "COLLATE", "DISTINCT", "FROM"], "x")
CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
MEASURES = {"LEN": "_len_", "LENGTH": "_len_", "HEIGHT": "_height_", "WIDTH": "_width_"}


class Token(NamedTuple):
    kind: str
    value: Any  # a Field, a value, or SQL


def plain_value(value: Any) -> Any:
    """A Python scalar or a list of them. SQLite would take a NumPy scalar for a blob."""
    if value is None or type(value) in (int, float, str, bytes):
        return value
    try:
        if is_array(value) and as_array(value).dtype.kind not in "Mm":
            value = as_array(value).tolist()
    except Refusal:
        pass
    kind: type[Any]
    for kind in (int, float, str, bytes):
        if isinstance(value, kind):
            return str.__str__(value) if kind is str else kind(value)
    if isinstance(value, list | tuple | Set | range):
        items = list(map(plain_value, value))
        if not any(isinstance(item, list) for item in items):
            return items
    if value is None:
        return None
    raise ArgumentTypeError(
        f"a query compares with numbers, strings, bytes or flat lists of them, not {describe(value)}"
    )


@dataclass(frozen=True)
class _Slot:
    """Where a parameter goes."""

    key: int | str
    negated: bool = False

    def __neg__(self) -> "_Slot":
        return _Slot(self.key, not self.negated)


def tokenize(sql: str, parameters: Any, indexes: Indexes) -> list[Token]:
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Iterable):
        raise ArgumentTypeError(f"parameters come in a list or a dict, as in [{reprlib.repr(parameters)}]")
    is_named = hasattr(parameters, "keys")
    given: Any = parameters if is_named else dict(enumerate(parameters, 1))
    template, used = _template(sql, indexes), set()
    tokens: list[Token] = []
    for at, token in enumerate(template):
        if type(slot := token.value) is not _Slot:
            tokens.append(token)
            continue
        if slot.key not in given:
            raise ArgumentError(f"the query has no value for its parameter {slot.key}")
        used.add(slot.key)
        value = plain_value(given[slot.key])
        if slot.negated and not isinstance(value, int | float):
            raise ArgumentError(f"the query negates its parameter {slot.key}, which is {describe(value)}")
        if isinstance(value, list):
            tokens += _list_tokens(value, _kinds(tokens[-2:]), _kinds(template[at + 1 : at + 2]))
        else:
            tokens.append(Token("v", -value if slot.negated else value))
    if not is_named and len(used) < len(given):
        raise ArgumentError(f"the query got {len(given)} parameters, and has no ? for {len(given) - len(used)}")
    return tokens


def _list_tokens(values: list[Any], before: str, after: str) -> list[Token]:
    items = [token for value in values for token in (Token(",", ","), Token("v", value))][1:]
    if before == "I(" and after == ")":
        return items
    if not before.endswith("I"):
        raise ArgumentError("a list of values can only follow IN, as in `label IN ?`")
    return [Token("(", "("), *items, Token(")", ")")]


def _template(sql: str, indexes: Indexes) -> list[Token]:
    """Kept, since reading a query takes longer than looking up a key."""
    template = indexes.templates.get(sql)
    if template is None:
        if len(indexes.templates) >= 64:
            indexes.templates.clear()
        template = indexes.templates[sql] = _read(sql, indexes)
    return template


def _split(sql: str) -> list[tuple[str, str]]:
    pieces, at, depth = [], 0, 0
    while at < len(sql):
        match = TOKEN.match(sql, at)
        depth += {"(": 1, ")": -1}.get(sql[at], 0)
        if match is None or depth < 0:
            raise ArgumentError(f"cannot read the query from {sql[at : at + 20]!r} on; it must be one SQL condition")
        if match.lastgroup != "space":
            pieces.append((str(match.lastgroup), match[0]))
        at = match.end()
    if depth or not pieces:
        raise ArgumentError("the query lacks a closing parenthesis" if depth else "the query is empty")
    return pieces


def _read(sql: str, indexes: Indexes) -> list[Token]:
    pieces, last_number = _split(sql), 0
    tokens: list[Token] = []
    for at, (group, text) in enumerate(pieces):
        word, following = text.upper(), pieces[at + 1][1] if at + 1 < len(pieces) else ""
        if group == "parameter":
            key = int(text[1:] or last_number + 1) if text[0] == "?" else text[1:]
            last_number = max(last_number, key) if isinstance(key, int) else last_number
            _add_value(tokens, _Slot(key))
        elif group in ("blob", "string", "number"):
            _add_value(tokens, literal(group, text))
        elif group == "quoted":
            tokens.append(_name(text[1:-1] if text[0] == "[" else text[1:-1].replace(text[0] * 2, text[0]), indexes))
        elif word in ("ISNULL", "NOTNULL"):
            tokens += [Token("S", "IS"), *[Token("N", "NOT")] * (word == "NOTNULL"), Token("v", None)]
        elif word in ("TRUE", "FALSE") and _kinds(tokens[-2:]).endswith(("S", "SN")):
            tokens.append(Token("x", word))  # a test of truth, and not of being 1
        elif word == "NULL" and _kinds(tokens[-2:]) in ("cN", ")N"):
            tokens[-1:] = [Token("S", "IS"), tokens[-1], Token("v", None)]
        elif word in CONSTANTS:
            tokens.append(Token("v", CONSTANTS[word]))
        elif word == "SELECT" and text not in indexes.schema.positions:
            raise ArgumentError("a query is one condition, with no SELECT: a subquery would see one shard at a time")
        elif word in KINDS and not (text in indexes.schema.positions and _is_field(word, tokens)):
            tokens.append(Token(KINDS[word], word))
        elif group == "symbol" or following == "(" or tokens[-1:] in ([Token("x", "AS")], [Token("x", "COLLATE")]):
            tokens.append(Token("x", word))
        else:
            tokens.append(_name(text, indexes))
        _measure(tokens, indexes)
        _unwrap(tokens)
    # A parameter or a truth value may stand alone, to switch a condition off.
    kinds = "".join("x" if isinstance(token.value, _Slot | bool) else token.kind for token in tokens)
    refuse_pythons_habits(kinds, Token("x", "~") in tokens)
    return tokens


def _kinds(tokens: list[Token]) -> str:
    return "".join([token.kind for token in tokens])


def _unwrap(tokens: list[Token]) -> None:
    """Drop parentheses, just closed, that hold only a field or a value and would hide a plain comparison."""
    if re.fullmatch(r"[oAONBSk(,]?\([cv]\)", _kinds(tokens[-4:])):
        tokens[-3:] = [tokens[-2]]


def _is_field(word: str, tokens: list[Token]) -> bool:
    """For a field that is named like a keyword."""
    in_case = tokens.count(Token("k", "CASE")) > tokens.count(Token("k", "END"))
    if word == "END":
        return not (in_case and tokens[-1].kind in "cv)")
    return word in ("FROM", "DISTINCT") and not _kinds(tokens[-2:]).endswith(("S", "SN", "Sx", "Nx"))


def literal(group: str, text: str) -> Any:
    if group == "number":
        return (
            int(text, 16)
            if text[:2].lower() == "0x"
            else int(text)
            if text.isdigit() and len(text) < 99
            else float(text)
        )
    return bytes.fromhex(text[2:-1]) if group == "blob" else text[1:-1].replace("''", "'")


def _add_value(tokens: list[Token], value: Any) -> None:
    is_signed = tokens[-1:] in ([Token("x", "-")], [Token("x", "+")]) and _kinds(tokens[-2:-1]) in ("", *"oAONBS(,")
    if is_signed and isinstance(value, int | float | _Slot):
        tokens[-1] = Token("v", -value if tokens[-1].value == "-" else value)
    else:
        tokens.append(Token("v", value))


def _name(name: str, indexes: Indexes) -> Token:
    """SQLite would ignore case, and take a quoted name that it does not know for a string."""
    schema = indexes.schema
    alike = [name] if name in schema.positions else [one for one in schema.positions if one.lower() == name.lower()]
    if len(alike) == 1:
        return Token("c", schema[alike[0]])
    if any(column.name == name for column in indexes.layout.lengths):
        return Token("x", quote(name))
    advice = f"it could be any of {alike}" if alike else suggestion(name, schema.positions)
    syntax = "text goes in 'single quotes', a list in (parentheses), and None is NULL"
    raise SchemaError(f"there is no field {name!r}; {advice} (in SQL, {syntax})", field=name)


def _measure(tokens: list[Token], indexes: Indexes) -> None:
    """Turn len(field), height(field) and width(field), just completed, into the index's columns."""
    if _kinds(tokens[-4:]) == "x(c)" and tokens[-4].value in MEASURES:
        function, field = tokens[-4].value, tokens[-2].value
        columns = [one.name for one in indexes.length_columns(field.name) if one.name.startswith(MEASURES[function])]
        if not columns:
            raise SchemaError(f"field {field.name!r} is no image, so it has no {function.lower()}", field=field.name)
        tokens[-4:] = [Token("x", quote(columns[0]))]


def refuse_pythons_habits(kinds: str, has_tilde: bool) -> None:
    """These are valid SQL with another meaning."""
    if has_tilde:
        raise ArgumentError("in SQL ~ flips bits; write NOT")
    if re.search("o[vx][AO]v(?![^),AOk])", kinds):
        raise ArgumentError("a value alone after OR or AND is compared with nothing; write `x IN (1, 2)`, or NOT IN")
    while kinds:
        if re.search("o[cvxn.]+o", kinds):
            raise ArgumentError("in SQL comparisons do not chain, and & and | work on bits; write AND, OR or BETWEEN")
        kinds, inner = re.subn(r"\([^()]*\)", "x", kinds)
        kinds *= bool(inner)
