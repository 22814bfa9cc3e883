"""Decide from names and shapes whether the members of a series are fields, parts or samples."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.arrays import names
from recordfmt.convert.layout.arrays.series import MANY, Series

FIELDS, PARTS, SAMPLES = "fields", "parts", "samples"
FEW = 4

_MEANINGS = {FIELDS: "fields of the same rows", PARTS: "parts that follow each other", SAMPLES: "one row each"}
_SMALL_BYTES = 1 << 20  # for a part; a sample is usually smaller
_LEAST_IMAGE_SIDE = 28
_YEAR_OR_LAYER = re.compile(r"\D+(19|20)[0-9]{2}|(layer|level)_?[0-9]{1,2}", re.IGNORECASE)
_CHANNELS = (1, 3, 4)


def likeliest_reading(series: Series) -> str:
    """Return `FIELDS`, `PARTS` or `SAMPLES`."""
    if is_named_as_parts(series):
        return PARTS
    if _look_like_fields(series):
        return FIELDS
    if series.unit == "group" or _look_like_samples(series):
        return SAMPLES
    if series.has_groups:
        return PARTS
    if not series.is_numbered:
        return SAMPLES
    # np.savez numbers its unnamed arguments, which may be anything.
    return FIELDS if set(series.shared_names.values()) == {"arr"} and series.unit == "array" else PARTS


def is_named_as_parts(series: Series) -> bool:
    """Return whether the names leave no doubt that the members are parts, as shard_0 and shard_1 do."""
    return all(names.names_parts(pattern) for pattern in series.shared_names) or all(
        names.has_shard_count(member.name) or any(map(names.names_parts, member.above)) for member in series.data
    )


def reading_note(unit: str, origins: list[str], reading: str, alternatives: Collection[str] | None = None) -> str:
    """Return the note that says how some files, groups or arrays were read, and how to have them read otherwise."""
    others = ", or ".join(f"--arrays {one} for {_MEANINGS[one]}" for one in alternatives or _MEANINGS if one != reading)
    return f"took the {unit}s {short_list(origins)} as {_MEANINGS[reading]}; if they are not, use {others}"


def _look_like_fields(series: Series) -> bool:
    """Return whether the members are like x1 and x2, or like the layers of a model: named, and of one length."""
    if series.count > MANY or not series.is_numbered or not all(series.shared_names.values()):
        return False
    lengths = {(member.entry.run, member.above, member.entry.array.shape[:1]) for member in series.data}
    if len(lengths) > len({length[:2] for length in lengths}) or not all(length for _, _, length in lengths):
        return False
    if any(map(names.names_a_sample, series.shared_names)) and (series.count > FEW or series.has_groups):
        return False
    by_folder = defaultdict(set)
    for member in series.data:
        by_folder[member.above].add(member.name)
    if series.class_depths and len(set(map(frozenset, by_folder.values()))) > 1:
        return False
    beside = {
        (entry.run, entry.array.shape[:1])
        for entry in series.rest
        if entry.array.has_rows and not names.names_side_value(entry.name)
    }
    if any((run, length) in beside for run, _, length in lengths):
        return True
    if series.count <= FEW and all(names.has_attached_number(member.name) for member in series.data):
        return True
    if series.has_groups or series.class_depths:
        return False
    if all(_YEAR_OR_LAYER.fullmatch(member.name) for member in series.data):
        return True
    has_short_numbers = not any(re.search("[0-9]{3}", member.name) for member in series.data)
    return has_short_numbers if _has_varying_rows(series) else series.unit == "array"


def _has_varying_rows(series: Series) -> bool:
    """Return whether like-named arrays differ in the shape of their rows."""
    shapes = {(member.above, member.pattern, member.entry.array.shape[1:]) for member in series.data}
    return len(shapes) > len({shape[:2] for shape in shapes})


def _look_like_samples(series: Series) -> bool:
    if _hold_images(series):
        return True
    is_named_as_samples = series.count > FEW and all(map(names.names_a_sample, series.shared_names))
    if series.has_groups:
        return _groups_look_like_samples(series, is_named_as_samples)
    arrays = [member.entry.array for member in series.data]
    if series.class_depths or is_named_as_samples or not all(array.shape for array in arrays):
        return True
    lengths = Counter(array.shape[0] for array in arrays)
    if len(lengths) == 1 and _has_varying_rows(series):  # as spectrograms have
        return True
    has_short_last = len(lengths) == 2 and lengths[min(lengths)] <= len(series.shared_names)  # as batches have
    limit = _SMALL_BYTES * (16 if len(lengths) > 2 * FEW else 1)
    return series.count > MANY and not has_short_last and sum(one.nbytes for one in arrays) < limit * len(arrays)


def _hold_images(series: Series) -> bool:
    """Return whether the largest member is shaped like an image, and none has a number for each of its rows."""
    largest = max(series.data, key=lambda member: member.entry.array.nbytes)
    shape = largest.entry.array.shape
    if not _is_image(shape) or names.names_vectors(largest.entry.name):
        return False
    return all(member.entry.array.shape not in (shape[:1], (shape[0], 1)) for member in series.data)


def _groups_look_like_samples(series: Series, is_named_as_samples: bool) -> bool:
    """Return whether files or folders of several arrays are samples, judging by the first."""
    origin = series.data[0].origin
    first = [member for member in series.data if member.origin == origin]
    lengths = [member.entry.array.shape[0] for member in first if member.entry.array.shape]
    if not lengths or any(names.names_labels(one.entry.names[-1]) and not one.entry.array.shape for one in first):
        return True
    could_be_table = len(set(lengths)) < len(lengths)
    return not could_be_table and (is_named_as_samples or (series.is_numbered and bool(series.class_depths)))


def _is_image(shape: tuple[int, ...]) -> bool:
    """Return whether a shape is much likelier that of one image or volume than that of many rows."""
    if len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS):
        height, width = shape[:2] if shape[2] in _CHANNELS else shape[1:]
        return min(height, width) >= _LEAST_IMAGE_SIDE and max(height, width) <= 3 * min(height, width)
    return len(shape) in (2, 3) and shape[0] == shape[1] >= _LEAST_IMAGE_SIDE
