"""A path into a `msgpack` field as a catalog's indexes have it: the kinds of value at it, and the values."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.errors import CorruptError, SchemaError
from recordfmt.format.index import PathColumn
from recordfmt.format.key_paths import KeyPath
from recordfmt.format.path_cells import LIST, MAP, Cell, Kind, value_of
from recordfmt.index.column_store import Chunk, IndexColumn, in_chunks
from recordfmt.index.holders import NO_ROWS, Holders
from recordfmt.index.rowset import RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller

if TYPE_CHECKING:
    from recordfmt.index.summaries.catalog import Summaries

_SINGLE_KINDS = [kind for kind in Kind if kind is not Kind.LISTS]
_FIRST_RECORDS = 4096  # that are looked at for a kind, before all that could be needed


class IndexedPath:
    """A path as a catalog's indexes have it, or else their stand-ins.

    A path has no declared type. What may be done with it depends on the kinds of value that the present rows have.

    Attributes:
        key_path: The field's name and the keys.
        name: How users spell it.
        column: Each row's cell.
        items: The cells of the items, for the rows that have a list.
    """

    def __init__(self, holders: Holders, summaries: "Summaries", key_path: KeyPath) -> None:
        schema = holders.catalog.schema
        self._holders, self.key_path, self.name = holders, key_path, key_path.spelling(schema)
        self._summaries = summaries
        self.column = PathColumn(schema[key_path.field], key_path.keys)
        self.items = self.column._replace(of_items=True)
        self._seen_families: set[Kind] = set()

    @functools.cached_property
    def kinds(self) -> frozenset[Kind]:
        """The kinds of value that some row has."""
        return frozenset(self._find_kinds([self.column], Kind))

    @functools.cached_property
    def item_kinds(self) -> frozenset[Kind]:
        """The kinds of value that some row's list has."""
        return frozenset(self._find_kinds([self.items], _SINGLE_KINDS) if self.has_lists else ())

    @property
    def has_lists(self) -> bool:
        """Whether the path ends at a list, or passes through one, in any row."""
        return Kind.LISTS in self.kinds

    @property
    def may_have_lists(self) -> bool:
        """As `has_lists`, but simply true if finding out would scan the records."""
        return self._holders.files.is_scanned(self.column) or self.has_lists

    @property
    def families(self) -> set[Kind]:
        """The families of the values, in lists or not. Numbers of all kinds are one."""
        return {kind.family for kind in self.kinds | self.item_kinds} - {Kind.LISTS}

    def has_values(self) -> bool:
        """Return whether any row has something at the path. It opens indexes only until it finds one."""
        return any(self._find_kinds([self.column], Kind))

    def has_any_of(self, families: set[Kind]) -> bool:
        """Return whether any of some families is among the `families`. It scans records only until it finds one."""
        if not self._holders.files.is_scanned(self.column):
            return not self.families.isdisjoint(families)
        if self._seen_families.isdisjoint(families):
            kinds = [kind for kind in _SINGLE_KINDS if kind.family in families]
            found = self._find_kinds([self.column, self.items], kinds)
            self._seen_families.update(kind.family for kind in itertools.islice(found, 1))
        return not self._seen_families.isdisjoint(families)

    def warn_if_empty(self) -> None:
        """Warn if there are rows and none has anything at the path, which is then most likely misspelled."""
        catalog = self._holders.catalog
        if catalog.rows and not self.has_values():
            warn_caller(no_values_text(self.name, " or ".join(map(str, catalog.snapshots))))

    def take(self, rows: Integers) -> Chunk:
        """Return the values of some stored rows in order, as objects. Their owners are positions in `rows`.

        A row with a list gives its distinct items, and any other gives one value, which may be None.
        """
        cells = IndexColumn(self._holders, self.column).take(rows).values
        is_single = _are_single(cells)
        owners, found = np.flatnonzero(is_single), self.values_of(cells[is_single].tolist())
        if len(owners) < len(rows):
            lists = np.flatnonzero(~is_single)
            items = IndexColumn(self._holders, self.items).take_items(rows[lists])
            assert items.owners is not None
            # 1 and True are two cells, but one value.
            pairs = dict.fromkeys(zip(lists[items.owners].tolist(), self.values_of(items.values), strict=True))
            owners = np.concatenate([owners, np.array([owner for owner, _ in pairs], np.int64)])
            found += [value for _, value in pairs]
        order = np.argsort(owners, kind="stable")
        values = np.array(found, object)[order]
        return Chunk(values, np.equal(values, np.array(None)), owners[order])

    def chunks(self, dtype: np.dtype[Any]) -> Iterator[Chunk]:
        """Yield what `take` gives for all stored rows, as arrays of a type that holds every value.

        They come in the order of the rows, and have owners only if the path has lists.
        """
        for values, nulls, owners in in_chunks(self._holders.catalog.rows, self.take):
            values[nulls] = 0
            yield Chunk(values.astype(dtype), nulls, owners if self.has_lists else None)

    def values_of(self, cells: Iterable[Cell]) -> list[Any]:
        """Return the values in some cells, none of which stands for a list."""
        cells = list(cells)
        if MAP in cells:
            raise SchemaError(
                f"the path {self.name!r} leads to a map in some rows, which is no value to count or group by; index a "
                "key within it",
                field=self.name,
            )
        try:
            return list(map(value_of, cells))
        except ValueError as error:
            raise CorruptError(f"an index of the path {self.name!r} is malformed: {error}") from None

    def _find_kinds(self, columns: list[PathColumn], candidates: Iterable[Kind]) -> Iterator[Kind]:
        """Yield each of some kinds that a present row has. The B-trees are sorted by kind, so few cells are read."""
        files, missing = self._holders.files.covering(columns), list(candidates)
        may_have = {(one, kind): self._summaries.files_with_kind(one, kind) for one in columns for kind in missing}

        def to_ask(file: tuple[int, RowSet]) -> list[int]:
            return [file[0]] if any(may_have[one, kind][file[0]] for one in columns for kind in missing) else []

        # The first file alone mostly settles which kinds there are, so nothing is fetched along with it.
        remaining = self._holders.replaced_records(self.column.field)
        held = itertools.chain(itertools.islice(remaining, 1), files.ahead(remaining, to_ask))
        for number, replaced, column in ((*file, column) for file in held for column in columns):
            if not (possible := [kind for kind in missing if may_have[column, kind][number]]):
                continue
            names = files.names(number)
            table, cell = (names.items_table(column), "value") if column.of_items else ("records", names.column(column))
            some_records = f"SELECT DISTINCT _row FROM {table} WHERE {cell} >= ? AND {cell} < ? LIMIT ?"
            for kind in possible:
                # With one record more than have been deleted or replaced, a present one is among them if there is any.
                # Mostly there is one among the first few.
                for limit in sorted({min(_FIRST_RECORDS, len(replaced) + 1), len(replaced) + 1}):
                    values = [kind.first, kind.end, limit]
                    ((text,),) = files.ask(number, f"SELECT group_concat(_row) FROM ({some_records})", values)
                    records = files.parse_records(number, text) if text else NO_ROWS
                    if (is_found := not replaced.contains(records).all()) or len(records) < limit:
                        break
                if is_found:
                    missing.remove(kind)
                    yield kind


def _are_single(cells: NDArray[Any]) -> NDArray[np.bool_]:
    return np.array([cell != LIST for cell in cells.tolist()], bool)


def no_values_text(name: str, dataset: str) -> str:
    """Return the message about a path at which no row has anything."""
    return f"no row of {dataset} has a value at the path {name!r}"


def kinds_text(kinds: Iterable[Kind]) -> str:
    """Return kinds of value in words, such as "numbers and text"."""
    return " and ".join(kind.name.lower().replace("_", " ") for kind in Kind if kind in set(kinds))
