"""A whole SELECT for `recordfmt query`, edited so that its names and values mean what they do in `where`.

The statement's expressions are parsed into the same tree as a condition. The tree says which stretches of the text
to replace, and all the rest reaches SQLite as it was written.
"""

import collections
import itertools
import re
from collections.abc import Collection, Mapping

from recordfmt.errors import ArgumentError
from recordfmt.index.indexes import Indexes
from recordfmt.index.measures import MEASURES, measured_column
from recordfmt.index.predicate.parser import parse_statement
from recordfmt.index.predicate.tokens import Kind, Token, UnreadableSql, tokenize
from recordfmt.index.predicate.tree import (
    COMPARISONS,
    MIRRORED,
    Call,
    Comparison,
    Group,
    Literal,
    Name,
    Node,
    Operation,
    Span,
    SqlMistake,
    Value,
    walk,
    without_plus,
)
from recordfmt.index.predicate.values import index_value, is_inexact
from recordfmt.index.statement_paths import dotted_names, stand_in
from recordfmt.index.table_layout import TableLayout
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID

_WIDE_SPACE = re.compile(r"[^\S\0-\x7f]")
_COMPARING_WORDS = {*COMPARISONS, "==", "<>", "IN", "BETWEEN", "CASE", "NULLIF", "USING"}


def backquote(name: str) -> str:
    """Return a name in backquotes. SQLite takes an unknown name in double quotes for a string, but never in these."""
    return "`" + name.replace("`", "``") + "`"


def fold_case(name: str) -> bytes:
    """Return a name as SQLite compares it, with only its ASCII letters in lower case."""
    return name.encode().lower()


def _parse(sql: str) -> tuple[list[Token], list[Node]]:
    """Return a statement's tokens, and all nodes of its expressions."""
    try:
        tokens = tokenize(sql)
        return tokens, list(walk(parse_statement(sql, tokens)))
    except UnreadableSql as error:
        raise SqlMistake(f"SQLite cannot run this query: {error}", error.at) from None
    except RecursionError:
        raise ArgumentError("the query is nested too deeply") from None


def _with_plain_spaces(sql: str, tokens: list[Token]) -> str:
    """Return text with only ASCII spaces between its tokens. To SQLite, a no-break space is part of a name."""
    ends = [0, *(end for token in tokens for end in token.span), len(sql)]
    gaps = zip(ends[::2], ends[1::2], strict=True)
    return sql if sql.isascii() else _edited(sql, {gap: _WIDE_SPACE.sub(" ", sql[slice(*gap)]) for gap in gaps})


def _edited(sql: str, edits: Mapping[Span, str]) -> str:
    pieces, done = [], 0
    for (start, end), text in sorted(edits.items()):
        pieces += [sql[done:start], text]
        done = end
    return "".join(pieces) + sql[done:]


class Statement:
    """A user's statement, ready to run on the tables that `table.run_query` makes.

    Args:
        sql: The user's text.
        indexes: The dataset's indexes.
        scanned: The fields with no index that it is known to read.

    Attributes:
        written: The text before any edit but that of names with dots. All spans are in this.
        tokens: Its tokens.
        layout: The tables and columns that it can read.
        fields: The names in it that surely stand for a field, with a `stand_in` for each path.
        compared: The literals that are given to SQLite as just what their field must be compared with.
        measured: The field in each call of `isnan` or of a measure.
        sql: The edited text.
        values: The values of the parameters that the edits put in.
        names: Every name that it mentions, with its case folded. It reads no table or column beyond these.
        asked_for_nan: The fields to which it applies `isnan`, with a `stand_in` for each path.
        comparisons: Its direct comparisons of a field with a value.
    """

    def __init__(self, sql: str, indexes: Indexes, scanned: Collection[Field] = ()) -> None:
        if invalid := re.search("[\0\ud800-\udfff]", sql):
            raise SqlMistake("the query is not valid text", invalid.start())
        tokens, self._nodes = _parse(sql)
        sql = _with_plain_spaces(sql, tokens)
        replacements = list(dotted_names(indexes, self._nodes))
        dotted = {one.span: backquote(one.name) for one in replacements}
        self._as_dotted = {text: sql[start:end] for (start, end), text in dotted.items()}
        if dotted:
            tokens, self._nodes = _parse(sql := _edited(sql, dotted))
        paths = dict.fromkeys([*indexes.paths(), *(one.path for one in replacements if one.path is not None)])
        self.written, self.tokens, self._indexes = sql, tokens, indexes
        self.layout = TableLayout(indexes, scanned, paths)
        self._paths = self.layout.by_column
        self._words = {token.key for token in tokens}
        self._edits: dict[Span, str] = {}
        self.compared: set[Span] = set()
        self.measured: dict[Span, Field] = {}
        self.values: dict[str, Value] = {}
        self.asked_for_nan: set[Field] = set()
        self.comparisons: list[Comparison] = []
        # SQLite also takes a string for a name, where only a name can stand.
        self.names = {fold_case(token.text) for token in tokens if token.kind in (Kind.WORD, Kind.QUOTED_NAME)}
        self.names |= {fold_case(token.value) for token in tokens if isinstance(token.value, str)}
        self.fields = self._edit_names()
        self._edit_values()
        for node in dict.fromkeys(node for node in self._nodes if isinstance(node, Call) and len(node.operands) == 1):
            self._edit_call(node)
        self.sql = _edited(sql, self._edits)

    @property
    def reads_row_ids(self) -> bool:
        """Whether it mentions `_row_id`, and no field has that name. As in `where`, case makes no difference."""
        name = fold_case(ROW_ID.name)
        return name in self.names and name not in map(fold_case, self.layout.columns)

    @property
    def reads_unnamed_columns(self) -> bool:
        """Whether it has a `*` for all columns of a table, or a NATURAL join."""
        pairs = itertools.pairwise(token.key for token in self.tokens)
        has_star = any(key == "*" and before in ("SELECT", "DISTINCT", "ALL", ",", ".") for before, key in pairs)
        return has_star or "NATURAL" in self._words

    def heading(self, name: str) -> str:
        """Return a result column's name as the user wrote it. SQLite names it by the text that it ran."""
        for field, column in self.layout.columns.items():
            if name == column:
                return name if field == "_row" else field
        if name in self._paths:
            return self._paths[name].name
        for (start, end), text in self._edits.items():
            name = name.replace(text, self.written[start:end])
        for text, written in self._as_dotted.items():
            name = name.replace(text, written)
        return name

    def inexact_value(self, field: Field) -> Value:
        """Return a float that a narrow field cannot hold and may yet be compared with unrounded, or else None."""
        if "ROUND" in self._words or not self._words & _COMPARING_WORDS:
            return None
        literals = (node for node in self._nodes if isinstance(node, Literal) and node.span not in self.compared)
        return next((literal.value for literal in literals if is_inexact(field, literal.value)), None)

    def _edit_names(self) -> dict[Name, Field]:
        """Replace each field's name with its column's, and return the names that surely stand for a field."""
        by_column = self._fields_by_column()
        columns: dict[Name, bytes] = {}
        for name in (node for node in self._nodes if isinstance(node, Name)):
            column = name.text if name.text == "_row" else self.layout.columns.get(name.text, name.text)
            columns[name] = fold_case(column)
            if column != name.text or self.written[name.span[0]] == '"':
                self._edits[name.span] = backquote(column)
                self.names.add(fold_case(column))
        aliases = {column for name, column in columns.items() if name.is_alias}
        certain = by_column.keys() - aliases
        return {name: by_column[column] for name, column in columns.items() if column in certain}

    def _fields_by_column(self) -> dict[bytes, Field]:
        """Return the field in each column. `value` is a list's item if only one table of items is mentioned."""
        schema, layout = self._indexes.schema, self.layout
        by_column = {fold_case(column): schema[name] for name, column in layout.columns.items()}
        if self.reads_row_ids:
            by_column[fold_case(ROW_ID.name)] = ROW_ID
        lists = [field for field in layout.lists if fold_case(layout.items_table(field)) in self.names]
        for column, path in self._paths.items():
            if fold_case(column) in self.names:
                by_column[fold_case(column)] = stand_in(path)
            if fold_case(layout.items_table(path.items)) in self.names:
                lists.append(stand_in(path))
        if lists:
            by_column.pop(b"value", None)
        if len(lists) == 1 and "value" not in schema.positions:
            by_column[b"value"] = lists[0]
        return by_column

    def _edit_values(self) -> None:
        """Replace each literal that is compared with a field by what the field's column must be compared with."""
        wanted: dict[Span, set[Value]] = collections.defaultdict(set)
        written: dict[Span, Value] = {}
        for node in self._nodes:
            for subject, operator, other in _comparisons(node):
                if not isinstance(other, Literal) or other.span is None:
                    continue
                if other.value is None and operator not in ("IS", "IS NOT", "IN"):
                    raise ArgumentError("in SQL nothing equals NULL; write IS NULL or IS NOT NULL")
                field = self.fields.get(subject) if isinstance(subject, Name) else None
                written[other.span] = other.value
                if field is not None and field.type == "msgpack" and not self._is_stored(field):
                    self.compared.add(other.span)  # with a path, whose values need no converting
                    field = None
                wanted[other.span].add(other.value if field is None else index_value(field, operator, other.value))
                if field is not None:
                    self.comparisons.append(Comparison(field, operator, other.value))
                    self.compared.add(other.span)
        for span, values in wanted.items():
            value, *others = values
            if others:  # as in `0.1 BETWEEN a AND b`, where the two fields round it differently
                self.compared.discard(span)
            elif span in self.compared and (isinstance(value, float) or value != written[span]):
                self._edits[span] = self._bind(value)  # SQLite may read a float's digits as another float

    def _edit_call(self, call: Call) -> None:
        """Replace `isnan` of a field, or a measure such as `len`, with SQL that reads the index's own record of it."""
        (name,) = call.operands
        if not isinstance(name, Name) or name not in self.fields:
            return
        field, table = self.fields[name], name.qualifier
        is_path = not self._is_stored(field)
        is_item = fold_case(name.text) == b"value" and (field.shape is not None or is_path)
        if call.function == "ISNAN" and is_item:
            self.asked_for_nan.add(field)
            text = f"({table}value IS NULL)"
        elif call.function == "ISNAN" and field.shape is None:
            self.asked_for_nan.add(field if is_path else self._indexes.queried(field.name))
            self.names.add(b"nans")
            text = f"({table}_row IN (SELECT _row FROM nans WHERE field = {self._bind(field.name)}))"
        elif call.function in MEASURES and not is_item and not (is_path and call.function == "LENGTH"):
            column = measured_column(self._indexes, call.function, field).name
            self.names.add(fold_case(column))
            text = f"(+{table}{backquote(column)})"  # as an expression, so that its heading is what was written
        else:
            return
        self._edits.pop(name.span, None)
        self._edits[call.span], self.measured[call.span] = text, field

    def _is_stored(self, field: Field) -> bool:
        """Return whether a field is the dataset's or the rows' ids, and not the `stand_in` for a path."""
        return field is ROW_ID or field.name in self._indexes.schema.positions

    def _bind(self, value: Value) -> str:
        name = f"value_{len(self.values)}_"
        self.values[name] = value
        return f"(:{name})"


def _comparisons(node: Node) -> list[tuple[Node, str, Node]]:
    """Return what a node compares, as triples of subject, operator and other operand. Each pair comes both ways."""
    if not isinstance(node, Operation):
        return []
    if node.operator in COMPARISONS:
        left, right = map(without_plus, node.operands)
        return [(left, node.operator, right), (right, MIRRORED[node.operator], left)]
    if node.operator == "IN" and isinstance(node.operands[1], Group):
        return [(without_plus(node.operands[0]), "IN", item) for item in node.operands[1].operands]
    return []
