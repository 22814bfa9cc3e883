"""samplers.md: the whole epoch of each sampler, as a list of rows or of batches."""

import hashlib
import math
import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate, count, pairwise, repeat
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


def mixed(x: int) -> int:
    for _ in range(2):
        x = (x ^ x >> 32) * 0xD6E8FEB86659FD93 % 2**64
    return x ^ x >> 32


def swapped(x: int, size: int, key: int) -> int:
    for r in range(1, 25):
        h = mixed((key + r * 0x9E3779B97F4A7C15) % 2**64)
        partner = (h - x) % size
        if mixed((h + max(x, partner)) % 2**64) % 2:
            x = partner
    return x


def reordered(rows: Rows, key: int) -> Rows:
    return [rows[swapped(t, len(rows), key)] for t in range(len(rows))]


def classes_of(data: Data, field: str, chance: Chance | None, lazy: bool) -> list[Rows]:
    """Give the rows of each class. With no `chance` they stay in order."""
    if chance and lazy:
        return [
            reordered(rows, chance.word("members", c)) for c, rows in enumerate(classes_of(data, field, None, False))
        ]
    is_list = any(type(value) is list for value in data.values[field])
    items = [(value or []) if is_list else [value] for value in data.values[field]]
    pairs = [(row, key) for row, own in enumerate(items) for key in dict.fromkeys(map(rank_of, own))]
    if chance:
        pairs = chance.shuffled(pairs, "members")
    return [[row for row, own in pairs if own == key] for key in sorted({key for _, key in pairs})]


def member(rows: Rows, turn: int) -> int:
    return rows[turn % len(rows)]


def balanced(data: Data, chance: Chance, field: str, num_samples: int | None, lazy: bool = False) -> Rows:
    classes = chance.shuffled(classes_of(data, field, chance, lazy), "classes")
    slots = chance.shuffled(range(or_default(num_samples, data.n)), "balanced")
    return [member(classes[slot % len(classes)], slot // len(classes)) for slot in slots]


def pk(
    data: Data,
    chance: Chance,
    field: str,
    k: int,
    p: int | None,
    shuffle: bool,
    num_samples: int | None,
    lazy: bool = False,
) -> Any:
    classes = classes_of(data, field, chance if shuffle else None, lazy)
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


def whole_sizes(data: Data, field: str, max_tokens: float | None) -> tuple[list[list[int]], int | None]:
    """Give each row's sizes, and `max_tokens` in their unit."""
    if field in data.sizes:
        return data.sizes[field], None if max_tokens is None else math.floor(max_tokens)
    is_real = any(type(value) is float for value in data.values[field])

    def whole(number: float, most: int) -> int:
        return min(round(number * 1e6) if is_real else math.floor(number), most)

    sizes = [[whole(value or 0, 2**62)] for value in data.values[field]]
    return sizes, None if max_tokens is None else whole(max_tokens, 2**62 - 1)


def edges_for(sizes: list[list[int]]) -> list[int]:
    edges = [0]
    while edges[-1] < max(map(max, sizes)):
        edges.append(edges[-1] + max(edges[-1] // 32, 1))
    return edges


def bucket_of_each(sizes: list[list[int]]) -> list[int]:
    edges = edges_for(sizes)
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
    max_tokens: float | None,
    shuffle: bool,
    drop_last: bool,
    lazy: bool = False,
) -> list[Rows]:
    sizes, budget = whole_sizes(data, field, max_tokens)
    bucket = bucket_of_each(sizes)
    rows = chance.shuffled(range(data.n), "buckets") if shuffle else list(range(data.n))
    if budget is not None:
        starts = batch_starts(sizes, bucket, batch_size, budget)
    else:
        assert batch_size is not None
        rows = rows[: data.n - data.n % batch_size] if drop_last else rows
        starts = list(range(0, len(rows), batch_size))
    if lazy and shuffle:
        edges = edges_for(sizes)
        g = [bisect_left(edges, size) for (size,) in sizes] if len(sizes[0]) == 1 else bucket
        groups = {one: [row for row in range(data.n) if g[row] == one] for one in sorted(set(g))}
        line = [row for one, own in groups.items() for row in reordered(own, chance.word("buckets", one))]
        rows = [line[place] for place in sorted(rows)]
    else:
        rows.sort(key=bucket.__getitem__)
    batches = [rows[start:end] for start, end in pairwise([*starts, len(rows)])]
    return chance.shuffled(batches, "batches") if shuffle else batches


def default_block_rows(data: Data) -> int:
    return min(max(2**23 // (data.stored_bytes // data.n + 1), 1), 8192)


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
        size = data.n if block_rows == "shard" else default_block_rows(data)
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


def mix(data: Data, chance: Chance, weights: Any, num_samples: int | None, **interleaved: Any) -> Rows:
    if interleaved:
        length = or_default(num_samples, data.n)
        settings = {"weights": weights, "num_samples": num_samples, **interleaved}
        return mixed_run(data, chance.seed, [(settings, 0, 0)], chance.epoch + 1)[chance.epoch * length :]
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


def turns_of(data: Data, seed: int, dataset: int, within: Any) -> Iterator[Rows]:
    """Give a dataset's passes."""
    first, end = sum(data.dataset_rows[:dataset]), sum(data.dataset_rows[: dataset + 1])
    if within is None or first == end:
        yield from repeat(Chance(seed, dataset).shuffled(range(first, end), "ring"))
    runs = zip(data.shard_rows, accumulate(data.shard_rows), strict=True)
    own = data.picked(list(range(first, end)))._replace(shard_rows=[rows for rows, at in runs if first < at <= end])
    name, settings = within
    if name == "Blocks" and settings["block_rows"] is None and settings["window"] is None:
        longest = min(max(own.shard_rows), default_block_rows(data))
        settings = settings | {"window": max(longest // 32, 8)}
    for k in count():
        chance = Chance(derived_seed(f"{seed}/within/{dataset}"), k)
        yield [first + row for row in SAMPLERS[name](own, chance, **settings)]


def whole_weights(data: Data, weights: list[float], by: str | None, first_passes: list[Rows]) -> list[int]:
    amounts = [sum(data.sizes[by][row][0] if by else 1 for row in rows) for rows in first_passes]
    x = [
        weight * len(rows) / amount if amount else Fraction()
        for weight, rows, amount in zip(quotas(1, weights), first_passes, amounts, strict=True)
    ]
    shares = [one / sum(x) for one in x]
    scale = min(math.lcm(*(share.denominator for share in shares)), 2**30)
    return [math.ceil(share * scale) for share in shares]


def dataset_of_round(seed: int, w: list[int], group: list[int], i: int) -> int:
    if len(group) == 1:
        return group[0]
    lower, upper = group[: len(group) // 2], group[len(group) // 2 :]
    a, b = sum(w[d] for d in lower), sum(w[d] for d in group)

    def lowers(j: int) -> int:
        k = j // 13
        shift = Chance(seed, 0).word(f"interleave/{group[0]}/{group[-1]}", k) % 13
        before, after = ((13 * one * a + b // 2) // b for one in (k, k + 1))
        return before + (j % 13 * (after - before) + shift) // 13

    if lowers(i + 1) > lowers(i):
        return dataset_of_round(seed, w, lower, lowers(i))
    return dataset_of_round(seed, w, upper, i - lowers(i))


def mixed_run(data: Data, seed: int, mixes: list[tuple[dict[str, Any], int, int]], epochs: int) -> Rows:
    """Give the rows of a run's first epochs. Each mix is its settings, and the epoch and position where it began."""
    first = mixes[0][0]
    length, within = or_default(first["num_samples"], data.n), first.get("within")
    datasets, starts = range(len(data.dataset_rows)), [epoch * length + position for _, epoch, position in mixes]
    rows: Rows = []
    if "within" not in first:
        rows = [row for epoch in range(epochs) for row in mix(data, Chance(seed, epoch), **first)][: starts[1]]
    owed = Counter(rows)  # the turns that are taken already, which are each row's first ones
    turns = [(row for own in turns_of(data, seed, d, within) for row in own) for d in datasets]
    first_passes = [next(turns_of(data, seed, d, within)) for d in datasets]
    round_rows = within[1]["streams"] if within and within[0] == "Blocks" else 1
    for r in range(len(rows), epochs * length):
        settings = mixes[bisect_right(starts, r) - 1][0]
        schedule = settings["weights"] if "within" in settings else [(0, settings["weights"])]
        w = whole_weights(data, [own for at, own in schedule if at <= r][-1], settings.get("by"), first_passes)
        own_turns = turns[dataset_of_round(seed, w, [d for d in datasets if w[d]], r // round_rows)]
        while owed[row := next(own_turns)]:
            owed[row] -= 1
        rows.append(row)
    return rows


SAMPLERS: dict[str, Any] = {
    "Sequential": sequential, "Random": random, "Subset": subset, "Weighted": weighted, "Balanced": balanced,
    "PK": pk, "Buckets": buckets, "Blocks": blocks, "Mix": mix,
}  # fmt: skip


def identity(name: str, settings: dict[str, Any]) -> str:
    def spelled(key: str, value: Any) -> str:
        if key == "weights" and "within" in settings:
            return repr(dict(value))
        if key == "within" and value:
            return identity(*value)
        if type(value) is not list:
            return repr(value)
        items = struct.pack(f"<{len(value)}{'q' if key == 'rows' else 'd'}", *value)
        return f"<{hashlib.sha256(items).hexdigest()[:16]}>"

    return f"{name}({', '.join(f'{key}={spelled(key, value)}' for key, value in settings.items())})"


def derived_seed(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def epoch_of(data: Data, chance: Chance, chain: list[tuple[str, dict[str, Any]]]) -> list[Any]:
    """Give the epoch of one sampler or of several in a chain, each as its name and all its settings in order."""
    *earlier, (name, settings) = chain
    if not earlier:
        return list(SAMPLERS[name](data, chance, **settings))
    rows = epoch_of(data, chance, earlier)
    first, *others = (identity(*sampler) for sampler in earlier)
    text = f"{chance.seed}/{first}" + "".join(f".then({other})" for other in others)
    units = SAMPLERS[name](data.picked(rows), Chance(derived_seed(text), chance.epoch), **settings)
    return [[rows[at] for at in unit] if type(unit) is list else rows[unit] for unit in units]
