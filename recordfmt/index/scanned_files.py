"""Stand-in indexes, which answer for the fields and paths that a record file's own index lacks."""

import functools
from collections.abc import Iterable

from recordfmt import cache
from recordfmt.index.checking import CachedFiles, from_cache
from recordfmt.index.connections import CheckedFile
from recordfmt.index.files import IndexFiles
from recordfmt.index.names import IndexNames, Subject
from recordfmt.index.scanning import ScanLayout, scan
from recordfmt.table.catalog import Catalog


class ScannedFiles(IndexFiles):
    """Runs SQL about some subjects on any record file: on its own index if that has them all, and else on a stand-in.

    A stand-in has just those subjects, under the names that an index gives them. It is scanned from the file's records
    when that file is first asked, and kept in the machine's cache.

    Args:
        catalog: The record files.
        published: Their own indexes.
        subjects: The fields, paths and lengths that the SQL reads.
    """

    def __init__(self, catalog: Catalog, published: IndexFiles, subjects: frozenset[Subject]) -> None:
        super().__init__(catalog)
        self._scanned_catalog, self._published, self._subjects = catalog, published, subjects
        self._stand_ins = CachedFiles()

    def names(self, number: int) -> IndexNames:
        """Return what a file's index calls the dataset's fields, which is also what its stand-in does."""
        return self._published.names(number)

    def fetch(self, numbers: Iterable[int]) -> None:
        """Download together the remote indexes of those files that need no stand-in."""
        own = [one for one in numbers if all(map(self.names(one).indexes, self._subjects_in(one)))]
        self._published.fetch(own)

    def usable(self, number: int) -> CheckedFile:
        """Return a local index of a file that has the subjects."""
        if stand_in := self._stand_ins.find(number):
            return stand_in
        names, subjects = self.names(number), self._subjects_in(number)
        if all(map(names.indexes, subjects)):
            return self._published.usable(number)
        file = self._scanned_catalog.file(number)
        layout = ScanLayout(file, list(map(names.own, subjects)))
        key = cache.Key(f"stand-in index {layout.tables()}", (file.entry.id,))
        path = cache.file(key, functools.partial(scan, self._scanned_catalog, number, layout))
        return self._stand_ins.add(number, from_cache(path))

    def _subjects_in(self, number: int) -> list[Subject]:
        return list(filter(self.names(number).has_field_of, self._subjects))
