"""The collators for language models, and `cast`, against expectations that are worked out token by token."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

import recordfmt as rf
from recordfmt.torch import DataLoader, NextTokenCollator, TransformersCollator, collate, document_mask

pytestmark = pytest.mark.once

DOCUMENTS = [[65535, 2, 3], [4], [5, 6, 7, 8, 9, 10, 11], [12, 13]]


@pytest.fixture
def documents(path):
    records = [{"tokens": tokens, "id": number} for number, tokens in enumerate(DOCUMENTS)]
    rf.write(path, records, {"tokens": "uint16[-1]", "id": "int8"})
    return rf.open(path)


def listed(batch):
    return {name: value.tolist() if isinstance(value, torch.Tensor) else value for name, value in batch.items()}


def dtypes(batch):
    return {name: getattr(value, "dtype", type(value)) for name, value in batch.items()}


def test_a_pack_for_a_hand_written_model(documents):
    batch = DataLoader(documents.pack("tokens", 8), 2, collate_fn=NextTokenCollator("tokens")).peek()
    assert listed(batch) == {
        "input_ids": [[65535, 2, 3, 4, 5, 6, 7, 8], [9, 10, 11, 12, 13, 0, 0, 0]],
        "targets": [[2, 3, -100, -100, 6, 7, 8, -100], [10, 11, -100, 13, -100, -100, -100, -100]],
        "position_ids": [[0, 1, 2, 0, 0, 1, 2, 3], [0, 1, 2, 0, 1, 0, 0, 0]],
        "segment_ids": [[1, 1, 1, 2, 3, 3, 3, 3], [1, 1, 1, 2, 2, 0, 0, 0]],
        "cu_seqlens": [0, 3, 4, 8, 11, 13, 16],
        "max_seqlen": 4,
    }
    assert list(dtypes(batch).values()) == [torch.int64] * 3 + [torch.int32] * 2 + [int]


def test_a_pack_for_transformers(documents):
    batch = DataLoader(documents.pack("tokens", 8), 2, collate_fn=TransformersCollator("tokens")).peek()
    assert listed(batch) == {
        "input_ids": [[65535, 2, 3, 4, 5, 6, 7, 8], [9, 10, 11, 12, 13, 0, 0, 0]],
        "labels": [[-100, 2, 3, -100, -100, 6, 7, 8], [-100, 10, 11, -100, 13, -100, -100, -100]],
        "position_ids": [[0, 1, 2, 0, 0, 1, 2, 3], [0, 1, 2, 0, 1, 0, 0, 0]],
        "use_cache": False,
        "seq_idx": [[0, 0, 0, 1, 2, 2, 2, 2], [3, 3, 3, 4, 4, 5, 5, 5]],
        "cu_seq_lens_q": [0, 3, 4, 8, 11, 13, 16],
        "cu_seq_lens_k": [0, 3, 4, 8, 11, 13, 16],
        "max_length_q": 4,
        "max_length_k": 4,
    }
    assert batch["cu_seq_lens_q"].dtype == batch["seq_idx"].dtype == torch.int32


def test_single_documents_are_padded(documents):
    batch = DataLoader(documents, 2, collate_fn=TransformersCollator("tokens", pad=7, multiple_of=4, keep="id")).peek()
    assert listed(batch) == {
        "input_ids": [[65535, 2, 3, 7], [4, 7, 7, 7]],
        "labels": [[-100, 2, 3, -100], [-100] * 4],
        "attention_mask": [[1, 1, 1, 0], [1, 0, 0, 0]],
        "id": [0, 1],
    }
    own = DataLoader(documents, 2, collate_fn=NextTokenCollator("tokens", length=5)).peek()
    assert (own["cu_seqlens"].tolist(), own["max_seqlen"], own["id"].tolist()) == ([0, 3, 5, 6, 10], 4, [0, 1])


def record_of(lengths):
    positions = [place for length in lengths for place in range(length)]
    segments = [number for number, length in enumerate(lengths, 1) for _ in range(length)]
    tokens = [10 * segment + place for segment, place in zip(segments, positions, strict=True)]
    return {"input_ids": tokens, "position_ids": positions, "segment_ids": segments}


layouts = st.lists(st.lists(st.integers(1, 5), max_size=4), min_size=1, max_size=4)


@given(layouts, st.sampled_from([None, "position_ids", "segment_ids"]))
def test_any_layout_by_positions_or_by_segments(layout, missing):
    records = list(map(record_of, layout))
    batch = NextTokenCollator()([{name: one[name] for name in one if name != missing} for one in records])
    length, runs = max(map(sum, layout)), []
    for row, (record, lengths) in enumerate(zip(records, layout, strict=True)):
        padding = length - sum(lengths)
        for name, values in record.items():
            assert batch[name][row].tolist() == values + [0] * padding
        following = [
            10 * n + at if at < size else -100 for n, size in enumerate(lengths, 1) for at in range(1, size + 1)
        ]
        assert batch["targets"][row].tolist() == following + [-100] * padding
        runs += [*lengths, padding] if padding else lengths
    assert batch["cu_seqlens"].tolist() == [0, *itertools.accumulate(runs)]
    assert batch["max_seqlen"] == max(runs, default=0)


@pytest.mark.parametrize("method", ["concat", "best_fit"])
def test_the_mask_and_cu_seqlens_give_the_same_attention(documents, method):
    batch = DataLoader(documents.pack("tokens", 9, method=method), 4, collate_fn=NextTokenCollator("tokens")).peek()
    x = torch.randn(*batch["input_ids"].shape, 4, generator=torch.Generator().manual_seed(0))[:, None]
    masked = scaled_dot_product_attention(x, x, x, attn_mask=document_mask(batch["segment_ids"]))
    sequences = x.reshape(1, -1, 4).tensor_split(batch["cu_seqlens"][1:-1].tolist(), dim=1)
    one_by_one = torch.cat([scaled_dot_product_attention(s, s, s, is_causal=True) for s in sequences], dim=1)
    torch.testing.assert_close(masked.reshape(1, -1, 4), one_by_one)


def test_stored_labels_are_respected_and_their_padding_is_not(path):
    records = [{"input_ids": [1, 2, 3], "labels": [-100, -100, 3]}, {"input_ids": [4, 5], "labels": [4, 5]}]
    rf.write(path, records, {"input_ids": "uint16[-1]", "labels": "int32[-1]"})
    packs = rf.open(path).pack(["input_ids", "labels"], 7)  # which pads the labels with 0
    assert TransformersCollator()([packs[0]])["labels"].tolist() == [[-100, -100, 3, -100, 5, -100, -100]]
    assert NextTokenCollator()([packs[0]])["targets"].tolist() == [[-100, 3, -100, 5, -100, -100, -100]]
    without_segments = {name: packs[0][name] for name in ("input_ids", "labels", "position_ids")}  # as from Trainer
    assert TransformersCollator()([without_segments])["labels"].tolist() == [[-100, -100, 3, -100, 5, -100, -100]]


def test_stored_padding_and_none(path):
    records = [([1, 2, 9], [1, 1, 0]), ([9, 3, 4], [0, 1, 1]), (None, None)]
    rf.write(path, records, {"input_ids": "int16[3]?", "attention_mask": "bool[3]?"})
    for batch in (
        DataLoader(rf.open(path), 3, collate_fn=TransformersCollator()).peek(),
        TransformersCollator()(list(rf.open(path))),
    ):
        assert batch["labels"].tolist() == [[-100, 2, -100], [-100, -100, 4], [-100] * 3]
        assert batch["attention_mask"].tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 0]]


class Doubling(NextTokenCollator):
    def __call__(self, records):
        return super().__call__([*records, *records])


@pytest.mark.parametrize("kind", [NextTokenCollator, TransformersCollator])
@pytest.mark.parametrize("is_packed", [False, True])
def test_every_route_gives_the_same_batches(documents, kind, is_packed):
    data, collator = documents.pack("tokens", 4) if is_packed else documents, kind("tokens")
    whole = list(DataLoader(data, 3, collate_fn=collator))
    stock = list(torch.utils.data.DataLoader(data, 3, collate_fn=collator))
    assert list(map(dtypes, stock)) == list(map(dtypes, whole))
    for other in (
        stock,
        DataLoader(data, 3, collate_fn=collator, num_workers=1, multiprocessing_context="fork"),
        DataLoader(data.map(dict), 3, collate_fn=collator),  # with no schema
        DataLoader(data.map(rf.torch.to_tensors), 3, collate_fn=collator),
    ):
        assert list(map(listed, other)) == list(map(listed, whole))


def test_a_subclass_is_called(documents):
    assert DataLoader(documents, 2, collate_fn=Doubling("tokens")).peek()["id"].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("view", [lambda ds: ds, lambda ds: ds.map(dict)], ids=["columns", "records"])
def test_repeated_rows_have_no_labels(documents, view):
    options = {"num_shards": 3, "shard_id": 1, "remainder": "mask"}
    data = view(documents.subset([0, 2, 3, 1]))
    labels = DataLoader(data, 2, collate_fn=TransformersCollator("tokens"), **options).peek()["labels"]
    assert (labels != -100).sum(1).tolist() == [6, 0]
    own = DataLoader(data, 2, collate_fn=NextTokenCollator("tokens"), **options).peek()
    assert (own["targets"] != -100).sum(1).tolist() == [6, 0] and own["_valid"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("collator", "records", "message"),
    [
        (NextTokenCollator(), [{"input_id": [1]}], "no field 'input_ids' of tokens; did you mean 'input_id'"),
        (TransformersCollator("input_ids"), [{"tokens": [1]}], "no field 'input_ids' of tokens; choose from 'tokens'"),
        (NextTokenCollator(), [{"input_ids": [1.5]}], "row 0 of the batch has 1.5"),
        (NextTokenCollator(), [{"input_ids": "text"}], "sequence of integers"),
        (NextTokenCollator(), [{"input_ids": [1, 2], "labels": 1}], "'labels' must have a sequence"),
        (NextTokenCollator(), [{"input_ids": [1, 2], "labels": [1]}], "1 items in 'labels', and 2 in 'input_ids'"),
        (TransformersCollator(), [{"input_ids": [1], "labels": [1]}, {"input_ids": [1]}], "row 1 has the fields"),
        (NextTokenCollator(length=1), [{"input_ids": [1, 2]}], "row 0 of the batch has 2; pass cut=True .* or pack"),
        (NextTokenCollator(), [{"input_ids": [1], "targets": 1}], "'targets' has the name of an item"),
        (TransformersCollator(keep="x"), [{"input_ids": [1]}], "keep names 'x'"),
    ],
)
def test_unfit_records(collator, records, message):
    with pytest.raises(rf.SchemaError, match=message):
        collator(records)


@pytest.mark.parametrize("kind", [NextTokenCollator, TransformersCollator])
def test_the_field_is_input_ids_or_else_tokens(documents, kind):
    packs = documents.pack("tokens", 6)
    expected = listed(DataLoader(packs, 3, collate_fn=kind("tokens")).peek())
    assert listed(DataLoader(packs, 3, collate_fn=kind()).peek()) == listed(kind()(list(packs))) == expected
    assert kind()([{"tokens": ["a", "b"], "input_ids": [7, 8]}])["input_ids"].tolist() == [[7, 8]]


@pytest.mark.parametrize("name", ["loss_mask", "completion_mask", "assistant_masks"])
@pytest.mark.parametrize("kind", ["bool", "float32"])
def test_a_loss_mask_applies_by_every_route(path, name, kind):
    rows = [([1, 2, 3], np.array([0, 0, 1], kind)), ([4, 5, 6, 7], np.array([1, 1, 0, 1], kind))]
    rf.write(path, rows, {"tokens": "uint16[-1]", name: f"{kind}[-1]"})
    documents, packs = rf.open(path), rf.open(path).pack(["tokens", name], 8)
    of_documents, of_packs = [[-100, -100, 3, -100], [-100, 5, -100, 7]], [[-100, -100, 3, -100, 5, -100, 7, -100]]
    for view, labels in ((documents, of_documents), (packs, of_packs)):
        assert DataLoader(view, 2, collate_fn=TransformersCollator()).peek()["labels"].tolist() == labels
        assert TransformersCollator()(list(view))["labels"].tolist() == labels
        batch = DataLoader(view, 2, collate_fn=NextTokenCollator()).peek()
        assert batch["targets"].tolist() == [[*row[1:], -100] for row in labels] and name in batch
    unmasked = TransformersCollator()([documents[0], {"tokens": [8, 9, 10]}, {"tokens": None, name: None}])
    assert unmasked["labels"][1:].tolist() == [[-100, 9, 10], [-100] * 3]


def test_cast_comes_before_the_padding(documents):
    options = {"cast": {"tokens": torch.int64, "id": torch.bfloat16}, "pad": {"tokens": {"value": -100}}}
    for batch in (DataLoader(documents, 2, **options).peek(), collate(documents.__getitems__([0, 1]), **options)):
        assert batch["tokens"].tolist() == [[65535, 2, 3], [4, -100, -100]]
        assert dtypes(batch) == {"tokens": torch.int64, "tokens_mask": torch.bool, "id": torch.bfloat16}
    assert DataLoader(documents, 2).peek()["tokens"].dtype == torch.uint16
    jagged = DataLoader(documents, 2, ragged="jagged", cast={"tokens": torch.int32}).peek()["tokens"]
    assert torch.nn.Embedding(65536, 1)(jagged.values()).shape == (4, 1)


def test_packs_go_straight_into_an_embedding_and_a_loss(documents):
    packs = documents.map(lambda row: row | {"labels": row["tokens"], "other": row["tokens"]})
    packs = packs.pack(["tokens", "labels", "other"], 6)
    for batch in (DataLoader([packs, packs], 2).peek(), collate(packs.__getitems__([0, 1]))):
        assert batch["tokens"].tolist() == [[65535, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]]
        assert torch.nn.Embedding(65536, 1)(batch["tokens"]).shape == (2, 6, 1)
        assert (batch["labels"].dtype, batch["other"].dtype) == (torch.int64, torch.uint16)
    assert DataLoader(packs, 2, cast={"tokens": torch.uint16}).peek()["tokens"].dtype == torch.uint16


def test_cast_keeps_the_mask_of_none(path):
    rf.write(path, [([1, 2],), (None,)], {"x": "uint8[2]?"})
    batch = DataLoader(rf.open(path), 2, cast={"x": torch.float32}).peek()
    assert listed(batch) == {"x": [[1, 2], [0, 0]], "x_mask": [[True, True], [False, False]]}
    assert batch["x"].dtype == torch.float32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cast": {"tokens": torch.int16}}, "cannot cast field 'tokens' to int16: the batch has 65535"),
        ({"cast": {"token": torch.int64}}, "did you mean 'tokens'"),
        ({"cast": {"tokens": np.int64}}, "must be a dtype of torch"),
        ({"cast": {"tokens": torch.qint8}}, "cannot be torch.qint8"),
        ({"cast": torch.int64}, "must be a dict"),
        ({"cast": {"tokens": torch.int64}, "collate_fn": list}, "no meaning with a collate function"),
        ({"pad": {"tokens": 9}, "collate_fn": NextTokenCollator("tokens")}, "pads by itself"),
    ],
)
def test_unfit_options(documents, options, message):
    with pytest.raises(rf.Error, match=message):
        DataLoader(documents, 2, **options).peek()


@pytest.mark.parametrize("collator", [NextTokenCollator, TransformersCollator])
def test_cutting_gives_the_batch_of_shorter_documents(collator):
    records = [{"input_ids": [1, 2, 3, 4, 5], "labels": [-100, 2, 3, 4, 5]}, {"input_ids": [6], "labels": [6]}]
    shorter = [{name: items[:3] for name, items in record.items()} for record in records]
    wanted = dict(collator(multiple_of=2)(shorter))
    for options in ({"length": 3, "cut": True}, {"cut": 3}):
        torch.testing.assert_close(dict(collator(multiple_of=2, **options)(records)), wanted)
    with pytest.raises(rf.Error, match="cut=True cuts documents to length"):
        collator(cut=True)
