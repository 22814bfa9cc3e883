"""From a user's condition to SQL that means the same for the values written.

An index holds NaN as NULL, a uint64 from 2^63 as text, and a float32 as the binary64 of its exact value. So each plain
comparison of a field with values is rewritten, and any other use of such a field is refused where it would mislead.
"""

import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.index import large_integer, quote
from recordfmt.index.indexes import Indexes
from recordfmt.index.tokens import Token, plain_value, tokenize
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.schema.refusal import describe

# Over tokens' kinds. What stands on either side must bind less tightly than the comparison.
_COMPARISON = re.compile(r"(?<![^(,AONk])(?:cov|voc|cSN?v|cN?BvAv|cN?I\((?:v(?:,v)*+)?\)|vN?Ic)(?![^),AOk])|x\(c\)")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_EQUALITY = ("=", "==", "!=", "<>", "IS", "IN")
_TELLS_NULL_FROM_FALSE = {"NOT", "!=", "<>", "IS", "CASE", "COALESCE", "IFNULL", "NULLIF", "IIF", "TYPEOF"}
NARROW = ("float16", "bfloat16", "float32")
_MOST_BOUND = 500


def matching_rows(indexes: Indexes, sql: str | None, parameters: Any, equals: Mapping[str, Any]) -> Integers:
    """The rows that meet all conditions, in rising order."""
    query = _Query(indexes)
    conditions = [] if sql is None else [query.condition(tokenize(sql, parameters, indexes))]
    conditions += [query.equality(indexes.indexed(name), plain_value(value)) for name, value in equals.items()]
    # One string is far quicker to fetch than a tuple for each row.
    select = f"SELECT group_concat(_row) FROM records WHERE ({') AND ('.join(conditions)})"
    found = [np.empty(0, np.int64)]
    for shard in range(len(indexes)):
        for probe, problem in query.guards.items():
            if indexes.ask(shard, probe):
                raise ArgumentError(problem)
        ((text,),) = indexes.ask(shard, select, query.values)
        if text:
            rows = np.fromstring(text, np.int64, sep=",")
            rows.sort()
            if rows[0] < 0 or rows[-1] >= indexes.rows(shard):
                raise indexes.malformed(shard)
            found.append(rows + indexes.starts[shard])
    return np.concatenate(found)


class _Query:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._layout = indexes, indexes.layout
        self.values: list[Any] = []
        self.guards: dict[str, str] = {}  # SQL that finds a value with which the query would mislead, and why

    def equality(self, field: Field, wanted: Any) -> str:
        values = wanted if isinstance(wanted, list) else [wanted]
        plain = [value for value in values if value is not None and value == value]
        tests = [self._compare(field, "IN", plain)] if plain or not values else []
        if None in values:
            tests.append(self._compare(field, "IS", [None]))
        if any(value != value for value in values):
            tests.append(self._is_nan(field))
        return " OR ".join(tests)

    def condition(self, tokens: list[Token]) -> str:
        pieces: list[str] = []
        loose, asked_for_nan, done = [], set(), 0
        for match in _COMPARISON.finditer("".join(token.kind for token in tokens)):
            own = tokens[match.start() : match.end()]
            if own[0].kind == "x" and own[0].value != "ISNAN":
                continue
            pieces += map(self._loose, tokens[done : match.start()])
            loose += [*tokens[done : match.start()], Token("x", "")]
            field = self._indexes.indexed(next(token.value.name for token in own if token.kind == "c"))
            if own[0].kind == "x":
                asked_for_nan.add(field)
            pieces.append(self._is_nan(field) if own[0].kind == "x" else self._comparison(field, own))
            done = match.end()
        pieces += map(self._loose, tokens[done:])
        loose += tokens[done:]
        if any(token.kind in "cv" for token in loose):
            self._guard(loose, asked_for_nan)
        return " ".join(pieces)

    def _comparison(self, field: Field, tokens: list[Token]) -> str:
        operator = " ".join(token.value for token in tokens if token.kind in "oSNBI")
        values = [token.value for token in tokens if token.kind == "v"]
        is_contains = tokens[0].kind == "v" and operator.endswith("IN")
        if is_contains != (field.shape is not None) and not (operator.startswith("IS") and values == [None]):
            raise self._misused(field)
        if None in values and not operator.startswith("IS"):
            raise ArgumentError(f"in SQL nothing equals NULL; write `{field.name} IS NULL`, or IS NOT NULL")
        if any(value != value for value in values):
            raise ArgumentError(f"nothing equals NaN; write `isnan({field.name})`")
        return self._compare(field, _MIRRORED.get(operator, operator) if tokens[0].kind == "v" else operator, values)

    def _compare(self, field: Field, operator: str, values: list[Any]) -> str:
        marks = [self._bind(as_indexed(field, value), inline=len(values) > _MOST_BOUND) for value in values]
        operand = f"({', '.join(marks)})" if operator.endswith("IN") else " AND ".join(marks)
        if field.shape is not None:
            if values == [None]:
                return f"({quote(self._indexes.length_columns(field.name)[-1].name)} {operator} {operand})"
            return (
                f"_row {operator} (SELECT _row FROM {quote(self._layout.items_table(field))} WHERE value IN {operand})"
            )
        test = f"{quote(self._layout.columns[field.name])} {operator} {operand}"
        if "float" not in field.type:
            return f"({test})"
        holds_for_nan = "NOT" in operator or operator in ("!=", "<>")
        return f"({test} {'OR' if holds_for_nan else 'AND NOT'} {self._is_nan(field)})"

    def _is_nan(self, field: Field) -> str:
        return f"(_row IN (SELECT _row FROM nans WHERE field = {self._layout.schema.positions[field.name]}))"

    def _bind(self, value: Any, inline: bool = False) -> str:
        """SQLite limits a statement's parameters, but may not parse a float's digits to the same float."""
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise ArgumentError(f"{value!r} is not valid Unicode")
        if inline and isinstance(value, str | bytes):
            return f"CAST(x'{value.encode().hex()}' AS TEXT)" if isinstance(value, str) else f"x'{value.hex()}'"
        if inline and isinstance(value, int):
            return f"{value:d}"
        self.values.append(value)
        return "?"

    def _loose(self, token: Token) -> str:
        """A token outside any plain comparison."""
        if token.kind == "c":
            field = self._indexes.indexed(token.value.name)
            if field.shape is not None:
                raise self._misused(field)
            return quote(self._layout.columns[field.name])
        if token.kind != "v":
            return str(token.value)
        if token.value != token.value or (isinstance(token.value, int) and not -(1 << 63) <= token.value < 1 << 63):
            raise ArgumentError(f"SQLite cannot compute with {describe(token.value)}; compare a field with it directly")
        return self._bind(token.value)

    def _misused(self, field: Field) -> SchemaError:
        if field.shape is None:
            return SchemaError(f"field {field.name!r} is no list, so nothing can be IN it", field=field.name)
        usage = f"write `value IN {field.name}`, or where({field.name}=value), for the rows that contain a value"
        return SchemaError(f"field {field.name!r} is a list; {usage}", field=field.name)

    def _guard(self, loose: list[Token], asked_for_nan: set[Field]) -> None:
        words = {token.value for token in loose if token.kind not in "cv"}
        _check_operands(loose, words)
        for field in {token.value for token in loose if token.kind == "c"}:
            name, column = field.name, quote(self._layout.columns[field.name])
            if field.type == "uint64":
                self.guards[f"SELECT 1 FROM records WHERE {column} >= '' LIMIT 1"] = (
                    f"field {name!r} has values from 2^63, with which SQLite cannot compute; compare it directly"
                )
            if "float" in field.type and field not in asked_for_nan and words & _TELLS_NULL_FROM_FALSE:
                self.guards[f"SELECT 1 FROM nans WHERE field = {self._layout.schema.positions[name]} LIMIT 1"] = (
                    f"field {name!r} has NaN, which this query would take for NULL; say what is to become of those "
                    f"rows with `isnan({name})`, or compare the field directly"
                )
            if field.type in NARROW and "ROUND" not in words and words.intersection(_EQUALITY):
                for value in (token.value for token in loose if token.kind == "v" and isinstance(token.value, float)):
                    if as_indexed(field, value) != value:
                        raise ArgumentError(
                            f"field {name!r} is {field.type}, which holds no exact {value}, so a computed value may "
                            "miss it; compare the field directly, or use round() or a range"
                        )


def _check_operands(loose: list[Token], words: set[str]) -> None:
    """Where it is plain that a comparison can never hold."""
    kinds = "".join("0" if token == Token("v", None) else token.kind for token in loose)
    if re.search(r"o0|0o|I\([v,]*0", kinds):
        raise ArgumentError("in SQL nothing equals NULL; write IS NULL or IS NOT NULL")
    for match in re.finditer(r"(?<![^(,AONk])coc(?![^),AOk])", kinds):
        left, _, right = (token.value for token in loose[match.start() : match.end()])
        if left.type != right.type and not (left.is_numeric and right.is_numeric):
            raise SchemaError(f"field {left.name!r} is {left}, and field {right.name!r} is {right}", field=left.name)
    makes_text = any(word[:1].isalpha() and word not in ("AND", "OR", "NOT", "IN") for word in words) or "||" in words
    if not makes_text and all(token.value.is_numeric for token in loose if token.kind == "c"):
        for token in loose:
            if token.kind == "v" and isinstance(token.value, str | bytes):
                raise SchemaError(f"a number cannot equal {describe(token.value)}")


def as_indexed(field: Field, value: Any) -> Any:
    """What to compare a field's column with."""
    if value is None:
        return None
    if not isinstance(value, int | float if field.is_numeric else str if field.type == "string" else bytes):
        raise SchemaError(f"field {field.name!r} is {field}, and cannot equal {describe(value)}", field=field.name)
    if isinstance(value, float) and field.type in NARROW:
        with np.errstate(all="ignore"):
            rounded = float(np.array(value).astype(field.dtype))  # as the writer rounded what it was given
        return rounded if math.isfinite(rounded) else value
    if isinstance(value, str | bytes) or -(1 << 63) <= value < 1 << 63:
        return value
    if field.type == "uint64" and value > 0:
        return large_integer(int(min(value, 1 << 64)))
    return float(value) if abs(value) <= sys.float_info.max else math.inf if value > 0 else -math.inf
