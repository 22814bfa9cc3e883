"""Read folders of pictures, sounds or videos as records, labelled by their folders, by a label map, or not at all."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.common.recordings import file_value
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.formats.image_folder.labels import names_for_label_map, number_classes, read_label_map
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.media.arrange import MediaLayout, arrange_media
from recordfmt.convert.layout.media.folders import CAPTION_SUFFIX, Names
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, FolderSource, Item, Part, Record, SourceOptions
from recordfmt.schema import Schema


class ImageFolderSource(FolderSource):
    """Media files in folders. Each is stored byte for byte, with its relative path and any label, caption and mask."""

    name = "images"
    description = "image, audio or video"
    takes_label_map = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        assert isinstance(layout, MediaLayout)
        self._layout, self.parts, self._label_map = layout, layout.parts, options.label_map
        self._medium, classes = layout.media.medium, layout.meanings.classes
        labels = read_label_map(self._label_map, classes) if self._label_map else number_classes(classes)
        self._labels, self.notes = labels.by_name, labels.notes
        is_appending_without_text = options.types.keys() >= {self._medium, "file"} and "text" not in options.types
        self._has_captions = layout.media.has_captions and not is_appending_without_text
        self.total, unlabelled = self._count_rows()

        schema = {self._medium: self._medium}
        for field, files in layout.paired.items():
            schema[field] = self._medium if len(files) >= self.total else f"{self._medium}?"
        if self._labels:
            schema["label"] = "int64?" if unlabelled else "int64"
        if self._has_captions:
            has_gaps = any(folder.captions < folder.files for folder in layout.media.top.walk())
            schema["text"] = "string?" if has_gaps else "string"
        schema["file"] = "string"
        self.schema = options.override(schema)
        self._fields, self._chunked = Schema.parse(self.schema), options.chunked
        self.index = ["label", "file", "split"]
        if names := labels.class_names(classes):
            self.classes = {"label": names}

    @staticmethod
    def reads(file: Path) -> bool:
        return medium_of(file) is not None

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        # Nearly any folder holds a picture somewhere. So without these options, the files' shares decide.
        has_own_option = tree.options.label_map is not None or tree.options.class_level is not None
        return has_own_option and any(map(cls.reads, tree.sample))

    @classmethod
    def find_layout(cls, tree: Tree) -> Layout:
        return arrange_media(tree)

    def read(self, part: Part) -> Iterator[Item]:
        for path, names, class_name in self._layout.rows(part):
            paired = {field: [files[path]] for field, files in self._layout.paired.items() if path in files}
            yield Item(str(path), partial(self._load, path, names, self._label_key(names, class_name)), paired)

    def _count_rows(self) -> tuple[int, int]:
        """Return the numbers of rows and of those with no label. Note the latter, and the labels with no row."""
        unlabelled = Tally("files outside the class folders have no label")
        unused_labels = dict(self._labels)
        rows = 0
        for part in self.parts:
            for path, names, class_name in self._layout.rows(part):
                rows += 1
                if (key := self._label_key(names, class_name)) is not None:
                    unused_labels.pop(key, None)
                elif self._labels and not self._label_map:
                    unlabelled.add(path)
        self.notes = [*self.notes, *unlabelled.notes(), *Tally("labels that no file took", unused_labels).notes()]
        return rows, unlabelled.count

    def _label_key(self, names: Names, class_name: str | None) -> str | None:
        """Return the name under which a file's label is found, or None if it has no label."""
        if not self._label_map:
            return class_name
        candidates = names_for_label_map(names, has_class_folders=bool(self._layout.meanings.classes))
        return next((name for name in candidates if name in self._labels), None)

    def _load(self, path: Path, names: Names, label_key: str | None) -> Record:
        """Read one file and those that go with it, and return its record."""
        if label_key is None and self._label_map:
            raise BadInput(f"{self._label_map} names neither this file nor its folder; --exclude leaves such files out")
        values: dict[str, object] = {"file": "/".join(names)}
        values[self._medium] = self._content(path, self._medium)
        if label_key is not None:
            values["label"] = self._labels[label_key]
        for field, files in self._layout.paired.items():
            if path in files:
                values[field] = self._content(files[path], field)
        if self._has_captions and (caption := path.with_suffix(CAPTION_SUFFIX)).is_file():
            try:
                with reading(caption):
                    values["text"] = caption.read_bytes().decode("utf-8-sig").rstrip("\r\n")
            except UnicodeDecodeError as error:
                raise BadInput(f"{caption}: a caption must be saved as UTF-8 ({error})") from error
        return {name: values.get(name) for name in self.schema}

    def _content(self, path: Path, field: str) -> bytes | Path:
        if not path.is_file():
            raise BadInput(f"{path}: not a plain file, or a link that leads nowhere")
        with reading(path):
            return file_value(path, self._fields[field], self._chunked)
