"""Paths into `msgpack` fields, such as `meta.source`: how one is spelled, and the value that it leads to.

See "Paths" in spec/index.md.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recordfmt.errors import SchemaError
from recordfmt.schema import Field, Schema

_PART = r'"((?:[^"]|"")*)"|([^."][^.]*)'


def quote(name: str) -> str:
    """Return a name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


class NamePart(NamedTuple):
    """What stands between the dots of a name, without its quotes."""

    text: str
    is_quoted: bool = False


@dataclass(frozen=True)
class KeyPath:
    """A `msgpack` field's name, and the keys that lead through its maps to a value."""

    field: str
    keys: tuple[str, ...]

    def spelling(self, schema: Schema) -> str:
        """Return the name that users know the path by. All of it is in quotes if a stored field has the plain one."""
        parts = (self.field, *self.keys)
        plain = ".".join(part if re.fullmatch(r"[^\W\d]\w*", part) else quote(part) for part in parts)
        return plain if path_named(schema, plain) == self else ".".join(map(quote, parts))

    def follow(self, value: object) -> object:
        """Return what the path leads to in a value of its field, or None.

        The result is a flat list with no None in it if the path ends at a list, or passes through one.
        """
        return _follow(value, self.keys)


def _follow(value: object, keys: tuple[str, ...]) -> object:
    depth = 0
    while depth < len(keys) and isinstance(value, dict):
        value, depth = value.get(keys[depth]), depth + 1
    if not isinstance(value, list):
        return value if depth == len(keys) else None
    found = [one for item in value if (one := _follow(item, keys[depth:])) is not None]
    if not found and depth < len(keys):
        return None
    return [item for one in found for item in (one if isinstance(one, list) else [one])]


def split_name(name: str) -> list[NamePart]:
    """Return the parts of a name such as `meta."user.id"`, or none if it is malformed."""
    if not re.fullmatch(f"(?:{_PART})(?:\\.(?:{_PART}))*", name) or re.search("[\ud800-\udfff]", name):
        return []
    return [
        NamePart(plain) if plain else NamePart(quoted.replace('""', '"'), True)
        for quoted, plain in re.findall(_PART, name)
    ]


def find_parts(schema: Schema, parts: Sequence[NamePart]) -> Field | KeyPath | None:
    """Return the field or path that a name with these parts stands for, or None.

    A field's own name may have dots. The longest that fits wins, but a part in quotes is never joined to another.
    """
    for count in range(len(parts), 0, -1):
        name = ".".join(part.text for part in parts[:count])
        if name not in schema.positions or (count > 1 and any(part.is_quoted for part in parts[:count])):
            continue
        if count == len(parts):
            return schema[name]
        if schema[name].type == "msgpack":
            return KeyPath(name, tuple(part.text for part in parts[count:]))
    return None


def path_named(schema: Schema, name: object) -> KeyPath | None:
    """Return the path that a user's name spells, or None if it spells none. A stored field of that name wins."""
    if not isinstance(name, str) or name in schema.positions:
        return None
    found = find_parts(schema, split_name(name))
    return found if isinstance(found, KeyPath) else None


def field_or_path(schema: Schema, name: str) -> Field | KeyPath:
    """Return the field or path that a user's name stands for, or raise `SchemaError`."""
    if path := path_named(schema, name):
        return path
    if isinstance(name, str) and name not in schema.positions:
        refuse_keys_of_plain_field(schema, split_name(name))
    return schema[name]


def refuse_keys_of_plain_field(schema: Schema, parts: Sequence[NamePart]) -> None:
    """Raise `SchemaError` if a name that stands for nothing is a field's, followed by keys."""
    if len(parts) > 1 and parts[0].text in schema.positions:
        field, name = schema[parts[0].text], ".".join(part.text for part in parts)
        why = f"field {field.name!r} is {field}, and only a msgpack field has paths into it"
        raise SchemaError(f"there is no field {name!r}; {why}", field=name)
