"""The Arrow column that a field came from, and its form in a manifest: see spec/manifest.md."""

import base64
import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

import pyarrow as pa

from recordfmt.arrow.nesting import LeafPath, nested_fields
from recordfmt.schema import Field
from recordfmt.schema.arrow_origins import ORDERED, stored_type

_EXTENSION_NAME, _EXTENSION_SETTINGS = b"ARROW:extension:name", b"ARROW:extension:metadata"
# The extension types whose stored values mean just what they seem to.
_PLAIN_EXTENSIONS = ("arrow.json", "arrow.uuid", "arrow.fixed_shape_tensor", "datasets.features.features.Array")


@dataclasses.dataclass(frozen=True)
class Origin:
    """The Arrow column that a field came from. Paths within it start below the column, so they survive a rename.

    Attributes:
        column: Its type, nullability and metadata. The name does not count.
        categories: The values of each ordered dictionary, in their order, and as the field stores them.
        features: Hugging Face's description of each place that has a feature such as `Image` or `Translation`.
        paths: If the column held files, the field that has their paths, if any does.
        has_json_values: Whether the field holds the values that its JSON stood for, and not the text.
    """

    column: pa.Field
    categories: Mapping[LeafPath, list[Any]] = dataclasses.field(default_factory=dict)
    features: Mapping[LeafPath, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    paths: str | None = None
    has_json_values: bool = False

    def entry(self, field: Field) -> dict[str, Any]:
        """Return the entry for the metadata of a dataset that stores the column as `field`."""
        serialized = pa.schema([self.column.with_name("")]).serialize()
        entry = {
            "field": stored_type(field),
            "arrow": base64.b64encode(serialized).decode(),
            "meaning": self.meaning(),
            "categories": [[list(path), values] for path, values in self.categories.items()],
            "features": [[list(path), feature] for path, feature in self.features.items()],
            "paths": self.paths,
            "json_values": self.has_json_values,
        }
        return {key: value for key, value in entry.items() if value}

    @classmethod
    def parse(cls, entry: Mapping[str, Any]) -> Self | None:
        """Return the origin in an entry, or None if it names no type or one that this pyarrow cannot read."""
        try:
            (column,) = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entry["arrow"])))
            categories = {tuple(path): list(values) for path, values in entry.get("categories", ())}
            features = {tuple(path): dict(feature) for path, feature in entry.get("features", ())}
        except (KeyError, TypeError, ValueError, OSError, pa.ArrowException):
            return None
        paths = entry.get("paths")
        return cls(column, categories, features, paths if isinstance(paths, str) else None, "json_values" in entry)

    def meaning(self) -> str:
        """Return a text for all that the type says and no stored value shows. It is empty if there is nothing."""
        facts = [(path, fact) for path, field in nested_fields(self.column) for fact in _unseen_facts(field)]
        for path, values in self.categories.items():
            facts.append((path, f"{ORDERED} {hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]}"))
        return ", ".join(sorted(f"{'.'.join(path)}: {fact}" if path else fact for path, fact in facts))


def _unseen_facts(field: pa.Field) -> Iterator[str]:
    """Yield what a field's own type, and not that of its children, adds to the values that are stored for it."""
    own, metadata = field.type, field.metadata or {}
    if pa.types.is_duration(own) or (isinstance(own, pa.FixedShapeTensorType) and own.permutation):
        yield str(own)
    elif isinstance(own, pa.BaseExtensionType) and not own.extension_name.startswith(_PLAIN_EXTENSIONS):
        settings = own.__arrow_ext_serialize__() if isinstance(own, pa.ExtensionType) else str(own).encode()
        yield f"{own.extension_name} {settings!r}"
    elif _EXTENSION_NAME in metadata:  # an extension type that nothing in this process has registered
        name = metadata[_EXTENSION_NAME].decode(errors="replace")
        if not name.startswith(_PLAIN_EXTENSIONS):
            yield f"{name} {metadata.get(_EXTENSION_SETTINGS, b'')!r}"
