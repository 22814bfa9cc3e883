"""Read the objects in JSON files as records."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from recordfmt import limits
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.json_values import json_value_reader, parse_json, scalar_respeller
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.value_profile import ValueProfile
from recordfmt.convert.formats.json_lines.rows import JsonRow, read_rows
from recordfmt.convert.formats.json_lines.shapes import find_parts
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Field

_SUFFIXES = (".jsonl", ".ndjson")
_KEY_FIELD = "json_key"
_MAX_OTHER_KEYS = 1000

_Respeller = Callable[[object], object]


class JsonLinesSource(Source):
    """JSON files, with a field for each key. They are read twice, as any row may add a field or widen a type."""

    name = "jsonl"
    aliases = ("json",)
    description = "JSON"
    is_table = takes_encoding = takes_key = True

    notes: list[str]
    warnings: list[str]

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self._encoding, self.notes = options.text.encoding, []
        self.parts, self.warnings = find_parts(layout.parts, options.key, self._encoding)
        self._respellers: dict[str, _Respeller] = {}
        profiles, good_rows, bad_rows = self._scan(_respellers(options.types))
        # Numbers become text only beside text. A join asks for its keys as text, and must get floats as they are.
        self._respellers = {name: respell for name, respell in self._respellers.items() if profiles[name].has_text}
        if self._respellers:
            self.revision = "respelled"  # release 1 took those rows for bad ones
        self.total = good_rows + bad_rows
        self.schema = {}
        for name, profile in profiles.items():
            if name in options.types:
                self.schema[name] = options.types[name]
                continue
            self.schema[name] = f"{profile.spelling()}?" if profile.non_nulls < good_rows else profile.spelling()
            if profile.is_mixed:
                self.notes.append(
                    f"field {name!r} has values of several types, so it is msgpack, which keeps each as it is; "
                    "--schema can give it one type"
                )
        self.warnings += _spelling_warnings(profiles, good_rows)
        self._readers = {name: json_value_reader(Field.parse(name, spelling)) for name, spelling in self.schema.items()}
        self.index = file_name_and_label_fields(self.schema)

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES

    @staticmethod
    def may_read(file: Path) -> bool:
        return file.suffix.lower() == ".json"

    def read(self, part: Part) -> Iterator[Item]:
        for row in read_rows(part, self._encoding):
            yield Item(row.place, partial(self._load, row))

    def _scan(self, respellers: Mapping[str, _Respeller]) -> tuple[dict[str, ValueProfile], int, int]:
        """Read every row, and return a profile of each key's values and the numbers of good and of bad rows.

        Those of the respellers that would change a value are kept for loading.
        """
        profiles: dict[str, ValueProfile] = defaultdict(ValueProfile)
        good_rows, bad_rows, first_problem = 0, 0, None
        for row in self._rows_noting_other_keys():
            try:
                parsed = _parse(row)
            except BadInput as error:  # it is raised again when the row is loaded
                bad_rows += 1
                first_problem = first_problem or f"{row.place}: {error}"
                continue
            good_rows += 1
            if len(parsed) <= limits.FIELDS:
                for name, value in parsed.items():
                    profiles[name].add(value)
            if max(len(parsed), len(profiles)) > limits.FIELDS:
                raise BadInput(f"{row.place}: the rows so far have more than {limits.FIELDS:,} different keys")
            for name, respell in respellers.items():
                if respell(value := parsed.get(name)) is not value:
                    self._respellers[name] = respell
        if not profiles:
            raise BadInput(first_problem or f"{self.parts[0].path} has no fields")
        return profiles, good_rows, bad_rows

    def _rows_noting_other_keys(self) -> Iterator[JsonRow]:
        """Yield the rows of all parts, and then note which keys hold them and which are left out."""
        keys = dict.fromkeys(part.member for part in self.parts if part.member)
        others: dict[str, None] = {}

        def add_other(key: str) -> None:
            if len(others) < _MAX_OTHER_KEYS and not any(f"{own}.".startswith(f"{key}.") for own in keys):
                others[repr(key)] = None

        for part in self.parts:
            yield from read_rows(part, self._encoding, add_other)
        if others:
            read = short_list([repr(key) for key in keys])
            self.notes.append(f"read the rows under {read}, and left out the other keys: {short_list(list(others))}")

    def _load(self, row: JsonRow) -> Record:
        """Return a row's record, with None for each key that it lacks."""
        parsed, record = _parse(row), {}
        for name, respell in self._respellers.items():
            parsed[name] = respell(parsed.get(name))
        for name, read in self._readers.items():
            try:
                record[name] = read(parsed.get(name))
            except (ValueError, RecursionError) as error:
                raise BadInput(f"field {name!r}: {error}") from None
        return record


def _parse(row: JsonRow) -> dict[str, object]:
    """Return a row's object, or raise `BadInput`."""
    if row.problem:
        raise BadInput(row.problem)
    try:
        parsed = parse_json(row.text)
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from None
    if type(parsed) is not dict:
        found = " ".join(row.text[:200].split())[:30]
        raise BadInput(f"expected one JSON object, whose keys name the fields, not {found}")
    if row.key is None:
        return parsed
    if _KEY_FIELD in parsed:
        raise BadInput(f"it has a key {_KEY_FIELD!r}, which is the field for its own key")
    return {_KEY_FIELD: row.key, **parsed}


def _respellers(types: Mapping[str, str]) -> dict[str, _Respeller]:
    """Return the function of `scalar_respeller` for each required type that has one."""
    found = {name: scalar_respeller(Field.parse(name, spelling)) for name, spelling in types.items()}
    return {name: respell for name, respell in found.items() if respell}


def _spelling_warnings(profiles: Mapping[str, ValueProfile], rows: int) -> list[str]:
    """Return a warning if some keys differ only in letter case or padding, and seem to stand in for each other."""
    spellings = defaultdict(list)
    for name in profiles:
        spellings[name.strip().casefold()].append(name)
    alike = [
        " and ".join(map(repr, names))
        for names in spellings.values()
        if len(names) > 1 and sum(profiles[name].non_nulls for name in names) <= rows
    ]
    if not alike:
        return []
    return [f"keys that differ only in letter case or padding are separate fields, with gaps: {short_list(alike)}"]
