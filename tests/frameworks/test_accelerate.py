"""Accelerate's skipping, accumulating and gathering over the torch loader, and a plain Trainer that resumes with it."""

import functools
import json
import textwrap

import accelerate
import pytest
import torch
from accelerate import skip_first_batches
from support.epochs import augment, dataset, ids, loaders, stored
from support.ranks import run_ranks

from recordfmt.errors import ArgumentError
from recordfmt.samplers import Buckets
from recordfmt.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def batches_of(loader):
    return [{name: column.tolist() for name, column in batch.items()} for batch in loader]


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True},
        {"shuffle": True, "num_workers": 2, "prefetch_factor": 3, "persistent_workers": True},
        {"shuffle": True, "workers": 2, "drop_last": True},
        {"num_shards": 3, "shard_id": 2, "remainder": "mask"},
        {"num_shards": 4, "shard_id": 3, "remainder": "uneven"},
        {"sampler": Buckets("tokens")},
    ],
    ids=lambda options: ",".join(options),
)
def test_skipping_gives_the_rest_of_the_epoch_with_exact_states(options):
    make = functools.partial(DataLoader, dataset(41), 5, **options)
    unbroken = make()
    unbroken.set_epoch(1)
    expected = [(batches_of([batch]), unbroken.state_dict()) for batch in unbroken]
    for count in [0, 1, len(expected) - 1, len(expected)]:
        loader = make()
        skipping = skip_first_batches(loader, count)
        loader.set_epoch(1)
        assert len(skipping) == len(expected) - count
        assert [(batches_of([batch]), loader.state_dict()) for batch in skipping] == expected[count:]
        assert loader.state_dict() == unbroken.state_dict() and loader.epoch == 2
    assert (loader.num_workers, loader.batch_sampler, loader.dataset[3]["id"]) == (
        options.get("num_workers", 0),
        None,
        3,
    )


def test_skipped_batches_are_not_read_and_no_random_number_is_drawn():
    read = []
    data = dataset(41).map(lambda record: read.append(record["id"]) or record).random_map(augment)
    rest = batches_of(DataLoader(data, 4, shuffle=True))[7:]
    read.clear()
    generator = torch.get_rng_state()
    assert batches_of(skip_first_batches(DataLoader(data, 4, shuffle=True), 7)) == rest
    assert read == [row for batch in rest for row in batch["id"]]
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_restored_state_and_skipping_do_not_add_up():
    make = functools.partial(DataLoader, dataset(41), 8, shuffle=True)
    unbroken = make()
    seen, states = zip(*((ids([batch]), unbroken.state_dict()) for batch in unbroken), strict=True)
    for done, state in enumerate(states, 1):
        loader = make()
        loader.load_state_dict(state)
        assert [ids([batch]) for batch in skip_first_batches(loader, done)] == list(seen[done:])
        assert loader.state_dict() == unbroken.state_dict()
    loader.load_state_dict(states[1])
    assert [ids([batch]) for batch in skip_first_batches(loader, 0)] == list(seen[2:])
    for count in (1, 3, 6):
        loader.load_state_dict(states[1])
        with pytest.raises(ArgumentError, match=f"skip {count} batch.* lies after 2"):
            list(skip_first_batches(loader, count))


def test_sharding_the_skipping_loader_again_is_refused():
    skipping = skip_first_batches(DataLoader(dataset(41), 4), 2)
    with pytest.raises(ArgumentError, match="sharded a second time"):
        list(accelerate.data_loader.prepare_data_loader(skipping, num_processes=2, process_index=0, even_batches=False))


def test_a_loop_is_current_only_while_it_runs():
    state = accelerate.Accelerator(cpu=True).gradient_state
    outer = []
    for _ in DataLoader(dataset(8), 4):
        assert [state.end_of_dataloader for _ in DataLoader(dataset(13), 5)] == [False, False, True]
        for _ in skip_first_batches(DataLoader(dataset(13), 5), 2):
            break
        outer.append(state.end_of_dataloader)
    assert outer == [False, True] and not state.in_dataloader


LOOPS = """
    import json, sys, warnings, accelerate, torch, recordfmt as rf

    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=4)
    data, model = rf.open(sys.argv[1]), accelerator.prepare(torch.nn.Linear(1, 1))
    results = {"synced": [], "resumed": [], "gathered": [], "filtered": [], "warned": []}

    def train(batches, save_at=None):
        rows, synced = [], []
        for step, batch in enumerate(batches):
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["weight"][:, None]).sum())
            rows.append(batch["id"].tolist())
            synced += [step] * accelerator.sync_gradients
            if step == save_at:
                accelerator.save_state("saved")
        return rows, synced

    loader = rf.torch.DataLoader(data, 4, shuffle=True, num_workers=1)
    accelerator.register_for_checkpointing(loader)
    for prepare in (lambda same: same, accelerator.prepare, accelerator.prepare_data_loader):
        assert prepare(loader) is loader
        loader.set_epoch(0)
        results["rows"], synced = train(loader, save_at=1)
        results["synced"].append(synced)
        accelerator.wait_for_everyone()
        for rest in (loader, accelerator.skip_first_batches(loader, 2)):
            accelerator.load_state("saved")
            results["resumed"].append(train(rest))
        accelerator.wait_for_everyone()

    for length in range(1, 14):
        for remainder, skipped in [("repeat", 0), ("mask", 0), ("repeat", 1)]:
            loader = rf.torch.DataLoader(data[:length], 2, remainder=remainder)
            batches = accelerator.skip_first_batches(loader, 1) if skipped else loader
            with warnings.catch_warnings(record=True, action="always") as caught:
                rows = [row for batch in batches for row in accelerator.gather_for_metrics(batch["id"]).tolist()]
            results["gathered"].append([length, skipped, sorted(rows), [str(one.message) for one in caught]])
        loader = rf.torch.DataLoader(data[:length], 2, remainder="mask")
        pairs = [accelerator.gather((batch["id"], batch["_valid"])) for batch in loader]
        results["filtered"].append(sorted(row for rows, valid in pairs for row in rows[valid].tolist()))

    loader = rf.torch.DataLoader(data[:5], 2, num_shards=1)  # every rank reads all rows, on purpose
    results["unshared"] = sum(len(accelerator.gather_for_metrics(batch["id"])) for batch in loader)
    print(json.dumps(results))
    accelerator.end_training()
"""


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_accumulating_resuming_and_gathering(tmp_path, ranks):
    (tmp_path / "loops.py").write_text(textwrap.dedent(LOOPS))
    outputs = run_ranks(ranks, "loops.py", stored(53), cwd=tmp_path)
    for output, core in zip(outputs, loaders(dataset(53), ranks, 4, shuffle=True), strict=True):
        results, rows = json.loads(output), [ids([batch]) for batch in core]
        synced = [*range(3, len(rows) - 1, 4), len(rows) - 1]
        assert len(rows) % 4 and results["rows"] == rows and results["synced"] == [synced] * 3
        assert results["resumed"] == [[rows[2:], [step - 2 for step in synced]]] * 6
        for length, skipped, gathered, warnings in results["gathered"]:
            # Two repeats that each end a batch of two rows have a row between them, so they cannot be cut off.
            is_scattered = ranks == 3 and length % 6 == 4 and length > skipped * 6
            expected = list(range(skipped * 2 * ranks, length))
            assert len(warnings) == is_scattered
            assert "keeps 2 repeated row(s)" in warnings[0] if is_scattered else gathered == expected
        assert results["filtered"] == [list(range(length)) for length in range(1, 14)]
        assert results["unshared"] == 5 * ranks


TRAINER = """
    import json, os, sys
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import torch, transformers, recordfmt as rf

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            packs = rf.open(sys.argv[1]).pack("tokens", 8)
            return rf.torch.DataLoader(packs, 3, shuffle=True, collate_fn=rf.torch.TransformersCollator("tokens"))

        def training_step(self, model, inputs, *rest):
            seen.append(inputs["input_ids"].tolist())
            return super().training_step(model, inputs, *rest)

    results = []
    for checkpoint in [None, *sys.argv[2:]]:
        torch.manual_seed(0)
        config = transformers.GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
        model, seen = transformers.GPT2LMHeadModel(config), []
        arguments = transformers.TrainingArguments(
            ".", use_cpu=True, num_train_epochs=2, gradient_accumulation_steps=2, disable_tqdm=True, save_steps=1,
            save_strategy="no" if checkpoint else "steps", learning_rate=0.01,
        )
        Trainer(model, arguments).train(checkpoint)
        results.append([seen, model.transformer.wte.weight.tolist()])
    print(json.dumps(results))
"""


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_plain_trainer_resumes_in_any_epoch(tmp_path, ranks):
    (tmp_path / "train.py").write_text(textwrap.dedent(TRAINER))
    cores = loaders(dataset(41).pack("tokens", 8), ranks, 3, shuffle=True)
    batches = len(cores[0])
    updates = -(-batches // 2)
    done = {1: 2, updates: batches, updates + 1: batches + 2}  # batches, at each checkpoint
    outputs = run_ranks(ranks, "train.py", stored(41), *(f"checkpoint-{step}" for step in done), cwd=tmp_path)
    for output, core in zip(outputs, cores, strict=True):
        (seen, weights), *resumed = json.loads(output.splitlines()[-1])
        assert seen == [batch["tokens"].tolist() for _ in range(2) for batch in core]
        assert resumed == [[seen[count:], weights] for count in done.values()]
