"""The functions that name a field's length columns, such as `len(text)`, `width(image)` and `seconds(audio)`."""

import re
from typing import TYPE_CHECKING

from recordfmt.errors import SchemaError
from recordfmt.format.index import LengthColumn
from recordfmt.format.key_paths import split_name
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import extent_names

if TYPE_CHECKING:
    from recordfmt.index.indexes import Indexes

# Each function that only some types have, with what a field must be to have it.
_OWNERS = {
    "HEIGHT": "image or video",
    "WIDTH": "image or video",
    "SECONDS": "audio or video",
    "RATE": "audio or video",
    "FRAMES": "audio or video",
    "CHANNELS": "audio",
    "SIZE": "single file, bytes or msgpack value",
}
MEASURES = frozenset({"LEN", "LENGTH", *_OWNERS})


def measured_column(indexes: "Indexes", function: str, field: Field) -> LengthColumn:
    """Return the index's column that holds one of the `MEASURES` of a field, or raise `SchemaError`."""
    is_len = function in ("LEN", "LENGTH") or (function == "SIZE" and _len_counts_bytes(field))
    columns = indexes.length_columns(field.name) if is_len or not field.is_scalar else []
    for column in columns:
        if column.measure == ("len" if is_len else function.lower()):
            return column
    own = _listed(columns)
    raise SchemaError(
        f"field {field.name!r} is no {_OWNERS[function]}, so it has no {function.lower()}; it is {field}"
        + (f", which has {own}" if own else ""),
        field=field.name,
    )


def measures_hint(indexes: "Indexes", field: Field) -> str:
    """Return a clause for a message that lists a field's measures, or "" if it has none."""
    own = "" if field.is_scalar else _listed(indexes.length_columns(field.name))
    return own and f"; field {field.name!r} has {own}"


def _listed(columns: list[LengthColumn]) -> str:
    return ", ".join(f"{column.measure}()" for column in columns if column.measure.isalpha())


def _len_counts_bytes(field: Field) -> bool:
    return not field.is_numeric and not {"items", "code points"} & set(extent_names(field))


def split_measure(schema: Schema, name: str) -> tuple[str | None, str]:
    """Return the function and the field in a name such as "seconds(audio)". For any other, return None and the name.

    A stored field of that very name wins.
    """
    match = re.fullmatch(r"(\w+)\((.*)\)", name, re.DOTALL) if isinstance(name, str) else None
    if match is None or name in schema.positions or match[1].upper() not in MEASURES:
        return None, name
    parts = [] if match[2] in schema.positions else split_name(match[2].strip())  # it may be in quotes, as in SQL
    return match[1].upper(), parts[0].text if len(parts) == 1 else match[2]


def natural_columns(indexes: "Indexes", name: str) -> list[LengthColumn]:
    """Return the columns that `Dataset.lengths` gives for a field's name, or for one such as "frames(clip)"."""
    function, field = split_measure(indexes.schema, name)
    if function is not None:
        return [measured_column(indexes, function, indexes.schema[field])]
    columns = indexes.length_columns(name)
    # The size of a file says little about what it decodes to.
    for measures in (("seconds",), ("height", "width")):
        if chosen := [column for column in columns if column.measure in measures]:
            return chosen
    return columns
