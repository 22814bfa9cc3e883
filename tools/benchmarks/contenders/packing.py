"""Records as plain bytes, for stores that know no fields. Each layout is written for its workload alone, for speed."""

import struct
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from benchmarks.workloads import Field, Record, Workload

_LABEL = struct.Struct("<q")


class Packing(ABC):
    @abstractmethod
    def pack(self, record: Record) -> bytes: ...

    @abstractmethod
    def unpack(self, data: Any) -> Record: ...

    @abstractmethod
    def collate(self, packed: list[Any]) -> dict[str, Any]: ...


def packing(workload: Workload, borrowed: bool) -> Packing:
    """`borrowed` is for a store that gives views of its file, and not bytes."""
    if workload.name == "mixed":
        return _Mixed()
    field = workload.fields[0]
    if field.form in ("bytes", "image"):
        return _File(field, borrowed)
    return _Fixed(field) if field.form == "fixed" else _Ragged(field)


def _labels(packed: list[Any]) -> Any:
    return np.frombuffer(b"".join([data[:8] for data in packed]), "<i8")


class _Array(Packing):
    def __init__(self, field: Field) -> None:
        self.name, self.dtype, self.shape = field.name, np.dtype(field.dtype), field.shape
        self.whole = np.dtype([("label", "<i8"), ("value", field.dtype, field.shape)])

    def pack(self, record: Record) -> bytes:
        return _LABEL.pack(record["label"]) + record[self.name].tobytes()


class _Fixed(_Array):
    def unpack(self, data: Any) -> Record:
        return {self.name: np.ndarray(self.shape, self.dtype, data, 8), "label": _LABEL.unpack_from(data)[0]}

    def collate(self, packed: list[Any]) -> dict[str, Any]:
        joined = np.frombuffer(b"".join(packed), self.whole)
        return {self.name: np.ascontiguousarray(joined["value"]), "label": joined["label"].copy()}


class _Ragged(_Array):
    def unpack(self, data: Any) -> Record:
        return {self.name: np.frombuffer(data, self.dtype, -1, 8), "label": _LABEL.unpack_from(data)[0]}

    def collate(self, packed: list[Any]) -> dict[str, Any]:
        values = [data[8:] for data in packed]
        offsets = np.cumsum([0, *map(len, values)]) // self.dtype.itemsize
        return {self.name: (np.frombuffer(b"".join(values), self.dtype), offsets), "label": _labels(packed)}


class _File(Packing):
    """The value is copied once: here if it was borrowed, and otherwise by the store."""

    def __init__(self, field: Field, borrowed: bool) -> None:
        self.name = field.name
        self.value = (lambda data: bytes(data[8:])) if borrowed else (lambda data: memoryview(data)[8:])

    def pack(self, record: Record) -> bytes:
        return _LABEL.pack(record["label"]) + record[self.name]

    def unpack(self, data: Any) -> Record:
        return {self.name: self.value(data), "label": _LABEL.unpack_from(data)[0]}

    def collate(self, packed: list[Any]) -> dict[str, Any]:
        return {self.name: list(map(self.value, packed)), "label": _labels(packed)}


class _Mixed(Packing):
    """Scalars, where the next three values end, the arrays of one shape, then tokens, tags, caption and thumbnail."""

    HEAD = struct.Struct("<qqifd?3xIII")
    FIXED = np.dtype(
        [
            ("id", "<i8"),
            ("label", "<i8"),
            ("source", "<i4"),
            ("score", "<f4"),
            ("time", "<f8"),
            ("safe", "?"),
            ("ends", "<u4", 3),
            ("embedding", "<f4", 64),
            ("box", "<f4", 4),
        ],
        align=True,
    )
    EMBEDDING, BOX, TOKENS = FIXED.fields["embedding"][1], FIXED.fields["box"][1], FIXED.itemsize
    FLOAT32, INT32, INT64 = np.dtype("<f4"), np.dtype("<i4"), np.dtype("<i8")

    def pack(self, record: Record) -> bytes:
        *scalars, embedding, box, tokens, tags, caption, thumbnail = record.values()
        caption = caption.encode()
        tags_at = self.TOKENS + tokens.nbytes
        caption_at = tags_at + tags.nbytes
        head = self.HEAD.pack(*scalars, tags_at, caption_at, caption_at + len(caption))
        return b"".join((head, embedding, box, tokens, tags, caption, thumbnail))

    def unpack(self, data: Any) -> Record:
        key, label, source, score, time, safe, tags_at, caption_at, thumbnail_at = self.HEAD.unpack_from(data)
        return {
            "id": key,
            "label": label,
            "source": source,
            "score": score,
            "time": time,
            "safe": safe,
            "embedding": np.frombuffer(data, self.FLOAT32, 64, self.EMBEDDING),
            "box": np.frombuffer(data, self.FLOAT32, 4, self.BOX),
            "tokens": np.frombuffer(data[self.TOKENS : tags_at], self.INT32),
            "tags": np.frombuffer(data[tags_at:caption_at], self.INT64),
            "caption": str(data[caption_at:thumbnail_at], "utf-8"),
            "thumbnail": bytes(data[thumbnail_at:]),
        }

    def collate(self, packed: list[Any]) -> dict[str, Any]:
        start = self.TOKENS
        fixed = np.frombuffer(b"".join([data[:start] for data in packed]), self.FIXED)
        batch: dict[str, Any] = {name: fixed[name].copy() for name in self.FIXED.names}
        ends = batch.pop("ends")
        rows = list(zip(packed, *ends.T.tolist(), strict=True))
        offsets = np.zeros((len(packed) + 1, 3), np.int64)
        np.cumsum(np.diff(ends, prepend=start), 0, out=offsets[1:])
        tokens = b"".join([data[start:end] for data, end, _, _ in rows])
        tags = b"".join([data[at:end] for data, at, end, _ in rows])
        return batch | {
            "tokens": (np.frombuffer(tokens, self.INT32), offsets[:, 0] // 4),
            "tags": (np.frombuffer(tags, self.INT64), offsets[:, 1] // 8),
            "caption": [str(data[at:end], "utf-8") for data, _, at, end in rows],
            "thumbnail": [bytes(data[at:]) for data, _, _, at in rows],
        }
