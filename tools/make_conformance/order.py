"""Shuffle orders, computed by the specification's reader so that they owe nothing to the library."""

from pathlib import Path

from spec.reader import shuffled_row

from .expected import json_lines

WHOLE = [
    *((n, 0, 0) for n in (1, 2, 3, 4, 5, 15, 16, 17, 256, 257)),
    *((10, seed, epoch) for seed, epoch in ((0, 0), (0, 1), (1, 0), (-1, 0), (42, 1000), (2**64 - 1, 0), (2**64, 0))),
]
# At 17 * 16 and 17 * 17 the grid grows. The last n is the limit on rows, where a float's square root is inexact.
SAMPLED = [
    *(
        (n, 7, 3)
        for middle in (256, 272, 289, 2**10, 2**16, 2**31, 2**32, 2**62)
        for n in (middle - 1, middle, middle + 1)
    ),
    *((10**10, seed, epoch) for seed, epoch in ((0, 0), (0, 1), (12345, 6))),
    (2**63 - 1, 0, 0),
]


def case(n: int, seed: int, epoch: int, positions: list[int]) -> dict[str, object]:
    rows = [shuffled_row(n, seed, epoch, position) for position in positions]
    # Decimal text, since many JSON parsers round integers above 2^53.
    return {
        "n": str(n),
        "seed": str(seed),
        "epoch": str(epoch),
        "positions": " ".join(map(str, positions)),
        "rows": " ".join(map(str, rows)),
    }


def generate(path: Path) -> None:
    cases = [case(n, seed, epoch, list(range(n))) for n, seed, epoch in WHOLE]
    cases += [case(n, seed, epoch, [0, 1, 2, n // 3, n // 2, n - 2, n - 1]) for n, seed, epoch in SAMPLED]
    path.write_bytes(f"{json_lines(cases)}\n".encode())
