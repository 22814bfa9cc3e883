"""Telling which of the images that come out of a map are still the ones that went in.

A map gets decoded pixels. Encoding those again would turn a mask's class ids into colours, cut 16-bit depth to 8, and
make a large PNG of a small JPEG. So whatever writes a view stores the original file for each image that is unchanged.
"""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from recordfmt.format.record import Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.schema.content import content_unpacker
from recordfmt.schema.numbers import as_array, is_array, is_pil_image
from recordfmt.schema.refusal import Refusal


class _Entry(NamedTuple):
    """One image that a scan has decoded."""

    file: bytes
    image: object  # what the map was given, and may have changed since
    content: tuple[object, ...]  # a copy of what it held then


class ImageLedger:
    """The images that were decoded for one row of a view, each with its stored file."""

    def __init__(self) -> None:
        self._by_field: dict[str, list[_Entry]] = {}  # in order: a list or a window has several
        self._by_address: dict[int, _Entry] = {}

    @classmethod
    def join(cls, ledgers: Iterable["ImageLedger"]) -> "ImageLedger":
        """Return one ledger with the images of several, in order."""
        joined = cls()
        for ledger in ledgers:
            joined._by_address |= ledger._by_address
            for name, entries in ledger._by_field.items():
                joined._by_field.setdefault(name, []).extend(entries)
        return joined

    def unpack(self, schema: Schema, unpack: Callable[[Record, int], Record], packed: Record, row: int) -> Record:
        """Return `unpack(packed, row)`, and note the images that it decodes."""
        fields = [field for field in schema if field.type == "image" and packed[field.name] is not None]
        stored = [packed[field.name] for field in fields]
        record = unpack(packed, row)
        for field, content in zip(fields, stored, strict=True):
            split_list, decoded = content_unpacker(field, "bytes"), record[field.name]
            for file, image in zip(split_list(content), decoded, strict=True) if split_list else [(content, decoded)]:
                if (pixels := _content_of(image)) is not None:
                    entry = self._by_address[_address(image)] = _Entry(file, image, pixels)
                    self._by_field.setdefault(field.name, []).append(entry)
        return record

    def unchanged_files(self, record: object) -> Record:
        """Return the record's fields that hold an unchanged image, with its file in its place."""
        found: Record = {}
        if not self._by_field or not isinstance(record, Mapping):
            return found
        for name, value in record.items():
            if not _may_be_several_images(value):
                if file := self._file_of(name, 0, value):
                    found[name] = file
            elif any(files := [self._file_of(name, position, item) for position, item in enumerate(value)]):
                found[name] = [file or item for file, item in zip(files, value, strict=True)]
        return found

    def _file_of(self, field: str, position: int, value: object) -> bytes | None:
        """Return the file that was decoded to exactly this value, if there is one."""
        if (content := _content_of(value)) is None:
            return None
        # Different files can decode alike, as a black photo and a blank depth map do. The surest match comes first.
        own = self._by_field.get(field, [])
        at_address = self._by_address.get(_address(value))
        for candidates in (
            [] if at_address is None else [at_address],
            own[position : position + 1],
            own,
            self._by_address.values(),
        ):
            files = {entry.file for entry in candidates if entry.content == content}
            if len(files) == 1:
                return files.pop()
        return None


class ImageLedgers:
    """The images that were decoded for one read, kept apart by stored row, as two rows' files may decode alike."""

    def __init__(self) -> None:
        self._by_row: dict[tuple[object, int], ImageLedger] = {}

    def of(self, scan: object, stored_row: int) -> ImageLedger:
        """Return the ledger in which a scan notes the images of one of its rows."""
        return self._by_row.setdefault((scan, stored_row), ImageLedger())

    def joined(self, origins: Iterable[tuple[object, Integers]]) -> ImageLedger:
        """Return the ledger of one row of a view, given its `Node.origins`."""
        ledgers = (self.of(scan, row) for scan, rows in origins for row in rows.tolist())
        return ImageLedger.join(ledgers)


def _may_be_several_images(value: Any) -> bool:
    """Return whether a value is a list or a stack whose items may be images, and not such as token ids."""
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], int | float | str | np.generic)
    return getattr(value, "ndim", None) == 4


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


def _address(image: object) -> int:
    """Return where an image lies in memory, which is the same for a tensor that shares an array's."""
    return id(image) if is_pil_image(image) else int(as_array(image).ctypes.data)
