"""`recordfmt explain` against the batches that a run really delivered."""

import functools
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from support import command, epochs
from support.tracing import Run, named, write_source

import recordfmt as rf
from recordfmt.samplers import PK, Balanced, Blocks, Buckets, Mix, Random, Sequential, Subset, Weighted

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return [write_source(folder / name, source, count) for source, (name, count) in enumerate([("a", 41), ("b", 23)])]


@pytest.fixture
def saved(tmp_path):
    """Save a value as JSON in a checkpoint's folder, and return that."""

    def save(value):
        (folder := tmp_path / "checkpoint").mkdir(exist_ok=True)
        (folder / "recordfmt_run.json").write_text(json.dumps(value))
        return folder

    return save


def maker(data, size=None, **options):
    return functools.partial(rf.Loader, data, size, **options)


def documents(*arguments):
    return [json.loads(line) for line in command("explain", *arguments, "--json").splitlines() if line[0] == "{"]


def check(run, *arguments, steps=None):
    for step in steps or (0, len(run.steps) - 1):
        assert named(documents(*arguments, "--step", step)) == run.steps[step]


def packed_mix(sources, weights=(0.7, 0.3), **options):
    views = [rf.open(path).where("label > 0").shuffle(4).pack("tokens", 16, method="best_fit") for path in sources]
    return maker(views, 2, sampler=Mix(weights, **options), seed=9)


RUNS = {
    "where": lambda a, b: maker(a.where("label > ? AND id < ?", [np.int8(0), 35.5], series={1, 2, 4})[1:-1], 3),
    "named values": lambda a, b: maker(a.where("id > :least", {"least": 4}).subset([7, 1, 1, 5]).shuffle(1, 2), 3),
    "splits": lambda a, b: maker([a.split([30, 11], seed=2)[1], b.split([0.5, 0.5], by="series")[0]], 3),
    "split in order": lambda a, b: maker(a.shuffle(3).split([0.5, 0.5], shuffle=False)[1].map_batches(dict), 3),
    "windows": lambda a, b: maker(a.select("id").windows(3, 2, by="series")[2:], 3, drop_last=True),
    "sort": lambda a, b: maker(a.sort(["label", "len(tokens)"], [True, False]).select("id").windows(2), 3),
    "maps": lambda a, b: maker([a.map(lambda row: {"id": row["id"]}), b.select("id")], 3, sampler=Mix([1, 2])),
    "packs": lambda a, b: maker(a.pack("tokens", 5, long="cut").shuffle(1), 3, num_samples=7, shuffle=True),
    "Subset": lambda a, b: maker(a, 3, sampler=Subset(np.arange(9, dtype=np.int32), True).then(Sequential(1))),
    "Weighted": lambda a, b: maker(a, 3, sampler=Weighted(np.arange(41) / 7).then(Random().then(Blocks(4)))),
    "Buckets": lambda a, b: maker(a, 3, sampler=Balanced().then(Buckets("tokens")), drop_last=True),
    "PK": lambda a, b: maker(a, sampler=PK(k=2, p=2), num_samples=30),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_description_needs_nothing_more(sources, saved, name):
    make = functools.partial(RUNS[name](*map(rf.open, sources)), remainder="uneven")
    run = Run().train(make, 2, 2)
    checkpoint = saved(run.description)
    check(run.train(make, 2, 3), checkpoint)


def test_a_checkpoint_knows_the_ranks_and_steps_before_a_resume(sources, saved):
    run = Run().train(packed_mix(sources), 3, 2, accumulate=2).train(packed_mix(sources), 1, 2, accumulate=6)
    checkpoint = saved(run.description)
    check(run, checkpoint, steps=range(4))
    assert documents(checkpoint, "--step", 0, "--epoch", 1) == run.loader.explain(0, epoch=1)
    assert documents(checkpoint, "--row-id", 4, "--source", 1) == run.loader.steps_of(4, 1) != []


@pytest.mark.parametrize("weights", [[1, 4], {0: [1, 1], 14: [0, 1]}], ids=str)
def test_a_mix_with_new_weights(sources, saved, weights):
    options = {"by": "tokens", "within": Blocks()}
    run = Run().train(packed_mix(sources, **options), 3, 2).train(packed_mix(sources, weights, **options), 1, 4)
    check(run, saved(run.description))
    if isinstance(weights, list):
        check(run, saved(run.state), *sources, *PACKED_MIX[:-1], "1,4", "--mix-by", "tokens", "--blocks")


def test_a_run_that_went_on_from_its_last_checkpoint_on_other_ranks(sources, saved):
    run = Run().train(packed_mix(sources), 3, 2)
    checkpoint = saved(run.description)
    check(run.train(packed_mix(sources), 2, 2), checkpoint, "--ranks", 2, "--resumed")
    assert "has 3 for --ranks, not 2" in command("explain", checkpoint, "--step", 3, "--ranks", 2, status=1)


def test_accumulation_that_the_run_did_not_record(sources, saved):
    make = maker(rf.open(sources[0]), 2, shuffle=True)
    checkpoint = saved(Run().train(make, 2, 4).description)
    expected = Run().train(make, 2, 6, accumulate=4).steps[5]
    assert named(documents(checkpoint, "--step", 6, "--accumulate", 4, "--first-step", 1)) == expected


PACKED_MIX = ["--where", "label > 0", "--shuffle-documents", 4, "--pack", "tokens", "--pack-length", 16]
PACKED_MIX += ["--pack-method", "best_fit", "--mix", "0.7,0.3"]


def test_flags_are_checked_against_a_state(sources, saved):
    run = Run().train(packed_mix(sources), 3, 2).train(packed_mix(sources), 2, 2)
    state = saved({"step": 4, "callbacks": [{"loader": run.state}]}) / "recordfmt_run.json"
    check(run, state, *sources, *PACKED_MIX)
    check(run, state, *sources, *PACKED_MIX, "--mix-by", "rows")
    for arguments, message in [
        ([*sources, *PACKED_MIX[2:]], "a view picks other rows"),
        ([*sources, *PACKED_MIX, "--separator"], "a view picks other rows"),
        ([*sources, *PACKED_MIX[:-1], "0.6,0.4"], "the state is from"),
        ([*sources, *PACKED_MIX, "--seed", 1], "seed=9"),
        ([*sources, *PACKED_MIX, "--batch-size", 4], "has 2 for --batch-size, not 4"),
        ([*sources[::-1], *PACKED_MIX], "it is another dataset"),
        ([sources[0], *PACKED_MIX], "from 2 dataset(s), and not from 1"),
    ]:
        assert message in command("explain", state, *arguments, "--step", 1, status=1)


def test_a_state_says_whether_paths_were_opened_together(sources, saved):
    run = Run().train(maker(rf.open(sources).pack("tokens", 16), 2, sampler=Blocks()), 2, 3)
    check(run, saved(run.state), *sources, "--pack", "tokens", "--pack-length", 16, "--blocks")


def test_flags_alone_say_that_nothing_is_proved(sources):
    run = Run().train(maker(rf.open(sources[0]), 4, shuffle=True, seed=5), 2, 8)
    flags = [sources[0], "--batch-size", 4, "--shuffle", "--seed", 5, "--ranks", 2]
    check(run, *flags)
    output = command("explain", *flags, "--step", 5)
    assert "nothing proves" in output
    assert "match the checkpoint" not in output
    assert output.count("yes") == 1  # the repeat


def test_the_table(sources, saved):
    loader = rf.Loader(rf.open(sources[0]).pack("tokens", 6), 1, num_shards=2, shard_id=0, remainder="drop")
    checkpoint = saved(loader.describe())
    lines = command("explain", checkpoint, "--step", 0, "-c", "text").splitlines()
    assert lines[:2] == ["Step 0, in epoch 0: 4 documents on 2 ranks", f"Source 0: {sources[0]}"]
    assert lines[2].split() == ["rank", "place", "source", "row_id", "start", "stop", "offset", "text"]
    assert [" ".join(line.split()) for line in lines[4:-1]] == [
        "0 0 0 0 0 1 0 'text 0'",
        "0 0 0 1 0 5 1 'text 1'",
        "1 0 0 1 5 6 0 'text 1'",
        "1 0 0 2 0 5 1 'text 2'",
    ]
    assert command("explain", checkpoint, "--row-id", 2).startswith("Row 2 is in 2 steps up to the end of epoch 0")
    assert command("explain", checkpoint, "--row-id", 99, "--epoch", 3).startswith("Row 99 is in 0 steps of epoch 3")


def test_data_that_was_moved_appended_to_and_edited_since(tmp_path, saved):
    path = write_source(tmp_path / "data", 0, 41)
    run = Run().train(maker(rf.open(path), 4, shuffle=True), 2, 3)
    checkpoint = saved(run.description)
    rf.write(path, [rf.open(path)[0]], mode="append")
    moved = shutil.move(path, tmp_path / "moved")
    message = command("explain", checkpoint, "--step", 0, status=1)
    assert "no dataset at" in message
    assert "give the path that each dataset has now" in message
    check(run, checkpoint, moved)
    first = run.steps[0][0][-1]
    rf.delete(rf.open(moved)[first : first + 1])
    assert documents(checkpoint, moved, "--step", 0, "-c", "text")[0]["values"] == {"text": f"text {first}"}
    run.train(maker(rf.open(moved), 4, shuffle=True), 1, 2)
    (later := tmp_path / "later.json").write_text(json.dumps(run.description))
    check(run, later)
    assert documents(later, "--step", 0, "-c", "text")[0]["values"] is None
    assert "(deleted)" in command("explain", later, "--step", 0, "-c", "text")
    rf.purge(moved)
    assert "no trace of the state's version 1" in command("explain", checkpoint, moved, "--step", 0, status=1)


def test_paths_in_another_order(sources, saved):
    checkpoint = saved(Run().train(packed_mix(sources), 1, 1).description)
    message = command("explain", checkpoint, *reversed(sources), "--step", 0, status=1)
    assert f"in the order of the run's datasets: {sources[0]}, {sources[1]}" in message


def test_what_cannot_be_described_is_named(sources, saved):
    ds = rf.open(sources[0])
    for loader, cause in [
        (rf.Loader(ds, sampler=epochs.Pairs()), "a sampler of its own, Pairs"),
        (rf.Loader(ds.subset(np.zeros(100_001, int)), 2), "a list of 100,001 items"),
        (rf.Loader(ds.where("id < ?", [float("inf")]), 2), "the argument inf"),
    ]:
        assert f"as it had {cause}" in command("explain", saved(loader.describe()), "--step", 0, status=1)


def test_a_description_that_was_changed_is_refused(sources, saved):
    run = Run().train(maker(rf.open(sources[0])[2:], 4, shuffle=True), 2, 1).description
    for change, message in [
        ({"data": run["data"] | {"views": []}}, "a view picks other rows"),
        ({"data": run["data"] | {"views": [{"view": "map"}]}}, "not what Loader.describe() gave"),
        ({"data": None}, "not what Loader.describe() gave"),
        ({"sampler": [{"sampler": "Blocks"}]}, "another order"),
        ({"sampler": [{"sampler": "Sampler"}]}, "not what Loader.describe() gave"),
        ({"batch_size": "4"}, "batch_size must be an integer"),
        ({"state": 3}, "expected what Loader.state_dict() gave"),
        ({"recordfmt_run": 2}, "upgrade recordfmt"),
    ]:
        assert message in command("explain", saved(run | change), "--step", 0, status=1)


def test_mistakes(sources, saved, tmp_path):
    loader, path = rf.Loader(rf.open(sources[0]), 4), sources[0]
    checkpoint, state = saved(loader.describe()), loader.state_dict()
    files = {"state": state, "two": [state, state | {"seed": 1}], "none": {}}
    for name, value in files.items():
        (tmp_path / name).write_text(json.dumps(value))
    (tmp_path / "weights.pt").write_bytes(pickle.dumps(state))
    (tmp_path / "truncated").write_text(json.dumps(state)[:-9])
    (tmp_path / "empty").touch()
    for age, name in enumerate(["checkpoint-10", "checkpoint-9"]):
        (file := tmp_path / "out" / name / "recordfmt_run.json").parent.mkdir(parents=True)
        file.touch()
        os.utime(file, (100 - age, 100 - age))
    (tmp_path / "other").mkdir()
    for arguments, status, message in [
        ([checkpoint, "--row-id", 0], 2, "either --step or --row-id"),
        ([checkpoint, "--source", 0], 2, "--source needs --row-id"),
        ([checkpoint, "--shuffle"], 2, "leave out --shuffle"),
        ([checkpoint, path, path], 1, "one for each of the run's datasets"),
        ([checkpoint, "-c", "txt"], 1, "did you mean 'text'"),
        ([tmp_path / "other"], 1, "no checkpoint with a recordfmt_run.json"),
        ([tmp_path / "out"], 1, f"such as the latest, {tmp_path / 'out' / 'checkpoint-10'}"),
        ([tmp_path / "missing"], 1, "there is no checkpoint or dataset at"),
        ([tmp_path / "weights.pt"], 1, "nothing is unpickled"),
        ([tmp_path / "truncated"], 1, "is cut short or damaged"),
        ([tmp_path / "empty"], 1, "is cut short or damaged"),
        ([tmp_path / "two"], 1, "the states of 2 loaders"),
        ([tmp_path / "none"], 1, "no loader's description or state"),
        ([tmp_path / "state"], 2, "name the datasets after it"),
        ([tmp_path / "state", path], 2, "--batch-size, which this state does not say"),
        ([path, "--batch-size", 2, "--resumed"], 2, "--resumed needs the checkpoint"),
        ([path, "--batch-size", 2, "--pack", "tokens"], 2, "both --pack and --pack-length"),
        ([path, "--batch-size", 2, "--mix", "a"], 2, "--mix"),
        ([path, "--batch-size", 2, "--mix-by", "rows"], 2, "--mix-by needs --mix"),
        ([path, "--batch-size", 2, "--shuffle", "--blocks"], 2, "a sampler of its own"),
    ]:
        assert message in command("explain", *arguments, "--step", 0, status=status)
