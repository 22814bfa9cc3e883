"""Finding the rows of a plan that have the words of `Dataset.search`."""

from recordfmt.dataset.filtering import probed_matches, reached_rows
from recordfmt.dataset.index_queries import warn_if_replaced
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.selectors import HeldRows, rising_rows
from recordfmt.index.search.query import WordQuery
from recordfmt.runtime.caller import warn_caller


def rows_with_words(node: Node, name: str, text: str) -> HeldRows:
    """Return the node's rows whose stored field has the words of a user's text, in rising order."""
    finders = {one: one.indexes.word_finder(name) for one in dict.fromkeys(node.properties.catalogs)}
    query = WordQuery.parse(text)
    if not query.phrases:
        warn_caller(f"{text[:100]!r} has no word to search for, so no row matches; `where` with `instr` finds any text")
    found = {one: finders[one].rows(query, reached) for one, reached in reached_rows(node).items()}
    rows = rising_rows(node.matching_rows(found.__getitem__), (name,))
    if node.properties.is_mapped:
        warn_if_replaced(node, name, "value", probed_matches(rows))
    return rows
