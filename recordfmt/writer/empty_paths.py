"""Warning of an indexed path that no row has, which is most likely misspelled. No schema can tell that beforehand."""

import contextlib
from collections.abc import Iterable

from recordfmt.arguments import suggestion
from recordfmt.dataset.dataset import Dataset, catalog_of
from recordfmt.dataset.opening import dataset_of
from recordfmt.errors import Error
from recordfmt.format.key_paths import KeyPath, path_named
from recordfmt.runtime.caller import warn_caller
from recordfmt.table.snapshot import Snapshot

_SAMPLE_ROWS = 100  # whose keys a misspelled one is compared with


def warn_of_empty_paths(published: Snapshot, index: str | Iterable[object] | None) -> None:
    """Warn of each path in a user's `index` argument at which no row of a version has a value.

    A `KeyPath` in it was taken over from another dataset, and was not spelled by the user, so it is passed over.
    """
    schema, names = published.manifest.schema, [index] if isinstance(index, str) else index or ()
    paths = dict.fromkeys(path for name in names if (path := path_named(schema, name)))
    if not paths or not published.manifest.rows:
        return
    from recordfmt.index.indexed_path import no_values_text  # with all that reads indexes, which most writers never do

    dataset, messages = dataset_of([published], mmap=False), []
    with contextlib.suppress(Error):  # the job has succeeded, even if another one has replaced its files since
        for indexed in map(catalog_of(dataset).indexes.path, paths):
            if not indexed.has_values():
                messages.append(no_values_text(indexed.name, str(published)) + _advice(dataset, indexed.key_path))
    for message in messages:
        warn_caller(message)


def _advice(dataset: Dataset, path: KeyPath) -> str:
    """Return the end of the warning, which compares the first key that is missing with those of the first rows."""
    values = dataset.select([path.field])[:_SAMPLE_ROWS]
    sample = [record[path.field] for record in values]
    for depth, key in enumerate(path.keys):
        found = KeyPath(path.field, path.keys[:depth]).follow(sample)  # as the sample is a list, so is this
        maps = [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []
        keys = dict.fromkeys(name for one in maps for name in one if isinstance(name, str))
        if keys and key not in keys:
            return f"; there is no key {key!r} in the first rows; {suggestion(key, keys)}"
    return ""
