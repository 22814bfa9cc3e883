"""JSON Lines. Files are read twice, since any line may add a field or change its type."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from recordfmt import limits
from recordfmt.convert.common.json_values import Values, parse_json, reader_for
from recordfmt.convert.common.table_files import is_table, names_and_labels, table_files
from recordfmt.convert.common.text_files import encoding_problem, open_text
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions
from recordfmt.schema import Field

_SUFFIXES = (".jsonl", ".ndjson")
_DOCUMENT = re.compile(r"\s*(\[\s*\{|[\[{]\s*$)")


class JsonLinesSource(Source):
    name = "jsonl"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        notes: list[str] = []
        self._files, self._encoding = table_files(paths, _SUFFIXES, notes), options.text.encoding
        seen, rows = self._scan()
        self.schema = {
            name: options.types.get(name) or values.spelling() + "?" * (values.filled < rows)
            for name, values in seen.items()
        }
        self._readers = {name: reader_for(Field.parse(name, kind)) for name, kind in self.schema.items()}
        for name, values in seen.items():
            if name not in options.types and values.is_mixed:
                notes.append(f"field {name!r} has values of several types, so it is msgpack, which keeps each as it is")
        if rows == 1 and set(self.schema.values()) <= {"msgpack"}:
            notes.append("there is one record; if this is a table, pandas needs to_json(orient='records', lines=True)")
        self.notes, self.index = notes, names_and_labels(self.schema)

    @staticmethod
    def recognises(path: Path) -> bool:
        return is_table(path, _SUFFIXES) or (path.suffix.lower() == ".json" and path.is_file())

    def items(self) -> Iterator[Item]:
        for place, line in self._lines():
            yield Item(place, partial(self._load, line))

    def _lines(self) -> Iterator[tuple[str, str]]:
        for file in self._files:
            with open_text(file, self._encoding, None) as lines:
                for number, line in enumerate(lines, 1):
                    if number == 1 and (start := _DOCUMENT.match(line)):
                        command = "jq -c '.[]'" if "[" in start[0] else "jq -c ."
                        raise BadInput(
                            f"{file} is one JSON document, not an object on each line; `{command}` makes those"
                        )
                    if not line.isspace():
                        yield f"{file}, line {number}", line

    def _parse(self, line: str) -> dict[str, Any]:
        if problem := encoding_problem(line, self._encoding):
            raise BadInput(problem)
        try:
            record = parse_json(line)
        except ValueError as error:
            raise BadInput(f"not valid JSON: {error}") from None
        if type(record) is not dict:
            raise BadInput(f"expected one JSON object on each line, not {line.strip()[:30]}")
        return record

    def _scan(self) -> tuple[dict[str, Values], int]:
        seen: dict[str, Values] = {}
        rows, bad_rows, first_problem = 0, 0, None
        for place, line in self._lines():
            try:
                record = self._parse(line)
            except BadInput as error:
                bad_rows, first_problem = bad_rows + 1, first_problem or f"{place}: {error}"
                continue
            rows += 1
            for name, value in record.items():
                (seen.get(name) or seen.setdefault(name, Values())).see(value)
            if len(seen) > limits.FIELDS:
                raise BadInput(f"{place}: the lines so far have more than {limits.FIELDS:,} different keys")
        if not seen:
            raise BadInput(first_problem or f"{self._files[0]} has no fields")
        self.total = rows + bad_rows
        return seen, rows

    def _load(self, line: str) -> dict[str, Any]:
        given, record = self._parse(line), {}
        for name, read in self._readers.items():
            try:
                record[name] = read(given.get(name))
            except (ValueError, RecursionError) as error:
                raise BadInput(f"field {name!r}: {error}") from None
        return record
