"""JSON Lines files, which hold one JSON object on each line."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from recordfmt import limits
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.json_values import json_value_reader, parse_json
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.text_files import encoding_problem, open_text
from recordfmt.convert.common.value_profile import ValueProfile
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Field

_SUFFIXES = (".jsonl", ".ndjson")
# How a file starts that is one JSON document: with an array of objects, or with a bracket alone on its line.
_DOCUMENT_START = re.compile(r"\s*(\[\s*\{|[\[{]\s*$)")


class JsonLinesSource(Source):
    """JSON Lines files, with a field for each key. They are read twice, as any line may add a field or widen a type."""

    name = "jsonl"
    description = "JSON"
    is_table = takes_encoding = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts, self._files = layout.parts, layout.files
        notes = []
        self._encoding = options.text.encoding
        profiles, good_rows, bad_rows = self._scan()
        self.total = good_rows + bad_rows
        self.schema = {}
        for name, profile in profiles.items():
            if name in options.types:
                self.schema[name] = options.types[name]
                continue
            self.schema[name] = f"{profile.spelling()}?" if profile.non_nulls < good_rows else profile.spelling()
            if profile.is_mixed:
                notes.append(f"field {name!r} has values of several types, so it is msgpack, which keeps each as it is")
        self._readers = {name: json_value_reader(Field.parse(name, spelling)) for name, spelling in self.schema.items()}
        if good_rows == 1 and set(self.schema.values()) <= {"msgpack"}:
            notes.append("there is one record; if this is a table, pandas needs to_json(orient='records', lines=True)")
        self.notes = notes
        self.index = file_name_and_label_fields(self.schema)

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES

    @staticmethod
    def may_read(file: Path) -> bool:
        return file.suffix.lower() == ".json"

    def read(self, part: Part) -> Iterator[Item]:
        for place, line in self._lines([part.path]):
            yield Item(place, partial(self._load, line))

    def _lines(self, files: list[Path]) -> Iterator[tuple[str, str]]:
        """Yield the place and the text of each line that is not blank."""
        for file in files:
            with open_text(file, self._encoding, None) as lines:
                for number, line in enumerate(lines, 1):
                    if number == 1 and (start := _DOCUMENT_START.match(line)):
                        command = "jq -c '.[]'" if "[" in start[0] else "jq -c ."
                        raise BadInput(
                            f"{file} is one JSON document, not an object on each line; `{command}` makes those"
                        )
                    if not line.isspace():
                        yield f"{file}, line {number}", line

    def _parse(self, line: str) -> dict[str, object]:
        """Return the object on a line, or raise `BadInput`."""
        if problem := encoding_problem(line, self._encoding):
            raise BadInput(problem)
        try:
            parsed = parse_json(line)
        except ValueError as error:
            raise BadInput(f"not valid JSON: {error}") from None
        if type(parsed) is not dict:
            raise BadInput(f"expected one JSON object on each line, not {line.strip()[:30]}")
        return parsed

    def _scan(self) -> tuple[dict[str, ValueProfile], int, int]:
        """Read every line, and return a profile of each key's values and the numbers of good and of bad rows."""
        profiles: dict[str, ValueProfile] = {}
        good_rows, bad_rows, first_problem = 0, 0, None
        for place, line in self._lines(self._files):
            try:
                parsed = self._parse(line)
            except BadInput as error:  # it is raised again when the row is loaded
                bad_rows += 1
                first_problem = first_problem or f"{place}: {error}"
                continue
            good_rows += 1
            for name, value in parsed.items():
                if name not in profiles:
                    profiles[name] = ValueProfile()
                profiles[name].add(value)
            if len(profiles) > limits.FIELDS:
                raise BadInput(f"{place}: the lines so far have more than {limits.FIELDS:,} different keys")
        if not profiles:
            raise BadInput(first_problem or f"{self._files[0]} has no fields")
        return profiles, good_rows, bad_rows

    def _load(self, line: str) -> Record:
        """Return a line's record, with None for each key that it lacks."""
        parsed, record = self._parse(line), {}
        for name, read in self._readers.items():
            try:
                record[name] = read(parsed.get(name))
            except (ValueError, RecursionError) as error:
                raise BadInput(f"field {name!r}: {error}") from None
        return record
