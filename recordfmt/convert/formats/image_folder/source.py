"""Read folders of image files as records, labelled by their folders, by a label map, or not at all."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.notes import Tally
from recordfmt.convert.formats.image_folder.labels import names_for_label_map, number_classes, read_label_map
from recordfmt.convert.formats.image_folder.walking import (
    Parts,
    folders_in,
    is_image_name,
    is_visible_folder,
    names_in,
    walk,
)
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.splits import SPLIT_NAMES
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, FolderSource, Item, Part, Record, SourceOptions


class _Tree(NamedTuple):
    """The arrangement of a source's folders.

    Attributes:
        top_level: The files and folders at the top: the contents of the one folder named, or else the paths named.
        is_flat: Whether there is no folder among them.
        has_splits: Whether the top folders are splits, with the class folders inside them.
        classes: The names of the class folders, sorted.
    """

    top_level: list[Path]
    is_flat: bool
    has_splits: bool
    classes: list[str]

    def files(self) -> Iterator[tuple[Path, Parts]]:
        """Yield every file, whether it is an image or not, with its parts."""
        for top in self.top_level:
            if is_visible_folder(top):
                yield from walk(top, (top.name,))
            else:
                yield top, (top.name,)

    def class_of(self, parts: Parts) -> str | None:
        """Return the name of the class folder that holds a file, or None if it is in none."""
        depth = 1 if self.has_splits else 0
        return parts[depth] if len(parts) > depth + 1 else None


class _Survey(NamedTuple):
    """What a pass over the file names has found."""

    images: int
    has_unlabelled: bool
    has_top_level_images: bool
    notes: list[str]


class ImageFolderSource(FolderSource):
    """Image files in folders. Each is stored byte for byte, with its relative path and any label and split."""

    name = "images"
    description = "image"
    takes_label_map = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts, paths = layout.parts, layout.roots
        self._tree = _find_tree(paths)
        self._label_map = options.label_map
        self._labels, notes = read_label_map(self._label_map) if self._label_map else number_classes(self._tree.classes)
        survey = self._survey()
        if not survey.images:
            raise BadInput(f"{', '.join(map(str, paths))}: no image files are there")
        notes += survey.notes

        schema = {"image": "image"}
        if self._labels:
            schema["label"] = "int64?" if survey.has_unlabelled else "int64"
        schema["file"] = "string"
        if self._tree.has_splits:
            schema["split"] = "string?" if survey.has_top_level_images else "string"
            notes.append("the top folders are taken for splits, not classes: the field 'split' tells them apart")
        self.schema = options.override(schema)
        self.index = [name for name in schema if name != "image"]
        self.total = survey.images
        self.notes = notes
        if class_names := self._class_names():
            self.classes = {"label": class_names}

    @staticmethod
    def reads(file: Path) -> bool:
        return is_image_name(file.name)

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        return tree.options.label_map is not None and any(map(cls.reads, tree.sample))

    @classmethod
    def find_layout(cls, tree: Tree) -> Layout:
        return Layout([Part(tree.roots[0])])

    def read(self, part: Part) -> Iterator[Item]:
        for path, parts in self._tree.files():
            if is_image_name(parts[-1]):
                yield Item(str(path), partial(self._load, path, parts))

    def _survey(self) -> _Survey:
        """Count the images, and note the other files, the images with no label and the labels with no image."""
        left_out = Tally("left out files that are hidden or not named as images")
        unlabelled = Tally("images outside the class folders have no label")
        unused_labels = dict(self._labels) if self._label_map else {}
        images, has_top_level_images = 0, False
        for path, parts in self._tree.files():
            if not is_image_name(parts[-1]):
                left_out.add(path)
                continue
            images += 1
            if len(parts) == 1:
                has_top_level_images = True
            if (key := self._label_key(parts)) is not None:
                unused_labels.pop(key, None)
            elif self._labels and not self._label_map:
                unlabelled.add(path)
        notes = [*left_out.notes(), *unlabelled.notes(), *Tally("labels that no image took", unused_labels).notes()]
        return _Survey(images, unlabelled.count > 0, has_top_level_images, notes)

    def _class_names(self) -> list[str]:
        """Return the name of each label, or an empty list unless the labels count from 0 and belong to folders."""
        names = sorted(self._labels, key=lambda name: self._labels[name])
        count_from_zero = [self._labels[name] for name in names] == list(range(len(names)))
        return names if count_from_zero and not set(names).isdisjoint(self._tree.classes) else []

    def _label_key(self, parts: Parts) -> str | None:
        """Return the name under which an image's label is found, or None if it has no label."""
        if not self._label_map:
            return self._tree.class_of(parts)
        return next((name for name in names_for_label_map(parts, self._tree.is_flat) if name in self._labels), None)

    def _load(self, path: Path, parts: Parts) -> Record:
        """Read one image's file, and return its record."""
        key = self._label_key(parts)
        if key is None and self._label_map:
            raise BadInput(f"{self._label_map} names neither this file nor its folder")
        if not path.is_file():
            raise BadInput("not a plain file, or a link that leads nowhere")
        try:
            image = path.read_bytes()
        except OSError as error:
            raise BadInput(f"cannot be read: {error.strerror}") from error
        values = {
            "image": image,
            "label": None if key is None else self._labels[key],
            "file": "/".join(parts),
            "split": parts[0] if len(parts) > 1 else None,
        }
        return {name: values[name] for name in self.schema}


def _find_tree(paths: Sequence[Path]) -> _Tree:
    """Work out which of the folders at or under these paths are splits, and which are classes."""
    # Each path counts once. "." and ".." are resolved, since they have no name to give a class.
    named = list({path.resolve(): path.resolve() if path.name in ("", "..") else path for path in paths}.values())
    is_one_folder = len(named) == 1 and named[0].is_dir()
    top_level = [named[0] / name for name in names_in(named[0])] if is_one_folder else named
    folders = list(filter(is_visible_folder, top_level))
    are_named_as_splits = bool(folders) and all(folder.name.lower() in SPLIT_NAMES for folder in folders)
    has_splits = are_named_as_splits or (not is_one_folder and any(map(_holds_classes, folders)))
    class_folders = [inner for folder in folders for inner in folders_in(folder)] if has_splits else folders
    return _Tree(top_level, not folders, has_splits, sorted({folder.name for folder in class_folders}))


def _holds_classes(folder: Path) -> bool:
    """Return whether a folder holds class folders. One with images of its own is a class, whatever else it holds."""
    return bool(folders_in(folder)) and not any(map(is_image_name, names_in(folder)))
