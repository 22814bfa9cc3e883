"""`recordfmt.huggingface`, under the real Trainer and SFTTrainer. One file, as importing those takes long."""

import copy
import itertools
import json
import os
import pickle
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import hugging_face as hf  # before the libraries, which it keeps offline
from support.hugging_face import SFTTrainer, StockSFTTrainer, StockTrainer, Trainer, trained, trainer, weights
from support.ranks import run_ranks

# isort: split
import datasets
import torch
import transformers
import trl
from PIL import Image

import recordfmt as rf
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.huggingface import TrainerMixin, dataset
from recordfmt.samplers import Buckets, Mix

TOP = Path(__file__).parents[2]
# The libraries' own deprecations are not ours to mend, and pytest's threads are not at work when a worker is forked.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
BOTH = pytest.mark.parametrize("kind", [Trainer, SFTTrainer])


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    return hf.documents(tmp_path_factory.mktemp("web") / "data", range(38))


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return hf.documents(tmp_path_factory.mktemp("code") / "data", range(50, 80))


def written(path, records, schema=None, **options):
    rf.write(path, records, schema, **options)
    return rf.open(path)


def flat(batches):
    return list(itertools.chain.from_iterable(batches))


def loader_order(data, epochs=1, **options):
    loader = rf.Loader(data, 4, **{"seed": 42} | options)
    return [hf.numbers_in(batch["tokens"].pad()) for _ in range(epochs) for batch in loader]


def assert_resumes(kind, folder, data, model=hf.gpt, steps=None, **options):
    """Train to the end, and then again from each checkpoint."""
    whole = trained(kind, folder, data, model(), **{"save_steps": 1} | options)
    saved = sorted(int(path.name.partition("-")[2]) for path in folder.glob("checkpoint-*"))
    assert saved[-1] == whole.state.global_step
    for step in steps or saved:
        resumed = trained(kind, folder / "again", data, model(), folder / f"checkpoint-{step}", **options)
        expected = [(at, seen) for at, seen in zip(whole.steps, whole.seen, strict=True) if at > step]
        assert list(zip(resumed.steps, resumed.seen, strict=True)) == expected
        assert weights(resumed) == weights(whole)
        assert (resumed.state.global_step, resumed.state.epoch) == (whole.state.global_step, whole.state.epoch)
    return whole


# The loader gives the batches


@BOTH
def test_batches_are_the_loader_s(kind, tmp_path, web):
    made = trained(kind, tmp_path, web, num_train_epochs=2, data_seed=7, dataloader_drop_last=True)
    assert made.seen == loader_order(web, 2, shuffle=True, seed=7, drop_last=True)
    for batch in made.batches:
        assert set(batch) == {"input_ids", "labels", "attention_mask"}
        assert batch["input_ids"].dtype == torch.int64
        is_token = batch["input_ids"] != hf.PAD
        assert torch.equal(batch["attention_mask"], is_token.long())
        assert torch.equal(batch["labels"][:, 1:], batch["input_ids"].where(is_token, -100)[:, 1:])


@pytest.mark.parametrize(
    "options",
    [{"num_train_epochs": 2}, {"num_train_epochs": 1.6}, {"max_steps": 9}, {"num_train_epochs": 0.3}],
    ids=str,
)
def test_steps_epochs_and_weights_are_a_stock_trainer_s(options, tmp_path, web):
    options = options | {"gradient_accumulation_steps": 3, "train_sampling_strategy": "sequential"}
    options |= {"logging_strategy": "steps", "logging_steps": 1, "save_strategy": "epoch"}
    ours = trained(Trainer, tmp_path / "ours", web, hf.gpt(0), **options)
    rows = datasets.Dataset.from_dict({"input_ids": list(map(hf.tokens_of, range(38)))})
    collator = rf.torch.TransformersCollator()
    stock = trained(StockTrainer, tmp_path / "stock", rows, hf.gpt(0), data_collator=collator, **options)
    assert (ours.steps, ours.seen) == (stock.steps, stock.seen)
    assert weights(ours) == weights(stock)
    assert (ours.state.max_steps, ours.state.num_train_epochs) == (stock.state.max_steps, stock.state.num_train_epochs)
    for key in ("epoch", "learning_rate"):
        logged = [[entry[key] for entry in one.state.log_history[:-1]] for one in (ours, stock)]
        assert logged[0] == pytest.approx(logged[1])
    assert sorted(os.listdir(tmp_path / "ours")) == sorted(os.listdir(tmp_path / "stock"))


@BOTH
@pytest.mark.parametrize("form", ["list", "adapted list", "list of adapted", "loader", "torch loader"])
def test_a_mix_in_every_form(kind, form, tmp_path, web, code):
    mix = Mix([0.75, 0.25], num_samples=20)
    data, options = {
        "list": ([web, code], {"sampler": mix}),
        "adapted list": (dataset([web, code]), {"sampler": mix}),
        "list of adapted": ([dataset(web), dataset(code)], {"sampler": mix}),
        "loader": (rf.Loader([web, code], 4, sampler=mix, seed=42, with_source=True), {"seed": 1}),
        "torch loader": (rf.torch.DataLoader([web, code], 4, sampler=mix, seed=42), {"per_device_train_batch_size": 9}),
    }[form]
    assert trained(kind, tmp_path, data, **options).seen == loader_order([web, code], sampler=mix)


@BOTH
def test_a_mix_of_datasets_that_are_mapped_one_by_one(kind, tmp_path, web, code):
    texts = dataset(written(tmp_path / "texts", [{"text": hf.words_of(number)} for number in range(50, 80)]))
    tokenised = texts.map(lambda row: {"input_ids": hf.tokenizer().encode(row["text"])}, remove_columns="text")
    mix = Mix([0.75, 0.25], num_samples=20)
    made = assert_resumes(kind, tmp_path, [dataset(web).select_columns("input_ids"), tokenised], steps=[2], sampler=mix)
    assert made.seen == loader_order([web, code], sampler=mix)


@BOTH
def test_a_mix_of_mapped_datasets_with_other_columns_is_refused(kind, tmp_path, web):
    texts = web.map(lambda record: {"text": "w9 w10"})
    completions = web.map(lambda record: {"prompt": "w9 ", "completion": "w10"})
    with pytest.raises(rf.SchemaError, match=r"dataset 1 has \['completion', 'prompt'\]"):
        trainer(kind, tmp_path, [texts, completions])


def test_a_loader_keeps_its_collate_and_its_position(tmp_path, web):
    loader = rf.torch.DataLoader(
        web, 4, shuffle=True, seed=42, collate_fn=rf.torch.TransformersCollator("tokens", length=9)
    )
    loader.set_epoch(1)
    made = trained(Trainer, tmp_path, loader, max_steps=3)
    assert made.seen == loader_order(web, 2, shuffle=True)[10:13]
    assert {batch["input_ids"].shape for batch in made.batches} == {(4, 9)}
    assert (loader.epoch, loader.state_dict()["cursor"]) == (1, 0)


def test_another_kind_of_dataset_is_left_to_the_trainer(tmp_path):
    rows = [{"input_ids": [100 + n] * 3, "labels": [100 + n] * 3} for n in range(12)]
    ours, stock = (trained(kind, tmp_path, rows, save_steps=2) for kind in (Trainer, StockTrainer))
    assert ours.seen == stock.seen
    assert trained(Trainer, tmp_path, rows, resume=str(tmp_path / "checkpoint-2")).seen == stock.seen[2:]


def test_a_callback_may_end_an_epoch(tmp_path, web):
    class Ending(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_epoch_stop |= state.global_step == 2

    expected = loader_order(web, 2, shuffle=True)
    made = trained(Trainer, tmp_path, web, num_train_epochs=2, callbacks=[Ending()], save_strategy="epoch")
    assert made.seen == expected[:2] + expected[10:]
    assert trained(Trainer, tmp_path, web, num_train_epochs=2, resume=tmp_path / "checkpoint-2").seen == expected[10:]


# Resuming


@BOTH
def test_a_resume_at_any_step_is_exact(kind, tmp_path, web):
    options = {"gradient_accumulation_steps": 3, "eval_dataset": web[:5], "eval_strategy": "epoch"}
    assert assert_resumes(kind, tmp_path, web, num_train_epochs=2, **options).state.global_step == 8


@BOTH
def test_mixed_packs_resume(kind, tmp_path, web, code):
    packs = [web.pack("tokens", 16, separator=hf.EOS), code.pack("tokens", 16, separator=hf.EOS)]
    assert_resumes(kind, tmp_path, packs, steps=[2, 5], sampler=Mix([0.5, 0.5], num_samples=18), max_steps=7)


def test_epochs_of_unequal_length_resume(tmp_path, web):
    sampler = rf.samplers.Random(num_samples=20).then(Buckets("tokens", max_tokens=16))
    loader = rf.Loader(web, sampler=sampler)
    lengths = [len(list(loader)) for _ in range(3)]
    assert len(set(lengths)) > 1
    whole = assert_resumes(
        Trainer, tmp_path, rf.Loader(web, sampler=sampler), steps=[3, lengths[0]], num_train_epochs=3
    )
    assert whole.state.global_step == whole.state.max_steps == sum(lengths)


@pytest.mark.parametrize("workers", [0, 2])
def test_random_collators_and_maps_resume_whatever_is_prefetched(workers, tmp_path, web):
    def jitter(record):
        return {"tokens": [*record["tokens"].tolist(), random.randrange(5, 50), int(np.random.randint(5, 50))]}

    collator = transformers.DataCollatorForLanguageModeling(hf.tokenizer(), mlm_probability=0.5)
    options = {"data_collator": collator, "dataloader_num_workers": workers, "max_steps": 13}
    assert_resumes(Trainer, tmp_path, web.map(jitter), lambda: hf.bert(transformers.BertForMaskedLM), [3], **options)


@BOTH
def test_a_resume_reads_no_row_that_it_skips(kind, tmp_path, web):
    read = []
    counted = web.map(lambda record: read.append(int(record["url"][1:])) or record)
    trained(kind, tmp_path, counted, save_steps=7)
    resumed = trainer(kind, tmp_path, counted)
    read.clear()
    resumed.train(tmp_path / "checkpoint-7")
    assert read == flat(resumed.seen)
    assert len(read) == 38 - 28


def test_a_resume_with_another_batch_size_loses_no_row(tmp_path, web):
    first = trained(Trainer, tmp_path, web, save_steps=3, num_train_epochs=2)
    options = {"per_device_train_batch_size": 3, "gradient_accumulation_steps": 2, "num_train_epochs": 2}
    resumed = trained(Trainer, tmp_path, web, resume=tmp_path / "checkpoint-3", **options)
    assert flat(first.seen[:3] + resumed.seen) == flat(first.seen)
    assert resumed.state.global_step == resumed.state.max_steps == 3 + 5 + 7


@pytest.mark.parametrize("deleted", [slice(0, 2), slice(None)], ids=["some", "all that were left"])
def test_edited_data_resumes_only_if_asked_to(deleted, tmp_path, path):
    first = trained(Trainer, tmp_path, hf.documents(path, range(20)), save_steps=2, num_train_epochs=2)
    left = flat(first.seen[2:5])
    rf.delete(rf.open(path).subset(left[deleted]))
    rf.write(path, [{"tokens": hf.tokens_of(20), "label": 0, "url": ""}], mode="append")
    options = {"resume": tmp_path / "checkpoint-2", "num_train_epochs": 2}
    with pytest.raises(ArgumentError, match="changed="):
        trained(Trainer, tmp_path, rf.open(path), **options)
    loader = rf.torch.DataLoader(rf.open(path), 4, shuffle=True, seed=42, changed="continue")
    for data, asking in ((rf.open(path), {"changed": "continue"}), (loader, {})):
        seen = flat(trained(Trainer, tmp_path, data, **options | asking).seen)
        rest = [number for number in left if number not in left[deleted]]
        assert seen[: len(rest)] == rest
        assert sorted(seen[len(rest) :]) == sorted(set(range(21)) - set(left[deleted]))


def test_new_weights_resume_only_if_asked_to(tmp_path, web, code):
    first = trained(Trainer, tmp_path, [web, code], sampler=Mix([0.75, 0.25]), save_steps=4, max_steps=4)
    options = {"sampler": Mix([0.25, 0.75]), "resume": True, "max_steps": 11}
    with pytest.raises(ArgumentError, match="continue"):
        trained(Trainer, tmp_path, [web, code], **options)
    later = flat(trained(Trainer, tmp_path, [web, code], changed="continue", **options).seen)
    assert len(set(flat(first.seen) + later)) == 44
    assert sum(number >= 50 for number in later) == pytest.approx(21, abs=1)


class Killed(Exception):
    pass


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_checkpoint_that_was_cut_short_is_passed_over(is_rewritten, tmp_path, web):
    class Dying(Trainer):
        def save_model(self, *arguments, **options):
            super().save_model(*arguments, **options)
            if self.state.global_step == 4:
                raise Killed

    whole = trained(Trainer, tmp_path, web, save_steps=2, max_steps=4)
    if not is_rewritten:
        shutil.rmtree(tmp_path / "checkpoint-4")
    with pytest.raises(Killed):
        trained(Dying, tmp_path, web, save_steps=2, max_steps=4)
    with pytest.raises(rf.NotFoundError, match="no finished checkpoint"):
        trained(Trainer, tmp_path, web, resume=tmp_path / "checkpoint-4")
    (tmp_path / "checkpoint-6").mkdir()
    (tmp_path / "checkpoint-6/trainer_state.json").write_text('{"global_step": ')
    with pytest.warns(RuntimeWarning, match="checkpoint-[46] is passed over"):
        resumed = trained(Trainer, tmp_path, web, resume=True, max_steps=4)
    assert (resumed.seen, weights(resumed)) == (whole.seen[2:], weights(whole))


def test_a_checkpoint_within_a_step_counts_only_what_reached_the_weights(tmp_path, web):
    """That is when Trainer saves on SIGTERM, with the step's batches taken already."""

    class Preempting(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, **_):
            if state.global_step == 2:
                made._save_checkpoint(made.model, trial=None)

    made = trainer(Trainer, tmp_path, web, gradient_accumulation_steps=2, callbacks=[Preempting()])
    made.train()
    assert trained(Trainer, tmp_path, web, resume=True, gradient_accumulation_steps=2).seen == made.seen[4:]


def test_a_subclass_with_its_own_save_model_resumes(tmp_path, web):
    class Saving(Trainer):
        def save_model(self, output_dir, _internal_call=False):
            self.model.save_pretrained(output_dir)

    assert_resumes(Saving, tmp_path, web, steps=[2], max_steps=3, restore_callback_states_from_checkpoint=True)


def test_saving_the_model_into_a_finished_checkpoint_leaves_it_finished(tmp_path, web):
    class SavingAgain(transformers.TrainerCallback):
        def on_save(self, args, state, control, **_):
            made.save_model(str(tmp_path / f"checkpoint-{state.global_step}"))

    made = trainer(Trainer, tmp_path, web, save_steps=2, max_steps=2, callbacks=[SavingAgain()])
    made.train()
    assert trained(Trainer, tmp_path, web, resume=True, max_steps=3).seen == loader_order(web, shuffle=True)[2:3]


def test_a_checkpoint_with_no_position_or_another_seed_is_refused(tmp_path, web):
    first = trained(Trainer, tmp_path, web, save_steps=2, max_steps=2)
    with pytest.raises(ArgumentError, match="seed"):
        trained(Trainer, tmp_path, web, resume=True, data_seed=1)
    (tmp_path / "checkpoint-2/recordfmt_run.json").unlink()
    with pytest.raises(ArgumentError, match="ignore_data_skip=True"):
        trained(Trainer, tmp_path, web, resume=True)
    with pytest.warns(RuntimeWarning, match="starts from its beginning"):
        again = trained(Trainer, tmp_path, web, resume=True, num_train_epochs=0.4, ignore_data_skip=True)
    assert (again.steps, again.seen) == ([3, 4], first.seen)
    assert [row["row_id"] for row in again.loader.explain(3)] == first.seen[0]


def explained(checkpoint, step):
    command = [sys.executable, "-m", "recordfmt", "explain", checkpoint, "--step", str(step), "--json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return sorted(map(int, re.findall(r'"row_id": (\d+)', printed)))


@BOTH
def test_a_global_step_is_explained(kind, tmp_path, web):
    made = trained(kind, tmp_path, web, gradient_accumulation_steps=3, num_train_epochs=2, save_steps=8)
    for step in range(1, 9):
        rows = flat(seen for at, seen in zip(made.steps, made.seen, strict=True) if at == step)
        assert [row["row_id"] for row in made.loader.explain(step)] == rows
    assert explained(tmp_path / "checkpoint-8", 8) == sorted(rows)


def test_from_a_hugging_face_dataset_to_the_documents_of_each_step_of_a_changed_mix(tmp_path):
    rows = [{"text": hf.words_of(number), "meta": {"source": "ab"[number % 2]}} for number in range(120)]
    texts = written(tmp_path / "texts", datasets.Dataset.from_list(rows), index=["meta.source"])
    tokenizer, packs = hf.tokenizer(), []
    for source in "ab":
        view = texts.where(f"meta.source = '{source}'").map_batches(lambda batch: tokenizer(batch["text"]))
        packs.append(written(tmp_path / source, view).shuffle(0).pack("input_ids", 16, "best_fit", hf.EOS))
    options = {"per_device_train_batch_size": 2, "save_steps": 3}
    first = trained(SFTTrainer, tmp_path, packs, sampler=Mix([3, 1], by="tokens"), max_steps=3, **options)
    options |= {"per_device_train_batch_size": 3, "changed": "continue", "resume": True}
    later = trained(SFTTrainer, tmp_path, packs, sampler=Mix([0, 1], by="tokens"), max_steps=6, **options)
    seen = first.seen + later.seen
    assert len(set(flat(seen))) == len(flat(seen)) and {number % 2 for number in flat(later.seen)} == {1}
    assert [[2 * one["row_id"] + one["source"] for one in later.loader.explain(step)] for step in range(1, 7)] == seen


# Two ranks

RANK = """
import hashlib, json, sys
from support import hugging_face as hf
import recordfmt as rf
from recordfmt.huggingface import dataset

web, code = map(rf.open, sys.argv[1:3])
options = {"ddp_backend": "gloo", "ddp_find_unused_parameters": False, "gradient_accumulation_steps": 2}
options |= {"num_train_epochs": 2, "per_device_train_batch_size": 2}
mix = {"sampler": rf.samplers.Mix([0.5, 0.5])}
report = {}

def run(name, kind, data, folder, **more):
    made = hf.trained(kind, folder, data, **options | more)
    made.accelerator.wait_for_everyone()
    report[name] = {"steps": made.steps, "seen": made.seen, "weights": hashlib.sha256(hf.weights(made)).hexdigest()}

for name, kind, data, more in [
    ("rows", hf.Trainer, web, {}),
    ("mixed packs", hf.SFTTrainer, [one.pack("tokens", 16, "best_fit") for one in (web, code)], mix),
    ("stock", hf.StockSFTTrainer, dataset(web), {}),
]:
    run(name, kind, data, name, save_steps=1, **more)
    for step in (2, 5):
        run(f"{name} from {step}", kind, data, "again", resume=f"{name}/checkpoint-{step}", **more)
run("from one rank", hf.Trainer, web, "again", resume="one/checkpoint-3")

evaluating = {"per_device_eval_batch_size": 3, "dataloader_drop_last": True, "include_for_metrics": ["inputs"]}
made = hf.trainer(
    hf.Trainer, "again", web, hf.bert(num_labels=3), ddp_backend="gloo", **evaluating,
    compute_metrics=lambda results: {"rows": (results.inputs[:, 0] - hf.FIRST_ID).tolist()},
)
report["evaluated"] = [made.evaluate(web[:rows])["eval_rows"] for rows in (1, 12, 17)]
report["predicted"] = made.predict(web[:17]).predictions.tolist()
made = hf.trainer(
    hf.SFTTrainer, "again", web, ddp_backend="gloo", eval_dataset=web[:17], **evaluating,
    compute_metrics=lambda results: {"rows": (results.inputs[:, 0] - hf.FIRST_ID).tolist()},
)
report["evaluated"].append(made.evaluate()["eval_rows"])
print(json.dumps(report))
"""


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    """The folder of one job on two ranks, the report of each, and the trainer on one rank that it resumed."""
    folder = tmp_path_factory.mktemp("ranks")
    web = hf.documents(folder / "web", range(38))
    hf.documents(folder / "code", range(50, 80))
    alone = trained(Trainer, folder / "one", web, save_steps=3, num_train_epochs=2)
    (folder / "rank.py").write_text(f"import sys; sys.path[:0] = {[str(TOP), str(TOP / 'tests')]}\n{RANK}")
    outputs = run_ranks(2, "rank.py", "web", "code", cwd=folder)
    return folder, [json.loads(output.splitlines()[-1]) for output in outputs], alone


def in_turn(reports, name):
    """The documents of a run in the order of the epochs, of which ranks take a row each in turn."""
    return flat(zip(*(flat(report[name]["seen"]) for report in reports), strict=True))


@pytest.mark.parametrize("name", ["rows", "mixed packs", "stock"])
def test_two_ranks_resume_exactly(name, two_ranks):
    for report, step in itertools.product(two_ranks[1], (2, 5)):
        whole, resumed = report[name], report[f"{name} from {step}"]
        assert (
            resumed["seen"] == [seen for at, seen in zip(whole["steps"], whole["seen"], strict=True) if at > step] != []
        )
        if name != "stock":  # Trainer's own loaders draw from dropout's generator
            assert resumed["weights"] == whole["weights"] == two_ranks[1][0][name]["weights"]


def test_two_ranks_resume_from_one_and_one_from_two(two_ranks):
    folder, reports, alone = two_ranks
    order = flat(alone.seen)
    assert in_turn(reports, "rows") == order
    assert in_turn(reports, "from one rank") == order[12:]
    resumed = trained(
        Trainer,
        folder / "alone",
        rf.open(folder / "web"),
        resume=folder / "rows/checkpoint-2",
        num_train_epochs=2,
        save_steps=99,
    )
    assert flat(resumed.seen) == order[16:]
    last = folder / f"alone/checkpoint-{resumed.state.global_step}"
    assert (explained(last, 2), explained(last, 3)) == (sorted(order[8:16]), sorted(order[16:20]))


def test_a_checkpoint_that_one_rank_did_not_finish_is_passed_over(two_ranks, tmp_path):
    folder, _, alone = two_ranks
    for name in ("checkpoint-1", "checkpoint-2"):
        shutil.copytree(folder / "rows" / name, tmp_path / name)
    os.truncate(tmp_path / "checkpoint-2/rng_state_1.pth", 100)
    with pytest.warns(RuntimeWarning, match="rng_state_1.pth is missing or cut short"):
        assert trained(Trainer, tmp_path, rf.open(folder / "web"), resume=True).seen == alone.seen[2:10]


def test_two_ranks_evaluate_each_row_once_in_order(two_ranks):
    model = hf.bert(num_labels=3).eval()
    expected = [model(torch.tensor([hf.tokens_of(number)])).logits[0].tolist() for number in range(17)]
    for report in two_ranks[1]:
        assert report["evaluated"] == [list(range(rows)) for rows in (1, 12, 17, 17)]
        np.testing.assert_allclose(report["predicted"], expected, atol=1e-5)


# Packs


def varied(path, masks=False):
    rng = np.random.default_rng(0)
    tokens = [rng.integers(5, 99, length) for length in (5, 9, 3, 7, 2, 11, 6)]
    records = [{"tokens": one} | ({"completion_mask": np.arange(len(one)) > 1} if masks else {}) for one in tokens]
    return written(path, records, {"tokens": "uint16[-1]"} | ({"completion_mask": "bool[-1]"} if masks else {}))


def loss_one_by_one(model, documents, first_target=1):
    losses = []
    for record in documents:
        tokens = torch.tensor(record["tokens"].tolist())
        logits = model(tokens[None]).logits[0]
        losses += torch.nn.functional.cross_entropy(logits[:-1], tokens[1:], reduction="none")[first_target - 1 :]
    return torch.stack(losses).mean().item()


def language_collator():
    return transformers.DataCollatorForLanguageModeling(hf.tokenizer(), mlm=False)


PACK_TRAINERS = {
    "mixin": lambda packs: (Trainer, packs, {"processing_class": hf.tokenizer(), "use_cache": True}),
    "mixin, all columns": lambda packs: (Trainer, packs, {"remove_unused_columns": False}),
    "mixin, adapted": lambda packs: (Trainer, dataset(packs), {}),
    "mixin, written": lambda packs: (Trainer, written("packs", packs), {}),
    "mixin, transformers' collator": lambda packs: (Trainer, packs, {"data_collator": language_collator()}),
    "mixin, our collator": lambda packs: (Trainer, packs, {"data_collator": rf.torch.TransformersCollator("tokens")}),
    "mixin, plain collate": lambda packs: (Trainer, packs, {"data_collator": rf.torch.collate}),
    "SFT": lambda packs: (SFTTrainer, packs, {"max_length": 8}),
    "stock": lambda packs: (transformers.Trainer, dataset(packs), {}),
    "stock, our collator": lambda packs: (
        transformers.Trainer,
        dataset(packs),
        {"data_collator": rf.torch.TransformersCollator(), "processing_class": hf.tokenizer(), "use_cache": True},
    ),
    "stock SFT": lambda packs: (trl.SFTTrainer, dataset(packs), {"use_cache": True}),
}


@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize("case", PACK_TRAINERS)
def test_packs_have_the_loss_of_their_documents_run_one_by_one(case, has_masks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documents = varied("data", has_masks)
    kind, data, options = PACK_TRAINERS[case](documents.pack(list(documents.schema), 16, "best_fit", pad=1))
    expected = loss_one_by_one(hf.gpt(0), documents, first_target=1 + has_masks)
    made = trainer(kind, "run", data, hf.gpt(0), eval_dataset=data, **options)
    assert made.evaluate()["eval_loss"] == pytest.approx(expected, rel=1e-5)
    assert made.train().training_loss == pytest.approx(expected, rel=1e-5)


def test_packs_that_would_train_wrongly_are_refused(tmp_path, web):
    packs = web.select("tokens").pack("tokens", 16)

    def bloom():
        return transformers.BloomForCausalLM(
            transformers.BloomConfig(vocab_size=256, hidden_size=16, n_layer=1, n_head=2)
        )

    with pytest.raises(ArgumentError, match="see each other"):
        trained(Trainer, tmp_path, packs, bloom())
    with pytest.warns(RuntimeWarning, match="see each other"):
        trained(Trainer, tmp_path, packs, bloom(), data_collator=language_collator(), max_steps=1)
    with pytest.warns(RuntimeWarning, match="see each other"):
        trained(StockTrainer, tmp_path, dataset(packs), bloom(), max_steps=1)
    with pytest.raises(rf.SchemaError, match="keep both"):
        trained(Trainer, tmp_path, packs.select("tokens"))
    with pytest.raises(ArgumentError, match="causal language model"):
        trained(Trainer, tmp_path, packs, hf.bert(transformers.BertForMaskedLM))
    with pytest.raises(ArgumentError, match="loses the bounds"):
        trained(Trainer, tmp_path, packs, data_collator=transformers.DataCollatorWithFlattening())
    with pytest.raises(ArgumentError, match="max_length=None"):
        trainer(StockSFTTrainer, tmp_path, dataset(packs), max_length=8)
    with pytest.raises(ArgumentError, match="packing=False"), pytest.warns(RuntimeWarning, match="see each other"):
        trainer(StockSFTTrainer, tmp_path, dataset(packs), packing=True)


def with_tokens_as_labels(rows):
    return rows.map(lambda row: {"labels": row["input_ids"]})


def with_mask_of_ones(rows):
    return rows.map(lambda row: {"attention_mask": [1] * len(row["input_ids"])})


STOCK_MISTAKES = {
    "a tokenizer": (copy.copy, {"processing_class": hf.tokenizer()}, "would give packs an attention_mask"),
    "a padding collator": (copy.copy, {"data_collator": language_collator()}, "would give packs an attention_mask"),
    "flattening": (copy.copy, {"data_collator": transformers.DataCollatorWithFlattening()}, "would see each other"),
    "plain collate": (copy.copy, {"data_collator": rf.torch.collate}, "would see each other"),
    "a cache": (copy.copy, {"use_cache": True}, "use_cache=True"),
    "a mask": (with_mask_of_ones, {}, "would see each other"),
    "new labels": (with_tokens_as_labels, {}, "would count in the loss"),
}


@pytest.mark.parametrize("case", STOCK_MISTAKES)
def test_a_stock_trainer_that_would_train_wrongly_on_packs_is_refused(case, tmp_path, web):
    change, options, message = STOCK_MISTAKES[case]
    rows = change(dataset(web.pack("tokens", 16)))
    made = trainer(transformers.Trainer, tmp_path, rows, **options)
    for use in (made.train, lambda: made.evaluate(rows)):
        with pytest.raises(ArgumentError, match=message):
            use()


def test_a_stock_trainer_with_a_step_of_its_own_is_only_warned(tmp_path, web):
    with pytest.warns(RuntimeWarning, match="would see each other"):
        made = trained(StockTrainer, tmp_path, with_mask_of_ones(dataset(web.pack("tokens", 16))), max_steps=1)
    assert made.state.global_step == 1


def test_a_stock_trainer_is_warned_of_flash_attention_on_several_packs(tmp_path, web):
    made = trainer(transformers.Trainer, tmp_path, dataset(web.pack("tokens", 16)))
    made.model.config._attn_implementation = "flash_attention_2"
    with pytest.warns(RuntimeWarning, match="with flash attention"):
        made.get_train_dataloader()


def test_a_collator_that_takes_the_separator_for_padding_is_warned_of(tmp_path, web):
    options = {"data_collator": language_collator(), "max_steps": 1}
    with pytest.warns(RuntimeWarning, match=f"takes token {hf.PAD} out of the loss"):
        trained(Trainer, tmp_path, web.pack("tokens", 16, separator=hf.PAD), **options)


def test_a_collator_that_flattens_packs_rightly_runs_with_no_cache(tmp_path, path):
    def flattening(rows):
        return {name: torch.cat([torch.as_tensor(row[name]) for row in rows])[None] for name in rows[0]}

    documents = varied(path)
    packs = documents.pack("tokens", 16, "best_fit")
    made = trainer(Trainer, tmp_path, packs, hf.gpt(0), data_collator=flattening, use_cache=True)
    assert made.evaluate(packs)["eval_loss"] == pytest.approx(loss_one_by_one(hf.gpt(0), documents), rel=1e-5)


def test_trl_s_choices_of_loss_that_packs_would_ignore_are_refused(tmp_path, path):
    packs = varied(path, masks=True).pack(["tokens", "completion_mask"], 16)
    for option, value in (("completion_only_loss", False), ("assistant_only_loss", True)):
        with pytest.raises(ArgumentError, match=f"{option}={value}"):
            trainer(SFTTrainer, tmp_path, packs, **{option: value})


def test_a_masked_language_model_ignores_the_padding_of_packs(tmp_path, path):
    packs = varied(path).pack("tokens", 16, "best_fit", pad=200)
    collator = transformers.DataCollatorForLanguageModeling(hf.tokenizer(), mlm_probability=0.9)
    options = {"data_collator": collator, "train_sampling_strategy": "sequential"}
    with pytest.warns(RuntimeWarning, match="see each other"):
        (batch,) = trained(Trainer, tmp_path, packs, hf.bert(transformers.BertForMaskedLM), **options).batches
    is_token = torch.from_numpy(packs.take(range(len(packs)))["segment_ids"] != 0)
    assert torch.equal(batch["attention_mask"], is_token.long())
    assert set(batch["labels"][~is_token].tolist()) == {-100}


# Other models and collators


def test_a_classifier_gets_padded_tokens_and_its_labels(tmp_path, web):
    made = assert_resumes(Trainer, tmp_path, web, lambda: hf.bert(num_labels=3), steps=[4])
    for batch in made.batches:
        assert set(batch) == {"input_ids", "attention_mask", "labels"}
        assert batch["labels"].tolist() == [number % 3 for number in hf.numbers_in(batch)]
        assert batch["attention_mask"].sum(1).tolist() == [len(hf.tokens_of(number)) for number in hf.numbers_in(batch)]


def test_a_model_of_your_own_gets_the_fields_that_it_names(tmp_path, web):
    class Bag(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.bag = torch.nn.EmbeddingBag(hf.VOCABULARY, 3)

        def forward(self, tokens, labels):
            return {"loss": torch.nn.functional.cross_entropy(self.bag(tokens), labels)}

    (batch,) = trained(Trainer, tmp_path, web[:2], Bag(), train_sampling_strategy="sequential").batches
    expected = {"tokens": [[100, 100, 0], [101, 101, 101]], "labels": [0, 1]}
    assert {name: column.tolist() for name, column in batch.items()} == expected


@pytest.mark.parametrize("name", ["labels", "label_ids"])
def test_labels_for_each_token_are_padded_with_no_loss(name, tmp_path, path):
    data = written(path, [([7, 8, 9], [0, 1, 1]), ([7], [1])], {"input_ids": "uint16[-1]", name: "uint8[-1]"})
    model = hf.bert(transformers.BertForTokenClassification)
    (batch,) = trained(Trainer, tmp_path, data, model, train_sampling_strategy="sequential").batches
    assert batch["labels"].tolist() == [[0, 1, 1], [1, -100, -100]]


@BOTH
@pytest.mark.parametrize("adapt", [dataset, copy.copy], ids=["adapted", "plain"])
def test_a_loss_mask_decides_the_labels(kind, adapt, tmp_path, path):
    records = [([7, 8, 9], [0, 0, 1], [1, 1, 1]), ([7, 8], [0, 1], [1, 1])]
    data = adapt(
        written(path, records, {"tokens": "uint16[-1]", "loss_mask": "bool[-1]", "token_type_ids": "int8[-1]"})
    )
    (batch,) = trained(kind, tmp_path, data, train_sampling_strategy="sequential").batches
    assert batch["labels"][:, :3].tolist() == [[-100, -100, 9], [-100, 8, -100]]
    if kind is Trainer:
        assert batch["token_type_ids"].tolist() == [[1, 1, 1], [1, 1, 0]]


def test_a_loss_mask_applies_if_only_some_rows_have_one(tmp_path, web):
    masked = web[:2].map(lambda record: record | ({"loss_mask": [0, 0, 1]} if record["url"] == "u1" else {}))
    (batch,) = trained(Trainer, tmp_path, masked, train_sampling_strategy="sequential").batches
    assert batch["labels"].tolist() == [[-100, 100, -100], [-100, -100, 101]]


def test_an_encoder_and_decoder_gets_labels_of_their_own_length(tmp_path, path):
    data = written(path, [([7, 8, 9], [5]), ([7], [6, 6])], {"input_ids": "uint16[-1]", "labels": "uint16[-1]"})
    config = transformers.T5Config(vocab_size=16, d_model=8, d_kv=4, d_ff=8, num_layers=1, decoder_start_token_id=0)
    model = transformers.T5ForConditionalGeneration(config)
    kind = type("Seq2Seq", (hf.Noting, TrainerMixin, transformers.Seq2SeqTrainer), {})
    args = transformers.Seq2SeqTrainingArguments(
        str(tmp_path), train_sampling_strategy="sequential", max_steps=1, use_cpu=True, report_to="none"
    )
    made = kind(model, args, None, data)
    made.train()
    assert made.batches[0]["labels"].tolist() == [[5, -100], [6, 6]]
    assert made.predict(data).label_ids.tolist() == [[5, -100], [6, 6]]


@pytest.mark.parametrize("kind", [Trainer, StockTrainer])
def test_an_image_classifier(kind, tmp_path, path):
    records = [{"image": np.full((8, 8, 3), 50 * (n % 2), np.uint8), "label": n % 2} for n in range(8)]
    rows = dataset(written(path, records, {"image": "image", "label": "uint8"}, metadata={"classes": ["dark", "grey"]}))
    rows = rows.map(lambda row: {"pixel_values": np.asarray(row["image"].resize((4, 4)), np.float32).T / 50})
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTConfig(image_size=4, patch_size=2, num_labels=rows.features["label"].num_classes, **sizes)
    made = trained(kind, tmp_path, rows, transformers.ViTForImageClassification(config))
    assert len(made.batches) == 2
    for batch in made.batches:
        assert batch["labels"].tolist() == batch["pixel_values"].mean((1, 2, 3)).tolist()


def test_a_user_s_collator_gets_the_rows_and_is_warned_of_loss_on_padding(tmp_path, web):
    given = []

    def collator(rows):
        given.append(rows[0])
        tokens = torch.nn.utils.rnn.pad_sequence([torch.as_tensor(row["input_ids"]) for row in rows], batch_first=True)
        return {"input_ids": tokens, "labels": tokens, "attention_mask": tokens != 0}

    for removes in (True, False):
        with pytest.warns(RuntimeWarning, match="trained on padding"):
            trained(Trainer, tmp_path, web, data_collator=collator, max_steps=1, remove_unused_columns=removes)
    assert list(map(set, given)) == [{"input_ids", "label"}, {"input_ids", "label", "tokens", "url"}]


def test_a_subclass_may_keep_a_column_for_its_collator(tmp_path, web):
    class Keeping(Trainer):
        def _set_signature_columns_if_needed(self):
            self._signature_columns = ["url"]

    def collator(rows):
        return rf.torch.TransformersCollator()([{"input_ids": hf.tokens_of(int(row["url"][1:]))} for row in rows])

    made = trained(Keeping, tmp_path, web.select("url"), data_collator=collator, max_steps=2)
    assert made.seen == loader_order(web, shuffle=True)[:2]


def test_mistakes_are_refused(tmp_path, web):
    with pytest.raises(ArgumentTypeError, match="must come before"):
        type("Backwards", (transformers.Trainer, TrainerMixin), {})
    with pytest.raises(rf.UnsupportedError, match="chooses its own rows"):
        type("Preferring", (TrainerMixin, trl.DPOTrainer), {})(hf.gpt())
    for message, kind, data, options in [
        ("a sampler of its own", Trainer, rf.Loader(web, 4), {"sampler": Mix([1])}),
        ("from recordfmt", Trainer, [{"input_ids": [1]}], {"sampler": Mix([1])}),
        ("rank 1 of 2", Trainer, rf.Loader(web, 4, shuffle=True, num_shards=2, shard_id=1), {}),
        ("pass one", Trainer, rf.Loader(web, 4, collate=list), {"data_collator": language_collator()}),
        ("Buckets", Trainer, web, {"train_sampling_strategy": "group_by_length"}),
        ("has no batch", Trainer, web[:3], {"dataloader_drop_last": True}),
        ("no finished checkpoint", Trainer, web, {"resume": True}),
        ("ds.pack", SFTTrainer, web, {"packing": True}),
    ]:
        with pytest.raises(ArgumentError, match=message):
            trained(kind, tmp_path, data, **options)
    with pytest.raises(rf.SchemaError, match="takes none of the fields 'url', 'label'"):
        trained(Trainer, tmp_path, web.select(["url", "label"]), processing_class=hf.tokenizer())
    with pytest.raises(ArgumentTypeError, match="a loader goes straight to a trainer"):
        dataset(rf.Loader(web, 4))


# TRL's kinds of rows


def chat(number):
    return [{"role": "user", "content": "w9 w10"}, {"role": "assistant", "content": hf.words_of(number)}]


SFT_ROWS = {
    "text": (lambda n: {"text": hf.words_of(n)}, {"max_length": 6}),
    "messages": (lambda n: {"messages": chat(n)}, {"assistant_only_loss": True}),
    "completion": (lambda n: {"prompt": "w9 w10 ", "completion": hf.words_of(n)}, {}),
    "chat completion": (lambda n: {"prompt": chat(n)[:1], "completion": chat(n)[1:]}, {}),
    "tokenised": (lambda n: {"input_ids": hf.tokens_of(n)}, {"padding_free": True, "max_length": None}),
}


@pytest.mark.parametrize("kind", [SFTTrainer, StockSFTTrainer])
@pytest.mark.parametrize("case", SFT_ROWS)
def test_trl_makes_the_batches_that_it_makes_of_a_copy(kind, case, tmp_path, path, monkeypatch):
    make_row, options = SFT_ROWS[case]
    records = list(map(make_row, range(10)))
    options = options | {"train_sampling_strategy": "sequential"}
    expected = trained(StockSFTTrainer, tmp_path, datasets.Dataset.from_list(records), hf.gpt(0), **options)
    monkeypatch.setattr(datasets.arrow_dataset, "ArrowWriter", None)  # through which any map would make its copy
    data = written(path, records)
    made = trained(kind, tmp_path, data if kind is SFTTrainer else dataset(data), hf.gpt(0), **options)
    torch.testing.assert_close(made.batches, expected.batches)
    assert weights(made) == weights(expected)


def test_trl_s_preparation_is_lazy_and_reaches_a_worker_that_is_not_forked(tmp_path, path):
    read = []
    data = written(path, [{"text": hf.words_of(n)} for n in range(30)])
    trainer(SFTTrainer, tmp_path, data.map(lambda record: read.append(record["text"]) or record))
    assert set(read) == {hf.words_of(0)}
    batches = trainer(SFTTrainer, tmp_path, data).get_train_dataloader()
    torch.testing.assert_close(pickle.loads(pickle.dumps(batches.loader)).peek(), batches.loader.peek())


# Stock trainers


@pytest.mark.parametrize("kind", [StockTrainer, StockSFTTrainer])
def test_a_stock_trainer_shuffles_each_epoch_and_resumes(kind, tmp_path, web):
    options = {"num_train_epochs": 2} | ({"data_collator": language_collator()} if kind is StockTrainer else {})
    rows = dataset(web.select("tokens"))
    whole = trained(kind, tmp_path, rows, save_steps=13, **options)
    first, second = flat(whole.seen[:10]), flat(whole.seen[10:])
    assert sorted(first) == sorted(second) == list(range(38)) != first != second
    resumed = trained(kind, tmp_path, rows, resume=str(tmp_path / "checkpoint-13"), **options)
    assert (resumed.seen, weights(resumed)) == (whole.seen[13:], weights(whole))
    whole.create_model_card()


def test_stock_trl_drops_rows_with_no_label_and_packs_a_copy(tmp_path, path):
    rows = dataset(written(path, [{"prompt": "w9 " * (n + 1), "completion": hf.words_of(n)} for n in range(8)]))
    assert sorted(flat(trained(StockSFTTrainer, tmp_path, rows, max_length=5).seen)) == [0, 1, 2, 3]
    with pytest.warns(RuntimeWarning, match="copied to memory"):
        assert sorted(flat(trained(StockSFTTrainer, tmp_path, rows, packing=True).seen)) == list(range(8))


# The dataset


def test_rows_and_features(path):
    schema = {"label": "uint8", "ids": "uint16[-1]", "grid": "bfloat16[2,2]", "image": "image", "chat": "msgpack"}
    schema |= {"note": "string?", "names": "string[-1]", "blob": "bytes"}
    record = (1, [65535], np.eye(2), np.zeros((2, 3, 3), np.uint8), chat(0), None, ["a"], b"x")
    rows = dataset(written(path, [record] * 3, schema, metadata={"classes": ["cat", "dog"]}))
    Value, List = datasets.Value, datasets.List
    assert isinstance(rows, datasets.Dataset)
    assert rows.features == {
        "label": datasets.ClassLabel(names=["cat", "dog"]), "ids": List(Value("uint16")),
        "grid": List(List(Value("float32"), length=2), length=2), "image": datasets.Image(), "chat": datasets.Json(),
        "note": Value("string"), "names": List(Value("string")), "blob": Value("binary"),
    }  # fmt: skip
    row = rows[-1]
    assert isinstance(row["image"], Image.Image) and row.pop("image").size == (3, 2)
    assert row["grid"].dtype == np.float32 and row.pop("grid").tolist() == [[1, 0], [0, 1]]
    assert row == {"label": 1, "ids": [65535], "chat": chat(0), "note": None, "names": ["a"], "blob": b"x"}
    mapped = rows.map(lambda row: {"ids": [0.5]}).rename_column("label", "kind")
    assert (mapped.features["ids"], mapped.features["kind"].names) == (List(Value("float64")), ["cat", "dog"])
    assert "num_rows: 3" in repr(rows)
    assert dataset(rf.open(path)[:0]).map(lambda row: {}).features == rows.features


CHANGES = {
    "map": lambda rows: rows.map(lambda row, by: {"n": row["n"] * by}, fn_kwargs={"by": 2}, remove_columns="n"),
    "map in place": lambda rows: rows.map(lambda row: row.update(m=1) or row, remove_columns=["text"], num_proc=None),
    "batched": lambda rows: rows.map(lambda batch: hf.tokenizer()(batch["text"]), batched=True, batch_size=4),
    "batched in place": lambda rows: rows.map(
        lambda batch: batch.update(m=batch["n"]) or batch, batched=True, remove_columns="text"
    ),
    "dict": lambda rows: datasets.DatasetDict(a=rows).map(lambda row: {"m": 1}).filter(lambda row: row["n"] > 2)["a"],
    "batched filter": lambda rows: rows.filter(lambda batch: [n % 3 for n in batch["n"]], batched=True, batch_size=4),
    "test rows": lambda rows: rows.train_test_split(shuffle=False)["test"],
    "test rows, by two sizes": lambda rows: rows.train_test_split(0.3, 0.5, shuffle=False)["test"],
    "training rows": lambda rows: rows.train_test_split(train_size=4, shuffle=False)["train"],
    "filter": lambda rows: rows.filter(lambda row: row["n"] % 3).select([2, 0, 2]),
    "slices": lambda rows: rows.skip(1).take(7).shard(2, 1),
    "columns": lambda rows: rows.rename_column("n", "m").remove_columns("text").select_columns(["m"]),
    "copies": lambda rows: pickle.loads(pickle.dumps(copy.deepcopy(rows.map(lambda row: {"n": 0})))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_methods_give_what_they_give_on_a_copy(change, path):
    records = [{"n": n, "text": hf.words_of(n)} for n in range(9)]
    ours, theirs = (
        CHANGES[change](rows) for rows in (dataset(written(path, records)), datasets.Dataset.from_list(records))
    )
    assert (list(ours), ours.shape, set(ours.column_names)) == (list(theirs), theirs.shape, set(theirs.column_names))
    for key in (0, np.int64(1), slice(1, None), [2, 0]):
        assert ours[key] == theirs[key]
    assert ours[ours.column_names[0]] == list(theirs[ours.column_names[0]])
    assert list(ours.iter(2)) == list(theirs.iter(2))


def test_a_split_shares_out_the_rows(web):
    parts = dataset(web).train_test_split(0.1, seed=3)
    assert parts["train"]["url"] + parts["test"]["url"] == web.shuffle(3).take(range(38))["url"]
    assert len(parts["test"]) == 4
    with pytest.raises(ArgumentError, match="cannot be split"):
        dataset(web).train_test_split(38)
    with pytest.raises(ArgumentError, match="before you pack"):
        dataset(web.pack("tokens", 16)).train_test_split(0.1)


def test_tokens_and_their_copy_as_input_ids(web):
    rows = dataset(web)
    assert rows.rename_column("tokens", "input_ids")[1] == {"input_ids": hf.tokens_of(1), "label": 1, "url": "u1"}
    with pytest.warns(RuntimeWarning, match="changes 'tokens' but not 'input_ids'"):
        rows.map(lambda row: {"tokens": [*row["tokens"], hf.EOS]})
    assert dataset(web.pack("tokens", 4))["input_ids"][0] == [100, 100, 101, 101]


def test_what_needs_a_table_is_refused(web, tmp_path):
    rows = dataset(web)
    assert rows.shuffle(seed=3)["url"] == web.shuffle(3).take(range(38))["url"]
    for use in (
        rows.to_pandas,
        rows.to_list,
        rows.flatten,
        lambda: rows.sort("label"),
        lambda: rows.unique("label"),
        lambda: rows.set_format("torch"),
        lambda: rows.with_transform(dict),
        lambda: rows.save_to_disk(tmp_path / "copy"),
        lambda: datasets.concatenate_datasets([rows, rows]),
    ):
        with pytest.raises(AttributeError, match="has no Arrow table"):
            use()
    with pytest.raises(rf.SchemaError, match="one row for each"):
        rows.map(lambda batch: {"joined": [flat(batch["tokens"])]}, batched=True)
    with pytest.raises(ArgumentError, match="with_indices"):
        rows.map(dict, with_indices=True)
    with pytest.raises(rf.SchemaError, match="no column 'lable'"):
        rows.remove_columns("lable")


def test_the_recipes_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = TOP / "docs/hugging-face.md"
    recipes = re.findall(r"^```py\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    exec(compile("\n".join(recipes), str(page), "exec"), {"__name__": "recipes"})
    assert list(tmp_path.glob("*/checkpoint-*/recordfmt_run.json"))
