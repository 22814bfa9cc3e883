"""Megatron's indexed datasets as a source, with a row for each document."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.unifying import unified
from recordfmt.convert.formats.megatron.token_file import LEGACY_MAGIC, MAGIC, TokenFile
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.megatron import TOKENS, fields_by_part, index_parts
from recordfmt.convert.source import Item, Part, Source, SourceOptions
from recordfmt.schema import Field


class MegatronSource(Source):
    """Pairs of a .bin and an .idx file. Either file stands for its pair."""

    name = "megatron"
    description = "Megatron"

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        parts = index_parts(layout)
        files = {part.path: TokenFile(part.path) for part in parts}
        runs = fields_by_part(parts, lambda index: files[index].documents)
        self._runs = {part: {key: files[index] for key, index in own.items()} for part, own in runs.items()}
        self.parts = list(self._runs)
        self.total = sum(next(iter(run.values())).documents for run in self._runs.values())
        self.companions = [path for file in files.values() for path in (file.index_path, file.path)]
        self.schema = options.override(self._types())
        self.notes, self.warnings = self._notes(), _warnings(list(files.values()))

    @staticmethod
    def reads(file: Path) -> bool:
        if file.name.endswith(("_document.bin", "_sentence.bin")):  # even if its index is lost, which is an error
            return True
        index = file.with_suffix(".idx") if file.suffix == ".bin" else file
        is_index = index.suffix == ".idx" and index.is_file()
        return is_index and first_bytes(index, len(MAGIC)).startswith((MAGIC, LEGACY_MAGIC))

    @staticmethod
    def may_read(file: Path) -> bool:
        """Return whether a file may be raw tokens, whose user is to be told why they cannot be read."""
        return file.suffix == ".bin"

    def read(self, part: Part) -> Iterator[Item]:
        run = self._runs[part]
        fields = [_field_names(key) for key in run]
        for number, documents in enumerate(zip(*(file.read() for file in run.values()), strict=True)):
            record: dict[str, object] = dict.fromkeys(self.schema)
            for names, document in zip(fields, documents, strict=True):
                for name, values in zip(names, document, strict=True):
                    if name in record:
                        record[name] = values
            yield Item.ready(f"{part.path.with_suffix('.bin')}, document {number}", record)

    def _types(self) -> dict[str, str]:
        by_key: dict[str, list[TokenFile]] = defaultdict(list)
        for run in self._runs.values():
            for key, file in run.items():
                by_key[key].append(file)
        schema = {}
        for key, files in by_key.items():
            tokens, lengths, modes = _field_names(key)
            mark = "?" if len(files) < len(self._runs) else ""
            schema[tokens] = f"{unified([Field(tokens, file.dtype.name, (-1,)) for file in files])}{mark}"
            if any(file.has_sentences for file in files):
                schema[lengths] = f"int32[-1]{mark}"
            if any(file.has_modes for file in files):
                schema[modes] = f"int8[-1]{mark if all(file.has_modes for file in files) else '?'}"
        return schema

    def _notes(self) -> list[str]:
        notes = []
        if keyed := next((run for run in self._runs.values() if len(run) > 1), None):
            names = short_list([file.path.stem for file in keyed.values()])
            notes.append(f"took {names} as fields of the same documents; --include picks one")
        if len(self.parts) > len({part.split for part in self.parts}):
            names = short_list([part.path.stem for part in self.parts])
            notes.append(f"the documents of {names} follow each other; --split NAME=PATTERN tells them apart")
        return notes


def _field_names(key: str) -> tuple[str, str, str]:
    """Return the field for each member of a `Document`."""
    prefix = "" if key == TOKENS else f"{key}."
    return key, f"{prefix}sequence_lengths", f"{prefix}sequence_modes"


def _warnings(files: list[TokenFile]) -> list[str]:
    warnings = []
    if unended := [str(file.index_path) for file in files if 0 < file.loose_sequences < file.documents]:
        warnings.append(f"the last sequences are in no document, so each became a row, in {short_list(unended)}")
    # Preprocessing in partitions leaves them beside the file that it merges from them.
    totals = np.sum([(file.tokens, file.documents) for file in files], axis=0).tolist()
    for file in files if len(files) > 2 else ():
        if [2 * file.tokens, 2 * file.documents] == totals and file.tokens:
            warnings.append(
                f"{file.path} has as many tokens and documents as all the others together, so it may have been merged "
                "from them, and each document is then there twice; name that file alone"
            )
    return warnings
