"""A user's whole SQL statement, rewritten so that its names and values mean what they do in `where`."""

import re
from typing import Any, NamedTuple

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.index.conditions import NARROW, as_indexed
from recordfmt.index.indexes import Indexes
from recordfmt.index.tokens import KINDS, MEASURES, TOKEN, literal, refuse_pythons_habits
from recordfmt.schema import Field

# Kinds as in tokens.py, with `.` for itself, `0` for NULL, `n` for a name that is no field, and `k` for every word
# that ends an expression.
_CLAUSES = "SELECT DISTINCT FROM WHERE ON GROUP HAVING ORDER BY LIMIT AS ASC DESC UNION EXCEPT INTERSECT JOIN LEFT ;"
_WORDS = KINDS | dict.fromkeys(_CLAUSES.split(), "k") | {".": ".", "NULL": "0"}
_FIELD = r"(?:[nc]\.)?c"
_COMPARISON = re.compile(
    rf"(?<![^(,AONk])(?:{_FIELD}(?:ov|SN?v|N?BvAv|N?I\(v(?:,v)*+\))|vo{_FIELD})(?![^),AOk])",
)
_CALL = re.compile(rf"[nc]\({_FIELD}\)")


class _Piece(NamedTuple):
    kind: str
    start: int
    end: int
    value: Any  # a name, a literal's value, or a word in capitals


def backquote(name: str) -> str:
    """SQLite takes an unknown name in double quotes for a string, but never one in these."""
    return "`" + name.replace("`", "``") + "`"


def fold(name: str) -> bytes:
    """As SQLite compares names."""
    return name.encode().lower()


class Statement:
    def __init__(self, sql: str, indexes: Indexes) -> None:
        if re.search("[\0\ud800-\udfff]", sql):
            raise ArgumentError("the query is not valid text")
        self._given, self._indexes, self._layout = sql, indexes, indexes.layout
        self._pieces = _split(sql)
        self._edits: dict[int, tuple[int, str]] = {}  # where each starts: where it ends, and what stands there instead
        self._compared: set[int] = set()
        self.values: dict[str, Any] = {}
        self.asked_for_nan: set[Field] = set()
        self.names = {fold(one.value) for one in self._pieces if isinstance(one.value, str)}  # all that it may read
        self._fields = self._find_fields()
        kinds = "".join("c" if at in self._fields else piece.kind for at, piece in enumerate(self._pieces))
        if re.search("o0|0o", kinds):
            raise ArgumentError("in SQL nothing equals NULL; write IS NULL or IS NOT NULL")
        refuse_pythons_habits(kinds, any(piece[::3] == ("x", "~") for piece in self._pieces))
        for match in _COMPARISON.finditer(kinds):
            self._compare(range(*match.span()))
        for match in _CALL.finditer(kinds):
            self._call(match.start(), match.end() - 1)
        self.sql = self._edited()

    def heading(self, name: str) -> str:
        """SQLite names a result's column by the text that it ran."""
        for field, column in self._layout.columns.items():
            if name == column:
                return name if field == "_row" else field
        for start, (end, text) in self._edits.items():
            name = name.replace(text, self._given[start:end])
        return name

    def inexact_value(self, field: Field) -> float | None:
        """One that a narrow float cannot hold, and that the statement may yet test it for."""
        pieces = self._pieces
        words = {str(piece.value).upper() for piece in pieces if piece.kind != "v"}
        if field.type not in NARROW or "ROUND" in words:
            return None
        if not words & {"=", "==", "!=", "<>", "<", "<=", ">", ">=", "IS", "IN", "BETWEEN", "CASE", "NULLIF", "USING"}:
            return None
        loose = (piece.value for at, piece in enumerate(pieces) if piece.kind == "v" and at not in self._compared)
        return next((one for one in loose if isinstance(one, float) and as_indexed(field, one) != one), None)

    def _find_fields(self) -> dict[int, Field]:
        """Quotes each name as its column, and gives the pieces that surely stand for a field."""
        schema, pieces = self._indexes.schema, self._pieces
        by_column = {fold(column): schema[name] for name, column in self._layout.columns.items()}
        lists = [field for field in self._layout.lists if fold(self._layout.items_table(field)) in self.names]
        if lists:
            by_column.pop(b"value", None)
        if len(lists) == 1 and "value" not in schema.positions:
            by_column[b"value"] = lists[0]
        fields, aliases = {}, set()
        for at, piece in enumerate(pieces):
            if piece.kind != "n":
                continue
            name = piece.value if piece.value == "_row" else self._layout.columns.get(piece.value, piece.value)
            is_called = self._given[piece.end :].lstrip().startswith("(")
            if (name != piece.value and not is_called) or self._given[piece.start] == '"':
                self._edits[piece.start] = piece.end, backquote(name)
                self.names.add(fold(name))
            if at and (pieces[at - 1].kind in "nv)" or (pieces[at - 1].kind == "k" and pieces[at - 1].value == "AS")):
                aliases.add(fold(name))
            if fold(name) in by_column and not is_called:
                fields[at] = fold(name)
        return {at: by_column[name] for at, name in fields.items() if name not in aliases}

    def _compare(self, places: range) -> None:
        field = [self._fields[at] for at in places if at in self._fields][-1]
        for at in places:
            piece = self._pieces[at]
            if piece.kind == "v":
                self._compared.add(at)
                value = as_indexed(field, piece.value)
                if isinstance(value, float) or value != piece.value:  # SQLite may parse digits to another float
                    self._edits[piece.start] = piece.end, self._bind(value)

    def _bind(self, value: Any) -> str:
        name = f"value_{len(self.values)}_"
        self.values[name] = value
        return f"(:{name})"

    def _call(self, first: int, last: int) -> None:
        function, field = self._pieces[first].value.upper(), self._fields[last - 1]
        table = self._given[self._pieces[first + 2].start : self._pieces[last - 1].start]
        is_item = fold(self._pieces[last - 1].value) == b"value" and field.shape is not None
        if function == "ISNAN" and is_item:
            self.asked_for_nan.add(field)
            text = f"({table}value IS NULL)"
        elif function == "ISNAN" and field.shape is None:
            self.asked_for_nan.add(self._indexes.indexed(field.name))
            self.names.add(b"nans")
            text = f"({table}_row IN (SELECT _row FROM nans WHERE field = {self._bind(field.name)}))"
        elif function in MEASURES and not is_item:
            lengths = self._indexes.length_columns(field.name)
            column = next((one.name for one in lengths if one.name.startswith(MEASURES[function])), None)
            if column is None:
                message = f"field {field.name!r} is no image, so it has no {function.lower()}"
                raise SchemaError(message, field=field.name)
            self.names.add(fold(column))
            text = f"(+{table}{backquote(column)})"  # as an expression, so that its heading is what was written
        else:
            return
        for piece in self._pieces[first:last]:
            self._edits.pop(piece.start, None)
        self._edits[self._pieces[first].start] = self._pieces[last].end, text

    def _edited(self) -> str:
        parts, done = [], 0
        for start, (end, text) in sorted(self._edits.items()):
            parts += [self._given[done:start], text]
            done = end
        return "".join(parts) + self._given[done:]


def _split(sql: str) -> list[_Piece]:
    """What is malformed is left for SQLite to refuse."""
    pieces: list[_Piece] = []
    end = 0
    while end < len(sql):
        start, match = end, TOKEN.match(sql, end)
        group, text = (str(match.lastgroup), match[0]) if match else ("symbol", sql[end])
        end += len(text)
        if group in ("blob", "string", "number"):
            value = literal(group, text)
            is_signed = len(pieces) > 1 and pieces[-1][::3] == ("x", "-") and pieces[-2].kind in "oAONBSk(,"
            if group == "number" and is_signed:
                start, value = pieces.pop().start, -value
            pieces.append(_Piece("v", start, end, value))
        elif group == "quoted":
            name = text[1:-1] if text[0] == "[" else text[1:-1].replace(text[0] * 2, text[0])
            pieces.append(_Piece("n", start, end, name))
        elif group != "space":
            kind = _WORDS.get(text.upper(), "n" if group == "word" else "x")
            pieces.append(_Piece(kind, start, end, text if kind == "n" else text.upper()))
    return pieces
