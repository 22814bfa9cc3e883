"""Match the files of a folder such as masks/ to the files that are the rows, by their names."""

import re
from pathlib import Path

from recordfmt.convert.layout.decision import LeftOut
from recordfmt.convert.layout.media.folders import Folder, MediaTree, Names
from recordfmt.convert.layout.media.meanings import MAIN_KIND, OTHER_KIND, Meaning, letters_of
from recordfmt.convert.source import BadInput

# What files that go together have in common: their split, the folders' other names, and the words of their own.
Key = tuple[str | None, Names, Names]

_SINGULARS = {"masks": "mask", "labels": "mask", "label": "mask", "annotations": "annotation", "targets": "target"}


def pairing_key(file: Path, meaning: Meaning) -> Key:
    """Return the key that a file shares with those that go with it: img_07.jpg and 07_mask.png have the same."""
    words = re.findall(r"[^\W\d_]+|\d+", file.stem.lower())
    own = tuple(word for word in words if not (MAIN_KIND.fullmatch(word) or OTHER_KIND.fullmatch(word)))
    return meaning.split, meaning.place, own


def pair_files(media: MediaTree, meanings: dict[Names, Meaning], left_out: LeftOut) -> dict[str, dict[Path, Path]]:
    """Return a field for each other kind of file, with the file of that kind that goes with each row's file.

    These are held in memory.
    """
    kinds = dict.fromkeys(meaning.kind for meaning in meanings.values() if meaning.kind)
    if not kinds:
        return {}
    rows: dict[Key, list[Path]] = {}
    others: dict[str, list[tuple[Key, Path]]] = {kind: [] for kind in kinds}
    for file, folder in media.files(media.top):
        meaning = meanings[folder.names]
        if meaning.kind:
            others[meaning.kind].append((pairing_key(file, meaning), file))
        else:
            rows.setdefault(pairing_key(file, meaning), []).append(file)
    fields: dict[str, dict[Path, Path]] = {}
    for kind, files in others.items():
        field = _SINGULARS.get(letters_of(kind), kind.lower())
        is_taken = any(_SINGULARS.get(letters_of(other), other.lower()) == field for other in kinds if other != kind)
        field = f"{kind}_file" if is_taken or field in ("file", "split", "text") else field
        fields[field] = _pair(kind, files, rows, left_out)
    return fields


def _pair(kind: str, files: list[tuple[Key, Path]], rows: dict[Key, list[Path]], left_out: LeftOut) -> dict[Path, Path]:
    """Return the file of one kind for each row's file that has one."""
    advice = f"--exclude {kind} leaves them out, and --class-level takes folders for classes"
    pairs: dict[Path, Path] = {}
    unpaired = []
    for key, file in files:
        matches = rows.get(key, [])
        matches = [row for row in matches if row.stem == file.stem] or matches
        if not matches:
            unpaired.append(file)
        elif len(matches) > 1:
            raise BadInput(f"{file} may go with {matches[0]} or with {matches[1]}; {advice}")
        elif pairs.setdefault(matches[0], file) != file:
            raise BadInput(f"both {pairs[matches[0]]} and {file} go with {matches[0]}; --exclude leaves some out")
    if len(unpaired) > len(pairs):
        raise BadInput(
            f"the files in {kind!r} seem to go with those of the folder beside it, but {len(unpaired):,} of "
            f"{len(files):,} are named like none there, such as {unpaired[0]}; {advice}"
        )
    for file in unpaired:
        left_out.add(file, f"files in {kind!r} that go with no other", is_doubtful=True)
    return pairs


def masks_among_rows(media: MediaTree, folder: Folder) -> list[Path]:
    """Return a folder's files that are named as the mask of another there, as 7_mask.png is of 7.png."""
    files = media.own_files(folder)
    stems = {file.stem for file in files}
    endings = ((file, re.fullmatch(r"(.+)[-_. ]([A-Za-z]+)", file.stem)) for file in files)
    return [file for file, end in endings if end and end[1] in stems and OTHER_KIND.fullmatch(end[2].lower())]
