"""Read a dataset card: the YAML at the top of a repository's README.md, which says where the data is."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.layout.hugging_face.features import Feature, read_card_features
from recordfmt.convert.source import BadInput

CARD = "README.md"
_MAX_CARD_BYTES = 32 << 20
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_LAYOUT_KEY = re.compile(r"""^["']?(configs|dataset_info)["']?[ \t]*:""", re.MULTILINE)
_LAYOUT_SETTINGS = ("config_name", "data_files", "data_dir", "default", "features", "description", "version")
_MAX_NODES = 5_000_000  # with aliases expanded, by which a few lines can stand for billions


class Configuration(NamedTuple):
    """One of a repository's datasets, which the Hub also calls a subset.

    Attributes:
        name: Its name.
        is_default: Whether the card marks it as the one to load if none is named.
        folder: The folder from which its patterns start, relative to the repository.
        patterns: The patterns of each split's files. The key is None if the card names no splits.
        features: The description of its columns.
        reader_settings: What the card passes on to the library's reader of the files, such as `sep`.
    """

    name: str
    is_default: bool
    folder: str
    patterns: dict[str | None, list[str]]
    features: list[Feature]
    reader_settings: dict[str, Any]


def has_card(folder: Path) -> bool:
    """Return whether a folder has a card that describes its data."""
    return _LAYOUT_KEY.search(_front_matter(folder / CARD)) is not None


def read_configurations(folder: Path) -> list[Configuration]:
    """Return the configurations of a repository. If its card has no `configs`, they are those it gives features for."""
    card = _parse(folder / CARD) if has_card(folder) else {}
    try:
        infos = {info.get("config_name", "default"): info for info in _as_list(card.get("dataset_info"))}
        # The earliest cards have only the names.
        configs = [{"config_name": one} if isinstance(one, str) else one for one in _as_list(card.get("configs"))]
        return [_configuration(folder, config, infos) for config in configs or [{"config_name": one} for one in infos]]
    except (AttributeError, KeyError, TypeError):
        raise BadInput(
            f"{folder / CARD}: each of its `configs` should have a `config_name`, and `data_files` that are patterns, "
            "or entries with a `split` and a `path`; to do without the card, name the files or their folder"
        ) from None


def _configuration(folder: Path, config: dict[str, Any], infos: dict[str, dict[str, Any]]) -> Configuration:
    name = config["config_name"]
    patterns: dict[str | None, list[str]] = {}
    files = config.get("data_files")
    if isinstance(files, dict) and "path" not in files:  # as `load_dataset` takes them
        files = [{"split": split, "path": path} for split, path in files.items()]
    for entry in _as_list(files):
        split, paths = (None, [entry]) if isinstance(entry, str) else (entry["split"], _as_list(entry["path"]))
        patterns.setdefault(split, []).extend(paths)
    start = config.get("data_dir") or (name if not patterns and (folder / name).is_dir() else "")
    texts = [name, start, *filter(None, patterns), *(path for paths in patterns.values() for path in paths)]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError
    features = config.get("features") or infos.get(name, {}).get("features")
    return Configuration(
        name,
        name == "default" or str(config.get("default")).lower() in ("true", "yes"),
        start,
        patterns,
        list(read_card_features(features)),
        {key: value for key, value in config.items() if key not in _LAYOUT_SETTINGS},
    )


def _front_matter(file: Path) -> str:
    text = first_bytes(file, _MAX_CARD_BYTES).decode("utf-8-sig", "replace") if file.is_file() else ""
    match = _FRONT_MATTER.match(re.sub(r"\r\n?", "\n", text))
    return match[1] if match else ""


def _parse(file: Path) -> dict[str, Any]:
    """Return a card's YAML with every scalar as text, so that a language called `no` or a class `007` stays so."""
    import yaml

    try:
        card = yaml.load(_front_matter(file), yaml.BaseLoader)
        is_too_large = _count_nodes(card, {}) > _MAX_NODES
    except (yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise BadInput(
            f"{file}: its YAML cannot be read ({reason}); mend it, or name the files or their folder"
        ) from None
    if is_too_large or not isinstance(card, dict):
        raise BadInput(f"{file}: its YAML is not a dataset card; name the files or their folder")
    return card


def _count_nodes(value: object, counts: dict[int, int]) -> int:
    if id(value) not in counts:
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        counts[id(value)] = 1 + sum(_count_nodes(one, counts) for one in inner)
    return counts[id(value)]


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value in (None, "", "null") else [value]
