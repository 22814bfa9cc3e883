"""Sets of MindRecord files. Their `.db` files are not needed, as they hold nothing of their own."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from recordfmt.convert.common.binary_files import LeftOut, files_in, gather, holds, with_types
from recordfmt.convert.formats.mindrecord.file import Shard, has_header, is_encrypted
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions


class MindRecordSource(Source):
    name = "mindrecord"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        files, strays = gather(paths, _is_shard, "MindRecord")
        shard_at = cache(Shard)
        named = [shard_at(file) for file in dict.fromkeys(map(_without_db, files))]
        shards_in = cache(partial(_shards_in, shard_at))
        members: dict[Path, Shard] = {}
        for shard in named:
            if shard.path.resolve() not in members:
                members |= {member.path.resolve(): member for member in _set_of(shard, named, shards_in)}
        self._shards = list(members.values())
        self.companions = [shard.path for shard in self._shards]
        first = self._shards[0]
        for shard in self._shards:
            shard.check_size()
            if shard.fields != first.fields:
                raise BadInput(f"{first.path} and {shard.path} have different schemas; convert them one by one")

        # MindSpore reads an array with no dimensions as a scalar.
        schema = {name: str(replace(field, shape=field.shape or None)) for name, field in first.fields.items()}
        self.schema = with_types(schema, options)
        self.index = first.index
        self.metadata = {"description": first.description} if first.description else {}
        self.total = sum(shard.rows for shard in self._shards)
        sets = [shard.path for shard in self._shards if shard.position == 0]
        joined = LeftOut("joined separate MindRecord sets", sets if len(sets) > 1 else ())
        self.notes = [*strays, *joined.notes(), *_written_in_parallel(first, members).notes()]

    @staticmethod
    def recognises(path: Path) -> bool:
        return holds(path, _is_shard)

    def items(self) -> Iterator[Item]:
        for shard in self._shards:
            for place, raw, blobs in shard.records():
                yield Item(place, partial(shard.decode, raw, blobs))


def _without_db(path: Path) -> Path:
    """A pattern such as data.mindrecord* names the indexes too."""
    return path.with_suffix("") if path.suffix == ".db" else path


def _is_shard(path: Path) -> bool:
    path = _without_db(path)
    if re.search(r"\.mindrecord[0-9]*$", path.name):
        return True
    return path.is_file() and (has_header(path) or is_encrypted(path))


def _shards_in(shard_at: Callable[[Path], Shard], folder: Path) -> list[Shard]:
    shards = []
    for file in files_in(folder):
        with suppress(BadInput):  # it may be no part of this set, and if it is, it will be missed
            shards.append(shard_at(file))
    return shards


def _around_number(shard: Shard) -> set[tuple[str, str]]:
    """What may stand before and after the shard's number in its name."""
    name = shard.path.name
    return {(name[: found.start()], name[found.end() :]) for found in re.finditer(f"0*{shard.position}", name)}


def _set_of(shard: Shard, named: list[Shard], shards_in: Callable[[Path], list[Shard]]) -> list[Shard]:
    """Members are known by their headers, as they may have been renamed. Names only tell two like sets apart."""
    if shard.set_size == 1:
        return [shard]
    beside = [other for other in shards_in(shard.path.parent) if other.set_mark == shard.set_mark]
    alike = [other for other in beside if _around_number(other) & _around_number(shard)]
    given = [other for other in named if other.set_mark == shard.set_mark]
    for members in (beside, alike, given):
        if shard in members and sorted(member.position for member in members) == list(range(shard.set_size)):
            return sorted(members, key=lambda member: member.position)
    is_crowded = len({member.position for member in beside}) < len(beside)
    missing = sorted(set(range(shard.set_size)) - {member.position for member in (alike if is_crowded else beside)})
    raise BadInput(
        f"{shard.path}: its set has {shard.set_size} files, and those numbered {', '.join(map(str, missing))} are "
        f"missing or damaged (this one is number {shard.position}, written as {shard.written_as})"
        + "; several sets here look alike, so name all the files of one"
        * is_crowded
    )


def _written_in_parallel(shard: Shard, members: dict[Path, Shard]) -> LeftOut:
    """parallel_writer=True names its files like a set, but makes each a set by itself."""
    stem = shard.path.name.rstrip("0123456789")
    beside = files_in(shard.path.parent) if shard.set_size == 1 and stem != shard.path.name else []
    others = [file for file in beside if file.name.rstrip("0123456789") == stem and file.resolve() not in members]
    return LeftOut("left out files that are named alike but are separate sets; name them to convert them", others)
