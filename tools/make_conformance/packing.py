"""The layouts of packed views, computed by the specification's reader and not by the library."""

import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spec.reader.packing import packed_rows

from .expected import json_lines

LENGTHS: list[list[int | None]] = [
    [],
    [0, None],
    [3, 0, 9, 2, None, 5, 1, 4],
    [8, 7, 16, 17, 15, 24, 1],  # around multiples of the row
    [5, 5, 5, 2, 2, 1, 1, 3, 6, 6, 1],  # ties between tails, and between bins
]
# Patterns that repeat over several windows: of 8,192 documents, and of four for each token of a row.
REPEATED = [([3, 0, 9, 2, None, 5, 1, 4, 19, 6, 7], 1500, 8), ([9, 0, 2, 0, 0, 0, 0, 33] * 50 + [2051], 21, 2050)]


def cases() -> Iterator[dict[str, Any]]:
    for lengths, method, separated, long in itertools.product(
        LENGTHS, ("concat", "best_fit"), (False, True), ("split", "cut")
    ):
        settings = {"length": 8, "method": method, "separated": separated, "long": long}
        yield {"lengths": lengths, "repeats": 1, **settings, "rows": packed_rows(lengths, **settings)}
    for (lengths, repeats, length), method in itertools.product(REPEATED, ("concat", "best_fit")):
        settings = {"length": length, "method": method, "separated": False, "long": "split"}
        rows = packed_rows(lengths * repeats, **settings)
        text = "".join(f"{row} {' '.join(map(str, one))}\n" for row, own in enumerate(rows) for one in own)
        yield {"lengths": lengths, "repeats": repeats, **settings, "sha256": hashlib.sha256(text.encode()).hexdigest()}


def generate(path: Path) -> None:
    path.write_bytes(f"{json_lines(cases())}\n".encode())
