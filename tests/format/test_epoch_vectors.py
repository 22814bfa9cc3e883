"""The library's splits, samplers and loaders, against the vectors that the second reader made from the spec."""

import itertools
import json

import numpy as np
import pytest
from support.spec_reader import SPEC, reader

import recordfmt as rf

VECTORS = json.loads((SPEC / "conformance/epochs.json").read_bytes())
CURSOR_KEYS = ("epoch", "cursor", "num_shards", "origin")


def record(row):
    values = {field["name"]: field["values"][row] for field in VECTORS["fields"]}
    arrays = {name: np.zeros(sizes[row], np.uint8) for name, sizes in VECTORS["sizes"].items()}
    floats = {name: values[name] and float(values[name]) for name in ("score", "seconds")}
    return values | arrays | floats | {"row": row}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    indexed = {field["name"]: field["type"] for field in VECTORS["fields"]}
    schema = indexed | {"row": "int64", "tokens": "uint8[-1]", "grid": "uint8[-1,-1]"}
    paths, first = [], 0
    for shard_rows in VECTORS["shard_rows"]:
        paths.append(tmp_path_factory.mktemp("vectors"))
        records = map(record, range(first, first := first + sum(shard_rows)))
        rf.write(paths[-1], records, schema, index=list(indexed), shard_rows=max(shard_rows, default=1))
    return paths


def rows_of(loader):
    return [batch["row"].tolist() for batch in loader]


def make_sampler(name, settings):
    if "within" in settings:
        within = settings["within"] and make_sampler(*settings["within"])
        settings = settings | {"weights": dict(settings["weights"]), "within": within}
    return getattr(rf.samplers, name)(**settings)


def test_splits(paths):
    dataset = rf.open(paths)
    for case in VECTORS["splits"]:
        parts = dataset.split(case["shares"], case["seed"], case["shuffle"], case["by"])
        assert [[one["row"] for one in part.select("row")] for part in parts] == case["parts"], case


def check_samplers(dataset, cases):
    for case in cases:
        sampler, drop_last = None, False
        for name, settings in case["chain"]:
            own = dict(settings)
            drop_last = own.pop("drop_last", False)
            made = make_sampler(name, own)
            sampler = sampler.then(made) if sampler else made
        has_batches = isinstance(case["units"][0], list)
        loader = rf.Loader(
            dataset, None if has_batches else 99, sampler=sampler, seed=case["seed"], drop_last=drop_last
        )
        loader.set_epoch(case["epoch"])
        assert rows_of(loader) == (case["units"] if has_batches else [case["units"]]), case


@pytest.mark.filterwarnings("ignore:datasets .* of the mix are empty")
def test_samplers(paths):
    check_samplers(rf.open(paths), VECTORS["samplers"])


@pytest.mark.once
@pytest.mark.filterwarnings("ignore:datasets .* of the mix are empty")
def test_samplers_in_small_chunks_and_one_cache(paths, cache_everything, monkeypatch):
    monkeypatch.setattr("recordfmt.samplers.members._CHUNK_PAIRS", 4)
    monkeypatch.setattr("recordfmt.samplers.block_lines._CHUNK_ROWS", 3)
    check_samplers(rf.open(paths), VECTORS["samplers"][1::2])


@pytest.mark.once
@pytest.mark.parametrize("sorting_cost", [0, 1, 99])
def test_samplers_as_in_short_epochs(paths, monkeypatch, sorting_cost):
    for name, value in {"_SHORT_EPOCH": 0, "_SORTING_COST": sorting_cost, "_CHUNK_PAIRS": 5}.items():
        monkeypatch.setattr(f"recordfmt.samplers.members.{name}", value)
    cases = [case for case in VECTORS["samplers"][1::2] if case["chain"][0][0] in ("Balanced", "PK", "Buckets")]
    check_samplers(rf.open(paths), [case for case in cases if "lazy" not in case["chain"][0][1]])


@pytest.mark.filterwarnings("ignore:datasets .* of the mix are empty")
@pytest.mark.parametrize("least_rows", [pytest.param(0, marks=pytest.mark.once), 99])
def test_new_weights(paths, monkeypatch, least_rows):
    monkeypatch.setattr("recordfmt.cache.LEAST_ROWS", least_rows)
    for case in VECTORS["new_weights"]:
        loader = None
        for settings, epoch, position in case["mixes"]:
            earlier, loader = (
                loader,
                rf.Loader(rf.open(paths), 1, sampler=make_sampler("Mix", settings), seed=case["seed"]),
            )
            if earlier is not None:
                earlier.set_epoch(epoch)
                list(itertools.islice(earlier, position - earlier.state_dict()["cursor"]))
                loader.load_state_dict(earlier.state_dict(), changed="continue")
        assert rows_of(loader) + rows_of(loader) == [[row] for row in case["rows"]], case


def test_every_sampler_has_vectors():
    covered = {name for case in VECTORS["samplers"] for name, _ in case["chain"]}
    assert covered == set(rf.samplers.__all__) - {"Sampler"}


def test_default_blocks_follow_the_size_of_a_row(path):
    rf.write(path, [{"row": row, "blob": bytes(1 << 20)} for row in range(11)], shard_rows=9)
    data = reader.Data(11, {}, {}, [9, 2], [11], sum(shard.stat().st_size for shard in path.glob("*.rec")))
    settings = {"block_rows": None, "window": None, "streams": 1, "shuffle_blocks": True}
    loader = rf.Loader(rf.open(path), 11, sampler=rf.samplers.Blocks(**settings))
    assert rows_of(loader) == [reader.epoch_of(data, reader.Chance(0, 0), [("Blocks", settings)])]


def test_loaders(paths):
    dataset = rf.open(paths).select("row")
    for case in VECTORS["loaders"]:
        settings = {key: case[key] for key in ("batch_size", "remainder", "drop_last")}
        for rank, expected in enumerate(case["steps"]):
            loader = rf.Loader(dataset, num_shards=case["ranks"], shard_id=rank, **settings)
            loader.load_state_dict(loader.state_dict() | dict(zip(CURSOR_KEYS, case["start"], strict=True)))
            steps, cursors = [], []
            for batch in loader:
                steps.append(batch["row"].tolist())
                cursors.append([loader.state_dict()[key] for key in CURSOR_KEYS])
            assert steps == expected, (case, rank)
            assert rank or cursors == case["cursors"], case
