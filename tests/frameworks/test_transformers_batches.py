"""The torch adapter's batches in real models of transformers, and under a plain Trainer."""

import os
import warnings

import numpy as np
import pytest
import torch

import recordfmt as rf
from recordfmt.torch import DataLoader, NextTokenCollator, TransformersCollator, collate, document_mask

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
import transformers

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

LENGTH = 24
SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def tiny(kind="llama", attention="sdpa"):
    """A model whose weights are large enough for its loss to depend plainly on what it attends to."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, intermediate_size=32, initializer_range=0.3, **SIZES)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    """Chats whose first third is a prompt. One is longer than a packed row."""
    rng, path, records = np.random.default_rng(0), tmp_path_factory.mktemp("chats"), []
    for length in [9, 1, 14, 30, 5, 2, 17, 8, 11, 3, 6, 13]:
        tokens = rng.integers(1, 50, length)
        records.append({"input_ids": tokens, "labels": np.where(np.arange(length) < length // 3, -100, tokens)})
    rf.write(path, records, {"input_ids": "uint16[-1]", "labels": "int32[-1]"})
    return rf.open(path)


@torch.no_grad()
def loss_one_by_one(model, pieces):
    """The sum of the losses of all tokens, with each piece given to the model alone."""
    total = 0.0
    for piece in pieces:
        tokens = torch.tensor(piece["input_ids"].astype(np.int64))
        labels = torch.tensor(piece.get("labels", piece["input_ids"]).astype(np.int64))
        total += torch.nn.functional.cross_entropy(model(tokens[None]).logits[0, :-1], labels[1:], reduction="sum")
    return pytest.approx(float(total), rel=1e-5)


@torch.no_grad()
def loss_of(model, batches):
    return sum(float(model(**batch, num_items_in_batch=1).loss) for batch in batches)


def pieces_of(documents, method):
    """The documents, cut where the method cuts them."""
    start = 0
    for document in documents:
        size = len(document["input_ids"])
        cuts = [at for at in range(1, size) if (start + at) % LENGTH == 0]
        for places in np.split(np.arange(size), cuts):
            yield {name: values[places] for name, values in document.items()}
        start += size if method == "concat" else 0


@pytest.mark.parametrize("fields", [["input_ids"], ["input_ids", "labels"]], ids="+".join)
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_the_loss_is_that_of_the_documents_one_by_one(documents, kind, attention, fields):
    model, data, collator = tiny(kind, attention), documents.select(fields), TransformersCollator()
    assert model.config.use_cache
    collator.check(model)
    assert loss_of(model, DataLoader(data, 5, collate_fn=collator)) == loss_one_by_one(model, data)
    for method in ["concat", "best_fit"]:
        batches = list(DataLoader(data.pack(fields, LENGTH, method=method), 3, collate_fn=collator))
        expected = loss_one_by_one(model, pieces_of(data, method))
        assert loss_of(model, batches) == expected
        # These are the two ways to lose the documents' bounds that the batch is made to avoid.
        assert loss_of(model, [batch | {"use_cache": True} for batch in batches]) != expected
        masked = [batch | {"attention_mask": torch.ones_like(batch["input_ids"])} for batch in batches]
        assert loss_of(model, masked) != expected


@pytest.mark.parametrize("method", ["concat", "best_fit"])
@torch.no_grad()
def test_the_same_with_targets_and_a_mask_of_ones_own(documents, method):
    model, total = tiny(), 0.0
    packs = documents.pack(["input_ids", "labels"], LENGTH, method=method)
    for batch in DataLoader(packs, 3, collate_fn=NextTokenCollator()):
        logits = model(batch["input_ids"], document_mask(batch["segment_ids"]), batch["position_ids"]).logits
        total += float(torch.nn.functional.cross_entropy(logits.mT, batch["targets"], reduction="sum"))
    assert total == loss_one_by_one(model, pieces_of(documents, method))


@pytest.mark.parametrize("kind", ["bloom", "mpt", "mamba"])
def test_check_refuses_a_model_that_ignores_the_bounds(kind):
    model = tiny(kind, "eager").train()
    model.lm_head.eval()
    modes = [module.training for module in model.modules()]
    with pytest.raises(rf.Error, match="lets the documents of a pack see each other"):
        TransformersCollator().check(model)
    assert [module.training for module in model.modules()] == modes


def trainer(folder, data, collator=None, kind=transformers.Trainer, model=None, **arguments):
    usual = {"per_device_train_batch_size": 12, "max_steps": 1, "save_strategy": "no", "remove_unused_columns": False}
    arguments = transformers.TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **usual | arguments)
    return kind(model or tiny(), arguments, collator, data)


def with_our_loader(**options):
    class WithOurLoader(transformers.Trainer):
        def get_train_dataloader(self):
            return DataLoader(self.train_dataset, 12, **options)

    return WithOurLoader


@pytest.mark.parametrize("removes_columns", [False, True])
@pytest.mark.parametrize("is_packed", [False, True])
def test_the_collator_under_trainer(documents, tmp_path, is_packed, removes_columns):
    data = documents.pack(["input_ids", "labels"], LENGTH) if is_packed else documents
    pieces = list(pieces_of(documents, "concat") if is_packed else documents)
    loss = trainer(tmp_path, data, TransformersCollator(), remove_unused_columns=removes_columns).train().training_loss
    assert loss * sum((piece["labels"][1:] != -100).sum() for piece in pieces) == loss_one_by_one(tiny(), pieces)


@pytest.mark.filterwarnings("ignore:in a model of transformers")
@pytest.mark.parametrize(
    "options",
    [
        {"collator": collate},
        {"collator": collate, "remove_unused_columns": True},
        {"collator": collate, "dataloader_num_workers": 1},
        {"kind": with_our_loader()},
    ],
    ids=["collate", "removing columns", "workers", "our loader"],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_plain_batches_never_train_on_padding(documents, tmp_path, is_packed, options):
    data = documents.pack(["input_ids", "labels"], LENGTH) if is_packed else documents
    with pytest.raises(rf.SchemaError, match="TransformersCollator"):
        trainer(tmp_path, data, **options).train()


@pytest.mark.parametrize("removes_columns", [False, True])
def test_trainer_refuses_packs_for_a_model_with_no_positions(documents, tmp_path, removes_columns):
    packs, options = documents.pack("input_ids", LENGTH), {"model": tiny("bloom", "eager")}
    with pytest.raises(rf.SchemaError, match="BloomForCausalLM takes no position_ids"):
        trainer(tmp_path, packs, TransformersCollator(), remove_unused_columns=removes_columns, **options).train()
    assert trainer(tmp_path, packs.select("input_ids"), TransformersCollator(), **options).train().global_step == 1


def test_packs_with_a_collator_of_transformers_are_warned_of(documents, tmp_path):
    packs = documents.pack(["input_ids", "labels"], LENGTH).map(lambda row: {n: row[n].astype(int) for n in row})
    mended = packs.map(lambda row: row | {"labels": np.where(row["position_ids"] > 0, row["labels"], -100)})
    masked = mended.map(lambda row: row | {"attention_mask": np.minimum(row["segment_ids"], 1)})
    for wrong in (packs, masked):
        with pytest.warns(RuntimeWarning, match="takes each of these packs for one document"):
            trainer(tmp_path, wrong, remove_unused_columns=True).train()
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        trainer(tmp_path, packs, TransformersCollator()).train()
        loss = trainer(tmp_path, mended, remove_unused_columns=True).train().training_loss
    pieces = list(pieces_of(documents, "concat"))
    assert loss * sum((piece["labels"][1:] != -100).sum() for piece in pieces) == loss_one_by_one(tiny(), pieces)


def test_a_loop_of_ones_own_is_warned_and_gets_the_usual_batch(documents):
    with pytest.warns(RuntimeWarning, match="the padding of 'labels' would count in the loss"):
        batch = DataLoader(documents, 2).peek()
    assert batch["labels"][1].tolist()[1:] == [0] * 8 and list(batch) == [*batch.to("cpu")]
    assert DataLoader(documents, 2, pad={"labels": {"value": -100}}).peek()["labels"][1, 1] == -100


def test_labels_that_are_padded_rightly_leave_a_doubt_about_attention(documents, tmp_path):
    kind = with_our_loader(pad={"labels": {"value": -100}}, cast=dict.fromkeys(["input_ids", "labels"], torch.int64))
    with pytest.warns(RuntimeWarning, match="the batch has no 'attention_mask'"):
        loss = trainer(tmp_path, documents, kind=kind).train().training_loss
    assert loss * sum((one["labels"][1:] != -100).sum() for one in documents) == loss_one_by_one(tiny(), documents)


@pytest.mark.filterwarnings("ignore:in a model of transformers")
def test_a_trainer_that_reads_the_masks_still_works(documents, tmp_path):
    class Masking(transformers.Trainer):
        def compute_loss(self, model, inputs, **_):
            labels = inputs["labels"].long().masked_fill(~inputs["labels_mask"], -100)
            return model(inputs["input_ids"].long(), inputs["input_ids_mask"], labels=labels).loss

    loss = trainer(tmp_path, documents, collate, Masking).train().training_loss
    assert loss * sum((one["labels"][1:] != -100).sum() for one in documents) == loss_one_by_one(tiny(), documents)
