"""Packs in a loader: ranks, resuming, changed data, mixing and damage."""

import itertools
import json

import pytest
from support import packs
from support.changes import stop

import recordfmt as rf
from recordfmt.samplers import Blocks, Mix

LENGTHS = packs.some_lengths(80)
pytestmark = pytest.mark.parametrize("method", ["concat", "best_fit"])


def loader(path, method, batch_size=4, **options):
    packed = rf.open(path).shuffle(1).pack("tokens", 16, method, separator=-1)
    return rf.Loader(packed, batch_size, **{"shuffle": True} | options)


def all_tokens(ds):
    return sorted([*ds.take(range(len(ds)))["tokens"].values.tolist(), *[-1] * len(ds)])


@pytest.mark.parametrize("order", [{}, {"shuffle": False, "sampler": Blocks(5, streams=2), "workers": 2}])
def test_an_epoch_resumes_on_other_ranks_with_every_token_once(path, method, order):
    ds, seen = packs.write(path, LENGTHS, shard_rows=32), []
    for rank in range(2):
        first = loader(path, method, num_shards=2, shard_id=rank, remainder="uneven", **order)
        seen += itertools.islice(first, 2)
        state = json.loads(json.dumps(first.state_dict()))
    for rank in range(3):
        second = loader(path, method, 5, num_shards=3, shard_id=rank, remainder="uneven", **order)
        second.load_state_dict(state)
        seen += second
    assert sorted(packs.tokens_in(seen)) == all_tokens(ds)


def test_a_state_is_refused_for_another_layout(path, method):
    view = packs.write(path, LENGTHS).shuffle(1)
    state, _ = stop(loader(path, method))
    for other in (view.pack("tokens", 17, method, -1), view.pack("tokens", 16, method, -1, long="cut")):
        with pytest.raises(ValueError, match="the state is from"):
            rf.Loader(other, 4, shuffle=True).load_state_dict(state)


def test_packs_mix(tmp_path, method):
    sources = [packs.write(tmp_path / str(first), LENGTHS, first).pack("tokens", 16, method) for first in (0, 100)]
    (batch,) = rf.Loader(sources, 40, sampler=Mix([3, 1], num_samples=40))
    assert (batch["tokens"][:, 0] < 100 * packs.STRIDE).sum() == 30


def test_an_epoch_goes_on_after_an_append(path, method):
    packs.write(path, LENGTHS)
    state, rest = stop(loader(path, method))
    ds = packs.write(path, [5, 40], first=80, mode="append")
    resumed = loader(path, method)
    resumed.load_state_dict(state, changed="continue")
    assert packs.rows_in(*resumed) == packs.rows_in(*rest)
    assert sorted(packs.tokens_in(resumed)) == all_tokens(ds)


@pytest.mark.parametrize("fields", [["ids", "labels"], ["labels", "ids"]])
def test_an_epoch_goes_on_with_a_renamed_field_and_an_added_one(path, method, fields):
    ds = packs.write(path, LENGTHS)
    state, rest = stop(loader(path, method))
    ds = rf.add_fields(ds, {"labels": [row["tokens"] for row in ds], "other": [[1]] * len(ds)})
    ds = rf.rename_fields(ds, {"tokens": "ids"}).shuffle(1)
    resumed = rf.Loader(ds.pack(fields, 16, method, separator=-1), 4, shuffle=True)
    resumed.load_state_dict(state, changed="continue")
    for found, expected in zip(resumed, rest, strict=True):
        assert found["ids"].tolist() == found["labels"].tolist() == expected["tokens"].tolist()
    with pytest.raises(rf.Error, match="cannot be made of the data as it was"):
        rf.Loader(ds.pack("other", 16, method), 4, shuffle=True).load_state_dict(state, changed="continue")


def test_an_epoch_goes_on_without_deleted_documents_and_with_updated_ones(path, method):
    ds = packs.write(path, LENGTHS, shard_rows=32)
    state, _ = stop(loader(path, method, shuffle=False))
    order, layout = [row["id"] for row in ds.shuffle(1)], loader(path, method).dataset._plan
    present = {row["id"]: [*row["tokens"].tolist(), -1] for row in ds}
    updates = {number: [7] * (number % 25) for number in range(0, 80, 4)}
    ds = rf.update(ds.subset(list(updates)), {"tokens": list(updates.values())})
    ds = rf.delete(ds.subset(deleted := [*order[40:60], 1]))
    present |= {number: [*tokens, -1] for number, tokens in updates.items()}

    expected = []
    for row in packs.reader.packed_rows([LENGTHS[number] for number in order], 16, method, True, "split")[8:]:
        pieces = [present[order[at]][start : start + count] for at, start, count in row if order[at] not in deleted]
        if pieces:
            expected.append(packs.row_of([piece for piece in pieces if piece], 16))
    resumed = loader(path, method, shuffle=False)
    resumed.load_state_dict(state, changed="continue")
    assert packs.rows_in(*resumed) == expected
    assert len(expected) < layout.properties.length - 8
    assert sorted(packs.tokens_in(resumed)) == all_tokens(ds)


def test_a_damaged_document_is_an_error_or_costs_only_its_own_rows(path, method):
    ds = packs.write(path, LENGTHS)
    whole, tokens = packs.rows_in(*loader(path, method)), ds[11]["tokens"]
    (shard,) = path.glob("*.rec")
    shard.write_bytes(shard.read_bytes().replace(tokens.tobytes(), bytes(tokens.nbytes)))
    with pytest.raises(rf.CorruptError, match="row 11"):
        list(loader(path, method))
    with pytest.warns(RuntimeWarning, match="skipped"):
        found = packs.rows_in(*loader(path, method, on_corrupt="skip"))
    assert 0 < len(whole) - len(found) <= 3
    assert not set(tokens.tolist()) & {token for row in found for token in row[0]}
