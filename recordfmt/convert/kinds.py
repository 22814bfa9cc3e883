"""Choose the format that reads the user's files, and open them with it. Users call a format a "kind" of source."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path

from recordfmt.arguments import choice
from recordfmt.convert import formats
from recordfmt.convert.source import BadInput, Source, SourceOptions, TextOptions
from recordfmt.errors import ArgumentError
from recordfmt.format.manifest import MANIFEST

_CLASSES: list[type[Source]] = [pkgutil.resolve_name(f"{formats.__name__}.{entry}") for entry in formats.REGISTERED]
KINDS = {kind.name: kind for kind in _CLASSES}

# What to tell a user whose file has a well-known suffix that no format reads.
_ADVICE_BY_SUFFIX = {
    **dict.fromkeys((".zip", ".7z", ".rar", ".bz2", ".xz", ".zst"), "unpack it first"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save its sheet as CSV"),
    **dict.fromkeys((".arrow", ".feather", ".orc", ".avro"), "save it as Parquet"),
    **dict.fromkeys((".h5", ".hdf5", ".mat"), "read it with its own library and pass the rows to rf.write"),
    **dict.fromkeys(
        (".pkl", ".pickle", ".pt", ".pth"),
        "loading a pickle runs what it holds, so if you trust it, load it and pass the rows to rf.write",
    ),
}


def open_source(paths: Sequence[Path], kind_name: str | None, options: SourceOptions) -> Source:
    """Open the paths as the kind named, or as the kind that recognises them. Refuse options that do not apply to it."""
    kind = _recognise_all(paths) if kind_name is None else _kind_named(kind_name)
    if options.label_map is not None and not kind.takes_label_map:
        raise ArgumentError(f"--label-map is for images, and {paths[0]} is read as {kind.name}; see --from")
    allowed = TextOptions(options.text.encoding) if kind.takes_encoding else TextOptions()
    if not kind.takes_csv_options and options.text != allowed:
        raise ArgumentError(f"the options for CSV do not apply to {paths[0]}, which is read as {kind.name}")
    return kind(paths, options)


def _kind_named(name: str) -> type[Source]:
    for kind in KINDS.values():
        if name in kind.aliases:
            return kind
    choice("--from (kind)", name, KINDS)
    return KINDS[name]


def _recognise_all(paths: Sequence[Path]) -> type[Source]:
    """Return the one kind that all the paths are."""
    first = _recognise(paths[0])
    for path in paths[1:]:
        if (other := _recognise(path)) is not first:
            raise BadInput(
                f"the sources are of different kinds: {paths[0]} is {first.name} and {path} is {other.name}; "
                "convert each kind by itself"
            )
    return first


def _recognise(path: Path) -> type[Source]:
    """Return the first kind that recognises the path, or raise an error that says what the user can do."""
    for kind in KINDS.values():
        if kind.recognises(path):
            return kind
    if path.suffix == ".rec" or (path / MANIFEST).exists():
        raise BadInput(f"{path} is a recordfmt dataset already; `recordfmt merge` copies and joins those")
    if path.is_file() and (advice := _ADVICE_BY_SUFFIX.get(path.suffix.lower())):
        raise BadInput(f"{path}: {path.suffix} files cannot be converted; {advice}")
    raise BadInput(f"cannot tell what kind of source {path} is; if it is one of {', '.join(KINDS)}, say so with --from")
