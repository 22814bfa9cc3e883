"""Decide where the rows of JSON files are: on lines, in an array, under a key, or in the outermost objects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from recordfmt import limits
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.text_files import open_text
from recordfmt.convert.formats.json_lines.rows import OUTER_ARRAY, OUTER_OBJECTS
from recordfmt.convert.formats.json_lines.stream import JsonStream
from recordfmt.convert.layout.splits import find_minor_split, find_split, split_order
from recordfmt.convert.source import BadInput, Part

_NAMED_AS_LINES = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_USUAL_KEYS = ("data", "examples", "instances", "items", "records", "results", "rows", "samples")
_MAX_KEYS = 100
_MAX_DEPTH = 4
_SMALL_CHARACTERS = 1 << 12  # what describes a table may be this large, however small the table is
_LARGE_ROW_CHARACTERS = 1 << 16
_ONE_ROW_ADVICE = "--key . reads each file as one row"
_EXCLUDE_ADVICE = "if it only describes the data, --exclude leaves it out"


@dataclass
class _Outline:
    """What a file holds that is one JSON object.

    Attributes:
        size: Its number of characters.
        is_one_line: Whether it has no line break.
        key_count: Its number of keys, counted only until they are more than a row may have.
        brackets: The first character of the value, for each of its first keys.
        arrays: The size of each of its first arrays of objects, by the keys that lead to it. Only the shallowest count.
    """

    size: int = 0
    is_one_line: bool = True
    key_count: int = 0
    brackets: dict[str, str] = field(default_factory=dict)
    arrays: dict[tuple[str, ...], int] = field(default_factory=dict)

    def add_object(self, stream: JsonStream, keys: tuple[str, ...] = ()) -> None:
        """Move past the object at the stream's position, which these keys lead to, and record what it holds."""
        for key in stream.keys():  # noqa: SIM118, as this is no dict
            bracket, start = stream.peek(), stream.offset
            if not keys:
                self.key_count += 1
                if self.key_count > limits.FIELDS:
                    return
                if self.key_count <= _MAX_KEYS:
                    self.brackets[key] = bracket
            if bracket == "{" and len(keys) + 1 < _MAX_DEPTH:
                self.add_object(stream, (*keys, key))
            elif bracket != "[":
                stream.skip_value()
            elif _skip_array(stream):
                self._add_array((*keys, key), stream.offset - start)

    def _add_array(self, keys: tuple[str, ...], size: int) -> None:
        depth = len(next(iter(self.arrays), keys))
        if len(keys) < depth:
            self.arrays.clear()
        if len(keys) <= depth and len(self.arrays) < _MAX_KEYS:
            self.arrays[keys] = size

    @property
    def wraps_rows(self) -> bool:
        """Whether its keys show that it is a wrapper around rows, and not a row that has a list of objects in it."""
        is_named_so = any(keys[-1].lower() in _USUAL_KEYS or _split_of(keys) for keys in self.arrays)
        return is_named_so or (bool(self.arrays) and len(self.brackets) == 1)

    @property
    def may_be_table(self) -> bool:
        """Whether it is too large for a row, or has no plain value as nearly every row has."""
        has_plain_value = not set(self.brackets.values()) <= {"[", "{"}
        return bool(self.arrays) or self.size > _LARGE_ROW_CHARACTERS or not has_plain_value


def find_parts(files: Sequence[Part], key: str | None, encoding: str) -> tuple[list[Part], list[str]]:
    """Return the files' parts, with a `member` that tells `read_rows` where their rows are, and any warnings."""
    if key is not None:
        return [file._replace(member=key) for file in files], []
    shapes = [_find_shape(file.path, encoding) for file in files]
    has_lines = any(shape is None for shape in shapes)
    objects = {
        file: shape
        for file, shape in zip(files, shapes, strict=True)
        # A line stays a line if it is just a short file of JSON Lines.
        if isinstance(shape, _Outline)
        and not (shape.is_one_line and (has_lines or _NAMED_AS_LINES.search(file.path.name)))
    }
    is_one_for_each_split = len({file.split for file in objects}) == len(objects)
    are_rows = not is_one_for_each_split and not any(outline.wraps_rows for outline in objects.values())
    # A file whose array is empty shows no key of its own.
    shared_key = next((".".join(keys) for outline in objects.values() for keys in outline.arrays), None)
    has_other_shapes = any(not isinstance(shape, _Outline) for shape in shapes)
    way_out = _ONE_ROW_ADVICE if len(files) == 1 else _EXCLUDE_ADVICE

    parts: list[Part] = []
    warnings: list[str] = []
    for file, shape in zip(files, shapes, strict=True):
        if not isinstance(shape, _Outline):
            parts.append(file._replace(member=shape))
        elif file not in objects or are_rows or not (shape.may_be_table or shared_key):
            parts.append(file._replace(member=OUTER_OBJECTS if file in objects else None))
            if file in objects and has_other_shapes:
                warnings.append(f"all of {file.path} is read as one row, unlike other files; {_EXCLUDE_ADVICE}")
            elif shape.may_be_table and not has_lines:
                warnings.append(f"all of {file.path} is read as one row; {_advice(shape)}")
        elif shape.arrays:
            parts += _parts_under_keys(file, shape)
        elif shared_key and shared_key.partition(".")[0] in shape.brackets:
            parts.append(file._replace(member=shared_key))
        else:
            raise BadInput(f"{file.path} is one object and has no array of rows; {_advice(shape)}; {way_out}")
    return parts, warnings[:1]


def _find_shape(path: Path, encoding: str) -> _Outline | str | None:
    """Return the outline of a file that is one object, and for any other file the `member` of its part."""
    is_named_as_lines = bool(_NAMED_AS_LINES.search(path.name))
    # What cannot be decoded is reported when the rows are read, where it may cost only its own line.
    with open_text(path, encoding, None, errors="replace") as file:
        stream = JsonStream(file, path)
        bracket, first_line = stream.peek(), stream.line()
        if bracket == "[":
            next(stream.items(), None)
            starts_rows = stream.peek() in ("{", "") or stream.line() > first_line
            return OUTER_ARRAY if starts_rows or not is_named_as_lines else None
        if bracket != "{":
            return None
        outline = _Outline()
        try:
            outline.add_object(stream)
        except BadInput:
            # JSON Lines may start with a bad line. If that is cut short, the error shows only on the next.
            if stream.line() <= first_line + is_named_as_lines:
                return None
            raise
        if outline.key_count > limits.FIELDS:
            raise BadInput(
                f"{path}, line {first_line}: this object has more than {limits.FIELDS:,} keys, which is the limit for "
                "a row; if each value is a row, use --key '*'"
            )
        outline.size, outline.is_one_line = stream.offset, stream.line() == first_line
        if not stream.peek():
            return outline
        has_more_on_the_line = stream.peek() == "{" and stream.line() == first_line and not is_named_as_lines
        return None if outline.is_one_line and not has_more_on_the_line else OUTER_OBJECTS


def _skip_array(stream: JsonStream) -> bool:
    """Move past the array at the stream's position, and return whether most of its items are objects."""
    items = objects = 0
    for _ in stream.items():
        items += 1
        objects += stream.take_value().startswith("{")
    return 2 * objects > items


def _split_of(keys: tuple[str, ...]) -> str | None:
    """Return the split that one of these keys is named as."""
    return next((found.split for key in keys if (found := find_split(key))), None)


def _parts_under_keys(file: Part, outline: _Outline) -> list[Part]:
    """Return a part for an object's only array of objects, or for each that is named as a split."""
    splits = {keys: _split_of(keys) for keys in outline.arrays}
    if len(splits) > 1 and any(splits.values()):
        splits = {keys: split or _minor_split_of(keys[-1]) for keys, split in splits.items()}
    are_splits = all(splits.values()) and len(set(splits.values())) == len(splits)
    rows_size = sum(outline.arrays.values())
    is_mostly_rows = outline.size - rows_size <= max(rows_size, _SMALL_CHARACTERS)
    if not (is_mostly_rows and (are_splits or len(splits) == 1)):
        doubt = "has several arrays of objects" if len(splits) > 1 else "is mostly outside its array of objects"
        raise BadInput(f"{file.path} is one object that {doubt}; {_advice(outline)}; {_ONE_ROW_ADVICE}")
    # A lone key such as "test_cases" must not override the name of the file.
    parts = [
        file._replace(member=".".join(keys), split=split if len(splits) > 1 else file.split or split)
        for keys, split in splits.items()
    ]
    return sorted(parts, key=lambda part: split_order(part.split))


def _minor_split_of(key: str) -> str | None:
    return found.split if (found := find_minor_split(key)) else None


def _advice(outline: _Outline) -> str:
    """Return what the user can do if an object is a table, according to the shape that it seems to have."""
    brackets = outline.brackets
    objects = [key for key, bracket in brackets.items() if bracket == "{"]
    save = "save it as rows, as pandas does with to_json(orient='records')"
    ways = []
    if outline.arrays:
        ways.append(f"--key names the array of rows: {short_list([repr('.'.join(keys)) for keys in outline.arrays])}")
    if objects and len(objects) == len(brackets) > 1:
        ways.append(f"if each value is a row, use --key '*'; if each is a column, {save}")
    elif objects:
        patterns = short_list([repr(f"{key}.*") for key in objects])
        ways.append(f"if each value under a key is a row, give --key one of {patterns}")
    if not outline.arrays and "[" in brackets.values():
        lists = short_list([repr(key) for key, bracket in brackets.items() if bracket == "["])
        ways.append(f"if the lists {lists} are columns, or rows without names, {save}")
    return "; ".join(ways) or "each row must be an object on a line or in an array"
