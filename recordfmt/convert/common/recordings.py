"""What the sources of audio and video files share."""

import dataclasses
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from recordfmt.convert.source import BadValue
from recordfmt.recordings.source import Source
from recordfmt.recordings.wav import open_wav
from recordfmt.schema import Field

_LARGE_FILE_BYTES = 4 << 20


def file_value(file: Path, field: Field, chunked: Collection[str]) -> bytes | Path:
    """Return a file's bytes, or the path of a large one that the writer can stream, given the `chunked` fields."""
    may_stream = field.is_recording or (field.name in chunked and field.type == "bytes" and field.shape is None)
    return file if may_stream and file.stat().st_size > _LARGE_FILE_BYTES else file.read_bytes()


def refuse_text(field: Field, value: object) -> None:
    """Refuse a table's text as audio or video. A writer would take it for a path, and store any file that it names."""
    if field.is_recording and isinstance(value, str):
        raise BadValue(field.name, f"field {field.name!r}: expected a file of {field.type}, got the text {value!r:.80}")


def is_empty_recording(field: Field, value: object) -> bool:
    """Return whether a value is audio with no samples. Only a plain WAV file can be stored with none."""
    plain = open_wav(Source(value)) if field.type == "audio" and isinstance(value, bytes) else None
    return plain is not None and not plain.frames()


def recording_advice(
    schema: Mapping[str, str], media: Mapping[str, str | None], required: Mapping[str, str]
) -> list[str]:
    """Return a note on the fields of bytes that could have the type `audio` or `video`, if there are any.

    Release 1 converted such fields as bytes, with no decoder installed and whatever they held, so that is the default.

    Args:
        schema: The source's schema.
        media: For some of its fields, the medium that their files are said to have.
        required: The types that the user or the dataset has settled.
    """
    better = [
        dataclasses.replace(field, type=medium)
        for name, medium in media.items()
        if medium in ("audio", "video") and name in schema and name not in required
        if (field := Field.parse(name, schema[name])).type == "bytes" and field.shape is None
    ]
    types = shlex.quote(",".join(f"{field.name}={field}" for field in better))
    return (
        [f"sounds and videos are kept as bytes; with --schema {types} they can be decoded and queried"]
        if better
        else []
    )
