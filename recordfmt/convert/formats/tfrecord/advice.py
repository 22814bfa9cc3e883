"""Suggest better types than the three that TFRecord has, for the user to give in `--schema`."""

import contextlib
import itertools
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace

from recordfmt.convert.formats.tfrecord.blocks import Block
from recordfmt.kernel.twin.examples import BadExample, parse_record
from recordfmt.schema import Field

_RECORDS_TO_SAMPLE = 32
# The first bytes of JPEG, PNG, GIF, WebP and TIFF files.
_PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n\x1a\n|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)
_CONTROL_CHARACTER = re.compile(rb"[\0-\x08\x0e-\x1f]")


def type_advice(fields: Iterable[Field], blocks: Iterable[Block], declared: Mapping[str, Field]) -> list[str]:
    """Return a note with the `--schema` that suits some fields better, if there is one.

    Args:
        fields: The fields whose types the user has left open.
        blocks: The records, of which the first few are looked at.
        declared: The types that TFDS declares for features of numbers.
    """
    contents = _content_types(blocks)
    best = {field: _best_type(field, contents.get(field.name, set()), declared.get(field.name)) for field in fields}
    better = [suggested for field, suggested in best.items() if suggested != field]
    if not better:
        return []
    types = shlex.quote(",".join(f"{field.name}={field}" for field in better))
    grounds = "the first records and features.json" if declared else "the first records"
    return [f"TFRecord knows only bytes, float32 and int64; going by {grounds}, you may want --schema {types}"]


def _content_types(blocks: Iterable[Block]) -> dict[str, set[str]]:
    """Return the types that suit the bytes in the first records, by feature."""
    contents: dict[str, set[str]] = {}
    records = (block.record(row) for block in blocks for row in range(block.rows))
    for record in itertools.islice(records, _RECORDS_TO_SAMPLE):
        with contextlib.suppress(BadExample):
            for name, feature in parse_record(record).items():
                if feature is not None and feature.type == "bytes":
                    contents.setdefault(name, set()).update(_content_type(value) for value in feature.pieces if value)
    return contents


def _best_type(field: Field, content_types: set[str], declared: Field | None) -> Field:
    if field.type == "bytes" and len(content_types) == 1:
        return replace(field, type=min(content_types))
    # A flat list tells the size of only one axis.
    if field.is_numeric and declared is not None and (declared.shape or ()).count(-1) <= 1:
        return replace(declared, nullable=field.nullable)
    return field


def _content_type(value: bytes) -> str:
    if _PICTURE.match(value):
        return "image"
    try:
        value.decode()
    except UnicodeDecodeError:
        return "bytes"
    return "bytes" if _CONTROL_CHARACTER.search(value) else "string"
