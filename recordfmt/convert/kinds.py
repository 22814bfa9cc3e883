"""Choose the format that reads the user's files, and open them with it. Users call a format a "kind" of source."""

import dataclasses
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from recordfmt.arguments import choice
from recordfmt.convert import formats
from recordfmt.convert.attaching import open_with_files
from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.declared import find_declared_layout
from recordfmt.convert.layout.file_sets import arrange_files
from recordfmt.convert.layout.git_lfs import refuse_lfs_pointers
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.layout.recognition import (
    kind_of_file,
    main_share,
    packed_share_at_top,
    rival_warnings,
    shares_of,
)
from recordfmt.convert.layout.splits import assign_splits
from recordfmt.convert.layout.tree import EXCLUDED, Tree
from recordfmt.convert.shaping import ShapedSource, Shaping
from recordfmt.convert.source import BadInput, FolderSource, Source, SourceOptions, TextOptions
from recordfmt.errors import ArgumentError
from recordfmt.format.manifest import MANIFEST

_CLASSES: list[type[Source]] = [pkgutil.resolve_name(f"{formats.__name__}.{entry}") for entry in formats.REGISTERED]
KINDS = {kind.name: kind for kind in _CLASSES}
_FOLDER_KINDS = [kind for kind in _CLASSES if issubclass(kind, FolderSource)]

# What to tell a user whose file has a well-known suffix that no format reads.
_ADVICE_BY_SUFFIX = {
    **dict.fromkeys((".zip", ".7z", ".rar", ".gz", ".bz2", ".xz", ".zst"), "unpack it first"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save its sheet as CSV"),
    **dict.fromkeys((".orc", ".avro"), "save it as Parquet"),
    **dict.fromkeys(
        (".mat", ".mdb", ".sqlite", ".safetensors", ".nc"), "read it with its own library and pass the rows to rf.write"
    ),
    **dict.fromkeys(
        (".pkl", ".pickle", ".pt", ".pth"),
        "loading a pickle runs what it holds, so if you trust it, load it and pass the rows to rf.write",
    ),
}
_TEXT_ADVICE = (
    "if the text is a table, name its files and use --from csv or --from jsonl, with --no-header and --delimiter as "
    "needed. Plain text, with a row on each line or in each file, is no format that converts: pass its rows to "
    "rf.write, as in rf.write('out', ({'text': file.read_text(), 'label': file.parent.name} for file in files))"
)
_BYTES_TO_TELL_TEXT = 4096


def open_source(
    paths: Sequence[Path], kind_name: str | None, options: SourceOptions, layout: LayoutOptions, shaping: Shaping
) -> ShapedSource:
    """Work out the layout of the paths, and open it as the kind named, or as the kind that it is recognised as."""
    tree = Tree(paths, layout)
    kind, decided = _decide(tree, None if kind_name is None else _kind_named(kind_name), options)
    decided.roots, decided.options = tree.roots, layout
    if not decided.parts:
        raise BadInput(f"{tree}: --include, --exclude and --split leave no file to convert")
    refuse_lfs_pointers(tree, decided)
    source = open_with_files(kind, decided, dataclasses.replace(options, types=shaping.reader_types(options.types)))
    if unmatched := tree.unmatched_patterns():
        raise ArgumentError(f"the pattern {unmatched[0]!r} matches no file in {tree}")
    return ShapedSource(source, decided, options, shaping)


def _decide(tree: Tree, kind: type[Source] | None, options: SourceOptions) -> tuple[type[Source], Layout]:
    """Return the kind of a tree, unless that is known already, and its layout."""
    may_be_declared = kind not in _FOLDER_KINDS and not tree.options.as_release_1
    if may_be_declared and (declared := find_declared_layout(tree, _CLASSES if kind is None else [kind])) is not None:
        kind = kind or kind_of_file(declared.files[0], _CLASSES) or _refuse(declared.files[0])
        _check_options(tree, kind, options)
        return kind, _overridden(tree, declared)
    if tree.options.subset is not None:
        raise ArgumentError(f"--subset is for Hugging Face repositories, and {tree} declares no configurations")
    warnings: list[str] = []
    if kind is None:
        kind, warnings = _recognise(tree, options)
    _check_options(tree, kind, options)
    layout = kind.find_layout(tree) if issubclass(kind, FolderSource) else arrange_files(tree, kind)
    layout.warnings += warnings
    return kind, layout


def _overridden(tree: Tree, declared: Layout) -> Layout:
    """Return a layout that a tool has declared, with the user's patterns applied to it."""
    declared.revision = repr([(tree.names(part.path), part.split) for part in declared.parts])
    parts, declared.parts = declared.parts, []
    for part in parts:
        if tree.is_selected(part.path):
            declared.parts.append(part)
        else:
            declared.left_out.add(part.path, EXCLUDED)
    if tree.options.splits:
        assign_splits(tree, declared)
    return declared


def _check_options(tree: Tree, kind: type[Source], options: SourceOptions) -> None:
    """Refuse options that do not apply to a kind."""
    read_as = f"{tree} is read as {kind.name}"
    for option, value in (("--label-map", options.label_map), ("--class-level", tree.options.class_level)):
        if value is not None and not kind.takes_label_map:
            raise ArgumentError(f"{option} is for images, and {read_as}; see --from")
    if options.key is not None and not kind.takes_key:
        raise ArgumentError(f"--key is for JSON and HDF5, and {read_as}")
    if options.arrays is not None and not kind.takes_arrays:
        raise ArgumentError(f"--arrays is for NumPy and HDF5, and {read_as}")
    allowed = TextOptions(options.text.encoding) if kind.takes_encoding else TextOptions()
    if not kind.takes_csv_options and options.text != allowed:
        raise ArgumentError(f"the options for CSV do not apply to {tree}, which is read as {kind.name}")


def _kind_named(name: str) -> type[Source]:
    for kind in KINDS.values():
        if name in kind.aliases:
            return kind
    choice("--from (kind)", name, KINDS)
    return KINDS[name]


def _recognise(tree: Tree, options: SourceOptions) -> tuple[type[Source], list[str]]:
    """Return the one kind that all the roots are, and warnings if they also hold data of another."""
    for root in tree.roots:
        if root.suffix == ".rec" or ((root / MANIFEST).is_file() and any(root.glob("*.rec"))):
            raise BadInput(f"{root} is a recordfmt dataset already; `recordfmt merge` copies and joins those")
    # With --key, a COCO file is wanted as plain JSON.
    candidates = [kind for kind in _FOLDER_KINDS if options.key is None or kind.takes_key]
    if tree.options.as_release_1:
        candidates = [kind for kind in candidates if kind.name in ("folder", "images")]
    if arranged := next((kind for kind in candidates if kind.recognises(tree)), None):
        return arranged, []
    kinds: dict[type[Source], Path] = {}
    warnings = []
    for root in tree.roots:
        if root != tree.folder and not tree.is_selected(root, root.is_dir()):
            continue
        if not root.is_dir():
            kinds.setdefault(kind_of_file(root, _CLASSES) or _refuse(root), root)
            continue
        shares = shares_of(tree, root, _CLASSES) or _refuse_folder(tree, root)
        main = packed_share_at_top(tree, root, shares) or main_share(shares)
        kinds.setdefault(main.kind, root)
        warnings += rival_warnings(main, shares)
    if not kinds:
        raise BadInput(f"{tree}: --include and --exclude leave no file to convert")
    (first, first_root), *others = kinds.items()
    if others:
        other, root = others[0]
        raise BadInput(
            f"the sources are of different kinds: {first_root} is {first.name} and {root} is {other.name}; "
            "convert each kind by itself"
        )
    return first, warnings


def _refuse(path: Path) -> NoReturn:
    """Raise an error that says what the user can do about a file or folder of no known kind."""
    if path.is_file() and (advice := _ADVICE_BY_SUFFIX.get(path.suffix.lower())):
        raise BadInput(f"{path}: {path.suffix} files cannot be converted; {advice}")
    if path.is_file() and _is_text(path):
        raise BadInput(f"cannot tell what kind of source {path} is; {_TEXT_ADVICE}")
    raise BadInput(f"cannot tell what kind of source {path} is; if it is one of {', '.join(KINDS)}, say so with --from")


def _refuse_folder(tree: Tree, folder: Path) -> NoReturn:
    """Raise an error for a folder that holds no file of a known kind."""
    files = tree.sample_under(folder)
    if not files:
        raise BadInput(f"{folder} holds no files{' that --include matches' if tree.options.include else ''}")
    data = [file for file in files if not file.name.lower().startswith(("readme", "licen"))]
    if advised := [file for file in data if file.suffix.lower() in _ADVICE_BY_SUFFIX]:
        _refuse(advised[0])
    if data and _is_text(example := max(data, key=lambda file: tree.sample[file] * _size(file))):
        raise BadInput(f"cannot tell what kind of source {folder} is, with files such as {example}; {_TEXT_ADVICE}")
    _refuse(folder)


def _size(file: Path) -> int:
    return file.stat().st_size if file.is_file() else 0


def _is_text(file: Path) -> bool:
    return file.is_file() and b"\0" not in first_bytes(file, _BYTES_TO_TELL_TEXT)
