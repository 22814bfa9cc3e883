"""Feeds the compiled decoders mutated records whose checksums have been made valid, and compares them with the twin.

An input is a byte of choices, a byte for the schema, and records. Run it with tools/fuzz.
"""

import os
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

import atheris
import numpy as np

from recordfmt.format.record import Decompressor, layout_of, slots_of
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel import native, twin
from recordfmt.kernel.contract import SYNC, Damage
from recordfmt.schema import Schema
from recordfmt.storage import InputFile
from recordfmt.writer.compression import Compressor, ZstdSettings

EXAMPLES: list[dict[str, tuple[str, Any]]] = [
    {"a": ("uint8[4,4]", np.ones((4, 4))), "n": ("int64", 7)},
    {"a": ("int32[-1]", range(90)), "s": ("string?", "é" * 40), "b": ("bool?", True)},
    {"a": ("complex128[-1,2,-1]?", np.ones((3, 2, 2))), "z": ("int16[0,-1]", np.ones((0, 3))), "c": ("complex64", 1j)},
    {"m": ("bool[-1]", [True] * 70), "d": ("float64[]?", 1.0), "h": ("bfloat16", 1), "x": ("bytes?", None)},
    {"l": ("string[-1]", ["ab"] * 30), "x": ("bytes", bytes(200)), "p": ("uint16[-1,-1,-1,-1]", np.ones((2, 2, 3, 4)))},
    {f"f{number}": ("float16[-1]?" if number % 2 else "int8?", None) for number in range(40)},
]
SCHEMAS = [Schema.parse({name: kind for name, (kind, _) in example.items()}) for example in EXAMPLES]
LAYOUTS = list(map(layout_of, SCHEMAS))
EXPAND = Decompressor(lambda shard, position: None)
SCRATCH = tempfile.NamedTemporaryFile()  # noqa: SIM115 - lasts as long as the process
DECODERS = {
    (module, number, some): module.Decoder(slots_of(schema), range(len(schema))[:: -2 if some else 1], EXPAND)
    for module in (native, twin)
    for number, schema in enumerate(SCHEMAS)
    for some in (False, True)
}


def legitimise(data: bytearray, number: int, mend_length: bool) -> list[int]:
    """Give each record its sync word, row and checksums, and return where they start."""
    layout, slots = LAYOUTS[number], [field for field in enumerate(SCHEMAS[number]) if not field[1].is_scalar]
    extents = [slot.extents for slot in slots_of(SCHEMAS[number])]
    starts, start = [], 0
    while start < len(data) and len(starts) < 6:
        starts.append(start)
        width = data[start + 3] if start + 4 <= len(data) else 0
        end = head_end = start + layout.head_size(width)
        if width not in (2, 4, 8) or head_end > len(data):
            break
        struct.pack_into("<3sBI", data, start, SYNC, width, len(starts) - 1)
        for position, _ in slots:
            at = start + layout.place(position, width) + 1
            stored = int.from_bytes(data[at : at + width], "little")
            struct.pack_into("<I", data, at + (1 + extents[position]) * width, twin.crc32c(data[end : end + stored]))
            end += stored
        if mend_length:
            data[start + 8 : start + 8 + width] = ((end - start) % 256**width).to_bytes(width, "little")
        struct.pack_into("<I", data, head_end - 4, twin.crc32c(data[start : head_end - 4]))
        start = end
    return starts


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict | list | tuple):
        return list(map(plain, value.values() if isinstance(value, dict) else value))
    return repr(value)


def outcomes(module: Any, number: int, some: bool, data: bytearray, starts: list[int]) -> list[Any]:
    decoder, rows, offsets = DECODERS[module, number, some], np.arange(len(starts)), np.array(starts, np.int64)
    # Copies of the exact size, so that the sanitizer guards the byte after each.
    spans = module.Spans(np.array(data, np.uint8), offsets, np.full(len(starts), len(data)), rows, rows)
    shards, plainly = (module.Shards(np.array([0, len(starts) + 1])) for _ in range(2))
    shard = data + offsets.tobytes() + data[-8:].ljust(8)  # the last row's offset is arbitrary
    shards.attach(0, np.array(shard, np.uint8), len(data))
    os.pwrite(SCRATCH.fileno(), shard + data[:8].ljust(8), 0)
    with InputFile(Path(SCRATCH.name)) as file:
        plainly.attach_file(0, file, len(data), b"")
        read = [plainly.locate(rows[::-1].copy()), plainly.locate(np.arange(len(starts) + 1))]
    calls = [(decoder.batch, spans), (decoder.describe, spans), (decoder.batch, shards.locate(rows[::-1].copy()))]
    calls += [(decoder.records, spans), (decoder.batch, read[0]), (decoder.records, read[1])]
    results = []
    for call, *arguments in calls + [(decoder.get, shards, row) for row in range(len(starts) + 1)]:
        try:
            results.append(plain(call(*arguments)))
        except Damage:
            results.append("refused")  # of two faults in a call, each kernel may name another
    return results


def check(given: bytes) -> None:
    if len(given) > 2:
        choices, number, data = given[0], given[1] % len(SCHEMAS), bytearray(given[2:])
        starts = legitimise(data, number, bool(choices & 6))
        found = outcomes(native, number, bool(choices & 1), data, starts)
        if sum(given) % 4 == 0:  # the twin is slow
            assert found == outcomes(twin, number, bool(choices & 1), data, starts)


def seed(corpus: Path) -> None:
    for number, (schema, example) in enumerate(zip(SCHEMAS, EXAMPLES, strict=True)):
        for compress in (False, True):
            settings = {
                field.name: ZstdSettings(field.dtype.itemsize) for field in schema if compress and not field.is_scalar
            }
            encoder = make_encoder(schema)
            for _ in range(3):
                encoder.add(tuple(value for _, value in example.values()))
            records, _ = Compressor(schema, settings)(*encoder.drain())
            (corpus / f"seed-{number}-{compress}").write_bytes(bytes([2, number]) + records.tobytes())


if __name__ == "__main__":
    assert b"__asan_report" in Path(native.__file__).read_bytes(), "the kernel was built without the sanitizer"
    seed(Path(sys.argv[1]))
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
