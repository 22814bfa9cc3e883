"""Find the files that have the format of a source's data, but that the tool which wrote them does not count as rows."""

import re
from collections import defaultdict
from pathlib import Path

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import PACKED_SUFFIXES
from recordfmt.convert.layout.decision import LeftOut
from recordfmt.convert.layout.splits import without_suffixes
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import Part

_DESCRIPTION = re.compile(
    r"(dataset_(infos?|dict)|dataset-metadata|datapackage|croissant|state|features|(.*_)?(config|stats))\.json"
    r"|(sample_?|gender_)submission\b.*",
    re.IGNORECASE,
)
_NUMBERED_SHARD = re.compile(r"(.*?)([0-9]+)[-_]of[-_]([0-9]+)(?:-[0-9a-f]{8,})?(.*)", re.DOTALL)
_SUMMARIES = ("_metadata", "_common_metadata")  # Parquet files with no rows
_MAX_SHARDS = 10_000_000


def without_by_products(tree: Tree, files: list[Path], left_out: LeftOut) -> list[Path]:
    """Return the files that hold rows. A file that the user has named does, and if no file would, all do."""
    present, roots = set(files), set(tree.roots)
    spark_folders = {file.parent for file in files if file.name.startswith("part-")}
    found = (file for file in files if file not in roots)
    reasons = {file: reason for file in found if (reason := _reason(tree, file, present, spark_folders))}
    if len(reasons) == len(files):
        return files
    for file, reason in reasons.items():
        left_out.add(file, reason)
    return [file for file in files if file not in reasons]


def is_description(file: Path) -> bool:
    """Return whether a file is named as one that tools put beside the data."""
    return _DESCRIPTION.fullmatch(file.name) is not None


def _reason(tree: Tree, file: Path, present: set[Path], spark_folders: set[Path]) -> str | None:
    """Return the words for a file that holds no rows of the dataset, or None if it does."""
    if file.name in tree.options.include:
        return None
    # Spark, Hive and Arrow pass over names that start with _, as _temporary does, unless they are partitions.
    *folders, name = tree.names(file)
    is_marked_file = name.startswith("_") and (file.parent in spark_folders or name in _SUMMARIES)
    if is_marked_file or any(folder.startswith("_") and "=" not in folder for folder in folders):
        return "files whose names or folders start with _, as tools mark those that are not data"
    if is_description(file):
        return "files that describe the data or are examples"
    if file.suffix.lower() in PACKED_SUFFIXES and file.with_suffix("") in present:
        return "compressed files that are also there unpacked"
    return None


def numbering_warnings(files: list[Path]) -> list[str]:
    """Return warnings for files named like data-00001-of-00004 of which some are missing, or are of another run."""
    numbers: dict[tuple[Path, str, str], dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for file in files:
        if (match := _NUMBERED_SHARD.fullmatch(file.name)) and int(match[3]) < _MAX_SHARDS:
            numbers[file.parent, match[1], match[4]][int(match[3])].add(int(match[2]))
    warnings = []
    for (folder, start, end), by_count in numbers.items():
        pattern = folder / f"{start}*{end}"
        if len(by_count) > 1:
            warnings.append(
                f"{pattern} are sets of {' and of '.join(map(str, sorted(by_count)))} files, so they may hold the same "
                "rows twice; --include picks one set"
            )
            continue
        [(count, present)] = by_count.items()
        first = 1 if count in present and 0 not in present else 0
        if len(present) < count:
            missing = [str(number) for number in range(first, first + count) if number not in present]
            warnings.append(f"{pattern} has {len(present):,} of its {count:,} files; it lacks {short_list(missing)}")
    return warnings


def variant_warnings(tree: Tree, parts: list[Part]) -> list[str]:
    """Return a warning if a split has a file and perhaps a version of it: a.json, and a_clean.json or raw/a.json."""
    roots = set(tree.roots)
    files = {
        (part.split, part.partitions, part.path.parent, without_suffixes(part.path.name)): part.path for part in parts
    }
    for (split, partitions, folder, name), file in files.items():
        shorter = [(folder, name[: end.start()]) for end in re.finditer(r"[-_ .](?=[A-Za-z]{2})", name)]
        for other_folder, other_name in (*shorter, *((above, name) for above in folder.parents)):
            if (other := files.get((split, partitions, other_folder, other_name))) and file not in roots:
                return [f"joined {other} and {file}, which may be versions of the same rows; --exclude leaves one out"]
    return []
