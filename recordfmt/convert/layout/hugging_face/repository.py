"""Lay out a Hugging Face repository, as `git clone` or `hf download` leaves it, by its card."""

import dataclasses
import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from recordfmt.arguments import suggestion
from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.layout.file_sets import arrange_files, part_of
from recordfmt.convert.layout.hugging_face.card import CARD, Configuration, has_card, read_configurations
from recordfmt.convert.layout.hugging_face.features import Feature, read_features
from recordfmt.convert.layout.hugging_face.patterns import matching_files
from recordfmt.convert.layout.listings.tables import metadata_tables
from recordfmt.convert.layout.recognition import kind_of_file, main_share, shares_of
from recordfmt.convert.layout.recorded import RecordedLayout, listed_path, read_json_object
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, FolderSource, Source
from recordfmt.display import natural_order
from recordfmt.errors import ArgumentError

_OLD_INFOS = "dataset_infos.json"
_UNNAMED = Configuration("default", True, "", {}, [], {})
_NAMES_LISTED = 60
_MAX_SCRIPT_BYTES = 1 << 20
_BUILDER_CLASS = re.compile(rb"^class \w+\([\w.]*(Generator|Arrow|Beam)BasedBuilder\)", re.MULTILINE)


def is_repository(folder: Path) -> bool:
    """Return whether a folder has a dataset card, the file that came before cards, or a loading script."""
    return has_card(folder) or (folder / _OLD_INFOS).is_file() or _loading_script(folder) is not None


def lists_its_files(folder: Path) -> bool:
    """Return whether a folder has a dataset card with patterns for its files."""
    return any(configuration.patterns for configuration in read_configurations(folder))


def current_snapshot(folder: Path) -> Path | None:
    """Return the repository inside a folder of the Hub's cache, such as datasets--org--name, if it is one."""
    if not ((folder / "snapshots").is_dir() and (folder / "blobs").is_dir()):
        return None
    if (main := folder / "refs" / "main").is_file():
        return listed_path(folder / "snapshots", first_bytes(main, 100).decode(errors="replace").strip(), main)
    snapshots = sorted(folder.glob("snapshots/[!.]*"))
    if len(snapshots) != 1:
        raise BadInput(f"{folder} has {len(snapshots)} snapshots, and none is the main branch's; name one of them")
    return snapshots[0]


def repository_layout(tree: Tree, folder: Path, kinds: Sequence[type[Source]]) -> RecordedLayout | None:
    """Return the layout of one configuration, or None if the data is loose files or of none of these kinds."""
    paths = sorted(tree.files(folder), key=lambda file: [natural_order(name) for name in file.parts])
    files = {file.relative_to(folder).as_posix(): file for file in paths}
    configurations = read_configurations(folder) or [_UNNAMED]
    chosen = _choose(tree, folder, configurations, files)
    if chosen.patterns:
        layout = _matched_layout(tree, folder, chosen, files, kinds)
        if layout is not None and (listings := _listings_of_media(tree, kinds)) & set(layout.files):
            if listings <= set(layout.files) and tree.options.subset is None:
                return None
            layout.warnings.append("the files that the tables list are not stored; --files file_name stores them")
    else:
        layout = _found_layout(tree, listed_path(folder, chosen.folder, folder / CARD), kinds)
    script = _loading_script(folder)
    if layout is None:
        if len(configurations) > 1 and not tree.options.include:
            raise BadInput(
                f"the configuration {chosen.name!r} of {folder} is not a set of tables or tar files; to convert it "
                "apart from the others, name its folder or pick its files with --include"
            )
        if script and not any(kind_of_file(file, kinds) for file in paths if file.name != _OLD_INFOS):
            raise BadInput(
                f"{folder} has no data files but the loading script {script.name}, which is never run; if you trust "
                "it, load the dataset with `datasets`, and convert what `save_to_disk` writes"
            )
        return None
    layout.features = chosen.features or _old_features(folder, chosen.name)
    layout.classes = {one.path[0]: one.names for one in layout.features if one.names and len(one.path) == 1}
    if len(configurations) > 1 and tree.options.subset is None and _is_located(chosen):
        others = short_list([one.name for one in configurations if one is not chosen])
        layout.notes.append(f"converted the configuration {chosen.name!r}; --subset picks another: {others}")
    if script and not chosen.patterns:
        layout.warnings.append(f"the loading script {script} is never run, so the rows are the files' own")
    if chosen.reader_settings:
        layout.warnings.append(
            f"{folder / CARD} has settings for reading the files, which are not applied: "
            f"{chosen.reader_settings!r:.200}; options such as --delimiter, --no-header and --key do the same"
        )
    return layout


def _choose(tree: Tree, folder: Path, configurations: list[Configuration], files: Mapping[str, Path]) -> Configuration:
    """Return the configuration that `--subset` names, or else the default one, or else the only one downloaded."""
    by_name, subset = {one.name: one for one in configurations}, tree.options.subset
    if subset is not None and subset not in by_name:
        raise ArgumentError(f"--subset: {folder} has no configuration {subset!r}; {suggestion(subset, by_name)}")
    if len(configurations) == 1:
        return configurations[0]
    names = ", ".join(islice(by_name, _NAMES_LISTED)) + (", ..." if len(by_name) > _NAMES_LISTED else "")
    defaults = [one for one in configurations if one.is_default]
    if not any(map(_is_located, configurations)):
        if not tree.options.include:
            raise BadInput(
                f"{folder} has the configurations {names}, but its card does not say which files are whose; "
                "--include picks some"
            )
        return by_name[subset] if subset else _UNNAMED
    if subset is not None:
        return by_name[subset]
    if len(defaults) == 1 and _has_files(defaults[0], files):
        return defaults[0]
    present = list(islice((one for one in configurations if _has_files(one, files)), 2))
    if len(present) == 1:
        return present[0]
    raise BadInput(f"{folder} has {len(by_name):,} configurations; choose one with --subset: {names}")


def _is_located(configuration: Configuration) -> bool:
    return bool(configuration.patterns or configuration.folder)


def _has_files(configuration: Configuration, files: Mapping[str, Path]) -> bool:
    patterns = [pattern for own in configuration.patterns.values() for pattern in own] or ["**"]
    return any(any(matching_files(posixpath.join(configuration.folder, pattern), files)) for pattern in patterns)


def _matched_layout(
    tree: Tree, folder: Path, chosen: Configuration, files: Mapping[str, Path], kinds: Sequence[type[Source]]
) -> RecordedLayout | None:
    """Return the layout of the files that a configuration's patterns match, if they are in a format of these."""
    layout, unmatched = RecordedLayout([]), []
    for split, patterns in chosen.patterns.items():
        matches = {one: list(matching_files(posixpath.join(chosen.folder, one), files)) for one in patterns}
        unmatched += [pattern for pattern, found in matches.items() if not found]
        own = dict.fromkeys(file for found in matches.values() for file in found)
        layout.parts += [part_of(file, folder)._replace(split=split) for file in own]
    absence = f"{folder / CARD} has patterns for {chosen.name!r} that match no file: {short_list(unmatched)}"
    if not layout.parts:
        raise BadInput(f"{absence}; download those files, or name the ones to convert")
    if unmatched and not (tree.options.include or tree.options.exclude):
        layout.warnings.append(f"{absence}; the download may be incomplete")

    for file in layout.files:
        if not file.exists():
            raise BadInput(f"{file} is a link to a file that is missing; download it again")
    kind_by_file = {file: None if medium_of(file) else kind_of_file(file, kinds) for file in layout.files}
    counts = Counter(kind for kind in kind_by_file.values() if kind and not issubclass(kind, FolderSource))
    if counts.total() <= sum(medium_of(file) is not None for file in kind_by_file):
        return None
    main = max(counts, key=counts.__getitem__)
    for file, kind in kind_by_file.items():
        if kind is not main:
            layout.left_out.add(
                file, f"files that the card lists but are not {main.description}", is_doubtful=bool(kind)
            )
    layout.parts = [part for part in layout.parts if kind_by_file[part.path] is main]
    for file in files.values():
        if file not in kind_by_file and main.reads(file):
            layout.left_out.add(file, f"files that the card does not list for {chosen.name!r}")
    if shared := [str(file) for file, count in Counter(layout.files).items() if count > 1]:
        layout.warnings.append(f"the card puts files in several splits, so their rows repeat: {short_list(shared)}")
    return layout


def _listings_of_media(tree: Tree, kinds: Sequence[type[Source]]) -> set[Path]:
    """Return the metadata tables of an image or audio folder, unless the user has said how to read them."""
    may_be_folder = any(issubclass(kind, FolderSource) for kind in kinds)
    if tree.options.files or not may_be_folder or not any(map(medium_of, tree.sample)):
        return set()
    return {table.path for table in metadata_tables(tree, RecordedLayout([]))}


def _found_layout(tree: Tree, folder: Path, kinds: Sequence[type[Source]]) -> RecordedLayout | None:
    """Return the layout of a folder of which the card says no more, if its files are in a format of these."""
    if folder != tree.folder:  # the user's patterns are spelled from the top, and the caller applies them
        tree = Tree([folder], dataclasses.replace(tree.options, include=(), exclude=(), splits={}))
    if any(issubclass(kind, FolderSource) and kind.recognises(tree) for kind in kinds):
        return None
    shares = [share for share in shares_of(tree, folder, kinds) if share.example.name != _OLD_INFOS]
    if not shares or issubclass(kind := main_share(shares).kind, FolderSource):
        return None
    return RecordedLayout(**vars(arrange_files(tree, kind)))


def _old_features(folder: Path, name: str) -> list[Feature]:
    """Return a configuration's features from dataset_infos.json, in which the only one may have any name."""
    infos = read_json_object(folder / _OLD_INFOS)
    info = next(iter(infos.values())) if len(infos) == 1 else infos.get(name)
    return list(read_features(info.get("features"))) if isinstance(info, dict) else []


def _loading_script(folder: Path) -> Path | None:
    scripts = (file for file in sorted(folder.glob("*.py")) if file.is_file())
    return next((file for file in scripts if _BUILDER_CLASS.search(first_bytes(file, _MAX_SCRIPT_BYTES))), None)
