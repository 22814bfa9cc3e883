"""Feeds the compiled decoders mutated records whose checksums have been made valid, and compares them with the twin.

An input is a byte of choices, a byte for the schema, and records. With the choice `JOINED`, rows are joined as in an
edited dataset: four bytes say how, and then come the records of three files, with `NEXT_FILE` between them.
"""

import os
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recordfmt.format.record import Decompressor, layout_of, slots_of
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel import native, twin
from recordfmt.kernel.contract import SYNC, Damage, Sources
from recordfmt.kernel.row_map import RowMap
from recordfmt.schema import Schema
from recordfmt.storage import InputFile
from recordfmt.writer.compression import Compressor, ZstdSettings

from .comparing import kernels_for, plain

Example = dict[str, tuple[str, Any]]  # each field's type and value

SOME_FIELDS, MEND_LENGTHS, JOINED = 1, 6, 8  # the bits of the byte of choices
NEXT_FILE = b"<next>"
EXAMPLES: list[Example] = [
    {"a": ("uint8[4,4]", np.ones((4, 4))), "n": ("int64", 7)},
    {"a": ("int32[-1]", range(90)), "s": ("string?", "é" * 40), "b": ("bool?", True)},
    {"a": ("complex128[-1,2,-1]?", np.ones((3, 2, 2))), "z": ("int16[0,-1]", np.ones((0, 3))), "c": ("complex64", 1j)},
    {"m": ("bool[-1]", [True] * 70), "d": ("float64[]?", 1.0), "h": ("bfloat16", 1), "x": ("bytes?", None)},
    {"l": ("string[-1]", ["ab"] * 30), "x": ("bytes", bytes(200)), "p": ("uint16[-1,-1,-1,-1]", np.ones((2, 2, 3, 4)))},
    {f"f{number}": ("float16[-1]?" if number % 2 else "int8?", None) for number in range(40)},
]


def schema_of(example: Example) -> Schema:
    return Schema.parse({name: kind for name, (kind, _) in example.items()})


def files_of(example: Example) -> list[Example]:
    """Return a shard with a dropped field, a side file with half of the fields in another order, and a patch."""
    fields = list(example.items())
    return [{"dropped": ("bytes?", b"gone"), **example}, dict(fields[::-2]), dict(fields[:1])]


def sources_of(number: int) -> Sources:
    positions = SCHEMAS[number].positions
    layouts = [(slots_of(own), [positions.get(field.name, -1) for field in own]) for own in FILE_SCHEMAS[number]]
    return Sources(layouts, range(len(layouts)))


SCHEMAS = list(map(schema_of, EXAMPLES))
FILE_SCHEMAS = [list(map(schema_of, files_of(example))) for example in EXAMPLES]
EXPAND = Decompressor(lambda shard, position: None)
SCRATCH = tempfile.NamedTemporaryFile()  # noqa: SIM115 - lasts as long as the process
DECODERS = {
    (module, number, some, joined): module.Decoder(
        slots_of(schema), range(len(schema))[:: -2 if some else 1], EXPAND, sources_of(number) if joined else None
    )
    for module in (native, twin)
    for number, schema in enumerate(SCHEMAS)
    for some in (False, True)
    for joined in (False, True)
}


def legitimise(data: bytearray, schema: Schema, mend_length: bool) -> list[int]:
    """Give each record its sync word, row and checksums, and return where they start."""
    layout, slots = layout_of(schema), [field for field in enumerate(schema) if not field[1].is_scalar]
    extents = [slot.extents for slot in slots_of(schema)]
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


def attempt(call: Any, *arguments: Any) -> Any:
    try:
        return plain(call(*arguments))
    except Damage:
        return "refused"  # of two faults in a call, each kernel may name another


def outcomes(module: Any, number: int, some: bool, data: bytearray, starts: list[int]) -> list[Any]:
    decoder, rows, offsets = DECODERS[module, number, some, False], np.arange(len(starts)), np.array(starts, np.int64)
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
    return [attempt(*call) for call in calls + [(decoder.get, shards, row) for row in range(len(starts) + 1)]]


def set_bits(mask: int, count: int) -> Any:
    return np.array([bit for bit in range(count) if mask >> bit & 1], np.int64)


def joined_outcomes(
    module: Any, number: int, some: bool, masks: bytes, files: list[tuple[bytearray, list[int]]]
) -> list[Any]:
    """Route rows to the records of files, each given with their starts, and decode them.

    The first of `masks` says which rows are deleted, and each other which rows have a record in one file.
    """
    decoder, count = DECODERS[module, number, some, True], len(files[0][1])
    firsts = np.cumsum([0, *(len(starts) for _, starts in files)])
    shards, layers = module.Shards(firsts), []
    for file, (data, starts) in enumerate(files):
        if starts:
            shards.attach(file, np.array(data + np.array(starts, np.int64).tobytes(), np.uint8), len(data))
        held = set_bits(masks[1 + file], count)[: len(starts)]
        layers.append(RowMap.sparse(held, firsts[file] + np.arange(len(held)), count))
    deleted = set_bits(masks[0], count)
    router = module.Router(RowMap.skipping(deleted, count), layers)
    records, bounds = router.route(np.arange(count - len(deleted))[::-1].copy())
    # No router gives these: rows with several records of one file, or with the shard's after the patch's.
    cuts = np.concatenate([[0], set_bits(int.from_bytes(masks, "little"), firsts[-1]), firsts[-1:]])
    groupings = [(records, bounds), (np.arange(firsts[-1])[::-1].copy(), cuts)]
    return [
        attempt(call, shards.locate(records).grouped(bounds))
        for records, bounds in groupings
        for call in (decoder.batch, decoder.records, decoder.describe)
    ]


def routes(module: Any, given: bytes) -> Any:
    """Route rows through maps with many runs, which come from any bytes, to exercise the router's directories."""
    numbers = np.frombuffer(given, "<u2", len(given) // 2).astype(np.int64)
    count = int(numbers[-1]) + 1
    deleted, *patched = (np.unique(numbers[first::3] % count) for first in range(3))
    layers = [RowMap.sparse(held, np.arange(len(held)), count) for held in patched]
    router, live = module.Router(RowMap.skipping(deleted, count), layers), count - len(deleted)
    rows = np.concatenate([numbers, numbers - 1, [0, live - 1]])
    return plain(router.route(rows[(rows >= 0) & (rows < live)]))


def check(given: bytes) -> None:
    if len(given) <= 2:
        return
    choices, number = given[0], given[1] % len(SCHEMAS)
    some, mend_lengths = bool(choices & SOME_FIELDS), bool(choices & MEND_LENGTHS)
    modules = kernels_for(given)
    if choices & JOINED:
        masks, parts = given[2:6].ljust(4), [*given[6:].split(NEXT_FILE, 2), b"", b""]
        files = [
            (data, legitimise(data, schema, mend_lengths))
            for data, schema in zip(map(bytearray, parts), FILE_SCHEMAS[number], strict=False)
        ]
        found = [(joined_outcomes(module, number, some, masks, files), routes(module, given)) for module in modules]
        assert found[0] == found[-1]
    else:
        data = bytearray(given[2:])
        starts = legitimise(data, SCHEMAS[number], mend_lengths)
        results = [outcomes(module, number, some, data, starts) for module in modules]
        assert results[0] == results[-1]


def three_records(example: Example, compress: bool) -> bytes:
    schema = schema_of(example)
    settings = {field.name: ZstdSettings(field.dtype.itemsize) for field in schema if compress and not field.is_scalar}
    encoder = make_encoder(schema)
    for _ in range(3):
        encoder.add(tuple(value for _, value in example.values()))
    records, _ = Compressor(schema, settings)(*encoder.drain())
    return records.tobytes()


def seeds() -> Iterator[bytes]:
    for number, example in enumerate(EXAMPLES):
        for compress in (False, True):
            yield bytes([MEND_LENGTHS, number]) + three_records(example, compress)
            start = bytes([MEND_LENGTHS | JOINED, number, 0b010, 0b111, 0b111, 0b100])
            yield start + NEXT_FILE.join(three_records(own, compress) for own in files_of(example))
