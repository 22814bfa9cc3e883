"""Lay out the Arrow files that `datasets` writes with `save_to_disk`, and those in its cache.

Both kinds of folder collect cache-*.arrow files, which hold the results of `map` and `filter` and are not rows.
"""

import re
from pathlib import Path

from recordfmt.convert.layout.hugging_face.features import read_features
from recordfmt.convert.layout.recorded import RecordedLayout, listed_path, read_json_object
from recordfmt.convert.source import BadInput, Part

_STATE, _SPLITS, _INFO = "state.json", "dataset_dict.json", "dataset_info.json"
_SAVED_FILES = "data-*-of-*.arrow"


def is_saved(folder: Path) -> bool:
    """Return whether a folder is that of a saved `Dataset` or `DatasetDict`."""
    if (folder / _STATE).is_file():
        return "_data_files" in read_json_object(folder / _STATE) or any(folder.glob(_SAVED_FILES))
    return (folder / _SPLITS).is_file() and any(folder.glob(f"*/{_STATE}"))


def saved_layout(folder: Path) -> RecordedLayout:
    """Return the layout of a saved `Dataset`, or of a `DatasetDict`, which has such a folder for each split."""
    layout = RecordedLayout([])
    if (folder / _STATE).is_file():
        _add_saved(layout, folder, None)
        return layout
    splits = read_json_object(folder / _SPLITS).get("splits")
    if not isinstance(splits, list):
        raise BadInput(f"{folder / _SPLITS} is damaged: it should list the splits")
    for split in splits:
        _add_saved(layout, listed_path(folder, split, folder / _SPLITS), split)
    return layout


def _add_saved(layout: RecordedLayout, folder: Path, split: str | None) -> None:
    """Add the files of one saved `Dataset` to a layout, in the order that its state.json gives."""
    state = read_json_object(record := folder / _STATE)
    files = state.get("_data_files")
    if not isinstance(files, list) or not all(isinstance(file, dict) for file in files):
        raise BadInput(f"{record} is damaged or missing: it should list the dataset's files")
    if state.get("_indices_data_files") or any(file.get("skip") or file.get("take") for file in files):
        raise BadInput(
            f"{record} selects some of its files' rows, as only early releases of `datasets` did; "
            "load the dataset with that library, and save it again"
        )
    layout.parts += [Part(listed_path(folder, file.get("filename"), record), split) for file in files]
    layout.features = layout.features or list(read_features(read_json_object(folder / _INFO).get("features")))


def is_cached(folder: Path) -> bool:
    """Return whether a folder is one in which `load_dataset` has prepared a dataset."""
    return any(_cached_files(folder).values())


def cached_layout(folder: Path) -> RecordedLayout:
    """Return the layout of a folder in the cache of `datasets`."""
    layout = RecordedLayout([], features=list(read_features(read_json_object(folder / _INFO).get("features"))))
    for split, files in _cached_files(folder).items():
        layout.parts += [Part(file, split) for file in files]
        if not files:
            layout.warnings.append(f"{folder / _INFO} lists the split {split!r}, but no file of it is there")
    return layout


def _cached_files(folder: Path) -> dict[str, list[Path]]:
    """Return the files of each split that dataset_info.json lists. They are named like imdb-train.arrow."""
    splits = read_json_object(folder / _INFO).get("splits")
    if not isinstance(splits, dict):
        return {}
    files = sorted(folder.glob("[!.]*.arrow"))
    patterns = {split: re.compile(rf".+-{re.escape(split)}(-[0-9]+-of-[0-9]+)?\.arrow") for split in splits}
    return {split: [file for file in files if pattern.fullmatch(file.name)] for split, pattern in patterns.items()}
