"""Splits, samplers' epochs and ranks' steps, computed by the specification's reader and not by the library."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spec.reader.order import Chance, Cursor, loader_steps, split, split_groups
from spec.reader.samplers import Data, epoch_of, mixed_run

from .expected import json_lines

ROWS = 23
# By UTF-16 code units the last two would change places, and by most locales the first three.
NAMES = ["", "B", "a", "a\0", "e\u0301", "z", "é", "\uffff", "\U00010000"]
SCORES = ["nan", "-0.0", "1.5", None, "0.0", "-inf", "inf", "-2.0"]
COLUMNS: dict[str, tuple[str, list[Any]]] = {
    "label": ("int32?", [None if row == 5 else row * row % 7 - 2 for row in range(ROWS)]),
    "name": ("string", [NAMES[row * 5 % 9] for row in range(ROWS)]),
    "score": ("float64?", [SCORES[row * 3 % 8] for row in range(ROWS)]),
    "tags": ("int32[-1]?", [None if row == 2 else [row % 4, 1, row % 3, 1][: row % 5] for row in range(ROWS)]),
    "weight": ("int32", [row * 7 % 5 for row in range(ROWS)]),
    "seconds": (
        "float64?",
        [None if row == 7 else str(2.5 + row * 7 % 11 / 40 if row % 4 else row / 8) for row in range(ROWS)],
    ),
}
SIZES = {
    "tokens": [[60 + row * 11 % 17 if row % 3 else row] for row in range(ROWS)],
    "grid": [[1 + row % 3, 1 + row * 5 % 7] for row in range(ROWS)],
}
SHARD_ROWS = [[7, 7, 2], [], [5, 2]]  # of each dataset

# Each sampler's settings, in order, with the values that a case has unless it says otherwise.
DEFAULTS: dict[str, dict[str, Any]] = {
    "Sequential": {"start": 0, "num_samples": None},
    "Random": {"replacement": False, "num_samples": None},
    "Subset": {"rows": [4, 22, 4, 0, 9, 17], "shuffle": False, "num_samples": None},
    "Weighted": {"weights": "weight", "num_samples": None, "replacement": True},
    "Balanced": {"field": "label", "num_samples": None},
    "PK": {"field": "label", "k": 2, "p": None, "shuffle": True, "num_samples": None},
    "Buckets": {"field": "tokens", "batch_size": None, "max_tokens": None, "shuffle": True, "drop_last": False},
    "Blocks": {"block_rows": None, "window": None, "streams": 3, "shuffle_blocks": True},
    "Mix": {"weights": [0.7, 0.2, 0.1], "num_samples": None},
}
VARIANTS: dict[str, list[dict[str, Any]]] = {
    "Sequential": [{}, {"start": 20, "num_samples": 9}, {"start": 3, "num_samples": 2}],
    "Random": [{}, {"num_samples": 5}, {"replacement": True}, {"replacement": True, "num_samples": 30}],
    "Subset": [{}, {"shuffle": True}, {"shuffle": True, "num_samples": 4}],
    "Weighted": [{}, {"replacement": False}, {"weights": [row / 10 for row in range(ROWS)], "num_samples": 30}],
    "Balanced": [{}, {"num_samples": 7}, {"field": "name"}, {"field": "score"}, {"field": "tags"}],
    "PK": [
        *({}, {"num_samples": 5}, {"p": 2}, {"p": 3, "k": 3, "num_samples": 40}, {"p": 2, "shuffle": False}),
        *({"field": field, "k": 1, "shuffle": False} for field in ("name", "score", "tags")),
    ],
    "Buckets": [
        *({"batch_size": 4}, {"batch_size": 4, "drop_last": True}, {"batch_size": 5, "shuffle": False}),
        *({"max_tokens": 200}, {"max_tokens": 200, "batch_size": 4}),
        *({"field": "grid", "batch_size": 4}, {"field": "grid", "max_tokens": 40}),
    ],
    "Blocks": [
        *({}, {"block_rows": "shard"}, {"block_rows": 4}, {"block_rows": 4, "window": 1}, {"streams": 30}),
        *({"block_rows": 3, "window": 5, "streams": 2}, {"block_rows": 5, "shuffle_blocks": False}),
    ],
    "Mix": [{}, {"weights": [1.0, 0.0, 1.0], "num_samples": 10}, {"weights": [1.0, 1.0, 6.0], "num_samples": 30}],
}
SCHEDULE = [[0, [0.7, 0.2, 0.1]], [9, [0.0, 0.0, 1.0]], [120, [1.0, 0.0, 2.5]]]
INTERLEAVED: list[dict[str, Any]] = [
    {"weights": SCHEDULE, "num_samples": None, "by": None, "within": None} | changes
    for changes in (
        {},
        {"by": "tokens", "num_samples": 40},
        {"weights": [[0, [0.123456789012, 1.0, 0.5]]], "by": "tokens"},
        {"within": ["Blocks", DEFAULTS["Blocks"]]},
        {"within": ["Blocks", DEFAULTS["Blocks"] | {"streams": 1}]},
        {"within": ["Blocks", DEFAULTS["Blocks"] | {"block_rows": 4}]},
        {"within": ["Random", DEFAULTS["Random"] | {"num_samples": 5}], "by": "tokens"},
        {"within": ["Sequential", DEFAULTS["Sequential"]]},
    )
]
NUMBERS = [
    {"field": "weight", "batch_size": 4},
    {"field": "weight", "max_tokens": 9.5},
    {"field": "seconds", "max_tokens": 8.1},
]
LAZY_CHAIN = [("Balanced", {"lazy": True}), ("Buckets", {"batch_size": 6, "lazy": True})]
CHAINS = [
    [("Random", {"num_samples": 9}), ("Random", {})],
    [("Subset", {}), ("Balanced", {})],
    [("Mix", {}), ("Balanced", {"field": "name"}), ("Buckets", {"batch_size": 6})],
]


def data() -> Data:
    values = {name: column for name, (_, column) in COLUMNS.items()}
    for name in ("score", "seconds"):
        values[name] = [text and float(text) for text in values[name]]
    shard_rows = [rows for own in SHARD_ROWS for rows in own]
    # With records this small, a default block is a whole shard, whatever their exact size.
    return Data(ROWS, values, SIZES, shard_rows, list(map(sum, SHARD_ROWS)), stored_bytes=ROWS * 1000)


def splits() -> Iterator[dict[str, Any]]:
    for shares in ([0.8, 0.2], [0.1, 0.7, 0.2], [0.25] * 4, [0.98, 0.0, 0.01, 0.01], [20, 3]):
        for seed, shuffle in ((0, True), (7, True), (0, False)):
            settings = {"shares": shares, "seed": seed, "shuffle": shuffle}
            yield settings | {"by": None, "parts": split(ROWS, **settings)}
            for by in ("label", "name", "score"):
                yield settings | {"by": by, "parts": split_groups(data().values[by], **settings)}


def samplers() -> Iterator[dict[str, Any]]:
    alone = [[(name, changes)] for name, variants in VARIANTS.items() for changes in variants]
    interleaved = [*([("Mix", one)] for one in INTERLEAVED), [("Mix", INTERLEAVED[3]), ("Random", {})]]
    numbers = [[("Buckets", changes)] for changes in NUMBERS]
    lazy = [
        [(name, own | {"lazy": True})] for ((name, own),) in alone + numbers if name in ("Balanced", "PK", "Buckets")
    ]
    for changed in [*alone, *CHAINS, *interleaved, *numbers, *lazy, LAZY_CHAIN]:
        chain = [(name, DEFAULTS[name] | changes) for name, changes in changed]
        for seed, epoch in ((0, 0), (42, 5)):
            yield {"chain": chain, "seed": seed, "epoch": epoch, "units": epoch_of(data(), Chance(seed, epoch), chain)}


def new_weights() -> Iterator[dict[str, Any]]:
    plain, other = DEFAULTS["Mix"] | {"weights": [0.3, 0.0, 0.7]}, DEFAULTS["Mix"]
    in_blocks = INTERLEAVED[3]
    for mixes in (
        [(plain, 0, 0), (other, 0, 11)],
        [(plain, 0, 0), (other, 3, 0)],
        [(plain, 0, 0), (INTERLEAVED[2], 2, 17), (other, 2, 20)],
        [(INTERLEAVED[0], 0, 0), (plain, 0, 14)],
        [(in_blocks, 0, 0), (in_blocks | {"weights": [[0, [3.0, 0.0, 1.0]]]}, 1, 8)],
    ):
        _, epoch, position = mixes[-1]
        yield {"seed": 42, "mixes": mixes, "rows": mixed_run(data(), 42, mixes, epoch + 2)[epoch * ROWS + position :]}


def loaders() -> Iterator[dict[str, Any]]:
    # A fresh epoch, one resumed on the same ranks, and two on other ranks, the last with fewer rows left than ranks.
    starts = [(Cursor(0), 3), (Cursor(1, 10, 3, 4), 3), (Cursor(1, 12, 3, 0), 4), (Cursor(2, 21, 1, 0), 5)]
    for start, ranks in starts:
        for remainder in ("repeat", "mask", "drop", "uneven"):
            for drop_last in (False, True):
                steps, cursors = loader_steps(ROWS, start, ranks, 2, remainder, drop_last)
                if steps[0]:
                    settings = {"ranks": ranks, "batch_size": 2, "remainder": remainder, "drop_last": drop_last}
                    yield {"start": start, **settings, "steps": steps, "cursors": cursors}


def generate(path: Path) -> None:
    members = {
        "shard_rows": json.dumps(SHARD_ROWS),
        "fields": json_lines({"name": name, "type": kind, "values": own} for name, (kind, own) in COLUMNS.items()),
        "sizes": json.dumps(SIZES),
        "splits": json_lines(splits()),
        "samplers": json_lines(samplers()),
        "new_weights": json_lines(new_weights()),
        "loaders": json_lines(loaders()),
    }
    path.write_bytes(("{\n" + ",\n".join(f'"{key}": {value}' for key, value in members.items()) + "\n}\n").encode())
