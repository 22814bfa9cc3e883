"""The views and samplers whose loader states are frozen. A name is a key of the frozen files, so it must not change."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import recordfmt as rf
from freeze_release import FROZEN
from recordfmt.samplers import PK, Balanced, Blocks, Buckets, Mix, Random, Sampler, Sequential, Subset, Weighted


def path(name: str) -> Path:
    return FROZEN / "datasets" / name


def main() -> rf.Dataset:
    """Open 48 rows in three shards."""
    return rf.open(path("samples"))


def other() -> rf.Dataset:
    """Open 24 rows with the same schema."""
    return rf.open(path("appended"))


def doubled(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"id": 2 * record["id"]}


def only_id(record: dict[str, Any]) -> dict[str, Any]:
    return {"id": record["id"]}


def drawn(record: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Add a random number to the record's. NumPy promises the same raw bits in each version, but no distribution."""
    return {"id": record["id"], "draw": record.get("draw", 0) + int(rng.bit_generator.random_raw()) % 1000}


_DRAWN = {"id": "int64", "draw": "int64"}

VIEWS: dict[str, Callable[[], rf.Dataset]] = {
    "whole": main,
    "appended": other,
    "lone shard": lambda: rf.open(min(path("samples").glob("*.rec"))),
    "open with shards": lambda: rf.open(path("samples"), ["id"], num_shards=2, shard_id=1),
    "list of paths": lambda: rf.open([path("merged"), path("appended")]),
    "list of paths, filtered": lambda: rf.open([path("samples"), path("empty"), path("merged")]).where(label=0),
    "select": lambda: main().select(["label", "id"]),
    "slice": lambda: main()[5:40],
    "slice of all": lambda: main()[:],
    "slice backwards": lambda: main()[::-2],
    "slice of a slice": lambda: main()[3:][1:44:2],
    "slices around select": lambda: main()[3:].select("id")[1::2],
    "slices around map": lambda: main()[3:].map(only_id)[1::2],
    "subset": lambda: main().subset([n * n % 48 for n in range(25)]),
    "subset by mask": lambda: main().subset(np.arange(48) % 3 != 1),
    "subset from the end": lambda: main().subset(range(-1, -22, -1)),
    "subset of a subset": lambda: main().subset(range(40, 4, -1)).subset(range(3, 30)),
    "shuffle": lambda: main().shuffle(),
    "shuffle with seed and epoch": lambda: main().shuffle(seed=-7, epoch=3),
    "shuffle twice": lambda: main().shuffle(1).shuffle(2**70),
    "shard": lambda: main().shard(2, 1),
    "shard of one": lambda: main().shard(1, 0),
    "shard of a shuffle": lambda: main().shuffle(5).shard(2, 0),
    "shuffle of a shard": lambda: main().shard(2, 1).shuffle(5),
    "where": lambda: main().where("label < ? AND len(tokens) > 2", [2]),
    "where by keywords": lambda: main().where(label=[0, 3], tokens=2),
    "where of all": lambda: main().where("label >= 0"),
    "where twice": lambda: main().where("label != 3").where("weight > 0"),
    "where after shuffle": lambda: main().shuffle(3).where("label != 1"),
    "where after map": lambda: main().map(doubled, main().schema).where("label != 1"),
    "split": lambda: main().split([0.75, 0.25], seed=4)[0],
    "split by counts": lambda: main().split([8, 40])[1],
    "split in order": lambda: main().split([0.3, 0.7], shuffle=False)[1],
    "split by a field": lambda: main().split([0.7, 0.3], seed=2, by="speaker")[0],
    "split by a field in order": lambda: main().split([0.3, 0.7], shuffle=False, by="speaker")[1],
    "windows": lambda: main().select("id")[:30].windows(2),
    "windows with stride and by": lambda: main().select("id").windows(2, stride=2, by="speaker"),
    "windows over gaps": lambda: main().where("label != 3").select("id").windows(2),
    "windows, filtered and shuffled": lambda: main().select("id").windows(2).where("label < 3").shuffle(1),
    "windows, split": lambda: main().select("id").windows(2, by="speaker").split([0.6, 0.4], by="speaker")[0],
    "map": lambda: main().map(only_id),
    "map with a schema": lambda: main().map(doubled, main().schema),
    "random_map": lambda: other().random_map(drawn),
    "random_map with a schema": lambda: other().random_map(drawn, _DRAWN),
    "random_map twice": lambda: other().random_map(drawn).map(dict).random_map(drawn),
    "random_map before shuffle": lambda: other().random_map(drawn).shuffle(4, 2)[2:],
    "random_map after shuffle": lambda: other().shuffle(4, 2)[2:].random_map(drawn),
    "random_map of a shard": lambda: main().shard(2, 1).random_map(drawn),
    "random_map of a shuffled shard": lambda: main().shard(2, 1).shuffle(3).random_map(drawn),
    "random_map of a split": lambda: main().split([0.5, 0.5])[1].random_map(drawn),
    "random_map of windows": lambda: other().select("id").windows(2).random_map(drawn),
    "windows of a random_map": lambda: other().random_map(drawn, _DRAWN).windows(2),
    "everything": lambda: main().where("label < 3")[2:].map(doubled).shuffle(9).random_map(drawn).subset(range(30)),
}

LISTS: dict[str, Callable[[], list[rf.Dataset]]] = {
    "one dataset": lambda: [other()],
    "two datasets": lambda: [main()[:12], other()],
    "with an empty one": lambda: [other(), rf.open(path("empty")), rf.open(path("merged"))],
    "views": lambda: [main().where(label=0).shuffle(1), other()[::2].map(doubled, other().schema)],
    "shards": lambda: [main().shard(2, 0).random_map(drawn), other().shard(2, 0).random_map(drawn)],
    "random maps": lambda: [main()[:9].random_map(drawn, _DRAWN), other().random_map(drawn).random_map(drawn, _DRAWN)],
    "windows": lambda: [main()[:12].select("id").windows(2), other().select("id").windows(2, stride=2)],
    "nested": lambda: [rf.Loader([main()[:8], other()], 4).dataset[3:], main()[40:]],
}


class ShortFirst(Sampler):
    """A user's sampler with the default `repr`."""

    def order(self, dataset: rf.Dataset, seed: int, epoch: int) -> np.ndarray:
        return np.roll(dataset.lengths("tokens").argsort(kind="stable"), seed + epoch)


class Pairs(Sampler):
    """A user's sampler that forms batches."""

    def order(self, dataset: rf.Dataset, seed: int, epoch: int) -> list[list[int]]:
        return [[row, (row + 9 + epoch) % len(dataset)] for row in range(0, len(dataset), 3)]


class NextEpoch(Sampler):
    """A user's sampler that wraps a built-in one, and shows it in its `repr`."""

    shuffles = True

    def __init__(self, inner: Sampler) -> None:
        self.inner = inner

    def __repr__(self) -> str:
        return f"NextEpoch({self.inner!r})"

    def order(self, dataset: rf.Dataset, seed: int, epoch: int) -> Any:
        return self.inner.order(dataset, seed, epoch + 1)


class Lazy(Sampler):
    """A user's sampler whose order has only `len` and `take`."""

    def order(self, dataset: rf.Dataset, seed: int, epoch: int) -> "Lazy._Order":
        return self._Order(len(dataset), epoch)

    @dataclass
    class _Order:
        length: int
        epoch: int

        def __len__(self) -> int:
            return self.length

        def take(self, positions: np.ndarray) -> np.ndarray:
            return (positions * 5 + self.epoch) % self.length


class Reseeded(Random):
    """A user's subclass of a built-in sampler. Its own attributes are part of a state's identity."""

    def __init__(self, offset: int) -> None:
        super().__init__(num_samples=30)
        self.offset, self._table = offset, np.arange(3)

    def order(self, dataset: rf.Dataset, seed: int, epoch: int) -> Any:
        return super().order(dataset, seed + self.offset, epoch)


@dataclass(frozen=True)
class Case:
    """A loader's data and its options. Batches have 3 rows, unless the options say otherwise."""

    data: Callable[[], rf.Dataset | list[rf.Dataset]]
    options: dict[str, Any] = field(default_factory=dict)


def _sampled(sampler: Sampler, data: Callable[[], Any] = main, **options: Any) -> Case:
    return Case(data, {"sampler": sampler, **options})


def _both() -> list[rf.Dataset]:
    return [main(), other()]


_WEIGHTS = [n % 4 + 0.5 for n in range(48)]
_SAMPLERS = {
    "no sampler": Case(main),
    "shuffle with a seed": Case(main, {"shuffle": True, "seed": 2**40 + 1}),
    "shuffle with num_samples": Case(main, {"shuffle": True, "num_samples": 31}),
    "drop_last": Case(main, {"shuffle": True, "drop_last": True, "batch_size": 5}),
    "threads": Case(main, {"shuffle": True, "workers": 2}),
    **{f"remainder {way}": Case(lambda: main()[:31], {"remainder": way}) for way in ("mask", "drop", "uneven")},
    "Sequential": _sampled(Sequential()),
    "Sequential with options": _sampled(Sequential(7, 29)),
    "Sequential cut by the loader": _sampled(Sequential(7), num_samples=25),
    "Random": _sampled(Random(), seed=3),
    "Random with num_samples": _sampled(Random(num_samples=26)),
    "Random with replacement": _sampled(Random(True, 55)),
    "Random drawn for the loader": _sampled(Random(replacement=True), num_samples=52),
    "Random cut twice": _sampled(Random(num_samples=40), num_samples=25),
    "Subset": _sampled(Subset([n * 5 % 37 for n in range(28)])),
    "Subset with options": _sampled(Subset(np.arange(40, dtype=np.uint8), shuffle=True, num_samples=25)),
    "Weighted by an array": _sampled(Weighted(_WEIGHTS)),
    "Weighted by integers": _sampled(Weighted(np.arange(48), 30)),
    "Weighted by a field": _sampled(Weighted("weight"), num_samples=28),
    "Weighted without replacement": _sampled(Weighted("weight", replacement=False)),
    "Balanced": _sampled(Balanced()),
    "Balanced with None as a class": _sampled(Balanced("speaker", 33)),
    "Balanced by a list": _sampled(Balanced("tokens"), num_samples=30),
    "Balanced over a view": _sampled(Balanced(), lambda: main().shuffle(2)[:30]),
    "Balanced over a list of datasets": _sampled(Balanced(num_samples=30), _both),
    "PK": _sampled(PK(k=7)),
    "PK in order": _sampled(PK("speaker", k=5, shuffle=False, num_samples=27)),
    "PK in batches": _sampled(PK(k=2, p=2), batch_size=None),
    "PK in batches in order": _sampled(PK(k=1, p=3, shuffle=False), num_samples=30),
    "Buckets with the loader's size": _sampled(Buckets("tokens")),
    "Buckets with its own size": _sampled(Buckets("tokens", 5, shuffle=False), batch_size=None),
    "Buckets with drop_last": _sampled(Buckets("tokens"), batch_size=5, drop_last=True),
    "Buckets by tokens": _sampled(Buckets("tokens", max_tokens=24), batch_size=None),
    "Buckets by tokens and rows": _sampled(Buckets("tokens", 4, 30), batch_size=None, remainder="mask"),
    "Buckets cut by the loader": _sampled(Buckets("tokens", max_tokens=20), batch_size=None, num_samples=35),
    "Buckets with random_map": _sampled(Buckets("tokens", max_tokens=24), lambda: main().random_map(drawn)),
    "Buckets of images": _sampled(Buckets("file"), lambda: rf.open(path("images"), ["id"]), batch_size=1),
    "Blocks": _sampled(Blocks()),
    "Blocks with options": _sampled(Blocks(5, window=3, streams=2)),
    "Blocks of shards": _sampled(Blocks("shard", streams=1)),
    "Blocks in order": _sampled(Blocks(7, window=1, shuffle_blocks=False)),
    "Blocks over a view": _sampled(Blocks(streams=2), lambda: main().where("label < 2")),
    "Blocks over a list of paths": _sampled(Blocks("shard"), VIEWS["list of paths"]),
    "Blocks over a list of datasets": _sampled(Blocks(streams=3), LISTS["two datasets"]),
    "Mix": _sampled(Mix([1, 3]), _both),
    "Mix with num_samples": _sampled(Mix([0.75, 0.25], 28), _both),
    "Mix drawn for the loader": _sampled(Mix([1, 2]), _both, num_samples=30),
    "Mix of paths": _sampled(Mix([2, 1]), VIEWS["list of paths"]),
    "Mix of mapped paths": _sampled(Mix([2, 1]), lambda: VIEWS["list of paths"]().random_map(drawn)),
    "Mix then Buckets": _sampled(Mix([1, 1], 40).then(Buckets("tokens", max_tokens=24)), _both, batch_size=None),
    "Subset then Random": _sampled(Subset(range(5, 35)).then(Random())),
    "Random then Random": _sampled(Random().then(Random(True)), num_samples=30),
    "Weighted then PK": _sampled(Weighted("weight").then(PK(k=2, p=2)), batch_size=None),
    "Random then Blocks": _sampled(Random(num_samples=30).then(Blocks(streams=2))),
    "chain nested on the left": _sampled(Sequential(4).then(Balanced()).then(Buckets("tokens"))),
    "chain nested on the right": _sampled(Sequential(4).then(Balanced().then(Buckets("tokens")))),
    "user's": _sampled(ShortFirst(), seed=2),
    "user's batches": _sampled(Pairs(), batch_size=None),
    "user's around a built-in one": _sampled(NextEpoch(Weighted(_WEIGHTS, 30))),
    "user's lazy order": _sampled(Lazy(), num_samples=31),
    "user's subclass of Random": _sampled(Reseeded(5)),
    "user's then Random": _sampled(ShortFirst().then(Random(num_samples=30))),
}

CASES = {
    **{f"view: {name}": Case(view, {"shuffle": True, "seed": 1}) for name, view in VIEWS.items()},
    **{f"list: {name}": Case(members, {"shuffle": True}) for name, members in LISTS.items()},
    **{f"sampler: {name}": case for name, case in _SAMPLERS.items()},
}

# In these, a dataset's share of an epoch is not a whole number of rows. The shares of every other Mix are.
FRACTIONAL_MIXES = {
    "thirds": _sampled(Mix([1, 2], num_samples=25), _both),
    "tenths": _sampled(Mix([0.7, 0.3]), _both),
    "under one row": _sampled(Mix([60, 39, 1], 26), lambda: [main(), other(), rf.open(path("merged"))]),
    "then Buckets": _sampled(Mix([1, 2], 40).then(Buckets("tokens")), _both),
}
