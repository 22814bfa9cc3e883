"""`_row_id` in a condition. No index holds the ids, so tests of them become tests of the records' numbers."""

import bisect
import math
from collections.abc import Callable

import numpy as np
from pyroaring import BitMap64

from recordfmt.format.row_sets import bitmap_of
from recordfmt.index.predicate.direct import conjuncts
from recordfmt.index.predicate.long_lists import LONGEST_BOUND_LIST, list_function, list_sql
from recordfmt.index.predicate.tree import Comparison, HasValue, Node, Value, walk
from recordfmt.index.predicate.values import index_value, index_values
from recordfmt.kernel.bit_maps import RisingMap, SelectMap
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import ROW_ID

_ID_FUNCTION = "row_id"
_LAST_ID = (1 << 63) - 2


def is_id_test(node: Node) -> bool:
    """Return whether a node compares the row id directly with values."""
    return isinstance(node, Comparison | HasValue) and node.field is ROW_ID


class IdTests:
    """The shard records of one snapshot that meet each of a condition's direct tests of the row id.

    Args:
        tree: The resolved condition.
        ids: The map from the snapshot's shard records to their ids.

    Attributes:
        candidates: The records that meet all the tests which the condition insists on.
        is_decided: Whether it has nothing but those tests, so that the candidates are the answer.
    """

    def __init__(self, tree: Node, ids: RisingMap) -> None:
        self.ids, self._count = ids, ids.size
        # By identity, since hashing a long list of values for each fragment would be slow.
        self.matches = {id(node): self._matching(node) for node in walk(tree) if is_id_test(node)}
        required = conjuncts(tree)
        self.is_decided = all(map(is_id_test, required))
        found = [self.matches[id(node)] for node in required if is_id_test(node)]
        self.candidates = BitMap64.intersection(*found) if found else BitMap64(range(self._count))

    def has_candidates(self, records: range) -> bool:
        """Return whether any of some shard records is a candidate."""
        return self.candidates.range_cardinality(records.start, records.stop) > 0

    def _matching(self, node: Node) -> BitMap64:
        if isinstance(node, HasValue):
            values = index_values(ROW_ID, list(node.values))
            wanted = [
                int(one) for one in values if isinstance(one, int | float) and 0 <= one <= _LAST_ID and not one % 1
            ]
            records = self.ids.invert(np.array(wanted, np.int64))
            return bitmap_of(records[records != NOWHERE])
        assert isinstance(node, Comparison)
        value = index_value(ROW_ID, node.operator, node.value)
        bound = min(max(value, -1), _LAST_ID) if isinstance(value, int | float) else -1  # no id is None, or is -1
        first, end = self.ids.count_below(math.ceil(bound)), self.ids.count_below(math.floor(bound) + 1)
        if node.operator in ("!=", "IS NOT"):
            return BitMap64(range(self._count)) - BitMap64(range(first, end))
        ranges = {"<": (0, first), "<=": (0, end), ">": (end, self._count), ">=": (first, self._count)}
        return BitMap64(range(*ranges.get(node.operator, (first, end))))


class TableIds:
    """Writes the SQL for row ids in a table whose `_row` counts through some of a snapshot's shard records.

    Attributes:
        functions: The Python functions that the SQL written so far calls.
    """

    def __init__(self, tests: IdTests, records: range) -> None:
        self._tests, self._records = tests, records
        self.functions: dict[str, Callable[[int], Value]] = {}

    def test(self, node: Node, row: str) -> str:
        """Return the SQL for a direct test of the id, which SQLite answers from its key `row` without a scan."""
        everything, first = BitMap64(self._records), self._records.start
        matches = self._tests.matches[id(node)] & everything
        if not matches:
            return f"({row} = -1)"  # unlike a constant, this lets SQLite use B-trees for an OR around it
        if len(matches) == 1:
            return f"({row} = {matches.min() - first})"
        if matches.max() - matches.min() + 1 == len(matches):
            return f"({row} BETWEEN {matches.min() - first} AND {matches.max() - first})"
        operator, listed = ("IN", matches) if 2 * len(matches) <= len(everything) else ("NOT IN", everything - matches)
        records = [record - first for record in listed]
        if len(records) <= LONGEST_BOUND_LIST:
            return f"({row} {operator} ({', '.join(map(str, records))}))"
        function = f"records{len(self.functions)}"
        self.functions[function] = list_function(records)
        return f"({row} {operator} {list_sql(function)})"

    def value(self, row: str) -> str:
        """Return the SQL for the id. The cast makes SQLite convert operands as it does for a column of integers."""
        ids, first = self._tests.ids, self._records.start
        if isinstance(ids, SelectMap):
            self.functions[_ID_FUNCTION] = lambda record: ids.one(record + first)
            return f"CAST({_ID_FUNCTION}({row}) AS INTEGER)"
        starts, targets = ids
        runs = slice(int(np.searchsorted(starts, first, "right")) - 1, int(np.searchsorted(starts, self._records.stop)))
        firsts, offsets = (starts[runs] - first).tolist(), (targets[runs] - starts[runs] + first).tolist()
        if len(offsets) == 1:
            return f"CAST({row} + {offsets[0]} AS INTEGER)"
        self.functions[_ID_FUNCTION] = lambda record: record + offsets[bisect.bisect_right(firsts, record) - 1]
        return f"CAST({_ID_FUNCTION}({row}) AS INTEGER)"
