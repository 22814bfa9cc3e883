"""Telling which of the images that come out of a map are still the ones that went in.

A map gets decoded pixels. Encoding those again would turn a mask's class ids into colours, cut 16-bit depth to 8, and
make a large PNG of a small JPEG. So whatever writes a view stores the original file for each image that is unchanged.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from recordfmt.format.record import Record
from recordfmt.schema import Schema
from recordfmt.schema.content import content_unpacker
from recordfmt.schema.numbers import as_array, is_array, is_pil_image
from recordfmt.schema.refusal import Refusal


class _Entry(NamedTuple):
    """One image that a scan has decoded."""

    field: str
    position: int  # among the field's images in the ledger: a list or a window has several
    file: bytes
    image: object  # what the map was given, and may have changed since
    content: tuple[object, ...]  # a copy of what it held then


class ImageLedger:
    """The images that were decoded for one row of a view, each with its stored file."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def unpack(self, schema: Schema, unpack: Callable[[Record, int], Record], packed: Record, row: int) -> Record:
        """Return `unpack(packed, row)`, and note the images that it decodes."""
        fields = [field for field in schema if field.type == "image" and packed[field.name] is not None]
        stored = [packed[field.name] for field in fields]
        record = unpack(packed, row)
        for field, content in zip(fields, stored, strict=True):
            split_list = content_unpacker(field, "bytes")
            files, images = (
                (split_list(content), record[field.name]) if split_list else ([content], [record[field.name]])
            )
            before = sum(entry.field == field.name for entry in self._entries)
            for position, (file, image) in enumerate(zip(files, images, strict=True), before):
                if (pixels := _content_of(image)) is not None:
                    self._entries.append(_Entry(field.name, position, file, image, pixels))
        return record

    def unchanged_files(self, record: object) -> Record:
        """Return the record's fields that hold an unchanged image, with its file in its place."""
        found: Record = {}
        if not self._entries or not isinstance(record, Mapping):
            return found
        for name, value in record.items():
            if isinstance(value, list | tuple) or getattr(value, "ndim", None) == 4:  # a list, or a stack, of images
                files = [self._file_of(name, position, item) for position, item in enumerate(value)]
                if any(files):
                    found[name] = [file or item for file, item in zip(files, value, strict=True)]
            elif file := self._file_of(name, 0, value):
                found[name] = file
        return found

    def _file_of(self, field: str, position: int, value: object) -> bytes | None:
        """Return the file that was decoded to exactly this value, if there is one."""
        content = _content_of(value)
        equal = [entry for entry in self._entries if entry.content == content]
        # Different files can decode alike, as a black photo and a blank depth map do. The surest match comes first.
        for candidates in (
            [entry for entry in equal if _is_same_memory(entry.image, value)],
            [entry for entry in equal if (entry.field, entry.position) == (field, position)],
            [entry for entry in equal if entry.field == field],
            equal,
        ):
            if len({entry.file for entry in candidates}) == 1:
                return candidates[0].file
        return None


def _content_of(value: Any) -> tuple[object, ...] | None:
    """Return a copy of all that an encoder would store of a decoded image, or None if the value cannot be one."""
    if is_pil_image(value):
        try:
            return value.mode, value.size, value.getpalette(None), copy.copy(value.info), value.tobytes()
        except (OSError, ValueError):  # the writer will say what is wrong with it
            return None
    if not is_array(value) or getattr(value, "ndim", None) not in (2, 3):
        return None
    try:
        array = as_array(value)
    except Refusal:
        return None
    return array.dtype, array.shape, array.tobytes()


def _is_same_memory(image: Any, value: Any) -> bool:
    if is_pil_image(image):
        return image is value
    return bool(as_array(value).ctypes.data == image.ctypes.data)
