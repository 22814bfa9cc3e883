"""Give labels to images, by numbering their class folders or from a label map."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.formats.image_folder.walking import Parts
from recordfmt.convert.source import BadInput

# A name and a whole number, either of which may be quoted, with a comma, a semicolon or spaces between them.
_MAP_LINE = re.compile(r'("?)(?P<name>.+?)\1(?:\s*[,;]\s*|\s+)("?)(?P<label>-?[0-9]{1,18})(?:\.0)?\3')
_MAP_HEADER = re.compile(r"[^.]+[\s,;][^.]+")  # two cells with no dot, so that neither is a file's name


def number_classes(classes: list[str]) -> tuple[dict[str, int], list[str]]:
    """Return each class folder's label, which is its position in the list, and notes if that may be a surprise."""
    labels = {name: label for label, name in enumerate(classes)}
    notes = []
    if len(classes) == 1:
        notes.append(f"the only class folder is {classes[0]!r}, so it has the label 0; --label-map gives others")
    elif all(map(str.isdecimal, classes)) and (odd := [name for name in classes if int(name) != labels[name]]):
        notes.append(
            f"labels number the folders in their order as text, so the folder {odd[0]!r} has the label "
            f"{labels[odd[0]]}; --label-map gives others"
        )
    return labels, notes


def read_label_map(path: Path) -> tuple[dict[str, int], list[str]]:
    """Return the label of each file or folder that a label map names, and a note if its first line is a header."""
    labels: dict[str, int] = {}
    notes = []
    try:
        with reading(path), path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if not (line := line.strip().rstrip(",;")):
                    continue
                if not (match := _MAP_LINE.fullmatch(line)):
                    if number == 1 and _MAP_HEADER.fullmatch(line):
                        notes.append(f"left out, as the header of {path}: {line[:80]!r}")
                        continue
                    raise BadInput(f"{path}, line {number}: expected a name and a whole number, not {line[:80]!r}")
                name = _normalise(str(PurePosixPath(match["name"].replace("\\", "/"))))
                label = int(match["label"])
                if labels.setdefault(name, label) != label:
                    raise BadInput(f"{path}, line {number}: {name!r} has the label {labels[name]} already")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: a label map must be saved as UTF-8 ({error})") from error
    if not labels:
        raise BadInput(f"{path}: the label map is empty")
    return labels, notes


def names_for_label_map(parts: Parts, is_flat_folder: bool) -> Iterator[str]:
    """Yield the names by which a label map may refer to an image, with the most specific first.

    For a/b/c.jpg these are a/b/c.jpg, b/c.jpg and c.jpg, and then its folders: a/b, b and a.
    """
    for end in range(len(parts), 0, -1):
        for start in range(end):
            yield _normalise("/".join(parts[start:end]))
    # Tables often leave a file's suffix out. Where there are folders, what remains could be a folder's name.
    if is_flat_folder:
        yield _normalise(os.path.splitext(parts[-1])[0])


def _normalise(name: str) -> str:
    """Return a name in Unicode's composed form, because macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)
