"""Keep the metadata that names fields right when those are renamed or dropped."""

from collections.abc import Mapping
from typing import Any

from recordfmt.schema.arrow_origins import origins_in, renamed_origins, with_origins
from recordfmt.schema.classes import CLASSES_BY_FIELD

# Under each of these keys, `convert` describes fields that lie on a picture. A description names other fields too.
_OVERLAY_KEYS = ("boxes", "masks", "keypoints")
_REFERENCES = ("image", "labels", "boxes")


def follow_fields(metadata: Mapping[str, Any], new_names: Mapping[str, str | None]) -> dict[str, Any]:
    """Return the metadata as it must be once the fields have these names. None stands for a field that is dropped."""
    result = with_origins(metadata, renamed_origins(origins_in(metadata), new_names))
    for key in (CLASSES_BY_FIELD, *_OVERLAY_KEYS):
        entries = metadata.get(key)
        if isinstance(entries, dict) and (key == CLASSES_BY_FIELD or all(map(_is_overlay, entries.values()))):
            renamed = ((_new_place(field, new_names), entry) for field, entry in entries.items())
            result[key] = {field: _follow(entry, new_names) for field, entry in renamed if field is not None}
    return result


def _new_place(place: str, new_names: Mapping[str, str | None]) -> str | None:
    """Return the new name of a field, or of a place within one such as "objects.category"."""
    field = max((name for name in new_names if f"{place}.".startswith(f"{name}.")), key=len, default=None)
    if field is None:
        return place
    new_name = new_names[field]
    return None if new_name is None else new_name + place.removeprefix(field)


def _is_overlay(entry: object) -> bool:
    return isinstance(entry, dict) and not entry.keys().isdisjoint(("format", "kind"))


def _follow(entry: Any, new_names: Mapping[str, str | None]) -> Any:
    """Return one field's entry with the new names of the fields that it refers to."""
    if not _is_overlay(entry):
        return entry
    references = {key: new_names.get(entry[key], entry[key]) for key in _REFERENCES if isinstance(entry.get(key), str)}
    return {key: value for key, value in (entry | references).items() if key not in references or value is not None}
