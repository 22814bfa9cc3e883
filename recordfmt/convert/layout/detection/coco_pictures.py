"""Find the pictures that COCO files list, so that each makes one row."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.layout.detection.coco import CocoLayout
from recordfmt.convert.layout.detection.inventory import (
    Names,
    are_in_other_splits,
    is_derived,
    names_pictures,
    split_of,
)
from recordfmt.convert.layout.detection.matching import PathIndex, shared_depth, written_names
from recordfmt.convert.layout.splits import split_order
from recordfmt.convert.layout.tree import EXCLUDED
from recordfmt.convert.source import BadInput, Part


class Match(NamedTuple):
    """An entry of a COCO file's list `images`, by its position, with its picture or the reason why it has none."""

    position: int
    picture: Path | None
    problem: str = ""


def match_pictures(layout: CocoLayout, listed: Mapping[Path, Sequence[str]]) -> dict[Part, list[Match]]:
    """Return the parts that have rows, each with its matches, and count in the layout what is left out.

    Args:
        layout: The dataset's layout.
        listed: Every `file_name` in each of its JSON files.
    """
    index = PathIndex(layout.names)
    found = {path: _find(layout, index, path, names) for path, names in listed.items()}

    def borrows(part: Part) -> bool:
        """Return whether a file is named for one split, and has only pictures from the folder of another."""
        folders = {layout.names[picture][:-1] for pictures in found[part.path] for picture in pictures}
        return bool(folders) and all(are_in_other_splits(layout.file_names[part.path], own) for own in folders)

    # A picture goes first to the file of its own split: the other's pictures may be absent, and have the same names.
    owners: dict[Path, Path] = {}
    matches: dict[Part, list[Match]] = {}
    for part in sorted(layout.parts, key=borrows):
        matches[part] = _claim(layout, part.path, listed[part.path], found[part.path], owners)
        if matches[part] and borrows(part):
            example = next(match.picture for match in matches[part] if match.picture)
            layout.warnings.append(f"{part.path} got its pictures from the folder of another split, as with {example}")
    if not owners:
        first = layout.parts[0].path
        such_as = f", such as {listed[first][0]}," if listed[first] else ""
        raise BadInput(f"{first}: none of the pictures that it lists{such_as} is there; name their folder too")
    unlisted = [picture for picture, names in layout.names.items() if picture not in owners and not is_derived(names)]
    used_folders = {picture.parent for picture in owners}
    if layout.has_surroundings:  # the user has not asked for the other folders there
        unlisted = [picture for picture in unlisted if picture.parent in used_folders]
    for picture in unlisted:
        if picture in layout.excluded:
            layout.left_out.add(picture, EXCLUDED)
        else:
            layout.left_out.add(picture, "pictures that no COCO file lists", is_doubtful=len(unlisted) > len(owners))
    return {own: some for part in layout.parts for own, some in _by_split(layout, part, matches[part]).items()}


def _find(layout: CocoLayout, index: PathIndex, file: Path, listed: Sequence[str]) -> list[list[Path]]:
    """Return the pictures that each `file_name` of a JSON file may mean.

    Pictures in different splits often have the same names. So a bare name is looked for only in the folders that suit
    the JSON file best, of all those that hold any of its pictures.
    """
    paths = [written_names(name) for name in listed]
    found = [index.find(path) for path in paths]
    folders = {layout.names[picture][:-1] for pictures in found for picture in pictures}
    suitability = {folder: _suitability(folder, layout.file_names[file]) for folder in folders}
    best = max(suitability.values(), default=None)

    def has_folder(path: Names, pictures: list[Path]) -> bool:
        return len(path) > 1 and bool(pictures) and all(layout.names[one][-2:] == path[-2:] for one in pictures)

    are_folders_real = any(map(has_folder, paths, found))

    def choose(path: Names, pictures: list[Path]) -> list[Path]:
        if are_folders_real and len(path) > 1 and not has_folder(path, pictures):
            return []  # its folder is missing, and a namesake in another is another picture
        ranks = [suitability[layout.names[picture][:-1]] for picture in pictures]
        wanted = max(ranks, default=None) if has_folder(path, pictures) else best
        return [picture for picture, rank in zip(pictures, ranks, strict=True) if rank == wanted]

    return list(map(choose, paths, found))


def _suitability(folder: Names, file: Names) -> tuple[int, ...]:
    """Return a sort key under which the likeliest folder for a JSON file's pictures is the greatest."""
    is_other_split = are_in_other_splits(file, folder)
    return (
        not is_other_split,
        not is_derived((*folder, "")),
        shared_depth((*folder, ""), file),
        bool(split_of(file) and split_of(folder)) and not is_other_split,
        any(split_of((name,)) is not None and name in file[-1] for name in folder),  # as val2017 and not val2014
        any(map(names_pictures, folder)),
    )


def _claim(
    layout: CocoLayout, file: Path, listed: Sequence[str], found: list[list[Path]], owners: dict[Path, Path]
) -> list[Match]:
    """Return a file's matches, or none if it has no picture to itself. `owners` has the file of each picture so far."""
    matches, taken = [], []
    for position, (name, pictures) in enumerate(zip(listed, found, strict=True)):
        pictures = [picture for picture in pictures if picture not in layout.excluded] or pictures
        if not pictures:
            matches.append(Match(position, None, f"its picture, {name}, is not there"))
        elif pictures[0] in layout.excluded:
            continue
        elif len(pictures) > 1 and all(owners.get(picture, file) != file for picture in pictures):
            matches.append(Match(position, None, f"its picture, {name}, is not there"))
        elif len(pictures) > 1:
            problem = f"{name} may be {pictures[0]} or {pictures[1]}; --exclude the wrong folder"
            matches.append(Match(position, None, problem))
        elif pictures[0] not in owners:
            owners[pictures[0]] = file
            matches.append(Match(position, pictures[0]))
        elif owners[pictures[0]] == file:
            matches.append(Match(position, None, f"{name} is listed twice, under different ids"))
        else:
            taken.append(pictures[0])
    if any(match.picture for match in matches):
        for picture in taken:
            which = f"the entries of {file} for pictures that {owners[picture]} lists too"
            layout.left_out.add(picture, which, is_doubtful=True)
        return matches
    ambiguous = (match for match in matches if len(found[match.position]) > 1)
    if doubt := next((match for match in ambiguous if not owners.keys() >= set(found[match.position])), None):
        raise BadInput(f"{file}: {doubt.problem}")
    if taken:
        which = "COCO files that have no pictures but those of another; to convert one instead, name it as the source"
    else:
        which = "COCO files none of whose pictures is there"
    layout.left_out.add(file, which, is_doubtful=bool(listed) and not file.name.startswith("image_info"))
    return []


def _by_split(layout: CocoLayout, part: Part, matches: list[Match]) -> dict[Part, list[Match]]:
    """Return a part with its matches. If it has no split, it is divided by the splits of its pictures' folders."""
    if part.split or not layout.finds_splits:
        return {part: matches} if matches else {}
    by_split = defaultdict(list)
    for match in matches:
        by_split[split_of(layout.names[match.picture][:-1]) if match.picture else None].append(match)
    if len(by_split) > 1 and not any(match.picture for match in by_split.get(None, [])):
        by_split[next(filter(None, by_split))] += by_split.pop(None, [])  # bad rows must not make `split` nullable
    return {part._replace(split=split): by_split[split] for split in sorted(by_split, key=split_order)}
