"""The valid cases that spec/example.md shows in part. No compressor makes them, so their bytes never change."""

from pathlib import Path

import numpy as np

from .assembled import planes, write_lone
from .build import Value, fields, header, record, shard, uint
from .edited import Folder, layout, stamp
from .valid_edits import write

# As Zstandard's trainer made them. The example's frame uses none, but a dictionary must have them.
ENTROPY_TABLES = bytes.fromhex(
    "1710103d75000000000000f8ffffff6bdd7b6f29a5cc9fd433303030180cd2676666b66d4480000102020202020202020202"
    "020202020202c11c83200882200882200882104208218410424444e401849920088220088220088220088210420821841042"
    "4444e401"
)
REPEAT_OFFSETS = uint(1, 4) + uint(4, 4) + uint(8, 4)
DICTIONARY = b"\x37\xa4\x30\xec" + uint(32768, 4) + ENTROPY_TABLES + REPEAT_OFFSETS + b"a photograph of a "


def example_compressed(path: Path) -> None:
    schema, counts = {"line": "string", "counts": "uint16[-1]"}, np.arange(1, 13, dtype="<u2")
    line = Value(bytes.fromhex("2015 550000 18 636174 01 54 00 04 0f 15"), [21, 21], codec=1)
    frame = bytes.fromhex("2018 600000") + planes(counts)[:12] + bytes.fromhex("630000 00")
    head = header(fields(schema), dictionaries={"line": DICTIONARY})
    data = shard(head, [record(0, values=[line, Value(frame, [12], codec=2)])])
    records = [{"line": "a photograph of a cat", "counts": counts}]
    write_lone(path, "The example of a dictionary and of byte planes.", schema, records, data)


def example_edited(path: Path) -> None:
    folder, first, score, label = Folder(), {"class": "uint8"}, {"score": "uint8"}, {"label": "uint8"}
    side = folder.records("v3.side", score, [(70,), (0,), (90,)], layout=1)
    deleted = folder.numbers(1, name="v2.rows")
    entry = folder.records("00000.rec", first, [(5,), (6,), (7,)], layout=0, first_id=0, deleted=deleted, sides=[side])
    files = folder.publish(
        [entry],
        label | score,
        generation=5,
        history=stamp(operation="update", next_row_id=3, next_field_id=2, last_removal=5),
        layouts=[layout(first, [0]), layout(score, [1]), layout(label, [0])],
        patches=[folder.records("v5.patch", label, [(9,)], layout=2, first_id=2)],
    )
    write(path, "The example of an edited dataset.", files, {0: (5, 70), 2: (9, 90)}, label | score)


CASES = [example_compressed, example_edited]
