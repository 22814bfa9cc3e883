"""Long lists of values after IN, which reach SQLite through a function and not in a statement's text.

SQLite limits a statement's parameters, may read a float's digits as another float, and keeps recent statements. A list
that it fetches value by value has no limit, is exact, leaves nothing behind, and can be cut down for each file.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from recordfmt.index.names import Subject
from recordfmt.index.predicate.tree import Node, Value

LONGEST_BOUND_LIST = 32  # values; any more make a long list


class LongList(NamedTuple):
    """The values of one list, and the name of the function that gives them to SQLite."""

    function: str
    subject: Subject | None  # that they are compared with, unless it is computed
    values: Sequence[Value]  # as the condition has them
    cells: list[Value]  # each as an index holds it


class LongLists:
    """The long lists of one condition. Each is converted once, however often its SQL is written."""

    def __init__(self) -> None:
        self._by_node: dict[int, tuple[Node, LongList]] = {}  # by identity, since hashing a long list would be slow

    def add(
        self,
        node: Node,
        subject: Subject | None,
        values: Sequence[Value],
        convert: Callable[[list[Value]], list[Value]],
    ) -> LongList:
        """Return the list of a node. `convert` gives the cell of each of some values."""
        if id(node) not in self._by_node:
            is_sortable = len(set(map(type, values))) == 1  # SQLite builds its B-tree of sorted values far more quickly
            ordered = sorted(values) if is_sortable else list(values)  # type: ignore[type-var]
            self._by_node[id(node)] = node, LongList(f"list{len(self._by_node)}", subject, ordered, convert(ordered))
        return self._by_node[id(node)][1]

    def of(self, node: Node) -> LongList | None:
        """Return the list of a node, if it has a long one and its SQL has been written."""
        found = self._by_node.get(id(node))
        return None if found is None else found[1]


def list_sql(function: str) -> str:
    """Return the SQL for what follows IN, for the values that a `list_function` of this name gives."""
    steps = f"SELECT 0, {function}(0) UNION ALL SELECT place + 1, {function}(place + 1) FROM listed WHERE item NOTNULL"
    return f"(WITH RECURSIVE listed(place, item) AS ({steps}) SELECT item FROM listed WHERE item NOTNULL)"


def list_function(cells: Sequence[Value]) -> Callable[[int], Value]:
    """Return the function for `list_sql`. It runs no Python code, in which SQLite would swallow a Ctrl-C."""
    return [*cells, None].__getitem__
