"""The immutable nodes of a predicate tree, and the precedence of SQLite's operators."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from recordfmt.errors import ArgumentError
from recordfmt.format.index import LengthColumn, PathColumn
from recordfmt.format.key_paths import NamePart
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.names import Subject
from recordfmt.schema import Field

Value: TypeAlias = int | float | str | bytes | None
Span: TypeAlias = tuple[int, int]  # where something starts and ends in the SQL text

CONSTANTS: dict[str, Value] = {"NULL": None, "TRUE": True, "FALSE": False}
# A field with one of these names needs quotes, at least in some places.
RESERVED_WORDS = frozenset(
    {*CONSTANTS, "AND", "OR", "NOT", "IN", "BETWEEN", "IS", "ISNULL", "NOTNULL", "LIKE", "GLOB", "ESCAPE", "COLLATE"}
    | {"CASE", "WHEN", "THEN", "ELSE", "END", "CAST", "AS", "DISTINCT", "FROM", "SELECT"}
)

ORDERINGS = ("<", "<=", ">", ">=")
EQUALITIES = ("=", "!=", "IS", "IS NOT")
COMPARISONS = (*ORDERINGS, *EQUALITIES)
# `a < b` means `b > a`, and so on.
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="} | {operator: operator for operator in EQUALITIES}
ARITHMETIC = ("+", "-", "*", "/", "%", "&", "|", "<<", ">>")

# From the loosest to the tightest, as in https://www.sqlite.org/lang_expr.html. Each level groups from the left.
_LEVELS = (
    ("OR",),
    ("AND",),
    ("NOT",),
    (*EQUALITIES, "IN", "NOT IN", "BETWEEN", "NOT BETWEEN", "LIKE", "NOT LIKE", "GLOB", "NOT GLOB", "ESCAPE"),
    ORDERINGS,
    ("&", "|", "<<", ">>"),
    ("+", "-"),
    ("*", "/", "%"),
    ("||", "->", "->>"),
    ("COLLATE",),
)
PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
SIGN_PRECEDENCE = len(_LEVELS)  # of the + or - before one operand


class SqlMistake(ArgumentError):
    """A syntax error at a place in a user's text. `mistakes` turns it into the error that the user gets."""

    def __init__(self, message: str, at: int = 0) -> None:
        super().__init__(message)
        self.at = at


class Node:
    """An expression. A node that has other expressions inside it lists them in `operands`."""

    __slots__ = ()
    operands: tuple["Node", ...]


class _Leaf(Node):
    """An expression with no other inside it."""

    __slots__ = ()
    operands = ()


@dataclass(frozen=True, slots=True)
class Literal(_Leaf):
    """A number, string, blob or NULL. It has a span if it stands in the SQL text."""

    value: Value
    span: Span | None = None


@dataclass(frozen=True, slots=True)
class Keyword(_Leaf):
    """A word that goes to SQLite as it is, such as the name of a collation or the TRUE of `IS TRUE`."""

    word: str


@dataclass(frozen=True, slots=True)
class Operation(Node):
    """An operator with its operands. NOT and a sign have one, and a run such as `a OR b OR c` may have any number."""

    operator: str
    operands: tuple[Node, ...]

    @property
    def precedence(self) -> int:
        """How tightly the operator binds. A higher number binds more tightly."""
        is_sign = len(self.operands) == 1 and self.operator in ("+", "-")
        return SIGN_PRECEDENCE if is_sign else PRECEDENCE[self.operator]


@dataclass(frozen=True, slots=True)
class Call(Node):
    """A call of a function, whose name is in capitals."""

    function: str
    operands: tuple[Node, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Cast(Node):
    """`CAST(operand AS type_name)`."""

    type_name: str
    operands: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Case(Node):
    """A CASE expression. Its operands are each condition followed by its result, and last the ELSE."""

    operands: tuple[Node, ...]


# These nodes come from the parser. None is left in a resolved tree.


@dataclass(frozen=True, slots=True)
class Name(_Leaf):
    """A name without its quotes. The span leaves out the `qualifier`, which is the "r." of `r.score`.

    The `parts` are those of the qualifier and the name together, since `meta.source` may be a path. `starts` says
    where each is in the text.
    """

    text: str
    span: Span
    qualifier: str = ""
    is_alias: bool = False  # whether a statement gives this name to a column or table here
    parts: tuple[NamePart, ...] = ()
    starts: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Parameter(_Leaf):
    """A `?` with its number, which counts from 1, or a `:name`."""

    key: int | str


@dataclass(frozen=True, slots=True)
class Group(Node):
    """Parentheses around one expression, or around a list of them."""

    operands: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Clauses(Node):
    """Text that is not one expression, such as a SELECT or a mistake. The operands are the expressions in it."""

    operands: tuple[Node, ...]
    near: str  # the token at which it stops being one
    at: int  # where that token starts in the text


# These nodes come from resolving a tree against a dataset.


@dataclass(frozen=True, slots=True)
class Comparison(_Leaf):
    """A direct comparison of a field with a value, which the field's B-tree answers."""

    field: Field
    operator: str
    value: Value


@dataclass(frozen=True, slots=True)
class HasValue(_Leaf):
    """A test that a field equals one of some values or, if it is a list, contains one."""

    field: Field
    values: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class IsNan(_Leaf):
    """A test that a field is NaN or, if it is a list, contains NaN."""

    field: Field


@dataclass(frozen=True, slots=True)
class FieldValue(_Leaf):
    """A field anywhere but in a direct comparison. SQLite sees its value as the index holds it."""

    field: Field


@dataclass(frozen=True, slots=True)
class Length(_Leaf):
    """A measure of a field, such as its length, width or duration."""

    column: LengthColumn


@dataclass(frozen=True, slots=True)
class PathValue(_Leaf):
    """A path anywhere but in a direct comparison. SQLite sees the value that its cell stands for."""

    path: IndexedPath


@dataclass(frozen=True, slots=True)
class PathCell(_Leaf):
    """A path's cell as the index holds it, which is all that a direct comparison tests."""

    column: PathColumn


@dataclass(frozen=True, slots=True)
class HasItem(_Leaf):
    """A test that a path leads to a list in which an item has one of some cells."""

    column: PathColumn
    cells: tuple[Value, ...]


def join(operator: str, conditions: Iterable[Node]) -> Node:
    """Return one or more conditions joined by AND or by OR, as one flat node."""
    operands: list[Node] = []
    for condition in conditions:
        if isinstance(condition, Operation) and condition.operator == operator:
            operands += condition.operands
        else:
            operands.append(condition)
    return operands[0] if len(operands) == 1 else Operation(operator, tuple(operands))


def without_plus(node: Node) -> Node:
    """Return a node without any + sign before it. That sign changes no value, only how SQLite converts text."""
    while isinstance(node, Operation) and node.operator == "+" and len(node.operands) == 1:
        node = node.operands[0]
    return node


def walk(root: Node) -> Iterator[Node]:
    """Yield a node and all nodes inside it, in the order of the text."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += node.operands[::-1]


def start_of(node: Node) -> int:
    """Return where the first name, value or call in a parsed tree starts in the text, or 0 if there is none."""
    spans = (one.span for one in walk(node) if isinstance(one, Name | Literal | Call))
    return next((span[0] for span in spans if span is not None), 0)


def subject_read_by(node: Node) -> Subject | None:
    """Return the field, length or path that this very node of a resolved tree reads, if there is one."""
    if isinstance(node, (Comparison, HasValue, IsNan, FieldValue)):
        return node.field
    if isinstance(node, PathValue):
        return node.path.column
    return node.column if isinstance(node, (Length, PathCell, HasItem)) else None
