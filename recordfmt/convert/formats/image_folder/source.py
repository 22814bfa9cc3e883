"""Folders of image files, labelled by their folders, by a label map, or not at all."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any

from recordfmt.convert.common.binary_files import SPLITS, LeftOut, reading, with_types
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions

_IMAGE_NAME = re.compile(r"[^.].*\.(jpe?g|jpe|jfif|png|webp|gif|bmp|tiff?|p[pgbn]m|jp2|j2k|avif)", re.I | re.S)
_MAP_LINE = re.compile(r'("?)(.+?)\1(?:\s*[,;]\s*|\s+)("?)(-?[0-9]{1,18})(?:\.0)?\3')
_HEADER = re.compile(r"[^.]+[\s,;][^.]+")  # no file's name

_Parts = tuple[str, ...]


class ImageFolderSource(Source):
    name = "images"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        # "." and ".." have no name to give a class.
        named = list({path.resolve(): path.resolve() if path.name in ("", "..") else path for path in paths}.values())
        is_root = len(named) == 1 and named[0].is_dir()
        self._tops = [named[0] / name for name in _names_in(named[0])] if is_root else named
        folders = list(filter(_is_folder, self._tops))
        self._is_flat = not folders
        are_splits = bool(folders) and all(folder.name.lower() in SPLITS for folder in folders)
        self._has_splits = are_splits or (not is_root and any(map(_holds_classes, folders)))
        if self._has_splits:
            folders = [inner for folder in folders for inner in _folders_in(folder)]
        self._label_map = options.label_map
        classes = sorted({folder.name for folder in folders})
        notes: list[str] = []
        self._labels = _read_map(options.label_map, notes) if options.label_map else _numbered(classes, notes)

        strays = LeftOut("left out files that are hidden or not named as images")
        unlabelled = LeftOut("images outside the class folders have no label")
        unused = dict(self._labels if self._label_map else {})
        self.total, is_any_outside = 0, False
        for path, parts in self._files():
            if not _IMAGE_NAME.fullmatch(parts[-1]):
                strays.add(path)
                continue
            self.total += 1
            is_any_outside |= len(parts) == 1
            if (key := self._label_key(parts)) is not None:
                unused.pop(key, None)
            elif self._labels and not self._label_map:
                unlabelled.add(path)
        if not self.total:
            raise BadInput(f"{', '.join(map(str, paths))}: no image files are there")

        schema = {"image": "image", "label": "int64?" if unlabelled.notes() else "int64", "file": "string"}
        if not self._labels:
            del schema["label"]
        self.notes = [
            *notes,
            *strays.notes(),
            *unlabelled.notes(),
            *LeftOut("labels that no image took", unused).notes(),
        ]
        if self._has_splits:
            schema["split"] = "string?" if is_any_outside else "string"
            self.notes.append("the top folders are taken for splits, not classes: the field 'split' tells them apart")
        self.schema = with_types(schema, options)
        self.index = [name for name in schema if name != "image"]
        names = sorted(self._labels, key=self._labels.__getitem__)
        if names and [self._labels[n] for n in names] == list(range(len(names))) and not set(names).isdisjoint(classes):
            self.metadata = {"classes": names}

    @staticmethod
    def recognises(path: Path) -> bool:
        try:
            return any(_IMAGE_NAME.fullmatch(parts[-1]) for _, parts in islice(_walk(path, (path.name,)), 1000))
        except BadInput:
            return False

    def items(self) -> Iterator[Item]:
        for path, parts in self._files():
            if _IMAGE_NAME.fullmatch(parts[-1]):
                yield Item(str(path), partial(self._load, path, parts))

    def _files(self) -> Iterator[tuple[Path, _Parts]]:
        for top in self._tops:
            yield from _walk(top, (top.name,)) if _is_folder(top) else [(top, (top.name,))]

    def _label_key(self, parts: _Parts) -> str | None:
        if not self._label_map:
            return parts[self._has_splits] if len(parts) > self._has_splits + 1 else None
        # The file, then each folder from the nearest; each by its longest path first.
        names = (_composed("/".join(parts[start:end])) for end in range(len(parts), 0, -1) for start in range(end))
        # Tables often leave a file's ending out. Where there are folders, that could be one's name.
        stems = [_composed(os.path.splitext(parts[-1])[0])] if self._is_flat else []
        return next((name for name in chain(names, stems) if name in self._labels), None)

    def _load(self, path: Path, parts: _Parts) -> dict[str, Any]:
        key = self._label_key(parts)
        if key is None and self._label_map:
            raise BadInput(f"{self._label_map} names neither this file nor its folder")
        if not path.is_file():
            raise BadInput("not a plain file, or a link that leads nowhere")
        try:
            image = path.read_bytes()
        except OSError as error:
            raise BadInput(f"cannot be read: {error.strerror}") from error
        row = {
            "image": image,
            "label": None if key is None else self._labels[key],
            "file": "/".join(parts),
            "split": parts[0] if len(parts) > 1 else None,
        }
        return {name: row[name] for name in self.schema}


def count_images(folder: Path) -> int:
    return sum(1 for _, parts in _walk(folder, ()) if _IMAGE_NAME.fullmatch(parts[-1]))


def _numbered(classes: list[str], notes: list[str]) -> dict[str, int]:
    labels = {name: number for number, name in enumerate(classes)}
    if len(classes) == 1:
        notes.append(f"the only class folder is {classes[0]!r}, so it has the label 0; --label-map gives others")
    elif all(map(str.isdecimal, classes)) and (odd := [name for name in classes if int(name) != labels[name]]):
        notes.append(
            f"labels number the folders in their order as text, so the folder {odd[0]!r} has the label "
            f"{labels[odd[0]]}; --label-map gives others"
        )
    return labels


def _composed(name: str) -> str:
    """macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def _names_in(folder: Path) -> list[str]:
    with reading(folder):
        return sorted(os.listdir(folder))


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not path.name.startswith(".") and path.name != "__MACOSX"


def _folders_in(folder: Path) -> list[Path]:
    return [folder / name for name in _names_in(folder) if _is_folder(folder / name)]


def _holds_classes(folder: Path) -> bool:
    """One with images of its own is a class, whatever folders it has too."""
    return bool(_folders_in(folder)) and not any(map(_IMAGE_NAME.fullmatch, _names_in(folder)))


def _walk(path: Path, parts: _Parts, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, _Parts]]:
    """Files in order of name. A hidden folder counts as one file."""
    if not path.is_dir():
        yield path, parts
        return
    if (real := path.resolve()) in above:
        raise BadInput(f"{path}: this link leads back to a folder that holds it")
    for name in _names_in(path):
        if _is_folder(inner := path / name):
            yield from _walk(inner, (*parts, name), (*above, real))
        else:
            yield inner, (*parts, name)


def _read_map(path: Path, notes: list[str]) -> dict[str, int]:
    labels: dict[str, int] = {}
    try:
        with reading(path), path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if not (line := line.strip().rstrip(",;")):
                    continue
                if not (found := _MAP_LINE.fullmatch(line)):
                    if number == 1 and _HEADER.fullmatch(line):
                        notes.append(f"left out, as the header of {path}: {line[:80]!r}")
                        continue
                    raise BadInput(f"{path}, line {number}: expected a name and a whole number, not {line[:80]!r}")
                name, label = _composed(str(PurePosixPath(found[2].replace("\\", "/")))), int(found[4])
                if labels.setdefault(name, label) != label:
                    raise BadInput(f"{path}, line {number}: {name!r} has the label {labels[name]} already")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: a label map must be saved as UTF-8 ({error})") from error
    if not labels:
        raise BadInput(f"{path}: the label map is empty")
    return labels
