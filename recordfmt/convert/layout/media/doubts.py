"""Notice the signs that folders of media were misread."""

import re
from collections.abc import Iterator

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.media.folders import Folder, MediaTree, Names
from recordfmt.convert.layout.media.meanings import (
    LEVEL_ADVICE,
    MAIN_KIND,
    Meaning,
    Meanings,
    is_named_as_annotations,
    letters_of,
)
from recordfmt.convert.layout.splits import find_split

_OPPOSITES = ({"low", "high"}, {"noisy", "clean"}, {"blur", "sharp"}, {"left", "right"}, {"before", "after"})
_FEW_KINDS = 4
_FEW_SAMPLES = 20


def class_warnings(media: MediaTree, found: Meanings, folders: list[Folder]) -> Iterator[str]:
    """Yield a sentence for each sign that folders which are no classes were taken for some.

    Args:
        media: The tree.
        found: What its folders were taken to mean.
        folders: Those that directly hold the files of rows.
    """
    meanings = found.by_folder
    by_split: dict[str, set[str]] = {}
    for meaning in (meanings[folder.names] for folder in folders):
        if meaning.split and meaning.class_name:
            by_split.setdefault(meaning.split, set()).add(meaning.class_name)
    for split, own in by_split.items():
        others = [classes for other, classes in by_split.items() if other != split]
        if others and all(map(own.isdisjoint, others)):
            yield (
                f"the split {split!r} shares no class with the others, so its folders may be no classes: "
                f"{short_list(sorted(own))}; {LEVEL_ADVICE}"
            )
            break
    shared = set.intersection(*(set(folder.names) for folder in folders)) if folders else set()
    names = {name for folder in folders for name in folder.names} - shared
    if odd := sorted(filter(is_named_as_annotations, names)):
        yield f"the files in {short_list(odd)} are rows, although they may be masks; --exclude leaves them out"
        return
    if _have_twins(folders):
        yield "folders whose names differ only in letter case may be copies; --exclude leaves one out"
    if media.tree.options.class_level is not None:
        yield from _merged_classes_warnings([meanings[folder.names] for folder in folders])
        return
    classes = found.classes
    labelled = [meaning for meaning in (meanings[folder.names] for folder in folders) if meaning.class_name]
    if len(classes) > 1 and labelled and all(meaning.place[-1] != meaning.class_name for meaning in labelled):
        yield f"every class folder holds only folders, which may be the classes: {short_list(classes)}; {LEVEL_ADVICE}"
    elif odd := [name for name in classes if _is_named_as_kind(name) and len(classes) <= _FEW_KINDS]:
        yield f"{short_list(odd)} is taken for a class, but is named like a kind of file; {LEVEL_ADVICE}"
    elif len(classes) == 2 and set(map(letters_of, classes)) in _OPPOSITES and _have_same_names(media, found, folders):
        yield f"{' and '.join(classes)} are taken for classes, but have files of the same names, which may be pairs"
    elif len({named.split for named in map(find_split, classes) if named}) > 1:
        yield f"classes are named like splits: {short_list(classes)}; --split NAME=PATTERN says which are splits"
    elif len(labelled) > _FEW_SAMPLES and len(classes) * 2 > sum(folder.files for folder in folders):
        yield f"the {len(classes):,} classes have fewer than two files each, so they may be samples; {LEVEL_ADVICE}"


def _merged_classes_warnings(meanings: list[Meaning]) -> list[str]:
    """Return a warning if classes that are only numbered, such as character01, come again under other folders."""
    above: dict[str, set[Names]] = {}
    for meaning in meanings:
        if meaning.class_name:
            above.setdefault(meaning.class_name, set()).add(meaning.place[: meaning.place.index(meaning.class_name)])
    are_numbered = len({re.sub("[0-9]+", "", name) for name in above}) == 1
    if not (are_numbered and (repeated := [name for name, places in above.items() if len(places) > 1])):
        return []
    return [
        f"folders of the same name in different places are one class: {short_list(repeated)}; if they are not, "
        "--label-map gives each a label, with lines such as `outer/inner 7`"
    ]


def _have_twins(folders: list[Folder]) -> bool:
    """Return whether two folders seem to be copies, as Kaggle makes them: alike but for the case of their names."""
    shapes = [(tuple(map(str.lower, folder.names)), folder.files) for folder in folders]
    return len(set(shapes)) < len(shapes)


def _have_same_names(media: MediaTree, found: Meanings, folders: list[Folder]) -> bool:
    """Return whether each of two classes has files of just the names that the other has."""
    stems: dict[str | None, set[str]] = {name: set() for name in found.classes}
    for folder in folders:
        own = stems.get(found.by_folder[folder.names].class_name, set())
        own.update(file.stem for file in media.own_files(folder))
    first, second = stems.values()
    return first == second


def _is_named_as_kind(name: str) -> bool:
    """Return whether a name is the plural of a medium. The singular, such as "image", may well be a class."""
    letters = letters_of(name)
    return letters.endswith("s") and MAIN_KIND.fullmatch(letters) is not None
