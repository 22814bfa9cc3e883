"""Datasets with many scattered edits, which are kept as bitmaps: equal answers, and memory that stays flat."""

import pickle
import tracemalloc

import numpy as np
import pytest

import recordfmt as rf
from recordfmt.index.copying import Copier

pytestmark = pytest.mark.once


def written(path, count, **options):
    """Return a dataset, and a table of its rows that `updated` and `deleted` keep in step."""
    table = np.rec.fromarrays([np.arange(count), np.arange(count) % 7, np.arange(count) % 5], names="id,label,weight")
    with rf.Writer(path, {"label": "int64", "weight": "int64", "pad": "bytes"}, **options) as writer:
        writer.write_batch({"label": table.label.copy(), "weight": table.weight.copy(), "pad": [b""] * count})
    return rf.open(path), table


def updated(dataset, table, share, random, name="label"):
    rows = np.flatnonzero(random.random(len(table)) < share)
    table[name][rows] = random.integers(9, size=len(rows))
    return rf.update(dataset.subset(rows), {name: table[name][rows]})


def deleted(dataset, table, is_deleted):
    return rf.delete(dataset.subset(np.flatnonzero(is_deleted))), table[~is_deleted]


def check(dataset, table):
    assert dataset.row_ids().tolist() == table.id.tolist()
    assert [(row["label"], row["weight"]) for row in dataset] == list(zip(table.label, table.weight, strict=True))
    assert dataset.counts("label") == dict(zip(*np.unique(table.label, return_counts=True), strict=True))
    assert dataset.sort("label").row_ids().tolist() == table.id[np.argsort(table.label, kind="stable")].tolist()
    for sql, is_met in [
        ("label = 8", table.label == 8),
        ("label % 3 = 1", table.label % 3 == 1),
        ("label + weight > 7", table.label + table.weight > 7),
        ("_row_id % 2 = 1 AND label < 5", (table.id % 2 == 1) & (table.label < 5)),
        ("_row_id >= 150", table.id >= 150),
    ]:
        for part in (slice(20, 26), slice(None, None, 9), slice(None)):
            assert dataset[part].where(sql).row_ids().tolist() == table.id[part][is_met[part]].tolist(), sql


@pytest.mark.parametrize("is_cached", [False, True])
def test_bitmaps_give_the_present_rows(tmp_path, edits_as_bitmaps, monkeypatch, request, is_cached):
    if is_cached:
        request.getfixturevalue("cache_everything")
    monkeypatch.setattr("recordfmt.edit.placing._SMALL_PATCH_BYTES", 0)
    monkeypatch.setattr("recordfmt.edit.placing._PATCH_GROWTH", 0)
    monkeypatch.setattr("recordfmt.index.sources._ROWS_PER_FILE", 0)
    random, versions = np.random.default_rng(0), []
    for path in (tmp_path / "a", tmp_path / "b"):
        dataset, table = written(path, 400, shard_rows=100)
        dataset, table = deleted(dataset, table, random.random(400) < 0.3)
        if path.name == "a":  # which leaves gaps in the ids
            rf.compact(path)
            dataset = rf.open(path)
        for share, name in [(0.3, "label"), (0.01, "label"), (0.2, "label"), (0.3, "weight")]:
            dataset = updated(dataset, table, share, random, name)
        versions.append((dataset, table.copy()))
        versions.append(deleted(dataset, table, (random.random(len(table)) < 0.3) | (table.id // 100 == 1)))
    for dataset, table in versions[1:3]:
        check(pickle.loads(pickle.dumps(dataset)), table)
    both = np.concatenate([versions[1][1], versions[3][1]]).view(np.recarray)
    check(rf.open([tmp_path / "a", tmp_path / "b"]), both)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The path of a dataset in which 45% of the rows were updated and then 30% deleted, and its table."""
    path, random = tmp_path_factory.mktemp("large") / "data", np.random.default_rng(1)
    dataset, table = written(path, 100_000)
    return path, deleted(updated(dataset, table, 0.45, random), table, random.random(len(table)) < 0.3)[1]


def test_reading_and_asking_keep_a_few_bits_a_row(large, monkeypatch):
    path, table = large
    monkeypatch.setattr("recordfmt.format.row_sets.PIECE_ROWS", 1024)
    monkeypatch.setattr("recordfmt.kernel.bit_maps._PIECE_WORDS", 16)
    monkeypatch.setattr("recordfmt.storage.readable._CHUNK_BYTES", 4096)

    def use(dataset):
        assert dataset[12_345]["label"] == table.label[12_345]
        assert len(dataset[:500].where("label % 3 = 1")) == (table.label[:500] % 3 == 1).sum()
        return dataset

    use(rf.open(path))  # which imports what it needs
    tracemalloc.start()
    try:
        dataset = use(rf.open(path))
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 3 * len(dataset)
    assert peak < 8 * len(dataset)


def test_a_small_view_gathers_only_its_own_patched_rows(large, monkeypatch):
    (path, table), copied, copy = large, [], Copier.copy_records

    def noting(self, columns, rows, keys):
        copied.extend(rows.tolist())
        copy(self, columns, rows, keys)

    monkeypatch.setattr(Copier, "copy_records", noting)
    own = table[1000:1200]
    found = rf.open(path)[1000:1200].where("label + weight > 7")
    assert found.row_ids().tolist() == own.id[own.label + own.weight > 7].tolist()
    assert copied and set(copied) <= set(range(1000, 1200))
