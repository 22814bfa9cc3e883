"""Scan a tree of media files into an outline of its folders, which does not grow with the number of files."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from recordfmt.convert.common.suffixes import format_suffix, medium_of
from recordfmt.convert.layout.decision import LeftOut
from recordfmt.convert.layout.tree import EXCLUDED, Listing, Tree
from recordfmt.convert.source import BadInput

# The names that lead from the top of a source to a file or folder, such as ("train", "cat", "1.jpg").
Names = tuple[str, ...]

CAPTION_SUFFIX = ".txt"
_ANNOTATION_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xml", ".xlsx", ".mat", ".txt")
_LEAD_OF_IMAGES = 2
_MAX_LISTS_IN_A_FOLDER = 50
_MAY_ANNOTATE = (
    "files that may hold labels, splits, boxes or transcripts, which the dataset then lacks "
    "(--label-map reads `name label` lines, --from folder the tables that list files, and --from voc or yolo boxes)"
)
_DOCUMENT_NAMES = (
    "readme",
    "license",
    "licence",
    "copying",
    "citation",
    "changelog",
    "attribution",
    "sample_submission",
)


@dataclass
class Folder:
    """A folder of the source. Where several paths are named, a folder with no path stands above them.

    Attributes:
        path: The folder.
        names: The names that lead to it.
        files: The number of media files directly inside it.
        captions: How many of those have a text file of the same name beside them.
        subfolders: The folders directly inside it.
        branches: Those of them that hold media at any depth.
    """

    path: Path | None
    names: Names
    files: int = 0
    captions: int = 0
    subfolders: list["Folder"] = field(default_factory=list)
    branches: list["Folder"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.names[-1]

    def walk(self) -> Iterator["Folder"]:
        """Yield this folder and all the branches under it."""
        yield self
        for branch in self.branches:
            yield from branch.walk()


class MediaTree:
    """The files of one medium in the user's sources.

    Attributes:
        tree: The sources.
        medium: "image", "audio" or "video": whichever has the most files, with a lead for images.
        top: The outline of the folders.
        masks: The media files that have been found to be the masks of others beside them.
        text_files: The text files that may list others: those that are no captions, in folders with few.
        has_captions: Whether most files have a caption beside them.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.medium = "image" if tree.options.as_release_1 else _main_medium(tree)
        # Each path counts once. "." and ".." are resolved, since they have no name to give a class.
        roots = {root.resolve(): root.resolve() if root.name in ("", "..") else root for root in tree.roots}
        self._roots = list(roots.values())
        is_one_folder = len(self._roots) == 1 and self._roots[0].is_dir()
        self.masks: set[Path] = set()
        self.text_files: list[Path] = []
        self.top = self._scan(Folder(self._roots[0] if is_one_folder else None, ()), ())
        files = sum(folder.files for folder in self.top.walk())
        captions = sum(folder.captions for folder in self.top.walk())
        self.has_captions = 2 * captions > files and not tree.options.as_release_1 and _are_captions(tree)

    def listing(self, folder: Folder) -> Listing:
        """Return what is directly inside a folder."""
        if folder.path is not None:
            return self.tree.listing(folder.path)
        listing = Listing([], [], [], [])
        for root in self._roots:
            is_folder = root.is_dir()
            if not self.tree.is_selected(root, is_folder):
                listing.excluded.append(root)
            else:
                (listing.folders if is_folder else listing.files).append(root)
        return listing

    def own_files(self, folder: Folder) -> list[Path]:
        """Return the media files directly inside a folder, without `masks`."""
        files = self.listing(folder).files if folder.files else []
        return [file for file in files if medium_of(file) == self.medium and file not in self.masks]

    def contents(self, folder: Folder) -> list[Path | Folder]:
        """Return a folder's media files and branches: by name, or in the user's order if they were named."""
        by_path: dict[Path | None, Path | Folder] = {file: file for file in self.own_files(folder)}
        by_path |= {branch.path: branch for branch in folder.branches}
        order = self._roots if folder.path is None else sorted(filter(None, by_path), key=lambda path: path.name)
        return [by_path[path] for path in order if path in by_path]

    def files(self, folder: Folder) -> Iterator[tuple[Path, Folder]]:
        """Yield each media file under a folder, in order, with the folder that holds it."""
        for entry in self.contents(folder):
            if isinstance(entry, Folder):
                yield from self.files(entry)
            else:
                yield entry, folder

    def _scan(self, folder: Folder, ancestors: tuple[Path, ...]) -> Folder:
        if folder.path is not None:
            if (real := folder.path.resolve()) in ancestors:
                raise BadInput(f"{folder.path}: this link leads back to a folder that holds it")
            ancestors = (*ancestors, real)
        listing = self.listing(folder)
        stems = [file.stem for file in listing.files if medium_of(file) == self.medium]
        texts = {file.stem: file for file in listing.files if file.suffix == CAPTION_SUFFIX}
        folder.files, folder.captions = len(stems), sum(stem in texts for stem in stems)
        if len(others := texts.keys() - stems) <= _MAX_LISTS_IN_A_FOLDER:
            self.text_files += [texts[stem] for stem in sorted(others)]
        folder.subfolders = [
            self._scan(Folder(path, (*folder.names, path.name)), ancestors) for path in listing.folders
        ]
        folder.branches = [inner for inner in folder.subfolders if inner.files or inner.branches]
        return folder

    def count_left_out(self, folder: Folder, left_out: LeftOut, used: Collection[Path]) -> None:
        """Count the files under a folder that are neither media nor captions, nor `used` in another way."""
        listing = self.listing(folder)
        stems = {file.stem for file in listing.files if medium_of(file) == self.medium} if self.has_captions else ()
        label_map = self.tree.options.label_map
        for path in listing.excluded:
            if path.stem == "metadata" and self.tree.options.include:
                left_out.add(path, "tables of the files' labels, unless --include names them too", is_doubtful=True)
            else:
                left_out.add(path, EXCLUDED)
        for path in (*listing.hidden, *listing.files):
            medium = medium_of(path) if path.name[0] != "." else None
            if medium == self.medium or path in used or (path.suffix == CAPTION_SUFFIX and path.stem in stems):
                continue
            if medium is not None:
                left_out.add(path, f"{medium} files, which --include converts by themselves", is_doubtful=True)
            elif _may_annotate(path) and label_map is None:
                left_out.add(path, _MAY_ANNOTATE, is_doubtful=True)
            elif label_map is None or os.path.abspath(path) != os.path.abspath(label_map):
                left_out.add(path, f"files that are hidden or not named as {self.medium} files")
        for inner in folder.subfolders:
            self.count_left_out(inner, left_out, used)


def _main_medium(tree: Tree) -> str:
    counts = dict.fromkeys(("image", "audio", "video"), 0.0)  # the first wins a tie
    for file, weight in tree.sample.items():
        if medium := medium_of(file):
            counts[medium] += weight * (_LEAD_OF_IMAGES if medium == "image" else 1)
    return max(counts, key=counts.__getitem__)


def _are_captions(tree: Tree) -> bool:
    """Return whether the text files beside a sample of the media are UTF-8, and hold words rather than boxes."""
    beside = (file.with_suffix(CAPTION_SUFFIX) for file in tree.sample if medium_of(file))
    try:
        texts = [file.read_text("utf-8-sig") for file in beside if file.is_file()]
    except (OSError, UnicodeDecodeError):
        return False
    return any(character.isalpha() for text in texts for character in text)


def _may_annotate(file: Path) -> bool:
    is_document = file.name.startswith(".") or file.name.lower().startswith(_DOCUMENT_NAMES)
    return format_suffix(file) in _ANNOTATION_SUFFIXES and not is_document
