"""What a resolved node may be used as: a condition, an operand that SQLite computes with, or a side of a comparison."""

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.index import can_index
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.predicate import paths
from recordfmt.index.predicate.tree import (
    ARITHMETIC,
    Comparison,
    FieldValue,
    Length,
    Literal,
    Node,
    Operation,
    PathValue,
    Value,
    without_plus,
)
from recordfmt.index.predicate.values import is_nan
from recordfmt.schema import Field
from recordfmt.schema.refusal import describe


def truth(node: Node) -> Node:
    """Return a resolved node as a condition. A numeric field is true unless it is 0, so NaN is true."""
    if isinstance(node, PathValue):
        return paths.truth(node.path)
    if isinstance(bare := without_plus(not_a_list(node)), FieldValue) and bare.field.is_numeric:
        return Comparison(bare.field, "!=", 0)
    return node


def null_test(indexes: Indexes, field: Field, operator: str) -> Node:
    """Return `field IS NULL` or IS NOT NULL, for a field of any type.

    A field with no column of its own is not scanned if it has a length, which is NULL whenever it is.
    """
    if field.shape is None and not indexes.files.is_scanned(field):
        return Comparison(field, operator, None)
    if field.is_scalar and can_index(field):
        return Comparison(indexes.indexed(field.name), operator, None)
    try:
        column = indexes.length_columns(field.name)[-1]
    except SchemaError:
        if not field.nullable:
            return Operation(operator, (Literal(0), Literal(None)))
        column = indexes.layout.null_column(field)
    return Operation(operator, (Length(column), Literal(None)))


def not_a_list(node: Node) -> Node:
    """Return a resolved node, or raise if it is a list field."""
    if isinstance(node, FieldValue) and node.field.shape is not None:
        raise list_error(node.field)
    return node


def computable(node: Node, may_be_mixed: bool = False) -> Node:
    """Return a resolved node if SQLite can compute with it."""
    if isinstance(node, PathValue):
        paths.check_computable(node.path, may_be_mixed)
    return not_a_list(node)


def check_comparable(field: Field | IndexedPath, values: list[Value]) -> None:
    """Refuse the values that a field never equals in SQL, even in the rows that have them."""
    if None in values:
        raise ArgumentError(f"in SQL nothing equals NULL; write `{field.name} IS NULL`, or IS NOT NULL")
    if any(map(is_nan, values)):
        raise ArgumentError(f"nothing equals NaN; write `isnan({field.name})`")


def check_operands(operator: str, left: Node, right: Node) -> None:
    """Refuse a comparison, other than of a field with a value, that plainly can never hold."""
    left, right = without_plus(left), without_plus(right)
    if isinstance(left, FieldValue) and isinstance(right, FieldValue):
        one, other = left.field, right.field
        if one.type != other.type and not (one.is_numeric and other.is_numeric):
            raise SchemaError(f"field {one.name!r} is {one}, and field {other.name!r} is {other}", field=one.name)
    for subject, literal in (left, right), (right, left):
        if isinstance(subject, PathValue):
            paths.check_same_family(subject.path, literal)
        if not isinstance(literal, Literal):
            continue
        if literal.value is None and operator not in ("IS", "IS NOT"):
            raise ArgumentError("in SQL nothing equals NULL; write IS NULL or IS NOT NULL")
        is_number = isinstance(subject, Length) or (isinstance(subject, Operation) and subject.operator in ARITHMETIC)
        if is_number and isinstance(literal.value, str | bytes):
            raise SchemaError(f"a number cannot equal {describe(literal.value)}")


def list_error(field: Field) -> SchemaError:
    """Return the error for a list field that is used as one value."""
    usage = f"write `value IN {field.name}`, or where({field.name}=value), for the rows that contain a value"
    return SchemaError(f"field {field.name!r} is a list; {usage}", field=field.name)
