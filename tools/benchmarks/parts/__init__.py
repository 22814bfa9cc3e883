"""The parts of a run. Each is given a plan with an empty scratch folder, and yields results as it goes."""

from collections.abc import Callable, Iterator

from benchmarks.parts import (
    chunks,
    columns,
    compression,
    convert,
    edits,
    images,
    lists,
    loading,
    lookups,
    packing,
    peers,
    pytorch,
    queries,
    release1,
    remote,
    scale,
    search,
    threads,
)
from benchmarks.plan import Plan
from benchmarks.results import Result

# Those that fork peers come first, while this process has imported none of their libraries.
PARTS: dict[str, Callable[[Plan], Iterator[Result]]] = {
    "peers": peers.run,
    "images": images.run,
    "compression": compression.run,
    "edits": edits.run,
    "convert": convert.run,
    "threads": threads.run,
    "columns": columns.run,
    "lists": lists.run,
    "scale": scale.run,
    "queries": queries.run,
    "lookups": lookups.run,
    "search": search.run,
    "loading": loading.run,
    "packing": packing.run,
    "chunks": chunks.run,
    "torch": pytorch.run,
    "remote": remote.run,
    "release1": release1.run,
}
