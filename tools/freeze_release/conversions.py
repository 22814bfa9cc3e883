"""Conversions that one release breaks off and another resumes.

They cannot be frozen as files: an unfinished conversion remembers its sources' absolute paths and times.
"""

import contextlib
import io
import json
import struct
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from PIL import Image

from recordfmt.convert import convert

ROWS = 100
LABELS = [n // 10 for n in range(ROWS)]


def _csv(folder: Path) -> None:
    lines = [f"{label};{n},5;{'-' if n % 7 else 'é'}" for n, label in enumerate(LABELS)]
    lines.insert(3, "a;bad;row;with;more;cells")
    (folder / "a.csv").write_text("\n".join(["label;x;note", *lines]), "latin-1")


def _json_lines(folder: Path) -> None:
    records = [{"label": label, "tokens": [n] * (n % 3), "more": {"n": n}} for n, label in enumerate(LABELS)]
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, records)))


def _parquet(folder: Path) -> None:
    import pyarrow.parquet

    table = pyarrow.table({"label": LABELS, "text": [f"row {n}" for n in range(ROWS)]})
    pyarrow.parquet.write_table(table, folder / "a.parquet", row_group_size=30)


def _arrays(folder: Path) -> None:
    np.savez(folder / "a.npz", label=LABELS, x=np.arange(ROWS * 3, dtype=np.float32).reshape(ROWS, 3))


def _webdataset(folder: Path) -> None:
    with tarfile.open(folder / "a.tar", "w") as archive:
        for n, label in enumerate(LABELS):
            for extension, data in (("cls", b"%d" % label), ("txt", b"row %d" % n)):
                member = tarfile.TarInfo(f"{n:03}.{extension}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def _idx(folder: Path) -> None:
    (folder / "train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, ROWS, 2, 1) + bytes(range(2 * ROWS)))
    (folder / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, ROWS) + bytes(LABELS))


def _cifar(folder: Path) -> None:
    (folder / "data_batch_1.bin").write_bytes(b"".join(bytes([label] + [n] * 3072) for n, label in enumerate(LABELS)))


def _tfrecord(folder: Path) -> None:
    def nested(number: int, data: bytes) -> bytes:
        return bytes([number << 3 | 2, len(data)]) + data

    def with_checksum(data: bytes) -> bytes:
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    with (folder / "a.tfrecord").open("wb") as file:
        for label in LABELS:
            feature = nested(3, nested(1, bytes([label])))
            example = nested(1, nested(1, nested(1, b"label") + nested(2, feature)))
            file.write(with_checksum(struct.pack("<Q", len(example))) + with_checksum(example))


def _image_folder(folder: Path) -> None:
    for n, label in enumerate(LABELS):
        (folder / f"class{label}").mkdir(exist_ok=True)
        Image.new("L", (2, 2), n).save(folder / f"class{label}" / f"{n:03}.png")


def _listed_folder(folder: Path) -> None:
    for n in range(ROWS):
        Image.new("L", (2, 2), n).save(folder / f"{n:03}.png")
    lines = [f"{n:03}.png,{label}" for n, label in enumerate(LABELS)]
    (folder / "metadata.csv").write_text("\n".join(["file_name,label", *lines]))


# For each kind of source, what saves its files into a folder, and the options of its conversion.
SOURCES: dict[str, tuple[Callable[[Path], None], dict[str, Any]]] = {
    "csv": (_csv, {"delimiter": ";", "decimal": ",", "null": "-", "encoding": "latin-1", "skip_bad": True}),
    "jsonl": (_json_lines, {"schema": {"label": "uint8"}}),
    "parquet": (_parquet, {}),
    "npy": (_arrays, {}),
    "webdataset": (_webdataset, {}),
    "idx": (_idx, {"shard_size": "1kB"}),
    "cifar": (_cifar, {"shard_size": "150kB"}),
    "tfrecord": (_tfrecord, {"shard_size": "1kB"}),
    "images": (_image_folder, {"shard_size": "6kB"}),
    "folder": (_listed_folder, {"shard_size": "6kB"}),
}


class _BrokenOff(Exception):
    pass


def _break_off(done: int, total: int | None) -> None:
    if done > ROWS // 2:
        raise _BrokenOff


def _convert(kind: str, sources: str | Path, results: str | Path, **more: Any) -> Any:
    options = {"kind": kind, "shard_size": "2kB"} | SOURCES[kind][1] | more
    return convert(Path(sources, kind), Path(results, kind), **options)


def save_sources(sources: Path) -> None:
    for kind, (save, _) in SOURCES.items():
        (sources / kind).mkdir(parents=True)
        save(sources / kind)


def run_all(sources: str | Path, results: str | Path) -> None:
    for kind in SOURCES:
        _convert(kind, sources, results)


def break_off(kind: str, sources: str | Path, results: str | Path) -> None:
    with contextlib.suppress(_BrokenOff):
        _convert(kind, sources, results, progress=_break_off)


def break_off_all(sources: str | Path, results: str | Path) -> None:
    for kind in SOURCES:
        break_off(kind, sources, results)


def resume(kind: str, sources: str | Path, results: str | Path) -> int:
    """Finish a conversion, and return the number of rows that had survived."""
    return _convert(kind, sources, results, resume=True).resumed_rows


def resume_all(sources: str | Path, results: str | Path) -> dict[str, int]:
    return {kind: resume(kind, sources, results) for kind in SOURCES}
