"""docs/examples/language_model.py, from text to the documents of a step, with a kill and a new mix in between."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support.ranks import launched, run_ranks
from tokenizers import Tokenizer

import recordfmt as rf
from recordfmt.cli import main
from recordfmt.samplers import Mix

EXAMPLE = Path(__file__).parents[2] / "docs/examples/language_model.py"
SOURCES = ["code", "prose"]
LENGTH, STEPS_AFTER_THE_KILL = 128, 40
# Runs the example as it is, and writes down each batch that reaches the model.
OBSERVED = """
    import json, os, runpy, sys, torch

    log = open(f"rank-{os.environ['RANK']}-of-{os.environ['WORLD_SIZE']}.jsonl", "w", buffering=1)

    def note(module, arguments):
        if type(module).__name__ == "GPT":
            print(json.dumps(arguments[0]["input_ids"].tolist()), file=log)

    torch.nn.modules.module.register_module_forward_pre_hook(note)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


class Story(NamedTuple):
    run: Path
    resumed_at: int
    steps: list  # of the surviving model: for each step, each rank's rows of tokens
    losses: list


def example(*arguments):
    return subprocess.check_output([sys.executable, EXAMPLE, *map(str, arguments)], text=True)


def observed(folder, ranks):
    logs = [(folder / f"rank-{rank}-of-{ranks}.jsonl").read_text().split("\n")[:-1] for rank in range(ranks)]
    return [list(map(json.loads, step)) for step in zip(*logs, strict=False)]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    run = folder / "run"
    example("prepare", run)
    (folder / "observed.py").write_text(textwrap.dedent(OBSERVED))
    train = ["observed.py", EXAMPLE, "train", run]
    with launched(2, *train, "--mix", "prose=0.8", "code=0.2", "--steps", 10**6, cwd=folder) as ranks:
        before = [ranks[0].stdout.readline() for _ in range(45)]
        for rank in ranks:
            os.killpg(rank.pid, signal.SIGKILL)
        assert [rank.wait() for rank in ranks] == [-signal.SIGKILL] * 2
        before += ranks[0].stdout.readlines()
    at = torch.load(run / "last.pt")["step"]
    (after,) = run_ranks(1, *train, "--mix", "prose=0.3", "code=0.7", "--steps", at + STEPS_AFTER_THE_KILL, cwd=folder)
    lines = [line.split() for line in before[:at] + after.splitlines()]
    assert at >= 40 and [int(line[1]) for line in lines] == list(range(at + STEPS_AFTER_THE_KILL))
    return Story(run, at, observed(folder, 2)[:at] + observed(folder, 1), [float(line[3]) for line in lines])


def tokenizer_of(story):
    return Tokenizer.from_file(str(story.run / "tokenizer.json"))


def test_the_tokens_are_the_text(story):
    tokenizer = tokenizer_of(story)
    for name in SOURCES:
        stored, texts = (
            rf.open(story.run / "tokens" / name),
            [row["text"] for row in rf.open(story.run / "text" / name)],
        )
        assert stored.schema["tokens"] == "uint16[-1]" and sum(map(len, texts)) > 200_000
        assert tokenizer.decode_batch([row["tokens"].tolist() for row in stored]) == texts


def test_no_row_is_replayed_or_skipped_and_each_mix_is_met(story):
    end = tokenizer_of(story).get_vocab_size()
    packs = [rf.open(story.run / "tokens" / name).shuffle(0).pack("tokens", LENGTH, separator=end) for name in SOURCES]
    # Ranks take the rows of the order in turn.
    seen = [tuple(row) for step in story.steps for turn in zip(*step, strict=True) for row in turn]
    assert len(seen) == 8 * len(story.steps)
    counts = []
    for source, own in enumerate(packs):
        its_rows = {tuple(row["tokens"].tolist()) for row in own}
        trained_on = [row for row in seen if row in its_rows]
        alone = rf.Loader(packs, len(trained_on), sampler=Mix(np.eye(2)[source], by="tokens"))
        assert trained_on == list(map(tuple, alone.peek()["tokens"].tolist()))
        counts.append(len(trained_on))
    assert sum(counts) == len(seen)
    is_prose = np.array([row in its_rows for row in seen])
    assert is_prose[: 8 * story.resumed_at].mean() == pytest.approx(0.8, abs=0.02)
    assert is_prose[8 * story.resumed_at :].mean() == pytest.approx(0.3, abs=0.02)


def test_the_loss_falls_and_the_resumed_model_has_not_forgotten(story):
    first, resumed, last = (np.mean(story.losses[at:][:5]) for at in (0, story.resumed_at, -5))
    print(f"the loss is {first:.2f} at first, {resumed:.2f} after the resume and {last:.2f} at last")
    assert max(resumed, last) < first - 0.5


@pytest.mark.parametrize("offset", [-3, 5], ids=["before the kill", "after it"])
def test_the_named_documents_are_those_trained_on(story, offset):
    step, tokenizer = story.resumed_at + offset, tokenizer_of(story)
    result = CliRunner().invoke(main, ["explain", str(story.run), "--step", str(step), "-c", "text", "--json"])
    assert result.exit_code == 0, result.output
    named = list(map(json.loads, result.stdout.splitlines()))
    rebuilt = np.zeros_like(story.steps[step])
    for one in named:
        tokens = [*tokenizer.encode(one["values"]["text"]).ids, tokenizer.get_vocab_size()][one["start"] : one["stop"]]
        rebuilt[one["rank"], one["place"], one["offset"] : one["offset"] + len(tokens)] = tokens
    assert rebuilt.tolist() == story.steps[step] and len(rebuilt) == (2 if offset < 0 else 1)
    assert example("explain", story.run, "--step", step).splitlines() == [
        f"rank {one['rank']} {SOURCES[one['source']]} {one['row_id']} {one['values']['text'][:60]!r}" for one in named
    ]


def test_ones_own_texts_and_tokenizer_and_preparing_twice(story, tmp_path):
    texts = ["Ein Dokument über Käse.", "A second one."]
    (tmp_path / "notes").mkdir()
    for number, text in enumerate(texts):
        (tmp_path / "notes" / f"{number}.txt").write_text(text, "utf-8")
    for _ in range(2):
        example("prepare", tmp_path / "run", "--texts", tmp_path / "notes", "--tokenizer", story.run / "tokenizer.json")
    tokens = [row["tokens"].tolist() for row in rf.open(tmp_path / "run/tokens/notes")]
    assert tokens == [tokenizer_of(story).encode(text).ids for text in texts]
