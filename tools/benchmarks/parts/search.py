"""Word search, against Lance's inverted index. Both give the ids of all rows that have the words."""

import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import recordfmt as rf
from benchmarks import Failure, disk, query_data
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave

# Each query is the ranks of its words. That of rank r is in about 0.7 / r of the documents.
_QUERIES = {
    "a rare word": [[rank] for rank in range(90_000, 90_010)],
    "a word in one row of 1,400": [[rank] for rank in range(1000, 1010)],
    "a word in one row of 15": [[10], [11]],
    "two words": [[rank, rank + 10] for rank in range(100, 105)],
}
_INVERTED = {"index_type": "INVERTED", "with_position": False, "stem": False, "remove_stop_words": False}
Search = Callable[[str], NDArray[np.integer]]


def run(plan: Plan) -> Iterator[Result]:
    for rows in query_data.sizes(plan):
        folders = {name: plan.scratch / f"documents-{rows}-{name}" for name in ("recordfmt", "Lance")}
        table, start = query_data.documents, time.perf_counter()
        # In shards of the default size
        query_data.write(folders["recordfmt"], table, rows, {"text": "string"}, search=["text"], shard_rows=None)
        middle = time.perf_counter()
        query_data.write_lance(folders["Lance"], table, rows, {"text": _INVERTED})
        seconds = {"recordfmt": [middle - start], "Lance": [time.perf_counter() - middle]}
        workload, sizes = f"{rows:,} rows", {name: [disk.size(folder) / 1e6] for name, folder in folders.items()}
        yield Result(workload, "making the text, writing and indexing it", "s", seconds, ["Lance"])
        yield Result(workload, "size", "MB", sizes, ["Lance"])
        searches = {"recordfmt": _ours(folders["recordfmt"]), "Lance": _lances(folders["Lance"])}
        for title, queries in _QUERIES.items():
            texts = [" ".join(map(query_data.word, ranks)) for ranks in queries]
            for text in texts:  # which also warms each
                ours, theirs = (search(text) for search in searches.values())
                early = [np.sort(ids[ids < 1 << 20]) for ids in (ours, theirs)]
                if len(ours) != len(theirs) or not np.array_equal(*early):
                    raise Failure(f"the two searches for {text!r} found different rows")
            trials = {name: partial(_milliseconds, search, texts) for name, search in searches.items()}
            yield Result(workload, title, "ms", interleave(trials, plan.rounds(9)), ["Lance"], at_most=1)
        for folder in folders.values():
            shutil.rmtree(folder)


def _ours(folder: Path) -> Search:
    dataset = rf.open(folder)
    return lambda text: dataset.search("text", text).row_ids()


def _lances(folder: Path) -> Search:
    """Its ids are row numbers only in its first file, which has 2^20 rows."""
    import lance
    from lance.query import FullTextOperator, MatchQuery

    dataset = lance.dataset(folder)
    dataset.prewarm_index("text_idx")

    def search(text: str) -> NDArray[np.integer]:
        query = MatchQuery(text, "text", operator=FullTextOperator.AND)
        options = {"columns": [], "with_row_id": True, "disable_scoring_autoprojection": True, "fast_search": True}
        return dataset.to_table(full_text_query=query, **options)["_rowid"].to_numpy()

    return search


def _milliseconds(search: Search, texts: list[str]) -> float:
    start = time.perf_counter()
    for text in texts:
        search(text)
    return 1000 * (time.perf_counter() - start) / len(texts)
