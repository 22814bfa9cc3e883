"""Summaries skip the indexes that cannot match, and never one that can."""

import ast
import json
import math
import random
import re
import struct
import warnings
from pathlib import Path

import google_crc32c
import numpy as np
import pytest
from support import damage, flip, summaries
from support.summaries import assert_exact, files_with, listed, row

import recordfmt as rf
from recordfmt.dataset.dataset import catalog_of
from recordfmt.format.summary.filters import hash_cells
from recordfmt.index.predicate.parser import parse_condition
from recordfmt.index.predicate.resolve import resolve_condition
from recordfmt.index.summaries import collecting
from recordfmt.index.summaries.catalog import Summaries
from recordfmt.kernel import columns
from recordfmt.kernel.columns import twin
from recordfmt.table.record_file import RecordFile
from recordfmt.table.summaries import packing

NAN, INF = math.nan, math.inf
LONG = "x" * 31
TEXTS = ["", "\0", "a", "a\0", "b", "é", "\U0001f600", LONG, LONG + "a", LONG + "aa", LONG + "ab", LONG + "é", "z"]
# Each field's type and values. A shard takes a few neighbours among those, so that most shards can be skipped.
FIELDS = {
    "small": ("int8?", [None, -128, -1, 0, 1, 2, 3, 127]),
    "wide": ("int64", [-(2**63), -(2**53) - 1, -7, 0, 2**53, 2**53 + 1, 2**63 - 1]),
    "huge": ("uint64?", [0, 5, None, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1]),
    "flag": ("bool?", [False, False, None, True, True]),
    "half": ("float16?", [NAN, None, -INF, -0.0, 0.0, 0.1, 0.999, 1.0, 2048.0, INF]),
    "brain": ("bfloat16", [-1.0, 0.1, 0.999, 1.0, 257.0, NAN]),
    "real": ("float64?", [None, -1e300, 0.1, 2.5, 2.0**53, 2.0**63, NAN, NAN]),
    "text": ("string?", [None, *TEXTS]),
    "blob": ("bytes", [b"", b"\0", b"a", b"\x80", b"\xff" * 32, b"\xff" * 40]),
    "tags": ("int32[-1]?", [None, [], [1], [1, 2, 2], [900, -5], [7] * 5]),
    "levels": ("float32[-1]", [[], [0.1], [NAN, 1.0], [2.5]]),
    "words": ("string[-1]?", [[], None, ["a"], ["b", "é"]]),
    "meta": (
        "msgpack",
        [{}, *({"k": one} for one in [-INF, 0, 1, 1.0, 2.5, 2**53 + 1, True, 2**63, NAN, "a", b"a", [1, "b"], {}])],
    ),
}
NUMBERS = [-INF, -(2**70), -(2**63), -129, -7, -1, -0.5, 0, 0.1, 0.999, 1, 1.0, True, 2, 2.5, 3, 5, 7, 127, 257, 2049]
NUMBERS += [2**53, 2**53 + 1, 2.0**53, 2**63 - 1, 2**63, 2.0**63, 2**63 + 1, 2**64 - 1, 2**64, 1e300, INF]
OPERATORS = ["=", "=", "!=", "<", "<=", ">", ">=", "IS", "IS NOT"]


def random_test(rng):
    """Return the SQL and the parameters of one test of a field, a length or a path."""
    name = rng.choice([*FIELDS, "meta", "len(text)", "len(tags)"])
    pool = TEXTS if name in ("text", "words") else FIELDS["blob"][1] if name == "blob" else NUMBERS
    if name == "meta":
        name, pool = "meta.k", [*NUMBERS, "a", "b", b"a"]
    elif name.startswith("len"):
        pool = [-1, 0, 1, 1.5, 2, 31, 32, 33.0]
    kind, is_list = rng.random(), name in ("tags", "levels", "words")
    if kind < 0.12:
        return f"{name} {rng.choice(['IS', 'IS NOT'])} NULL", []
    if kind < 0.2 and name in ("half", "brain", "real", "levels", "meta.k"):
        return f"isnan({name})", []
    if is_list:
        return f"? IN {name}", [rng.choice(pool)]
    if kind < 0.4:
        return f"{name} IN ?", [rng.sample(pool, rng.randrange(4))]
    return rng.choice(["{0} {1} ?", "? {1} {0}"]).format(name, rng.choice(OPERATORS)), [rng.choice(pool)]


def random_condition(rng, depth=2):
    kind = rng.random()
    if depth == 0 or kind < 0.4:
        return random_test(rng)
    sql, values = random_condition(rng, depth - 1)
    if kind < 0.6:
        return f"NOT ({sql})", values
    other, more = random_condition(rng, depth - 1)
    return f"({sql}) {rng.choice(['AND', 'OR'])} ({other})", values + more


def random_rows(rng, count):
    starts = {name: rng.randrange(len(values)) for name, (_, values) in FIELDS.items()}
    return [
        {name: values[min(starts[name] + rng.randrange(2), len(values) - 1)] for name, (_, values) in FIELDS.items()}
        for _ in range(count)
    ]


def edit(dataset, rng):
    """Delete rows, patch fields, give half of the shards side files, and move a field to another position."""

    def new_values(names, count):
        rows = [one for _ in range(count // 3) for one in random_rows(rng, 3)]
        return {name: [one[name] for one in rows] for name in names}

    dataset = rf.update(dataset[:18], new_values(["small", "text", "meta", "tags"], 18))
    dataset = rf.update(dataset.subset([1, 20, 31]), new_values(["wide", "text", "real"], 3))
    dataset = rf.drop_fields(rf.delete(dataset.subset([4, 6, 7, 8, 25])), "huge")
    return rf.add_fields(dataset[:12], new_values(["huge"], 12), schema={"huge": "uint64?"}, index=["huge"])


def answer(dataset, sql, values):
    try:
        return dataset.where(sql, values).row_ids().tolist()
    except (rf.SchemaError, rf.ArgumentError) as error:
        return str(error)


def candidates(dataset, sql, values=()):
    indexes = catalog_of(dataset).indexes
    found = indexes.summaries.candidates(resolve_condition(indexes, parse_condition(sql), values))
    return None if found is None else found.tolist()


def drop_summaries(path):
    """Leave a dataset as release 1 would have written it."""
    manifest = path / "manifest.json"
    manifest.write_bytes(damage.with_members(manifest.read_bytes(), summaries=[]))
    for file in path.glob("*.summary"):
        file.unlink()


@pytest.mark.once
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("state", ["written", "edited", "derived"])
def test_a_condition_gives_the_rows_that_it_does_with_no_skipping(path, monkeypatch, state):
    rng = random.Random(state)
    schema, index = {name: kind for name, (kind, _) in FIELDS.items()}, [*list(FIELDS)[:-1], "meta.k"]
    rf.write(path, [one for _ in range(12) for one in random_rows(rng, 3)], schema, index=index, shard_rows=3)
    if state == "edited":
        edit(rf.open(path), rng)
    if state == "derived":
        drop_summaries(path)
    conditions = [random_condition(rng) for _ in range(60)]
    with monkeypatch.context() as patch:
        patch.setattr(Summaries, "candidates", lambda *arguments: None)
        patch.setattr("recordfmt.index.summaries.column.SummaryColumn.fill", lambda *arguments: None)
        plain = rf.open(path)
        expected = [answer(plain, *condition) for condition in conditions]
    dataset, skipping = rf.open(path), 0
    for condition, rows in zip(conditions, expected, strict=True):
        assert answer(dataset, *condition) == rows, condition
        if isinstance(rows, list) and (shards := candidates(dataset, *condition)) is not None:
            skipping += 1
            assert state == "edited" or {row_id // 3 for row_id in rows} <= set(shards), condition
    assert skipping > len(conditions) // 3


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    return summaries.write(tmp_path_factory.mktemp("summaries") / "data", range(60))


@pytest.fixture
def checked(monkeypatch):
    """The names of the indexes that have been hashed."""
    names, check = [], RecordFile.index_problem
    monkeypatch.setattr(RecordFile, "index_problem", lambda file: names.append(file.entry.index_path) or check(file))
    return names


def test_each_kind_of_condition_skips(twelve):
    dataset, everything = rf.open(twelve), None
    cases = {
        "id = 17": [3],
        "id = 17.5": [],
        "id IN (0, 59, 60)": [0, 11],
        "id BETWEEN 9 AND 10": [1, 2],
        "id > 54": [11],
        "NOT id >= 5": [0],
        "id != 3": everything,
        "id + 0 = 3": everything,
        f"key = {row(33)['key']}": [6],
        "key = 12345": [],
        f"name = '{row(8)['name']}' OR id = 50": [1, 10],
        f"name = '{row(8)['name']}' AND id % 2 = 0": [1],
        "name IS NULL OR len(name) > 11": [],
        "len(name) < 11": [0, 1],
    }
    assert {sql: candidates(dataset, sql) for sql in cases} == cases
    assert_exact(dataset)


def test_a_lookup_hashes_only_the_index_that_has_its_key(twelve, checked):
    dataset = rf.open(twelve)
    for n in (33, 2, 59):  # the later ones reuse the first one's plan
        for name, value in row(n).items():
            assert list(dataset.where(**{name: value})) == list(dataset.where(f"{name} = ?", [value])) == [row(n)]
    assert [name[:5] for name in checked] == ["00006", "00000", "00011"]


def test_a_lookup_by_a_path_hashes_only_the_first_index_besides(path, checked):
    rf.write(path, [{"meta": row(n)} for n in range(24)], index=["meta.name"], shard_rows=2)
    checked.clear()
    assert list(rf.open(path).where("meta.name = ?", [row(15)["name"]])) == [{"meta": row(15)}]
    assert {name[:5] for name in checked} == {"00000", "00007"}


def test_datasets_that_are_opened_together_and_shards_that_are_listed_twice(twelve, tmp_path):
    small = summaries.write(tmp_path / "small", range(60, 65))
    rf.merge([twelve, twelve], tmp_path / "twice")
    key = row(7)["key"]
    assert files_with(rf.open([small, twelve, twelve]), "key", [key]) == [[0, 2, 14]]
    assert rf.open(tmp_path / "twice").where(key=key).row_ids().tolist() == [7, 67]


def test_large_filters_are_sorted_in_parts_and_seldom_wrong(path, monkeypatch):
    monkeypatch.setattr(collecting, "_LONGEST_RUN", 1 << 12)
    monkeypatch.setattr(packing, "_SORTED_AT_ONCE", 1 << 12)
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, 80_000)
    keys[:5000] = np.arange(5000) * 2  # so that one shard has both a dense run and a scattered one
    for part, mode in ((keys[:40_000], "create"), (keys[40_000:], "append")):
        with rf.Writer(
            path, {"key": "int64"}, shard_rows=part.size // (5 if mode == "append" else 8), mode=mode
        ) as writer:
            writer.write_batch({"key": part})
    (summary,) = listed(path)
    assert summary["bytes"] < 4.1 * len(keys)
    opened = catalog_of(rf.open(path))
    field, starts = opened.catalog.schema["key"], opened.catalog.starts
    found = dict(opened.indexes.summaries.files_with(field, keys))
    assert all(np.isin(np.arange(*starts[shard : shard + 2]), found[shard]).all() for shard in range(13))
    assert sum(map(len, found.values())) < len(keys) + 10


def test_dense_integers_and_floats_get_no_filter(path):
    rng = np.random.default_rng(0)
    batch = {"id": np.arange(16_000) * 2, "label": rng.integers(0, 100, 16_000), "score": rng.random(16_000)}
    with rf.Writer(path, {"id": "int64", "label": "int64", "score": "float64"}, shard_rows=2000) as writer:
        writer.write_batch(batch)
    assert listed(path)[0]["bytes"] < 1500


@pytest.mark.once
def test_no_damage_hides_a_row(path):
    (file,) = summaries.write(path, range(16), shard_rows=2).glob("*.summary")
    intact, records, warned = file.read_bytes(), [row(n) for n in range(16)], 0
    harmed = [intact[:at] + bytes([intact[at] ^ 4]) + intact[at + 1 :] for at in range(0, len(intact), 23)]
    for data in [*harmed, bytes(len(intact)), intact[:-1], b""]:
        file.write_bytes(data)
        dataset = rf.open(path)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for name in summaries.SCHEMA:
                found = files_with(dataset, name, [record[name] for record in records])
                assert all(n // 2 in files for n, files in enumerate(found))
            assert 7 in (candidates(dataset, "len(name) = 11") or [7])
        warned += len(caught)
    assert warned == len(harmed) + 3  # every byte is under a checksum


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: flip(file, -10)], ids=["missing", "damaged"])
def test_an_unusable_summary_gets_one_warning(path, harm):
    harm(*summaries.write(path, range(40)).glob("*.summary"))
    dataset = rf.open(path)
    with pytest.warns(RuntimeWarning, match=r"\.summary: it.*recordfmt reindex") as caught:
        assert [list(dataset.where(key=row(n)["key"])) for n in range(8)] == [[row(n)] for n in range(8)]
    assert len(caught) == 1


def test_a_summary_that_a_later_job_has_replaced_is_missed_in_silence(path):
    dataset = rf.open(summaries.write(path, range(40)))
    before = listed(path)
    summaries.write(path, range(40, 80), mode="append")
    assert not (path / before[0]["path"]).exists()
    assert list(dataset.where(key=row(9)["key"])) == [row(9)]


def test_summaries_are_worked_out_once_for_the_machine_when_that_pays(path, cache_everything, cache_dir, checked):
    drop_summaries(summaries.write(path, range(60)))
    dataset, sql = rf.open(path), f"key = {row(33)['key']}"
    assert candidates(dataset, sql) is None and not checked and not list(cache_dir.rglob("*.array"))
    assert [candidates(dataset, sql) for _ in range(2)] == [None, [6]]
    checked.clear()
    assert list(rf.open(path).where(sql)) == [row(33)] and len(checked) == 1


def test_the_hashes_are_those_of_the_spec():
    page = (Path(__file__).parents[2] / "spec/summaries.md").read_text()
    vectors = re.findall(r"^\| `(.+)` \| `([0-9a-f]{16})` \|$", page, re.MULTILINE)
    assert len(vectors) == 8
    assert hash_cells([ast.literal_eval(value) for value, _ in vectors]).tolist() == [int(h, 16) for _, h in vectors]


def test_both_kernels_hash_alike():
    rng = random.Random(0)
    for texts in ([None, *TEXTS], [rng.randbytes(size) for size in range(40, -1, -1)], [None], []):
        (hashes, *bounds), (expected, *expected_bounds) = columns.hash_texts(texts), twin.hash_texts(texts)
        assert (hashes.tolist(), bounds) == (expected.tolist(), expected_bounds)
    words = np.array([0, 1, 2**63, 2**64 - 1], np.uint64)
    assert columns.mix_words(words).tolist() == list(map(twin.mix_word, words.tolist()))


def test_hashes_are_sorted_however_they_are_spread():
    even = np.random.default_rng(0).integers(0, 2**64, 5000, np.uint64)
    bunched = np.append(even >> np.uint64(50), np.uint64(2**64 - 1))
    for hashes in (even, np.tile(even[:7], 500), bunched, even[:1], even[:0], np.array([2**64 - 1, 0], np.uint64)):
        assert columns.distinct_hashes(hashes).tolist() == sorted(set(hashes.tolist()))


def test_a_filter_can_be_read_by_the_spec_alone(twelve):
    (entry,) = listed(twelve)
    data, files = (twelve / entry["path"]).read_bytes(), entry["files"]
    footer = data[entry["footer"] :]
    ids = footer[: 32 * files]
    assert struct.pack("<I", google_crc32c.value(footer[:-4])) == footer[-4:]
    assert ids[32 * 6 :].hex()[:8] in sorted(twelve.glob("*.rec"))[6].name
    (column,) = (one for one in json.loads(footer[len(ids) : -4])["columns"] if one["name"] == "_1_value")
    bounds = data[column["offset"] :][: 22 * files]
    assert column["type"] == "int" and google_crc32c.value(ids + bounds) == column["checksum"]
    items, keys = struct.unpack(f"<{2 * files}q{files}I{files}H", bounds), [row(n)["key"] for n in range(30, 35)]
    assert items[6::files] == (min(keys), max(keys), 5, 0b10011)

    found = column["filter"]
    posting = twin.mix_word(keys[0]) >> (64 - found["hash_bits"]) << found["file_bits"] | 6
    bucket, own = divmod(posting, 1 << found["hash_bits"] + found["file_bits"] - found["bucket_bits"])
    first, checksum, end = struct.unpack_from("<3I", data, found["offset"] + 4 * found["entries"] + 8 * bucket)
    entries = data[found["offset"] + 4 * first : found["offset"] + 4 * end]
    assert google_crc32c.value(ids + struct.pack("<QQ", found["offset"], bucket) + entries) == checksum
    assert own in np.frombuffer(entries, "<u4")
