"""Parts of large values: 3D patches against h5py and Zarr, clips of a long recording, and the memory of writing."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import recordfmt as rf
from benchmarks import Failure, probes
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.results import Result
from benchmarks.timing import interleave, rate

_CHUNK, _PATCH = (32, 32, 32), 64
_VOLUMES = 4  # together far more than the processor's cache holds
_RATE, _CLIP_SECONDS = 16_000, 2
_AUDIO_CHUNKS = ("64kB", "256kB")

Samples = NDArray[np.int16]
Reader = Callable[[Any], Samples]  # is given a place, and returns what lies there


def run(plan: Plan) -> Iterator[Result]:
    yield from _patches(plan, 100 if plan.quick else 300)
    for kind in ("WAV", "FLAC"):
        yield from _clips(plan, kind, 60 if plan.quick else 3600)
    for compression in (None, "zstd"):
        yield _writing(plan, compression, 64 if plan.quick else 512)


def _race(plan: Plan, readers: dict[str, Reader], places: list[Any], truth: Reader) -> dict[str, list[float]]:
    """Reads a second. All readers get the same places, and are first checked and warmed on some of them."""
    for title, read in readers.items():
        if not all(np.array_equal(read(place), truth(place)) for place in places[:50]):
            raise Failure(f"{title} read the wrong values")
    trials = {title: partial(rate, read, itertools.cycle(places), plan.seconds) for title, read in readers.items()}
    return interleave(trials, plan.rounds(9))


def _volume(seed: int, side: int) -> Samples:
    """Smooth tissue with a scanner's noise, as in a CT scan."""
    rng = np.random.default_rng(seed)
    z, y, x = (np.sin(np.arange(side, dtype=np.float32) / rng.uniform(10, 30)) for _ in range(3))
    tissue = 1000 * z[:, None, None] * y[:, None] * x
    return (tissue + 20 * rng.standard_normal(tissue.shape, np.float32)).astype(np.int16)


def _patches(plan: Plan, side: int) -> Iterator[Result]:
    volumes, rng = [_volume(seed, side) for seed in range(_VOLUMES)], np.random.default_rng(0)
    corners = rng.integers(0, side - _PATCH + 1, (5000, 3)).tolist()
    places = [(at % _VOLUMES, tuple(slice(low, low + _PATCH) for low in one)) for at, one in enumerate(corners)]

    def ours(compression: str | None) -> dict[str, Reader]:
        folder, records = plan.scratch / f"scans-{compression}", [{"scan": volume} for volume in volumes]
        rf.write(folder, records, {"scan": "int16[-1,-1,-1]"}, chunks={"scan": _CHUNK}, compression=compression)
        return {
            title: partial(_our_patch, rf.open(folder, lazy=["scan"], mmap=mmap))
            for title, mmap in (("recordfmt", True), ("recordfmt, mmap=False", False))
        }

    workload, truth = f"{side}^3 int16", partial(_patch_of, volumes)
    with contextlib.ExitStack() as files:
        peers = _h5py_readers(plan.scratch / "scans.h5", volumes, files)
        samples = _race(plan, ours(None) | peers, places, truth)
    yield Result(workload, f"{_PATCH}^3 patch", "patches/s", samples, list(peers), at_least=1.5)
    peers = _zarr_readers(plan.scratch, volumes)
    samples = _race(plan, ours("zstd") | peers, places, truth)
    yield Result(workload, f"{_PATCH}^3 patch, zstd", "patches/s", samples, list(peers), at_least=3)


def _our_patch(dataset: rf.Dataset, place: tuple[int, tuple[slice, ...]]) -> Samples:
    """Each patch has a new handle. The dataset keeps each volume's table of chunks, as an open peer does."""
    return dataset[place[0]]["scan"][place[1]]


def _patch_of(arrays: list[Any], place: tuple[int, tuple[slice, ...]]) -> Samples:
    """A peer's arrays stay open."""
    return arrays[place[0]][place[1]]


def _h5py_readers(path: Path, volumes: list[Samples], files: contextlib.ExitStack) -> dict[str, Reader]:
    """With no checksums. Each setting of the chunk cache has its own file, as HDF5 shares one that is open."""
    import h5py

    readers: dict[str, Reader] = {}
    for title, cache in (("h5py", None), ("h5py, 2 MB cache", 2 << 20), ("h5py, no cache", 0)):
        own_path = path.with_stem(f"{path.stem}-{cache}")
        with h5py.File(own_path, "w", libver="latest") as file:
            for number, volume in enumerate(volumes):
                file.create_dataset(str(number), data=volume, chunks=_CHUNK)
        file = files.enter_context(h5py.File(own_path, "r", rdcc_nbytes=cache))
        readers[title] = partial(_patch_of, [file[str(number)] for number in range(len(volumes))])
    return readers


def _zarr_readers(folder: Path, volumes: list[Samples]) -> dict[str, Reader]:
    """With no checksums, and on as many threads as it likes. Blosc's shuffle is what we call byte planes."""
    import zarr
    from zarr.codecs import BloscCodec, ZstdCodec

    codecs = {"Zarr": ZstdCodec(level=3), "Zarr, Blosc": BloscCodec(cname="zstd", clevel=2, shuffle="shuffle")}
    readers: dict[str, Reader] = {}
    for title, codec in codecs.items():
        paths = [folder / f"{title}-{number}.zarr" for number in range(len(volumes))]
        for path, volume in zip(paths, volumes, strict=True):
            zarr.create_array(path, data=volume, chunks=_CHUNK, compressors=codec)
        readers[title] = partial(_patch_of, [zarr.open_array(path, mode="r") for path in paths])
    return readers


def _recording(seconds: int) -> Samples:
    """Noise whose loudness rises and falls as speech does, so that FLAC's frames differ in size."""
    rng = np.random.default_rng(0)
    loudness = np.repeat(rng.lognormal(5, 1, 10 * seconds).clip(max=4000).astype(np.float32), _RATE // 10)
    return (loudness * rng.standard_normal(len(loudness), np.float32)).astype(np.int16)


def _clips(plan: Plan, kind: str, seconds: int) -> Iterator[Result]:
    import soundfile

    def clip(file: Any, start: int) -> Samples:
        with soundfile.SoundFile(file) as sound:
            sound.seek(start)
            return sound.read(frames, "int16")

    recording, path, frames = _recording(seconds), plan.scratch / f"long.{kind.lower()}", _CLIP_SECONDS * _RATE
    soundfile.write(path, recording, _RATE)
    readers: dict[str, Reader] = {"bare file": partial(clip, str(path))}
    for chunks in _AUDIO_CHUNKS:
        folder = plan.scratch / f"{kind}-{chunks}"
        rf.write(folder, [{"audio": path}], {"audio": "audio"}, chunks={"audio": chunks})
        readers[chunks] = partial(lambda rows, start: clip(rows[0]["audio"], start), rf.open(folder, lazy=["audio"]))
    starts = np.random.default_rng(0).integers(0, len(recording) - frames, 5000).tolist()
    rates = _race(plan, readers, starts, lambda start: recording[start : start + frames])
    times = {title: [1e6 / one for one in samples] for title, samples in rates.items()}
    for chunks in _AUDIO_CHUNKS:
        shown, figure = {"recordfmt": times[chunks], "bare file": times["bare file"]}, f"chunks of {chunks}"
        yield Result(f"{seconds} s of {kind}", f"2 s by soundfile, {figure}", "µs", shown, ["bare file"], at_most=2)


def _writing(plan: Plan, compression: str | None, mebibytes: int) -> Result:
    """What writing one value from an iterator adds to the process's peak memory."""
    growth = in_new_process(probes.write_large_value, plan.scratch / f"large-{compression}", mebibytes, compression)
    figure = "peak memory of writing" + (", zstd" if compression else "")
    return Result(f"{mebibytes} MiB of bytes", figure, "MB", {"recordfmt": [growth]})
