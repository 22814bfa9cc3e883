"""Resolving a condition against a dataset: names become fields, and parameters become values.

A comparison of a field with a value becomes a node of its own, however it was spelled. Keywords build the same nodes.
"""

import dataclasses
import math
import reprlib
from collections.abc import Iterable, Mapping
from typing import cast

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.key_paths import KeyPath, NamePart, find_parts, path_named, refuse_keys_of_plain_field
from recordfmt.format.path_cells import Kind
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.measures import MEASURES, measured_column, measures_hint
from recordfmt.index.predicate import functions, paths
from recordfmt.index.predicate.compiler import evaluate
from recordfmt.index.predicate.operands import (
    check_comparable,
    check_operands,
    computable,
    list_error,
    not_a_list,
    null_test,
    truth,
)
from recordfmt.index.predicate.tree import (
    COMPARISONS,
    MIRRORED,
    Call,
    Case,
    Cast,
    Clauses,
    Comparison,
    FieldValue,
    Group,
    HasValue,
    IsNan,
    Keyword,
    Length,
    Literal,
    Name,
    Node,
    Operation,
    Parameter,
    PathCell,
    PathValue,
    SqlMistake,
    Value,
    join,
    start_of,
    subject_read_by,
    walk,
    without_plus,
)
from recordfmt.index.predicate.values import is_nan, is_narrow_float, plain_value
from recordfmt.schema import Field
from recordfmt.schema.refusal import describe
from recordfmt.table.catalog import ROW_ID


def resolve_keyword(indexes: Indexes, name: str, wanted: object) -> Node:
    """Return the tree for `where(name=wanted)`. Unlike in SQL, None and NaN are values that a field can equal."""
    if path := indexes.path_named(name):
        return _path_keyword(path, plain_value(wanted))
    if wanted is None and not indexes.is_row_id(name):
        return null_test(indexes, indexes.schema[name], "IS")
    field, given = indexes.queried(name), plain_value(wanted)
    values = given if isinstance(given, list) else [given]
    ordinary = tuple([value for value in values if value is not None and not is_nan(value)])
    if len(ordinary) == len(values):
        return HasValue(field, ordinary)
    tests: list[Node] = [HasValue(field, ordinary)] if ordinary else []
    if None in values:
        tests.append(null_test(indexes, field, "IS"))
    if any(map(is_nan, values)):
        tests.append(IsNan(field))
    return join("OR", tests)


def _path_keyword(path: IndexedPath, given: Value | list[Value]) -> Node:
    path.warn_if_empty()
    values = given if isinstance(given, list) else [given]
    test = paths.has_value(path, [value for value in values if value is not None])
    return join("OR", [test, paths.null_test(path, "IS")]) if None in values else test


def resolve_condition(indexes: Indexes, tree: Node, parameters: object) -> Node:
    """Return a parsed condition with the dataset's fields and these parameters in it."""
    if isinstance(parameters, (str, bytes)) or not isinstance(parameters, (list, tuple, Iterable)):
        raise ArgumentTypeError(f"parameters come in a list or a dict, as in [{reprlib.repr(parameters)}]")
    is_named = hasattr(parameters, "keys")
    given = cast("Mapping[int | str, object]", parameters if is_named else dict(enumerate(parameters, 1)))
    resolver = _Resolver(indexes, given)
    resolved = resolver.condition(tree)
    resolver.check_paths(resolved)
    if not is_named and len(resolver.used) < len(given):
        unused = len(given) - len(resolver.used)
        raise ArgumentError(f"the query got {len(given)} parameters, and has no ? for {unused}")
    return resolved


class _Resolver:
    """Resolves the nodes of one condition."""

    def __init__(self, indexes: Indexes, parameters: Mapping[int | str, object]) -> None:
        self._indexes, self._parameters = indexes, parameters
        self.used: set[int | str] = set()
        self._paths: dict[IndexedPath, None] = {}  # those that the condition names, in order
        self._asked_for_nan: set[IndexedPath] = set()

    def check_paths(self, resolved: Node) -> None:
        """Warn of each path that no row has, and refuse to compute with one whose NaN would pass for NULL."""
        computed = {node.path for node in walk(resolved) if isinstance(node, PathValue)} if self._paths else ()
        for path in self._paths:
            path.warn_if_empty()
            if path in computed and Kind.NANS in path.kinds and path not in self._asked_for_nan:
                raise ArgumentError(
                    f"the path {path.name!r} has NaN, which this query would take for NULL; say what is to become of "
                    f"those rows with `isnan({path.name})`, or compare the path directly"
                )

    def condition(self, node: Node) -> Node:
        """Resolve a node that is taken as true or false."""
        return truth(self._resolve(node))

    def _scalar(self, node: Node) -> Node:
        """Resolve a node that SQLite computes with, which a list field cannot be."""
        return computable(self._resolve(node))

    def _convertible(self, node: Node) -> Node:
        """As `_scalar`, for the operand of CAST or `typeof`, in which a path may have values of several families."""
        return computable(self._resolve(node), may_be_mixed=True)

    def _resolve(self, node: Node) -> Node:
        if isinstance(node, Operation):
            return self._operation(node)
        if isinstance(node, Name):
            named = self._look_up(node)
            return FieldValue(self._indexes.queried(named.name)) if isinstance(named, Field) else named
        if isinstance(node, Parameter):
            value = self._parameter(node)
            if isinstance(value, list):
                raise ArgumentError("a list of values can only follow IN, as in `label IN ?`")
            return Literal(value)
        if isinstance(node, Call):
            return self._call(node)
        if isinstance(node, Case):
            *branches, default = node.operands
            resolved = [self._scalar(one) if at % 2 else self.condition(one) for at, one in enumerate(branches)]
            return Case((*resolved, self._scalar(default)))
        if isinstance(node, Cast):
            return Cast(node.type_name, (self._convertible(node.operands[0]),))
        if isinstance(node, Clauses | Group):
            raise self._syntax_error(node)
        return node

    def _look_up(self, name: Name) -> Field | Length | PathValue:
        """Return what a name stands for. SQLite would ignore case, and take an unknown quoted name for a string."""
        schema, text = self._indexes.schema, name.text
        if len(name.parts) > 1:
            return self._look_up_parts(name.parts)
        if text in schema.positions:
            return schema[text]
        alike = [one for one in schema.positions if one.lower() == text.lower()]
        if len(alike) == 1:
            return schema[alike[0]]
        if not alike and text.lower() == ROW_ID.name:
            return ROW_ID
        for column in self._indexes.layout.lengths:
            if column.name == text:
                return Length(column)
        if key_path := path_named(schema, text):  # all of it is in one pair of quotes
            return self._path_value(key_path)
        if text.upper() == "SELECT":
            raise _subquery_error()
        if text.upper() in functions.CLOCK_NAMES:
            raise ArgumentError(functions.ranks_would_disagree(text.upper()))
        advice = f"it could be any of {alike}" if alike else suggestion(text, schema.positions)
        syntax = "text goes in 'single quotes', a list in (parentheses), and None is NULL"
        raise SchemaError(f"there is no field {text!r}; {advice} (in SQL, {syntax})", field=text)

    def _look_up_parts(self, parts: tuple[NamePart, ...]) -> Field | PathValue:
        """Return what a name with dots stands for. Case makes no difference to a field's name, but does to a key."""
        schema, first = self._indexes.schema, parts[0]
        found = find_parts(schema, parts)
        alike = [one for one in schema.positions if one.lower() == first.text.lower()]
        if found is None and len(alike) == 1:
            found = find_parts(schema, [first._replace(text=alike[0]), *parts[1:]])
        if found is None:
            refuse_keys_of_plain_field(schema, parts)
            name = ".".join(part.text for part in parts)
            advice = suggestion(name, [*schema.positions, *(path.name for path in self._indexes.paths())])
            raise SchemaError(f"there is no field or path {name!r}; {advice}", field=name)
        return found if isinstance(found, Field) else self._path_value(found)

    def _path_value(self, key_path: KeyPath) -> PathValue:
        path = self._indexes.path(key_path)
        self._paths[path] = None
        return PathValue(path)

    def _parameter(self, parameter: Parameter) -> Value | list[Value]:
        if parameter.key not in self._parameters:
            raise ArgumentError(f"the query has no value for its parameter {parameter.key}")
        self.used.add(parameter.key)
        return plain_value(self._parameters[parameter.key])

    def _syntax_error(self, node: Clauses | Group) -> ArgumentError:
        """Return the error for text that is no expression, unless an unknown name in it raises a more helpful one."""
        for inner in walk(node):
            if isinstance(inner, Name):
                self._look_up(inner)
            elif isinstance(inner, Call) and inner.function == "SELECT":
                return _subquery_error()
        if isinstance(node, Group):
            return SqlMistake(
                "a list in parentheses can only follow IN, or be compared with one of its length", start_of(node)
            )
        return SqlMistake(f"the query has a syntax error near {node.near!r}; it must be one SQLite condition", node.at)

    def _operation(self, node: Operation) -> Node:
        operator, operands = node.operator, node.operands
        if operator in COMPARISONS:
            if isinstance(operands[1], Keyword):  # IS TRUE or IS FALSE
                return Operation(operator, (self.condition(operands[0]), operands[1]))
            if operator in ("IS", "IS NOT") and (field := self._tested_for_null(*operands)):
                return null_test(self._indexes, field, operator)
            return self._comparison(operator, self._resolve(operands[0]), self._resolve(operands[1]))
        if operator in ("AND", "OR", "NOT"):
            return Operation(operator, tuple([self.condition(operand) for operand in operands]))
        if operator == "IN":
            return self._membership(not_a_list(self._resolve(operands[0])), operands[1])
        if len(operands) == 1:
            return self._signed(operator, operands[0])
        return Operation(operator, tuple([self._scalar(operand) for operand in operands]))

    def _tested_for_null(self, left: Node, right: Node) -> Field | None:
        """Return the field in `field IS NULL`, of which no value need be read, or None if the operands are others."""
        name, other = (left, right) if isinstance(left, Name) else (right, left)
        if not (isinstance(name, Name) and isinstance(other, Literal | Parameter)):
            return None
        field = self._look_up(name)
        value = self._parameter(other) if isinstance(other, Parameter) else other.value
        return field if isinstance(field, Field) and value is None else None

    def _signed(self, sign: str, operand: Node) -> Node:
        resolved = self._resolve(operand)
        if sign == "+" and isinstance(resolved, PathValue):  # which has no affinity for the sign to take away
            return resolved
        resolved = computable(resolved)
        if isinstance(resolved, Literal) and isinstance(resolved.value, int | float):
            return Literal(-resolved.value) if sign == "-" else resolved
        if sign == "-" and isinstance(operand, Parameter) and isinstance(resolved, Literal):
            raise ArgumentError(f"the query negates its parameter {operand.key}, which is {describe(resolved.value)}")
        if sign == "+" and isinstance(resolved, Literal):
            return resolved
        return Operation(sign, (resolved,))

    def _comparison(self, operator: str, left: Node, right: Node) -> Node:
        direct = self._direct(left, operator, right) or self._direct(right, MIRRORED[operator], left)
        if direct:
            return direct
        check_operands(operator, computable(left), computable(right))
        return Operation(operator, (left, right))

    def _direct(self, subject: Node, operator: str, other: Node) -> Node | None:
        """Return the node that compares a field with a value, or None if these operands are not such."""
        subject = without_plus(subject)
        if isinstance(subject, PathValue):
            return self._direct_of_path(subject.path, operator, other)
        if not isinstance(subject, FieldValue):
            return None
        field = subject.field
        if other.operands:
            other = self._fold_for(field, other)
        if not isinstance(other, Literal):
            return None
        if other.value is None and operator in ("IS", "IS NOT"):
            return null_test(self._indexes, field, operator)
        if field.shape is not None:
            raise list_error(field)
        check_comparable(field, [other.value])
        return Comparison(field, operator, other.value)

    def _direct_of_path(self, path: IndexedPath, operator: str, other: Node) -> Node | None:
        has_collation = any(isinstance(node, Operation) and node.operator == "COLLATE" for node in walk(other))
        if has_collation or not isinstance(other := self._fold(other), Literal):
            return None
        if other.value is None and operator in ("IS", "IS NOT"):
            return paths.null_test(path, operator)
        check_comparable(path, [other.value])
        return paths.comparison(path, operator, other.value)

    def _membership(self, subject: Node, collection: Node) -> Node:
        """Resolve `subject IN collection`, where the collection is a list of values or a list field."""
        if isinstance(collection, Name):
            return self._containment(subject, self._resolve(collection))
        if not isinstance(collection, Group | Parameter):
            raise self._syntax_error(Clauses((collection,), "IN", start_of(collection)))
        items = collection.operands if isinstance(collection, Group) else (collection,)
        if len(items) == 1 and isinstance(items[0], Parameter):
            given = self._parameter(items[0])
            if not isinstance(given, list) and isinstance(collection, Parameter):
                raise ArgumentError(f"`IN ?` takes a list, not {describe(given)}")
            values = given if isinstance(given, list) else [given]
        else:
            resolved = [self._scalar(item) for item in items]
            values = [item.value for item in resolved if isinstance(item, Literal)]
            if len(values) < len(resolved):
                return Operation("IN", (computable(subject), *resolved))
        if isinstance(subject, PathValue):
            check_comparable(subject.path, values)
            is_false = Operation("IN", (PathCell(subject.path.column),))  # as SQL has it, even for NULL
            return paths.has_value(subject.path, values) if values else is_false
        if isinstance(bare := without_plus(subject), FieldValue):
            check_comparable(bare.field, values)
            return HasValue(bare.field, tuple(values))
        literals = [Literal(value) for value in values]
        for literal in literals:
            check_operands("=", subject, literal)
        return Operation("IN", (subject, *literals))

    def _containment(self, item: Node, collection: Node) -> Node:
        if isinstance(collection, PathValue):
            return self._containment_in_path(item, collection.path)
        if not isinstance(collection, FieldValue):
            raise ArgumentError("a length is no list, so nothing can be IN it")
        field = collection.field
        if field.shape is None:
            raise SchemaError(f"field {field.name!r} is no list, so nothing can be IN it", field=field.name)
        item = self._fold(item)
        if not isinstance(item, Literal):
            raise list_error(field)
        check_comparable(field, [item.value])
        return HasValue(field, (item.value,))

    def _containment_in_path(self, item: Node, path: IndexedPath) -> Node:
        """Resolve `item IN path`. As with a list field, a row that has None there contains nothing."""
        if not isinstance(item := self._fold(item), Literal):
            raise SchemaError(f"only a value can be looked for IN the path {path.name!r}", field=path.name)
        check_comparable(path, [item.value])
        return paths.comparison(path, "IS", item.value)

    def _call(self, call: Call) -> Node:
        function, arguments = call.function, call.operands
        if function == "SELECT":
            raise _subquery_error()
        if (function == "ISNAN" or function in MEASURES) and len(arguments) == 1:
            field = self._look_up(arguments[0]) if isinstance(arguments[0], Name) else None
            if isinstance(field, Field) and function == "ISNAN":
                return IsNan(self._indexes.queried(field.name))
            if isinstance(field, Field):
                return Length(measured_column(self._indexes, function, field))
            if isinstance(field, PathValue) and function == "ISNAN":
                self._asked_for_nan.add(field.path)
                return paths.comparison(field.path, "IS", math.nan)
            if isinstance(field, PathValue) and function != "LENGTH":
                why = f"{function.lower()}() is stored only for whole fields, and {field.path.name!r} is a path"
                raise SchemaError(f"{why}; length() works out that of text", field=field.path.name)
        if functions.is_unknown(call) and len(arguments) == 1 and isinstance(arguments[0], Name):
            field = self._look_up(arguments[0])
            if isinstance(field, Field) and (field.is_recording or field.type == "image"):
                hint = measures_hint(self._indexes, field)
                raise SchemaError(f"there is no measure {function.lower()}(){hint}", field=field.name)
        resolved = list(map(self._convertible if function == "TYPEOF" else self._scalar, arguments))
        if function == "NULLIF" and len(resolved) == 2 and _is_float_field(resolved[0]):
            return Case((self._comparison("=", *resolved), Literal(None), resolved[0]))
        if function in ("IIF", "IF") and len(resolved) == 3:
            resolved[0] = truth(resolved[0])
        if functions.is_date_function(call):
            resolved = [self._fold(argument) for argument in resolved]  # so that 'n' || 'ow' is seen for what it is
        call = dataclasses.replace(call, operands=tuple(resolved))
        functions.check_call(call)
        return call

    def _fold(self, node: Node) -> Node:
        """Return the value of an expression that reads no field, as a literal. Return any other as it is."""
        if not node.operands or any(subject_read_by(inner) for inner in walk(node)):
            return node
        return Literal(evaluate(node))

    def _fold_for(self, field: Field, node: Node) -> Node:
        """Fold a number that is compared with a field, so that `score >= 7 / 10.0` means `score >= 0.7`."""
        if is_narrow_float(field) or field.type == "uint64":
            folded = self._fold(node)
            if isinstance(folded, Literal) and isinstance(folded.value, int | float):
                return folded
        return node


def _is_float_field(node: Node) -> bool:
    return isinstance(node, FieldValue) and node.field.is_float


def _subquery_error() -> ArgumentError:
    return ArgumentError("a query is one condition, with no SELECT: a subquery would see one shard at a time")
