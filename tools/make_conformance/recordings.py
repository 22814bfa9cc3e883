"""Valid cases for the types `audio` and `video`. Their files hold raw samples, so no encoder's version matters."""

import struct
from pathlib import Path
from typing import Any

from spec.reader import Shard

from . import valid_edits, written
from .assembled import write_lone
from .build import fields, header, plain, record, shard
from .chunked import chunked_bytes
from .edited import SCHEMA, Folder, layout
from .written import noise


def wav(frames: int, rate: int, channels: int) -> bytes:
    """A WAV file of 16-bit noise."""
    samples = noise("wav", 2 * frames * channels)
    form = struct.pack("<IHHIIHH", 16, 1, channels, rate, 2 * rate * channels, 2 * channels, 16)
    body = b"WAVEfmt " + form + b"data" + struct.pack("<I", len(samples)) + samples
    return b"RIFF" + struct.pack("<I", len(body)) + body


def y4m(height: int, width: int, frames: int, rate: str) -> bytes:
    """A YUV4MPEG2 file of grey noise. `rate` is frames per second as a fraction, such as "25:1"."""
    start = f"YUV4MPEG2 W{width} H{height} F{rate} Ip A1:1 Cmono\n".encode()
    return start + b"".join(b"FRAME\n" + noise(frame, height * width) for frame in range(frames))


def extents_of(built: Shard, position: int) -> list[Any]:
    return [slot.extents[1:] if (slot := built.slots(row)[position]) else None for row in range(built.rows)]


def audio(folder: Path) -> None:
    extents = [[10, 8000, 1], [7, 96000, 2], None, [1, 44100, 3]]
    columns: dict[str, tuple[str, list[Any]]] = {
        "clip": ("audio?", [own and wav(*own) for own in extents]),
        "_seconds_clip": ("uint8", [0, 1, 2, 3]),
    }
    about = "Audio files, their columns in an index, and a field whose name is that of such a column."
    (built,) = written.write(folder, about, columns, index=["_seconds_clip"])
    assert extents_of(built, 0) == extents, extents_of(built, 0)


def video(folder: Path) -> None:
    films = [y4m(2, 4, 3, "25:1"), None, y4m(6, 2, 2, "30000:1001"), y4m(2, 2, 1, "1:2")]
    (built,) = written.write(folder, "Video files, and their columns in an index.", {"film": ("video?", films)})
    assert extents_of(built, 0) == [[2, 4, 3, 120_000], None, [6, 2, 2, 66_733], [2, 2, 1, 2_000_000]]


def audio_video_chunks(folder: Path) -> None:
    columns: dict[str, tuple[str, list[Any]]] = {
        "clip": ("audio", [wav(40, 8000, 1), wav(1, 8000, 1)]),
        "film": ("video", [y4m(2, 2, 1, "25:1"), y4m(4, 4, 5, "25:1")]),
    }
    about = "Both types in one schema, chunked and not."
    (built,) = written.write(folder, about, columns, lone=True, chunks={"clip": 50, "film": 64})
    assert [[slot and slot.codec for slot in built.slots(row)] for row in range(2)] == [[3, 0], [0, 3]]


def audio_video_undecodable(folder: Path) -> None:
    schema = {"clip": "audio", "film": "video"}
    values = [
        [plain(b"no sound", 0, 0, 0), plain(b"", 0, 0, 0, 0)],
        [plain(b"", *[2**32] * 3), plain(b"no picture", *[2**32] * 4)],
    ]
    records = [record(row, values=own, width=8) for row, own in enumerate(values)]
    data = shard(header(fields(schema), requires=["video", "audio"]), records)
    about = "A reader gives a file's bytes, and need not check them or the further extents."
    rows = [{"clip": b"no sound", "film": b""}, {"clip": b"", "film": b"no picture"}]
    write_lone(folder, about, schema, rows, data, may_refuse=True)


def audio_chunks_edited(path: Path) -> None:
    folder, added, clip = Folder(), {"clip": "audio?"}, wav(10, 8000, 1)
    head = header(fields(added), requires=["chunks", "audio"])
    side = shard(head, [record(0, values=[chunked_bytes(clip, 25, 10, 8000, 1)], null_bits=b"\0")])
    shards = [
        folder.shard([0], layout=0, sides=[folder.add("a.side", side, layout=1)]),
        folder.shard([1], "b.rec", first_id=1, layout=0),
    ]
    layouts, requires = [layout(SCHEMA, [0, 1]), layout(added, [2])], ["layouts", "side_files", "chunks", "audio"]
    files = folder.publish(shards, SCHEMA | added, layouts=layouts, requires=requires)
    rows = {0: (0, "row 0", clip), 1: (1, "row 1", None)}
    valid_edits.write(path, "A chunked audio field that was added to one of two shards.", files, rows, SCHEMA | added)


CASES = [audio, video, audio_video_chunks, audio_video_undecodable, audio_chunks_edited]
