"""Read sets of MindRecord files as records. Their `.db` index files are not needed, as they hold no data."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from recordfmt.convert.common.batching import in_batches
from recordfmt.convert.common.discovery import files_in
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.formats.mindrecord.file import MindRecordFile, has_header, is_encrypted
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Batch, Item, Part, Record, Source, SourceOptions

_SMALL_ROW_BYTES = 8192  # a larger row takes longer to send to another process than to decode


class MindRecordSource(Source):
    """MindRecord sets with one schema. MindSpore writes a dataset as a set of files, and any one names the set."""

    name = "mindrecord"
    description = "MindRecord"

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        notes = []
        members, self.parts = _open_whole_sets(layout.parts)
        self._files = list(members.values())
        self._files_by_part = dict(zip(self.parts, self._files, strict=True))
        first = self._files[0]
        for file in self._files:
            file.check_size()
            if file.fields != first.fields:
                raise BadInput(f"{first.path} and {file.path} have different schemas; convert them one by one")

        # MindSpore reads an array with no dimensions as a scalar.
        schema = {name: str(replace(field, shape=field.shape or None)) for name, field in first.fields.items()}
        self.schema = options.override(schema)
        self.index = first.index
        self.metadata = {"description": first.description} if first.description else {}
        self.total = sum(file.rows for file in self._files)
        self.is_cpu_bound = sum(file.path.stat().st_size for file in self._files) < _SMALL_ROW_BYTES * self.total
        self.companions = [file.path for file in self._files]
        first_of_each_set = [file.path for file in self._files if file.position == 0]
        if len(first_of_each_set) > 1:
            notes += Tally("joined separate MindRecord sets", first_of_each_set).notes()
        self.notes = notes + _parallel_writer_notes(first, members)

    @staticmethod
    def reads(file: Path) -> bool:
        return _is_mindrecord(file)

    def read(self, part: Part) -> Iterator[Item]:
        file = self._files_by_part[part]
        for place, raw, blobs in file.encoded_rows():
            yield Item(place, partial(file.decode, raw, blobs))

    def read_batches(self, part: Part) -> Iterator[Item | Batch]:
        file = self._files_by_part[part]
        rows = ((place, (raw, blobs)) for place, raw, blobs in file.encoded_rows())
        return in_batches(rows, lambda row: len(row[0]) + len(row[1]), partial(_decode, file))


def _decode(file: MindRecordFile, row: tuple[bytes, bytes]) -> Record:
    return file.decode(*row)


def _data_file(path: Path) -> Path:
    """Return the data file that a `.db` file indexes, since a pattern such as data.mindrecord* names both."""
    return path.with_suffix("") if path.suffix == ".db" else path


def _is_mindrecord(path: Path) -> bool:
    path = _data_file(path)
    if re.search(r"\.mindrecord[0-9]*$", path.name):
        return True
    return path.is_file() and (has_header(path) or is_encrypted(path))


def _open_whole_sets(parts: list[Part]) -> tuple[dict[Path, MindRecordFile], list[Part]]:
    """Open these files and the rest of their sets. Return them in reading order: by resolved path, and as parts."""
    open_file = cache(MindRecordFile)  # so that each path has one object, and files can be compared by identity

    @cache
    def open_folder(folder: Path) -> list[MindRecordFile]:
        files = []
        for path in files_in(folder):
            with suppress(BadInput):  # it may be no part of any set, and if it is, it will be reported as missing
                files.append(open_file(path))
        return files

    named = {open_file(_data_file(part.path)): part for part in parts}
    members: dict[Path, MindRecordFile] = {}
    member_parts: dict[Path, Part] = {}
    for file, part in named.items():
        if file.path.resolve() not in members:
            for member in _find_set(file, list(named), open_folder):
                members[member.path.resolve()] = member
                member_parts[member.path.resolve()] = part._replace(path=member.path)
    return members, list(member_parts.values())


def _find_set(
    file: MindRecordFile, named: list[MindRecordFile], open_folder: Callable[[Path], list[MindRecordFile]]
) -> list[MindRecordFile]:
    """Return all the files of a file's set, in order.

    Members are known by their headers, because they may have been renamed. If the folder holds several sets with equal
    headers, the pattern of their names tells them apart, or else the choice of files that the user has `named`.
    """
    if file.set_size == 1:
        return [file]
    beside = [other for other in open_folder(file.path.parent) if other.set_key == file.set_key]
    named_alike = [other for other in beside if _name_patterns(other) & _name_patterns(file)]
    named_by_user = [other for other in named if other.set_key == file.set_key]
    for members in (beside, named_alike, named_by_user):
        if file in members and sorted(member.position for member in members) == list(range(file.set_size)):
            return sorted(members, key=lambda member: member.position)
    has_several_sets = len({member.position for member in beside}) < len(beside)
    present = {member.position for member in (named_alike if has_several_sets else beside)}
    missing = sorted(set(range(file.set_size)) - present)
    advice = "; several sets here look alike, so name all the files of one" if has_several_sets else ""
    raise BadInput(
        f"{file.path}: its set has {file.set_size} files, and those numbered {', '.join(map(str, missing))} are "
        f"missing or damaged (this one is number {file.position}, written as {file.original_name}){advice}"
    )


def _name_patterns(file: MindRecordFile) -> set[tuple[str, str]]:
    """Return the text before and after each spot in a file's name that could be its number in the set."""
    name = file.path.name
    return {(name[: match.start()], name[match.end() :]) for match in re.finditer(f"0*{file.position}", name)}


def _parallel_writer_notes(file: MindRecordFile, members: dict[Path, MindRecordFile]) -> list[str]:
    """Return a note on the files that are numbered like this one but are not among the `members` being converted.

    MindSpore's `parallel_writer=True` names its files like one set, but makes each a set by itself.
    """
    stem = file.path.name.rstrip("0123456789")
    if file.set_size != 1 or stem == file.path.name:
        return []
    numbered_alike = [path for path in files_in(file.path.parent) if path.name.rstrip("0123456789") == stem]
    left_out = [path for path in numbered_alike if path.resolve() not in members]
    return Tally(
        "left out files that are named alike but are separate sets; name them to convert them", left_out
    ).notes()
