"""The kinds of source, and telling which one some files are."""

from collections.abc import Sequence
from pathlib import Path

from recordfmt.arguments import choice
from recordfmt.convert.formats.arrays import ArraysSource
from recordfmt.convert.formats.cifar import CifarSource
from recordfmt.convert.formats.csv.source import CsvSource
from recordfmt.convert.formats.idx import IdxSource
from recordfmt.convert.formats.image_folder.source import ImageFolderSource
from recordfmt.convert.formats.json_lines import JsonLinesSource
from recordfmt.convert.formats.listed_folder import ListedFolderSource
from recordfmt.convert.formats.mindrecord.source import MindRecordSource
from recordfmt.convert.formats.parquet.source import ParquetSource
from recordfmt.convert.formats.tfrecord.source import TfRecordSource
from recordfmt.convert.formats.webdataset import WebDatasetSource
from recordfmt.convert.source import BadInput, Source
from recordfmt.format.manifest import MANIFEST

# In the order tried. Nearly any folder could be one of images.
KINDS: dict[str, type[Source]] = {
    kind.name: kind
    for kind in (
        ListedFolderSource,
        MindRecordSource,
        ParquetSource,
        JsonLinesSource,
        CsvSource,
        ArraysSource,
        WebDatasetSource,
        IdxSource,
        CifarSource,
        TfRecordSource,
        ImageFolderSource,
    )
}

# What to do about files that no kind reads.
_WAYS_IN = {
    **dict.fromkeys((".zip", ".7z", ".rar", ".bz2", ".xz", ".zst"), "unpack it first"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save its sheet as CSV"),
    **dict.fromkeys((".arrow", ".feather", ".orc", ".avro"), "save it as Parquet"),
    **dict.fromkeys((".h5", ".hdf5", ".mat"), "read it with its own library and pass the rows to rf.write"),
    **dict.fromkeys(
        (".pkl", ".pickle", ".pt", ".pth"),
        "loading a pickle runs what it holds, so if you trust it, load it and pass the rows to rf.write",
    ),
}


def choose_kind(paths: Sequence[Path], name: str | None) -> type[Source]:
    if name is not None:
        name = "csv" if name == "tsv" else name
        choice("--from (kind)", name, KINDS)
        return KINDS[name]
    first = _recognise(paths[0])
    for path in paths[1:]:
        if (other := _recognise(path)) is not first:
            raise BadInput(
                f"the sources are of different kinds: {paths[0]} is {first.name} and {path} is {other.name}; "
                "convert each kind by itself"
            )
    return first


def _recognise(path: Path) -> type[Source]:
    for kind in KINDS.values():
        if kind.recognises(path):
            return kind
    if path.suffix == ".rec" or (path / MANIFEST).exists():
        raise BadInput(f"{path} is a recordfmt dataset already; `recordfmt merge` copies and joins those")
    if path.is_file() and (way := _WAYS_IN.get(path.suffix.lower())):
        raise BadInput(f"{path}: {path.suffix} files cannot be converted; {way}")
    raise BadInput(f"cannot tell what kind of source {path} is; if it is one of {', '.join(KINDS)}, say so with --from")
