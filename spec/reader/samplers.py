"""samplers.md: the whole epoch of each sampler, as a list of rows or of batches."""

import hashlib
import math
import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from fractions import Fraction
from itertools import accumulate, count, pairwise
from typing import Any, NamedTuple

from .order import Chance, quotas, rank_of

Rows = list[int]


class Data(NamedTuple):
    """What samplers know of a dataset."""

    n: int
    values: dict[str, list[Any]]  # each row's, by field
    sizes: dict[str, list[list[int]]]  # each row's, by field
    shard_rows: list[int]
    dataset_rows: list[int]
    stored_bytes: int

    def picked(self, rows: Rows) -> "Data":
        values, sizes = (
            {name: [column[row] for row in rows] for name, column in columns.items()}
            for columns in (self.values, self.sizes)
        )
        return Data(len(rows), values, sizes, [], [], self.stored_bytes)


def or_default(num_samples: int | None, default: int) -> int:
    return default if num_samples is None else num_samples


def sequential(data: Data, chance: Chance, start: int, num_samples: int | None) -> Rows:
    return list(range(start, data.n))[:num_samples]


def random(data: Data, chance: Chance, replacement: bool, num_samples: int | None) -> Rows:
    if replacement:
        return [chance.word("random", p) % data.n for p in range(or_default(num_samples, data.n))]
    return chance.shuffled(range(data.n), "shuffle")[:num_samples]


def subset(data: Data, chance: Chance, rows: Rows, shuffle: bool, num_samples: int | None) -> Rows:
    return (chance.shuffled(rows, "subset") if shuffle else rows)[:num_samples]


def weighted(data: Data, chance: Chance, weights: Any, num_samples: int | None, replacement: bool) -> Rows:
    given = data.values[weights] if type(weights) is str else weights
    scaled = [weight / max(given) for weight in given]
    rows = [row for row in range(data.n) if given[row]]

    def uniform(p: int) -> float:
        return (chance.word("weighted", p) >> 11) / 2**53

    if not replacement:
        return sorted(rows, key=lambda row: math.log(-math.log1p(-uniform(row))) - math.log(scaled[row]))[:num_samples]
    *ends, total = accumulate(scaled[row] for row in rows)
    return [rows[bisect_right(ends, uniform(p) * total)] for p in range(or_default(num_samples, data.n))]


def classes_of(data: Data, field: str, chance: Chance | None) -> list[Rows]:
    """Give the rows of each class. With no `chance` they stay in order."""
    is_list = any(type(value) is list for value in data.values[field])
    items = [(value or []) if is_list else [value] for value in data.values[field]]
    pairs = [(row, key) for row, own in enumerate(items) for key in dict.fromkeys(map(rank_of, own))]
    if chance:
        pairs = chance.shuffled(pairs, "members")
    return [[row for row, own in pairs if own == key] for key in sorted({key for _, key in pairs})]


def member(rows: Rows, turn: int) -> int:
    return rows[turn % len(rows)]


def balanced(data: Data, chance: Chance, field: str, num_samples: int | None) -> Rows:
    classes = chance.shuffled(classes_of(data, field, chance), "classes")
    slots = chance.shuffled(range(or_default(num_samples, data.n)), "balanced")
    return [member(classes[slot % len(classes)], slot // len(classes)) for slot in slots]


def pk(data: Data, chance: Chance, field: str, k: int, p: int | None, shuffle: bool, num_samples: int | None) -> Any:
    classes = classes_of(data, field, chance if shuffle else None)
    if p is None:
        rows = [member(own, turn) for own in classes for turn in range(k)]
        return (chance.shuffled(rows, "pk") if shuffle else rows)[:num_samples]
    in_round, batches = math.ceil(len(classes) / p), []
    for unit in range(or_default(num_samples, max(data.n, in_round * p * k)) // (p * k)):
        turn, number = divmod(unit, in_round)
        order = chance.shuffled(classes, f"pk/{turn}") if shuffle else classes
        chosen = [order[(number * p + i) % len(classes)] for i in range(p)]
        batches.append([member(own, turn * k + j) for own in chosen for j in range(k)])
    return batches


def bucket_of_each(sizes: list[list[int]]) -> list[int]:
    edges = [0]
    while edges[-1] < max(map(max, sizes)):
        edges.append(edges[-1] + max(edges[-1] // 32, 1))
    buckets = [0] * len(sizes)
    for dimension in zip(*sizes, strict=True):
        levels = [bisect_left(edges, size) for size in dimension]
        keys = [(bucket, -level if bucket % 2 else level) for bucket, level in zip(buckets, levels, strict=True)]
        buckets = [sorted(set(keys)).index(key) for key in keys]
    return buckets


def batch_starts(sizes: list[list[int]], buckets: list[int], batch_size: int | None, max_tokens: int) -> list[int]:
    def capacity(shape: list[int]) -> int:
        return min(max(max_tokens // max(math.prod(shape), 1), 1), batch_size or len(sizes))

    starts, end, padded = {0}, 0, [0] * len(sizes[0])
    for bucket, rows in sorted(Counter(buckets).items()):
        own = [size for size, one in zip(sizes, buckets, strict=True) if one == bucket]
        largest = [max(dimension) for dimension in zip(*own, strict=True)]
        padded = list(map(max, padded, largest))
        cut = max(max(starts) + capacity(padded), end)
        end += rows
        if cut < end:
            starts |= set(range(cut, end, capacity(largest)))
            padded = largest
    return sorted(starts)


def buckets(
    data: Data,
    chance: Chance,
    field: str,
    batch_size: int | None,
    max_tokens: int | None,
    shuffle: bool,
    drop_last: bool,
) -> list[Rows]:
    bucket = bucket_of_each(data.sizes[field])
    rows = chance.shuffled(range(data.n), "buckets") if shuffle else list(range(data.n))
    if max_tokens is not None:
        starts = batch_starts(data.sizes[field], bucket, batch_size, max_tokens)
    else:
        assert batch_size is not None
        rows = rows[: data.n - data.n % batch_size] if drop_last else rows
        starts = list(range(0, len(rows), batch_size))
    rows.sort(key=bucket.__getitem__)
    batches = [rows[start:end] for start, end in pairwise([*starts, len(rows)])]
    return chance.shuffled(batches, "batches") if shuffle else batches


def blocks(
    data: Data,
    chance: Chance,
    block_rows: int | str | None,
    window: int | None,
    streams: int,
    shuffle_blocks: bool,
) -> Rows:
    runs = [range(*ends) for ends in pairwise(accumulate(data.shard_rows, initial=0))]
    if type(block_rows) is int:
        runs, size = [range(data.n)], block_rows
    else:
        size = data.n if block_rows == "shard" else min(max(2**23 // (data.stored_bytes // data.n + 1), 1), 8192)
    pieces = [run[first : first + size] for run in runs for first in range(0, len(run), size)]
    pieces = chance.shuffled(pieces, "blocks") if shuffle_blocks else pieces
    line = [row for piece in pieces for row in piece]
    starts = [s * (data.n // streams) + min(s, data.n % streams) for s in range(streams + 1)]
    if window is None:
        cuts = {*starts, *accumulate(map(len, pieces))}
    else:
        cuts = {data.n, *(cut for start, end in pairwise(starts) for cut in range(start, end, window))}
    for first, end in pairwise(sorted(cuts)):
        line[first:end] = chance.shuffled(line[first:end], f"window/{first}")
    return [line[starts[p % streams] + p // streams] for p in range(data.n)]


def mix(data: Data, chance: Chance, weights: list[float], num_samples: int | None) -> Rows:
    weights = [weight if rows else 0 for weight, rows in zip(weights, data.dataset_rows, strict=True)]
    bounds = list(accumulate(quotas(or_default(num_samples, data.n), weights), initial=Fraction()))
    period = math.lcm(*(bound.denominator for bound in bounds))
    stride = next(one for one in count(round(period * Fraction("0.6180339887"))) if math.gcd(one, period) == 1)

    def taken(dataset: int, epoch: int) -> int:
        nudge = Fraction(epoch * stride % period, period)
        return math.floor(bounds[dataset + 1] + nudge) - math.floor(bounds[dataset] + nudge)

    slots = []
    for dataset, (first, end) in enumerate(pairwise(accumulate(data.dataset_rows, initial=0))):
        ring = Chance(chance.seed, dataset).shuffled(range(first, end), "ring")
        before = sum(taken(dataset, epoch) for epoch in range(chance.epoch))
        slots += [member(ring, before + turn) for turn in range(taken(dataset, chance.epoch))]
    return chance.shuffled(slots, "mix")


SAMPLERS: dict[str, Any] = {
    "Sequential": sequential, "Random": random, "Subset": subset, "Weighted": weighted, "Balanced": balanced,
    "PK": pk, "Buckets": buckets, "Blocks": blocks, "Mix": mix,
}  # fmt: skip


def identity(name: str, settings: dict[str, Any]) -> str:
    def spelled(key: str, value: Any) -> str:
        if type(value) is not list:
            return repr(value)
        items = struct.pack(f"<{len(value)}{'q' if key == 'rows' else 'd'}", *value)
        return f"<{hashlib.sha256(items).hexdigest()[:16]}>"

    return f"{name}({', '.join(f'{key}={spelled(key, value)}' for key, value in settings.items())})"


def epoch_of(data: Data, chance: Chance, chain: list[tuple[str, dict[str, Any]]]) -> list[Any]:
    """Give the epoch of one sampler or of several in a chain, each as its name and all its settings in order."""
    *earlier, (name, settings) = chain
    if not earlier:
        return list(SAMPLERS[name](data, chance, **settings))
    rows = epoch_of(data, chance, earlier)
    first, *others = (identity(*sampler) for sampler in earlier)
    text = f"{chance.seed}/{first}" + "".join(f".then({other})" for other in others)
    seed = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")
    units = SAMPLERS[name](data.picked(rows), Chance(seed, chance.epoch), **settings)
    return [[rows[at] for at in unit] if type(unit) is list else rows[unit] for unit in units]
