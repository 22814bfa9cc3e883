"""Tokenises text, packs and mixes it, trains a small GPT, and names the documents of any step.

    python language_model.py prepare run
    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 language_model.py train run --mix prose=0.8 code=0.2
    # Kill it, and go on with other ranks and another mix. No row is repeated or skipped.
    torchrun --nproc-per-node 1 --master-addr 127.0.0.1 language_model.py train run --mix prose=0.3 code=0.7
    python language_model.py explain run --step 37
    recordfmt explain run --step 37 -c text

By default the two sources are Python's own manual and library, and a tokenizer is trained on them. For your own, give
`prepare` `--texts FOLDER...`, each a source with a `.txt` file for each document, and `--tokenizer tokenizer.json`.
It needs `torch` and `tokenizers`.
"""

import argparse
import functools
import json
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from torch import nn

import recordfmt as rf
from recordfmt.samplers import Mix
from recordfmt.torch import DataLoader, NextTokenCollator, document_mask

LENGTH, WIDTH, HEADS, LAYERS = 128, 64, 4, 2
ROWS_PER_STEP, STEPS_PER_CHECKPOINT = 8, 20


def sources(folders: list[Path] | None) -> dict[str, Iterable[str]]:
    """Return each source's name and documents."""
    if folders:
        return {one.name: (file.read_text("utf-8") for file in sorted(one.rglob("*.txt"))) for one in folders}
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-c]*.py"))
    return {
        "prose": (section for topic in topics.values() for section in topic.split("\n\n\n")),
        "code": (definition for module in modules for definition in module.read_text("utf-8").split("\n\n\n")),
    }


def tokenise(tokenizer: Tokenizer, batch: dict) -> dict:
    return batch | {"tokens": [encoding.ids for encoding in tokenizer.encode_batch(batch["text"])]}


def prepare(run: Path, folders: list[Path] | None, tokenizer_file: Path | None) -> None:
    """Store each source's text, and then its tokens. If this is killed, run it again and it goes on."""
    texts = {}
    for name, documents in sources(folders).items():
        if not (run / "text" / name / "manifest.json").exists():
            rf.write(run / "text" / name, ({"text": text} for text in documents), {"text": "string"}, resume=True)
        texts[name] = rf.open(run / "text" / name)
    if not (run / "tokenizer.json").exists():
        if tokenizer_file:
            tokenizer = Tokenizer.from_file(str(tokenizer_file))
            tokenizer.no_padding()
            tokenizer.no_truncation()
        else:
            tokenizer = ByteLevelBPETokenizer()
            tokenizer.train_from_iterator(
                (row["text"] for ds in texts.values() for row in ds), 1024, show_progress=False
            )
        tokenizer.save(str(run / "new"))
        (run / "new").replace(run / "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(run / "tokenizer.json"))
    schema = {"text": "string", "tokens": "uint16[-1]" if end_of_text(run) < 1 << 16 else "uint32[-1]"}
    for name, ds in texts.items():
        view = ds.map_batches(functools.partial(tokenise, tokenizer), schema)
        rf.write(run / "tokens" / name, view, processes=2, resume=True, progress=True)


def end_of_text(run: Path) -> int:
    """Return the token that ends each document, which comes after all of the tokenizer's."""
    return Tokenizer.from_file(str(run / "tokenizer.json")).get_vocab_size()


def make_loader(run: Path, mix: dict[str, float], ranks: int) -> DataLoader:
    """Return the loader of all sources. Those that `mix` leaves out get no share; with no mix, all get the same."""
    paths = [run / "tokens" / source.name for source in sorted((run / "text").iterdir())]
    if unknown := mix.keys() - {path.name for path in paths}:
        raise SystemExit(f"--mix names {sorted(unknown)}, but the sources are {[path.name for path in paths]}")
    packs = [rf.open(path).shuffle(0).pack("tokens", LENGTH, separator=end_of_text(run)) for path in paths]
    sampler = Mix([mix.get(path.name, 0) if mix else 1 for path in paths], by="tokens")
    return DataLoader(packs, max(ROWS_PER_STEP // ranks, 1), sampler=sampler, collate_fn=NextTokenCollator("tokens"))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary))

    def forward(self, batch: dict) -> torch.Tensor:
        """Return the loss. The mask keeps the documents of a row apart, and the targets are shifted already."""
        x = self.tokens(batch["input_ids"]) + self.positions(batch["position_ids"])
        mask = document_mask(batch["segment_ids"])
        for block in self.blocks:
            x = block(x, mask)
        return nn.functional.cross_entropy(self.head(x).flatten(0, 1), batch["targets"].flatten())


def train(run: Path, mix: dict[str, float], steps: int) -> None:
    """Train up to a step, from the last checkpoint if there is one."""
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model, loader = GPT(end_of_text(run) + 1), make_loader(run, mix, dist.get_world_size())
    optimizer, step = torch.optim.AdamW(model.parameters(), 3e-3), 0
    if (run / "last.pt").exists():
        saved = torch.load(run / "last.pt")
        step = saved["step"]
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"], changed="continue")  # each source goes on from its own place
    parallel = nn.parallel.DistributedDataParallel(model)
    while step < steps:
        for batch in loader:
            loss = parallel(batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if dist.get_rank() == 0:
                print(f"step {step} loss {loss.item():.3f}", flush=True)
            step += 1
            if dist.get_rank() == 0 and (step % STEPS_PER_CHECKPOINT == 0 or step == steps):
                save(run, step, {"model": model, "optimizer": optimizer, "loader": loader})
            if step == steps:
                break
    dist.destroy_process_group()


def save(run: Path, step: int, parts: dict) -> None:
    """Save a checkpoint, so that a kill leaves the old one or the new. The loader's state is that of every rank."""
    torch.save({name: part.state_dict() for name, part in parts.items()} | {"step": step}, run / "new")
    (run / "new").replace(run / "last.pt")
    (run / "new").write_text(json.dumps(parts["loader"].describe()))  # for `recordfmt explain`
    (run / "new").replace(run / "recordfmt_run.json")


def explain(run: Path, step: int) -> None:
    """Print the documents of a step before the last checkpoint, whose state knows the ranks and mixes of the past."""
    saved = torch.load(run / "last.pt")
    if step >= saved["step"]:
        raise SystemExit(f"the last checkpoint has only the steps below {saved['step']}")
    loader = make_loader(run, {}, ranks=1)
    loader.load_state_dict(saved["loader"], changed="continue")
    for found in loader.explain(step):
        text = rf.open(found["path"]).where("_row_id = ?", [found["row_id"]])[0]["text"]
        print(f"rank {found['rank']} {Path(found['path']).name} {found['row_id']} {text[:60]!r}")


def share(argument: str) -> tuple[str, float]:
    name, weight = argument.split("=")
    return name, float(weight)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["prepare", "train", "explain"])
    parser.add_argument("run", type=Path, help="the folder for the data and the checkpoint")
    parser.add_argument("--texts", type=Path, nargs="+", help="prepare: a folder of .txt files for each source")
    parser.add_argument("--tokenizer", type=Path, help="prepare: a tokenizer.json")
    parser.add_argument("--mix", type=share, nargs="+", default=[], help="train: each source's share, as name=0.5")
    parser.add_argument("--steps", type=int, default=1000, help="train: the step at which to stop")
    parser.add_argument("--step", type=int, default=0, help="explain: the step")
    options = parser.parse_args()
    if options.command == "prepare":
        prepare(options.run, options.texts, options.tokenizer)
    elif options.command == "train":
        train(options.run, dict(options.mix), options.steps)
    else:
        explain(options.run, options.step)
