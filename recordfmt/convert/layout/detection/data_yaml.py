"""Read the data.yaml that describes a YOLO dataset. Its `download` script is never run."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from recordfmt.convert.common.binary_files import first_bytes, reading
from recordfmt.convert.source import BadInput

if TYPE_CHECKING:
    import yaml

_SPLIT_KEYS = ("train", "val", "valid", "validation", "minival", "test")
_HAS_CLASSES = re.compile(rb"(^|\r|\xef\xbb\xbf)(names|nc) *:", re.MULTILINE)
_IS_MODEL = re.compile(rb"^backbone *:", re.MULTILINE)  # a model's configuration has `nc` too
_MAX_BYTES = 4 << 20
_MAX_CLASSES = 1_000_000


class DataYaml(NamedTuple):
    """What a data.yaml says.

    Attributes:
        path: The file.
        root: Its `path`, which the entries count from.
        entries: Each split with a folder or a list of its pictures. A split may have several.
        names: The name of each class, or none.
        keypoint_shape: For poses, the number of keypoints and the numbers given for each.
        keypoint_details: `flip_idx` and `kpt_names`, where it has them.
    """

    path: Path
    root: str
    entries: list[tuple[str, str]]
    names: list[str]
    keypoint_shape: tuple[int, int] | None
    keypoint_details: dict[str, object]


def is_data_yaml(file: Path) -> bool:
    """Return whether a file is YAML that has the classes of a dataset."""
    if file.suffix.lower() not in (".yaml", ".yml") or not file.is_file():
        return False
    content = first_bytes(file, _MAX_BYTES)
    return bool(_HAS_CLASSES.search(content)) and not _IS_MODEL.search(content)


def read_data_yaml(file: Path) -> DataYaml:
    import yaml

    with reading(file):
        text = file.read_bytes()
    try:
        content = yaml.safe_load(text)
        # Names are taken from the parsed text, since YAML makes False of the class `no`, and 8 of the class `010`.
        nodes = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BadInput(f"{file} is not plain YAML: {' '.join(str(error).split())}") from None
    if nodes is None or not isinstance(content, dict):
        raise BadInput(f"{file} should have keys such as 'names' and 'train'")
    names = _names(file, next((value for key, value in nodes.value if key.value == "names"), None))
    if names and str(content.get("nc") or len(names)) != str(len(names)):
        raise BadInput(f"{file} has nc: {content['nc']!s:.20}, but {len(names):,} names")
    entries = [(split, entry) for split in _SPLIT_KEYS for entry in _paths(file, split, content.get(split))]
    root = "".join(_paths(file, "path", content.get("path"))[:1])
    shape = content.get("kpt_shape")
    if shape is not None and not (_is_list_of(shape, int) and len(shape) == 2 and shape[0] > 0 and shape[1] in (2, 3)):
        raise BadInput(f"{file}: kpt_shape should be the number of keypoints, and 2 or 3, as in [17, 3]")
    return DataYaml(file, root, entries, names, shape and (shape[0], shape[1]), _keypoint_details(content))


def _is_list_of(value: object, item_type: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)


def _paths(file: Path, key: str, value: object) -> list[str]:
    paths = value if isinstance(value, list) else [value] if value else []
    if not _is_list_of(paths, str):
        raise BadInput(f"{file}: {key!r} should be a path or a list of paths")
    return [str(path).replace("\\", "/") for path in paths]


def _keypoint_details(content: dict[str, object]) -> dict[str, object]:
    details = {"flip_idx": content["flip_idx"]} if _is_list_of(content.get("flip_idx"), int) else {}
    names = content.get("kpt_names")
    if isinstance(names, dict) and all(_is_list_of(own, str) for own in names.values()):
        details["kpt_names"] = {str(label): own for label, own in names.items()}
    return details


def _names(file: Path, node: "yaml.Node | None") -> list[str]:
    """Return the class names in a list, or in a mapping from labels. A label that is left out is its own name."""
    if node is None or node.tag.endswith(":null"):
        return []
    if node.tag.endswith(":seq"):
        by_label = {str(label): name.value for label, name in enumerate(node.value)}
    elif node.tag.endswith(":map"):
        by_label = {str(label.value): name.value for label, name in node.value}
    else:
        by_label = {"": None}
    if not all(
        label.isdecimal() and int(label) < _MAX_CLASSES and isinstance(name, str) for label, name in by_label.items()
    ):
        raise BadInput(f"{file}: 'names' should be a list of names, or a name for each label, as in {{0: cat, 1: dog}}")
    names = {int(label): name for label, name in by_label.items()}
    return [names.get(label, str(label)) for label in range(max(names, default=-1) + 1)]
