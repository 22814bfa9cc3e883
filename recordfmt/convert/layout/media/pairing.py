"""Match the files of a folder such as masks/ to the files that are the rows, by their names."""

import re
from pathlib import Path

from recordfmt.convert.layout.decision import LeftOut
from recordfmt.convert.layout.media.folders import Folder, MediaTree, Names
from recordfmt.convert.layout.media.meanings import MAIN_KIND, OTHER_KIND, OTHER_WORDS, Meaning, letters_of
from recordfmt.convert.layout.splits import words_of
from recordfmt.convert.source import BadInput

# What files that go together have in common: the folders' other names, and the words of their own.
_Key = tuple[Names, Names]

_MASK_NAME = re.compile(r"(.+?)[-_. ](mask|gt|seg|segmentation)([-_][0-9]+)?", re.IGNORECASE)
_FIELDS = {"masks": "mask", "labels": "mask", "label": "mask", "annotations": "annotation", "targets": "target"}


class UnpairedError(BadInput):
    """Most files of a folder that is named like masks go with no other, so it may be a class after all."""


class _Rows:
    """The files that are the rows, by what they would share with a file that goes with them."""

    def __init__(self) -> None:
        self._by_key: dict[_Key, list[tuple[Path, str | None]]] = {}

    def add(self, file: Path, meaning: Meaning) -> None:
        for key in _keys(file, meaning):
            self._by_key.setdefault(key, []).append((file, meaning.split))

    def matching(self, file: Path, meaning: Meaning) -> list[Path]:
        """Return the rows that fit a file best. One that is in no split fits those of any."""
        for key in _keys(file, meaning):
            if rows := [row for row, split in self._by_key.get(key, ()) if meaning.split in (None, split)]:
                return [row for row in rows if row.stem == file.stem] or rows
        return []


def _keys(file: Path, meaning: Meaning) -> list[_Key]:
    """Return a file's keys: its name without words such as img and mask, and its name up to its last long number."""
    words = re.findall(r"[^\W\d_]+|\d+", file.stem.lower())
    own = tuple(word for word in words if not (MAIN_KIND.fullmatch(word) or OTHER_KIND.fullmatch(word)))
    ends = [position + 1 for position, word in enumerate(own) if word.isdigit() and len(word) > 1]
    return [(meaning.place, name) for name in dict.fromkeys([own, own[: ends[-1]] if ends else own])]


def pair_files(media: MediaTree, meanings: dict[Names, Meaning], left_out: LeftOut) -> dict[str, dict[Path, Path]]:
    """Return a field for each other kind of file, with the file of that kind that goes with each row's file.

    These are held in memory.
    """
    kinds = dict.fromkeys(meaning.kind for meaning in meanings.values() if meaning.kind)
    if not kinds:
        return {}
    rows = _Rows()
    others: dict[str, list[tuple[Meaning, Path]]] = {kind: [] for kind in kinds}
    for file, folder in media.files(media.top):
        meaning = meanings[folder.names]
        if meaning.kind:
            others[meaning.kind].append((meaning, file))
        else:
            rows.add(file, meaning)
    names = {kind: _field_name(kind) for kind in kinds}
    taken = [*names.values(), media.medium, "file", "split", "text"]
    return {
        name if taken.count(name) == 1 else f"{kind}_file": _pair(kind, others[kind], rows, left_out)
        for kind, name in names.items()
    }


def _field_name(kind: str) -> str:
    """Return the field for a folder of other files: "mask" for Masks, "gt" for gtFine and "hr" for DIV2K_HR."""
    if not OTHER_KIND.fullmatch(letters_of(kind)):
        kind = next((word for word in words_of(kind) if word in OTHER_WORDS), kind)
    return _FIELDS.get(letters_of(kind), kind.lower())


def _pair(kind: str, files: list[tuple[Meaning, Path]], rows: _Rows, left_out: LeftOut) -> dict[Path, Path]:
    """Return the file of one kind for each row's file that has one."""
    advice = "--exclude leaves their folder out, and --class-level takes folders for classes"
    pairs: dict[Path, Path] = {}
    unpaired = []
    for meaning, file in files:
        matches = rows.matching(file, meaning)
        if not matches:
            unpaired.append(file)
        elif len(matches) > 1:
            raise BadInput(f"{file} may go with {matches[0]} or with {matches[1]}; {advice}")
        elif pairs.setdefault(matches[0], file) != file:
            raise BadInput(f"both {pairs[matches[0]]} and {file} go with {matches[0]}; --exclude leaves some out")
    if len(unpaired) > len(pairs):
        raise UnpairedError(
            f"the files in {kind!r} seem to go with those of the folder beside it, but {len(unpaired):,} of "
            f"{len(files):,} are named like none there, such as {unpaired[0]}"
        )
    for file in unpaired:
        left_out.add(file, f"files in {kind!r} that go with no other", is_doubtful=True)
    return pairs


def pair_masks_beside(media: MediaTree, folders: list[Folder], left_out: LeftOut) -> dict[Path, Path]:
    """Return the mask of each file that has one beside it, as 7.png has 7_mask.png, and make the masks no rows."""
    pairs: dict[Path, Path] = {}
    for folder in folders:
        by_stem = {file.stem: file for file in media.own_files(folder)}
        for stem, file in by_stem.items():
            if (name := _MASK_NAME.fullmatch(stem)) and name[1] in by_stem:
                media.masks.add(file)
                if pairs.setdefault(by_stem[name[1]], file) != file:
                    left_out.add(file, "masks of pictures that have another already", is_doubtful=True)
    return pairs
