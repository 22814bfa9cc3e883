"""Read the objects in JSON files as records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from recordfmt import limits
from recordfmt.convert.common.batching import Run, in_batches, in_runs
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.json_values import json_value_reader, parse_json, scalar_respeller
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.value_profile import ValueProfile
from recordfmt.convert.formats.json_lines.rows import JsonRow, read_rows
from recordfmt.convert.formats.json_lines.shapes import find_parts
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.parallel import map_in_processes
from recordfmt.convert.source import BadInput, Batch, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Field

_SUFFIXES = (".jsonl", ".ndjson")
_KEY_FIELD = "json_key"
_MAX_OTHER_KEYS = 1000
_BYTES_PER_FIELD = 16  # in a record, even if the row lacks it

_Respeller = Callable[[object], object]
_Unparsed = tuple[str, str | None, str | None]  # a `JsonRow` without its place


class JsonLinesSource(Source):
    """JSON files, with a field for each key. They are read twice, as any row may add a field or widen a type."""

    name = "jsonl"
    aliases = ("json",)
    description = "JSON"
    is_table = takes_encoding = takes_key = is_cpu_bound = True

    notes: list[str]
    warnings: list[str]

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self._encoding, self.notes = options.text.encoding, []
        self.parts, self.warnings = find_parts(layout.parts, options.key, self._encoding)
        scan = self._scan(options)
        profiles, good_rows = scan.profiles, scan.good_rows
        # Numbers become text only beside text. A join asks for its keys as text, and must get floats as they are.
        respelled = {name: options.types[name] for name in scan.respelled if profiles[name].has_text}
        if respelled:
            self.revision = "respelled"  # release 1 took those rows for bad ones
        self.total = good_rows + scan.bad_rows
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
        self._load = _Loader(self.schema, respelled)
        self.index = file_name_and_label_fields(self.schema)

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES

    @staticmethod
    def may_read(file: Path) -> bool:
        return file.suffix.lower() == ".json"

    def read(self, part: Part) -> Iterator[Item]:
        for row in read_rows(part, self._encoding):
            yield Item(row.place, partial(self._load, row[1:]))

    def read_batches(self, part: Part) -> Iterator[Item | Batch]:
        record_bytes = _BYTES_PER_FIELD * len(self.schema)
        rows = _with_places(read_rows(part, self._encoding))
        return in_batches(rows, lambda row: len(row[0]) + record_bytes, self._load)

    def _scan(self, options: SourceOptions) -> "_Scan":
        """Read every row."""
        scan, runs = _Scan(), in_runs(_with_places(self._rows_noting_other_keys()), lambda row: len(row[0]))
        with closing(map_in_processes(partial(_scan_run, options.types), runs, options.workers)) as scans:
            for later in scans:
                scan.merge(later)
        if not scan.profiles:
            raise BadInput(scan.first_problem or f"{self.parts[0].path} has no fields")
        return scan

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


@dataclass
class _Scan:
    """What a pass over some rows has found.

    Attributes:
        profiles: A profile of each key's values.
        first_places: The place of the first row that has each key.
        respelled: The keys with a value that has to be respelled to fit its required type.
        good_rows: The number of rows that are objects.
        bad_rows: The number of the others.
        first_problem: The place of the first bad row, and why it is bad.
    """

    profiles: dict[str, ValueProfile] = field(default_factory=dict)
    first_places: dict[str, str] = field(default_factory=dict)
    respelled: set[str] = field(default_factory=set)
    good_rows: int = 0
    bad_rows: int = 0
    first_problem: str | None = None

    def add_key(self, name: str, place: str) -> ValueProfile:
        """Return the profile for a key that is new."""
        if len(self.profiles) == limits.FIELDS:
            raise BadInput(f"{place}: the rows so far have more than {limits.FIELDS:,} different keys")
        self.first_places[name] = place
        return self.profiles.setdefault(name, ValueProfile())

    def merge(self, later: "_Scan") -> None:
        """Take the rows that follow into account."""
        for name, profile in later.profiles.items():
            (self.profiles.get(name) or self.add_key(name, later.first_places[name])).merge(profile)
        self.respelled |= later.respelled
        self.good_rows += later.good_rows
        self.bad_rows += later.bad_rows
        self.first_problem = self.first_problem or later.first_problem


def _scan_run(types: Mapping[str, str], run: Run[_Unparsed]) -> _Scan:
    scan, respellers = _Scan(), _respellers(types)
    for place, row in zip(run.places, run.rows, strict=True):
        try:
            parsed = _parse(*row)
        except BadInput as error:  # it is raised again when the row is loaded
            scan.bad_rows += 1
            scan.first_problem = scan.first_problem or f"{place}: {error}"
            continue
        scan.good_rows += 1
        for name, value in parsed.items():
            (scan.profiles.get(name) or scan.add_key(name, place)).add(value)
        for name, respell in respellers.items():
            if respell(value := parsed.get(name)) is not value:
                scan.respelled.add(name)
    return scan


class _Loader:
    """The function from a row to its record. Another process makes it anew from the same types."""

    def __init__(self, schema: Mapping[str, str], respelled_types: Mapping[str, str]) -> None:
        self._arguments = schema, respelled_types
        self._respellers = _respellers(respelled_types)
        self._readers = {name: json_value_reader(Field.parse(name, spelling)) for name, spelling in schema.items()}

    def __reduce__(self) -> tuple[object, ...]:
        return _Loader, self._arguments

    def __call__(self, row: _Unparsed) -> Record:
        """Return a row's record, with None for each key that it lacks."""
        parsed, record = _parse(*row), {}
        for name, respell in self._respellers.items():
            parsed[name] = respell(parsed.get(name))
        for name, read in self._readers.items():
            try:
                record[name] = read(parsed.get(name))
            except (ValueError, RecursionError) as error:
                raise BadInput(f"field {name!r}: {error}") from None
        return record


def _with_places(rows: Iterable[JsonRow]) -> Iterator[tuple[str, _Unparsed]]:
    return ((row.place, row[1:]) for row in rows)


def _parse(text: str, key: str | None, problem: str | None) -> dict[str, object]:
    """Return a row's object, or raise `BadInput`."""
    if problem:
        raise BadInput(problem)
    try:
        parsed = parse_json(text)
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from None
    if type(parsed) is not dict:
        found = " ".join(text[:200].split())[:30]
        raise BadInput(f"expected one JSON object, whose keys name the fields, not {found}")
    if key is None:
        return parsed
    if _KEY_FIELD in parsed:
        raise BadInput(f"it has a key {_KEY_FIELD!r}, which is the field for its own key")
    return {_KEY_FIELD: key, **parsed}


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
