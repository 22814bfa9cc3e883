"""rf.open."""

import dataclasses
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from recordfmt.arguments import choice, parse_size, partition
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.source import Source
from recordfmt.dataset.stored import Stored
from recordfmt.errors import ArgumentError
from recordfmt.schema.classes import class_difference
from recordfmt.schema.images import MODES
from recordfmt.storage import AnyFolder, LocalPath, Location, RemoteFolder, StorageOptions, folder_at, locate
from recordfmt.table.opening import open_snapshot
from recordfmt.table.snapshot import Snapshot, check_same_schema


def open(
    path: Location | Sequence[Location],
    columns: str | Iterable[str] | None = None,
    num_shards: int = 1,
    shard_id: int = 0,
    images: str = "rgb",
    *,
    mmap: bool = True,
    storage_options: StorageOptions = None,
    cache: LocalPath | None = None,
    cache_size: int | str = "10GB",
) -> Dataset:
    """Open a dataset's folder, a lone `.rec` file, a URL, or a list of those with one schema, as one dataset.

    `columns` is short for `select`, and `num_shards` with `shard_id` for `shard`. `images` is the form of `image`
    fields: "rgb" (uint8 [height, width, 3]), "raw" (an array in the file's own mode), "pil" or "bytes".
    Pass `mmap=False` on network and FUSE mounts, where a failed read of a mapped file would kill the process.
    For URLs, `cache` is a local folder that keeps up to `cache_size` of what is fetched.
    """
    choice("images", images, MODES)
    count, number = partition(num_shards, shard_id)
    paths: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not paths:
        raise ArgumentError("the list of paths to open is empty")
    limit = parse_size("cache_size", cache_size)
    parts = [open_snapshot(_with_cache(folder_at(one, storage_options), cache, limit)) for one in paths]
    check_same_schema(parts)
    if difference := class_difference((str(part), part.manifest.metadata) for part in parts):
        warnings.warn(f"{difference}; the labels are read as they are stored", RuntimeWarning, stacklevel=2)
    dataset = _stored(parts, mmap, images)._project(columns, None)
    return dataset if count == 1 else dataset.shard(count, number)


def _with_cache(folder: AnyFolder, cache: LocalPath | None, limit: int) -> AnyFolder:
    if cache is None or not isinstance(folder, RemoteFolder):
        return folder
    from recordfmt.storage.remote.cache import Cache

    return dataclasses.replace(folder, cache=Cache(locate(cache), limit))


def _stored(parts: list[Snapshot], mmap: bool, images: str) -> Stored:
    if not any(part.is_remote for part in parts):
        return Stored(Source(parts, mmap), parts[0].manifest.schema, images)
    from recordfmt.dataset.remote.source import RemoteSource
    from recordfmt.dataset.remote.stored import RemoteStored

    return RemoteStored(RemoteSource(parts), parts[0].manifest.schema, images)
