"""Packed rows: against slicing a NumPy memmap by hand, against Grain's packers, and at ten million documents."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import recordfmt as rf
from benchmarks import Failure, probes
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.results import Result
from benchmarks.timing import interleave
from recordfmt import cache

_LENGTH, _BATCH = 2048, 32
_METHODS = ("concat", "best_fit")
_MEAN_LENGTHS = (250, 500, 1000)  # of the documents, in tokens
_GRAIN_BINS = (8, 128)  # fewer are faster, and more are fuller

Rows = NDArray[np.uint16]  # a batch's tokens


def run(plan: Plan) -> Iterator[Result]:
    for mean in _MEAN_LENGTHS:
        yield from _rates(plan, mean, _lengths((1 << 21 if plan.quick else 1 << 27) // mean, mean))
    yield from _scale(plan, 50_000 if plan.quick else 10_000_000)


def _lengths(count: int, mean: int) -> NDArray[np.int64]:
    """Log-normal, as documents' lengths are: most are below the mean, and a few are many rows long."""
    return np.random.default_rng(mean).lognormal(np.log(mean) - 0.5, 1, count).astype(np.int64) + 1


def _column(lengths: NDArray[np.int64], values: NDArray[np.integer]) -> rf.Ragged:
    return rf.Ragged(values, np.cumsum([0, *lengths]), lengths[:, None])


def _rates(plan: Plan, mean: int, lengths: NDArray[np.int64]) -> Iterator[Result]:
    # No token is 0, so that padding can be told from them.
    documents = _column(lengths, np.random.default_rng(0).integers(1, 50_000, lengths.sum(), np.uint16))
    folder, flat = plan.scratch / f"documents-{mean}", plan.scratch / f"flat-{mean}.bin"
    with rf.Writer(folder, {"tokens": "uint16[-1]"}) as writer:
        writer.write_batch({"tokens": documents})
    documents.values.tofile(flat)
    memmap, order = np.memmap(flat, np.uint16, "r"), rf.open(folder).shuffle(0)
    views = {method: order.pack("tokens", _LENGTH, method) for method in _METHODS}

    epochs: dict[str, Callable[[], Iterable[Rows]]] = {
        method + title: partial(_ours, views[method], shuffle)
        for method in _METHODS
        for title, shuffle in (("", False), (", rows shuffled", True))
    }
    by_hand = {"np.memmap": memmap, "np.memmap as a plain array": np.asarray(memmap)}
    epochs |= {
        title: partial(_by_hand, tokens, documents.offsets, order.row_ids()) for title, tokens in by_hand.items()
    }
    for title, epoch in epochs.items():  # which also warms each
        if sum(int(rows.sum(dtype=np.int64)) for rows in epoch()) != documents.values.sum(dtype=np.int64):
            raise Failure(f"an epoch of {title} does not have each token once")
    grain = _grain_packers([documents[row] for row in order.row_ids().tolist()])
    trials = {title: partial(_rate, epoch, 2 * plan.seconds) for title, epoch in (epochs | grain).items()}
    samples = interleave(trials, plan.rounds(9), seconds=60)

    def compared(subject: str, against: str, rivals: Iterable[str], goal: float | None) -> Result:
        shown = {name: samples[name] for name in (subject, *rivals)}
        return Result(f"mean {mean}", f"{subject}, against {against}", "tokens/s", shown, list(rivals), goal)

    for subject in ("concat", "concat, rows shuffled"):
        yield from (compared(subject, title, [title], 1.5) for title in by_hand)
    for subject in ("concat", "concat, rows shuffled", "best_fit", "best_fit, rows shuffled"):
        alike = [title for title in grain if ("Concat" in title) == subject.startswith("concat")]
        yield compared(subject, "Grain", alike, 50)
    full = {"best_fit": epochs["best_fit"], **{title: grain[title] for title in grain if "BestFit" in title}}
    yield Result(f"mean {mean}", "rows' fill", "%", {title: [_fill(epoch)] for title, epoch in full.items()})


def _ours(view: rf.Dataset, shuffle: bool) -> Iterator[Rows]:
    return (batch["tokens"] for batch in rf.Loader(view, _BATCH, shuffle=shuffle))


def _by_hand(tokens: Rows, offsets: NDArray[np.int64], order: NDArray[np.int64]) -> Iterator[Rows]:
    """Slices of the documents, concatenated and cut into rows. It has no checksums, ids, or random access."""
    size, starts, ends = _BATCH * _LENGTH, offsets[order], offsets[order + 1]
    bounds = np.searchsorted(np.cumsum(ends - starts), np.arange(size, offsets[-1], size)) + 1
    left = tokens[:0]
    for first, end in itertools.pairwise([0, *bounds.tolist(), len(order)]):
        pieces = [tokens[a:b] for a, b in zip(starts[first:end].tolist(), ends[first:end].tolist(), strict=True)]
        joined = np.concatenate([left, *pieces])
        left = joined[size:]
        yield joined[:size].reshape(-1, _LENGTH) if len(joined) >= size else joined


def _grain_packers(documents: list[Rows]) -> dict[str, Callable[[], Iterable[Rows]]]:
    """Each gets its documents from memory with no threads, which is its fastest. Those that cannot split get pieces."""
    import grain
    from grain import experimental

    def epoch(packer: Callable[..., grain.IterDataset], source: list[dict[str, Rows]]) -> Iterator[Rows]:
        records = grain.MapDataset.source(source).to_iter_dataset(grain.ReadOptions(0, 0))
        return (batch["tokens"] for batch in packer(records, length_struct={"tokens": _LENGTH}).batch(_BATCH))

    whole = [{"tokens": one} for one in documents]
    pieces = [{"tokens": one[at : at + _LENGTH]} for one in documents for at in range(0, len(one), _LENGTH)]
    packers = {"Grain ConcatThenSplit": partial(epoch, experimental.ConcatThenSplitIterDataset, whole)}
    for kind, bins in itertools.product(("FirstFit", "BestFit"), _GRAIN_BINS):
        packer = partial(getattr(experimental, f"{kind}PackIterDataset"), num_packing_bins=bins, shuffle_bins=False)
        packers[f"Grain {kind}, {bins} bins"] = partial(epoch, packer, pieces)
    return packers


def _rate(epoch: Callable[[], Iterable[Rows]], seconds: float) -> float:
    """Tokens a second with padding, which favours the emptier rows. The clock starts after the first batch."""
    batches, tokens = iter(epoch()), 0
    next(batches)
    start = time.perf_counter()
    for rows in batches:
        tokens += rows.size
        if time.perf_counter() - start > seconds:
            break
    return tokens / (time.perf_counter() - start)


def _fill(epoch: Callable[[], Iterable[Rows]]) -> float:
    filled, total = np.sum([(np.count_nonzero(rows), rows.size) for rows in itertools.islice(epoch(), 200)], axis=0)
    return float(100 * filled / total)


def _scale(plan: Plan, count: int) -> Iterator[Result]:
    folder = _write_many(plan.scratch / "many", _lengths(count, 600))

    def trial(method: str) -> tuple[float, float, float]:
        cache.clear()
        cold, warm = (in_new_process(probes.first_packed_batch, folder, method, _LENGTH) for _ in range(2))
        return cold, warm, cache.usage().bytes / count

    samples = interleave({method: partial(trial, method) for method in _METHODS}, plan.rounds(5), seconds=120)
    figures = {
        "open to first shuffled batch, empty cache": "s",
        "open to first shuffled batch, warm cache": "s",
        "kept in the cache": "bytes a document",
    }
    for at, (figure, unit) in enumerate(figures.items()):
        yield Result(
            f"{count:,} documents", figure, unit, {name: [one[at] for one in samples[name]] for name in _METHODS}
        )


def _write_many(folder: Path, lengths: NDArray[np.int64]) -> Path:
    """The tokens are all alike, and compressed, so that the lengths are real and the files are small."""
    with rf.Writer(folder, {"tokens": "uint8[-1]"}, compression="zstd", shard_rows=200_000) as writer:
        for own in np.array_split(lengths, max(len(lengths) // 50_000, 1)):
            writer.write_batch({"tokens": _column(own, np.ones(own.sum(), np.uint8))})
    return folder
