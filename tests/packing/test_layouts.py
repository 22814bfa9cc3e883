"""Packed rows are those of the specification, lose no token, and take little memory."""

import hashlib
import json
import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import packs
from support.spec_reader import SPEC

import recordfmt as rf
from recordfmt import cache
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.packing.layouts import BestFit, Concatenated

VECTORS = json.loads((SPEC / "conformance" / "packing.json").read_bytes())
methods = pytest.mark.parametrize("method", ["concat", "best_fit"])


@pytest.fixture(scope="module")
def by_length(tmp_path_factory):
    """A dataset whose row `n` has `n` tokens, and whose last is None."""
    return packs.write(tmp_path_factory.mktemp("lengths"), [*range(41), 2051, None], shard_rows=16)


def view_of(by_length, lengths):
    return by_length.subset([-1 if length is None else min(length, 41) for length in lengths])


@pytest.mark.parametrize("case", VECTORS, ids=range(len(VECTORS)))
def test_vectors(by_length, case):
    view = view_of(by_length, case["lengths"] * case["repeats"])
    separator = 7 if case["separated"] else None
    packed = view.pack("tokens", case["length"], case["method"], separator, long=case["long"])
    found = np.transpose(plan_of(packed).segments(np.arange(len(packed)))[:4]).tolist()
    if "rows" in case:
        assert found == [[row, *segment] for row, own in enumerate(case["rows"]) for segment in own]
    else:
        text = "".join(f"{' '.join(map(str, segment))}\n" for segment in found)
        assert hashlib.sha256(text.encode()).hexdigest() == case["sha256"]


@settings(max_examples=150)
@given(
    st.lists(st.none() | st.integers(0, 40) | st.integers(0, 4), max_size=30),
    st.integers(1, 24),
    st.sampled_from(["concat", "best_fit"]),
    st.sampled_from([None, -5]),
    st.sampled_from(["split", "cut"]),
    st.randoms(),
)
def test_rows_are_the_specified_ones_however_they_are_read(by_length, lengths, length, method, separator, long, random):
    view = view_of(by_length, lengths)
    documents = [row["tokens"] for row in view]
    packed = view.pack("tokens", length, method, separator, pad=-9, long=long)
    expected = packs.expected_rows(documents, length, method, separator, -9, long)
    assert packs.rows_in(packed.take(range(len(packed)))) == expected
    assert [[column.tolist() for column in row.values()] for row in packed] == expected
    for _ in range(3):
        rows = random.choices(range(len(packed)), k=random.randrange(5) if expected else 0)
        assert packs.rows_in(packed.take(rows)) == [expected[row] for row in rows]

    node, chosen = plan_of(packed), np.arange(0, len(lengths), 3)
    segments = node.segments(np.arange(len(packed)))
    assert node.tokens == segments.counts.sum()
    assert node.rows_of(chosen).tolist() == sorted(set(segments.places[np.isin(segments.documents, chosen)]))


@methods
def test_no_token_is_lost_or_repeated_over_several_windows(path, method):
    lengths = packs.some_lengths(17_000, most=12)
    lengths[::500] = [150] * 34
    ds = packs.write(path, lengths, shard_rows=6000)
    packed = pickle.loads(pickle.dumps(ds.shuffle(3).pack("tokens", 64, method)))
    found = packs.tokens_in(rf.Loader(packed, 256, shuffle=True))
    assert sorted(found) == ds.take(range(len(ds)))["tokens"].values.tolist()
    assert len(packed) * 64 < 1.002 * len(found)


@pytest.mark.once
@pytest.mark.parametrize(("mean", "length"), [(60, 2048), (600, 2048), (4000, 2048), (600, 512), (1000, 32_768)])
def test_layouts_are_full_and_take_under_two_bytes_a_document(mean, length):
    sizes = np.random.default_rng(0).lognormal(np.log(mean) - 0.5, 1, 150_000).astype(np.int64)
    for kind in (Concatenated, BestFit):
        layout = kind(cache.arrays(None, partial(kind.write, sizes=[sizes], length=length), 0), length)
        assert layout.tokens == sizes.sum() > 0.99 * layout.rows * length
        assert len(pickle.dumps(layout)) < 2 * len(sizes)


def test_best_fit_does_not_put_long_documents_first(by_length):
    view = view_of(by_length, packs.some_lengths(4000, most=40))
    segments_in_row = view.pack("tokens", 64, "best_fit").take(range(1000))["segment_ids"].max(axis=1)
    assert abs(segments_in_row[:500].mean() - segments_in_row[500:].mean()) < 0.5
