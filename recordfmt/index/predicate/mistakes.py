"""The error for SQL that cannot be read. It quotes the user's own text, points at the place, and shows a right example.

Messages are one line, since the command line and the viewer escape every control character.
"""

from collections.abc import Callable

from recordfmt.display import printable
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.index import can_index
from recordfmt.format.key_paths import find_parts, path_named, quote
from recordfmt.index.predicate import habits
from recordfmt.index.predicate.parser import parse_condition
from recordfmt.index.predicate.tree import RESERVED_WORDS, Clauses, Name, SqlMistake, walk
from recordfmt.schema import Field, Schema
from recordfmt.table.catalog import ROW_ID

_LONGEST_QUOTED = 400  # characters of the user's text, around the place


def explained(error: ArgumentError | SchemaError, sql: str, schema: Schema) -> ArgumentError | SchemaError:
    """Return the error to raise for one that a condition has led to. It is the same unless the spelling is at fault."""
    mistake = error if isinstance(error, SqlMistake) else _first_mistake(sql)

    def is_right(text: str) -> bool:
        return _first_mistake(text) is None and _has_known_names(text, schema)

    if mistake is None and is_right(sql):
        return error
    rewriting = right_rewriting(sql, schema, is_right, is_statement=False)
    if rewriting is None and mistake is None:  # only a name is unknown, which the error says
        return error
    problem = str(error) if mistake is None or mistake is error else f"{mistake}; {error}"
    message = syntax_message(problem, sql, mistake.at if mistake else 0, rewriting, example_condition(sql, schema))
    return SchemaError(message, field=error.field) if isinstance(error, SchemaError) else ArgumentError(message)


def right_rewriting(
    sql: str, schema: Schema, is_right: Callable[[str], bool], is_statement: bool
) -> habits.Rewriting | None:
    """Return what the user seems to have meant, provided that it can be read."""
    rewriting = habits.rewritten(sql, schema.positions, is_statement)
    return rewriting if rewriting is not None and rewriting.text.isprintable() and is_right(rewriting.text) else None


def syntax_message(problem: str, sql: str, at: int, rewriting: habits.Rewriting | None, example: str) -> str:
    """Return the message for a syntax error.

    Args:
        problem: What the parser has found, perhaps with advice after a semicolon.
        sql: The user's text.
        at: Where in that it has found it.
        rewriting: What the user seems to have meant, if that is known.
        example: Any right text, for when it is not.
    """
    problem, _, advice = problem.partition("; ")
    if rewriting is not None:
        advice, example = "; ".join(rewriting.advice) or advice, rewriting.text
        if rewriting.at is not None:
            problem, at = f"the query has a syntax error near {rewriting.near!r}", rewriting.at
    place = f", {_place(sql, at)}" if sql.strip() else ""
    return "; ".join(filter(None, [problem + place, printable(advice), f"for example: {printable(example)}"]))


def _place(sql: str, at: int) -> str:
    first = max(min(at - _LONGEST_QUOTED // 2, len(sql) - _LONGEST_QUOTED), 0)
    end = first + _LONGEST_QUOTED
    excerpt = ("..." if first else "") + printable(sql[first:end]) + ("..." if end < len(sql) else "")
    if at >= len(sql.rstrip()):
        return f"at the end of `{excerpt}`"
    lines = sql[:at].split("\n")
    line = f"line {len(lines)}, " if "\n" in sql.strip() else ""
    return f"at {line}character {len(lines[-1]) + 1} of `{excerpt}`"


def example_condition(sql: str, schema: Schema) -> str:
    """Return a right condition on one or two of a schema's fields, if possible on those that some text mentions."""
    fields = sorted(filter(can_index, schema), key=lambda field: (field.name not in sql, field.shape is not None))
    return " AND ".join(map(_example_test, fields[:2] or [ROW_ID]))


def _example_test(field: Field) -> str:
    is_plain = field.name.isidentifier() and field.name.upper() not in RESERVED_WORDS
    name = field.name if is_plain else quote(field.name)
    value = {"string": "'abc'", "bytes": "x'00ff'", "bool": "TRUE"}.get(field.type, "0.5" if field.is_float else "1")
    if field.shape is not None:
        return f"len({name}) > 1" if field.varies else f"{name} IS NOT NULL"
    return f"{name} {'>' if field.is_float else '='} {value}"


def _first_mistake(sql: str) -> SqlMistake | None:
    """Return the first place at which a condition's syntax goes wrong, or None if it does not."""
    try:
        broken = [node for node in walk(parse_condition(sql)) if isinstance(node, Clauses)]
    except SqlMistake as mistake:
        return mistake
    except (ArgumentError, RecursionError):  # it is too large to tell
        return None
    first = min(broken, key=lambda node: node.at, default=None)
    return None if first is None else SqlMistake(f"the query has a syntax error near {first.near!r}", first.at)


def _has_known_names(sql: str, schema: Schema) -> bool:
    known = {name.lower() for name in (*schema.positions, ROW_ID.name)}
    try:
        names = [node for node in walk(parse_condition(sql)) if isinstance(node, Name)]
    except (ArgumentError, RecursionError):
        return False
    return all(
        find_parts(schema, name.parts)
        if name.qualifier
        else name.text.lower() in known or path_named(schema, name.text)
        for name in names
    )
