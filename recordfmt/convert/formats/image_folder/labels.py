"""Give labels to images, by numbering their class folders or from a label map."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.layout.media.folders import Names
from recordfmt.convert.source import BadInput

# A name and a whole number, either of which may be quoted, with a comma, a semicolon or spaces between them.
_SEPARATOR = r"(?:\s*[,;]\s*|\s+)"
_NAME_AND_LABEL = rf'("?)(?P<name>.+?)\1{_SEPARATOR}("?)(?P<label>-?[0-9]{{1,18}})(?:\.0)?\3'
_TWO_COLUMNS = re.compile(_NAME_AND_LABEL)
# MindSpore's maps for ImageNet go on with the class's name.
_THREE_COLUMNS = re.compile(rf'{_NAME_AND_LABEL}(?:{_SEPARATOR}("?)(?P<title>.+)\5)?')
_FILE_AND_MORE = re.compile(r".+\.(jpe?g|png|wav)[\s,;][^.]*", re.IGNORECASE)
_MAP_HEADER = re.compile(r"[^.]+[\s,;][^.]+")  # two cells with no dot, so that neither is a file's name


class Labels(NamedTuple):
    """The labels of a source's files.

    Attributes:
        by_name: The label of each class folder, or of each file or folder that a label map names.
        titles: The class name that a label map's third column gives each label.
        notes: Sentences for the user.
    """

    by_name: dict[str, int]
    titles: dict[int, str]
    notes: list[str]

    def class_names(self, class_folders: list[str]) -> list[str]:
        """Return the name of each label, or an empty list unless the labels count from 0 and all have names."""
        labels = sorted(set(self.by_name.values()))
        if labels != list(range(len(labels))):
            return []
        if len(self.titles) == len(labels):
            return [self.titles[label] for label in labels]
        names = sorted(self.by_name, key=lambda name: self.by_name[name])
        return names if len(names) == len(labels) and not set(names).isdisjoint(class_folders) else []


def number_classes(classes: list[str]) -> Labels:
    """Return each class folder's label, which is its position in the list."""
    labels = {name: label for label, name in enumerate(classes)}
    notes = []
    if len(classes) == 1:
        notes.append(f"the only class folder is {classes[0]!r}, so it has the label 0; --label-map gives others")
    elif all(map(str.isdecimal, classes)) and (odd := [name for name in classes if int(name) != labels[name]]):
        notes.append(
            f"labels number the folders in their order as text, so the folder {odd[0]!r} has the label "
            f"{labels[odd[0]]}; --label-map gives others"
        )
    return Labels(labels, {}, notes)


def read_label_map(path: Path, classes: list[str]) -> Labels:
    """Return the label of each file or folder that a label map names, given the names of the class folders."""
    try:
        with reading(path), path.open(encoding="utf-8-sig") as file:
            lines = [(number, text) for number, line in enumerate(file, 1) if (text := line.strip().rstrip(",;"))]
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: a label map must be saved as UTF-8 ({error})") from error
    if by_class_name := _labels_by_class_name(lines, classes):
        return by_class_name
    labels = Labels({}, {}, [])
    titles: set[tuple[int, str]] = set()
    # One form holds for the whole file, since "n01 1 747" can be read in both.
    has_titles = any(_THREE_COLUMNS.fullmatch(line) and not _TWO_COLUMNS.fullmatch(line) for _, line in lines)
    for number, line in lines:
        if not (match := (_THREE_COLUMNS if has_titles else _TWO_COLUMNS).fullmatch(line)):
            if number == 1 and _MAP_HEADER.fullmatch(line):
                labels.notes.append(f"left out, as the header of {path}: {line[:80]!r}")
                continue
            raise BadInput(f"{path}, line {number}: expected a name and a whole number, not {line[:80]!r}")
        if _FILE_AND_MORE.fullmatch(match["name"]):
            raise BadInput(f"{path}, line {number}: expected a name and one whole number, not {line[:80]!r}")
        name = _as_key(match["name"])
        label = int(match["label"])
        if title := match.groupdict().get("title"):
            titles.add((label, title))
        if labels.by_name.setdefault(name, label) != label:
            raise BadInput(f"{path}, line {number}: {name!r} has the label {labels.by_name[name]} already")
    if not labels.by_name:
        raise BadInput(f"{path}: the label map is empty")
    # Class names agree within a label and differ between labels, though ImageNet has two that come twice.
    if titles and len(dict(titles)) == len(titles) < 2 * len({title for _, title in titles}):
        labels.titles.update(titles)
    elif titles:
        labels.notes.append(f"{path}: the labels are the second column, and what follows it is left out")
    return labels


def _labels_by_class_name(lines: list[tuple[int, str]], classes: list[str]) -> Labels | None:
    """Return the labels if each line has a file and then a class folder's name, as Tiny ImageNet's list does.

    The class folders then keep their labels.
    """
    labels = {name: label for label, name in enumerate(classes)}
    pairs = [re.split(_SEPARATOR, line)[:2] for _, line in lines]
    if not pairs or not all(len(pair) == 2 and pair[1] in labels and not pair[1].isdecimal() for pair in pairs):
        return None
    by_name = {_normalise(name): label for name, label in labels.items()}
    return Labels(by_name | {_as_key(file): labels[name] for file, name in pairs}, dict(enumerate(classes)), [])


def _as_key(name: str) -> str:
    return _normalise(str(PurePosixPath(name.replace("\\", "/"))))


def names_for_label_map(names: Names, has_class_folders: bool) -> Iterator[str]:
    """Yield the names by which a label map may refer to a file, with the most specific first.

    For a/b/c.jpg these are a/b/c.jpg, b/c.jpg and c.jpg, and then its folders: a/b, b and a.
    """
    for end in range(len(names), 0, -1):
        for start in range(end):
            yield _normalise("/".join(names[start:end]))
    # Tables often leave a file's suffix out. Where there are class folders, what remains could be the name of one.
    if not has_class_folders:
        yield _normalise(os.path.splitext(names[-1])[0])


def _normalise(name: str) -> str:
    """Return a name in Unicode's composed form, because macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)
