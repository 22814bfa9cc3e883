"""Results as lines for a terminal, and as Markdown tables."""

from collections.abc import Iterable

from benchmarks.results import Result, Store


def line(result: Result) -> str:
    subject, *others = result.samples
    order = [subject, *sorted(others, key=result.medians.__getitem__, reverse=result.is_rate)]
    verdict = "  ".join(filter(None, [_ratio(result), result.ratio and f"to {result.ratio.rival}", _goal(result)]))
    return f"{result.workload}: {result.figure}  {verdict}".rstrip() + f"\n    {_medians(result, order)}"


def markdown(store: Store, parts: Iterable[str]) -> str:
    sections = [f"Measured on {setting}." for setting in store.settings()]
    for part in parts:
        if results := store.results(part):
            sections += [f"## {part.capitalize()}", *(_peer_tables if part == "peers" else _plain_table)(results)]
    return "\n\n".join(sections) + "\n"


def _peer_tables(results: list[Result]) -> list[str]:
    workloads = list(dict.fromkeys(result.workload for result in results))
    cells = {(result.figure, result.workload): _peer_cell(result) for result in results if result.ratio}
    figures = dict.fromkeys(figure for figure, _ in cells)
    tables = [
        "The ratio to the fastest peer, its range over the rounds, and that peer. Bold is short of the goal.",
        _table(["", *workloads], [[f, *(cells.get((f, workload), "") for workload in workloads)] for f in figures]),
        "Every contender's median, in rows a second but for the size in MB:",
    ]
    for workload in workloads:
        own = [result for result in results if result.workload == workload]
        names = dict.fromkeys(name for result in own for name in result.samples)
        rows = [[name, *(_number(one.medians[name]) if name in one.samples else "" for one in own)] for name in names]
        tables.append(_table([workload, *(result.figure for result in own)], rows))
    return tables


def _peer_cell(result: Result) -> str:
    text = f"{_ratio(result)} {result.ratio.rival}" + (f"; goal {result.at_least:g}x" if result.at_least else "")
    return f"**{text}**" if _missed(result) else text


def _plain_table(results: list[Result]) -> list[str]:
    rows = [
        [one.workload, one.figure, _medians(one, one.samples), _ratio(one), _goal(one).removeprefix("goal ")]
        for one in results
    ]
    return [_table(["Data", "Figure", "Medians", "Ratio (range)", "Goal"], rows)]


def _table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _medians(result: Result, names: Iterable[str]) -> str:
    return "; ".join(f"{name}: {_number(result.medians[name])}" for name in names) + f" {result.unit}"


def _number(value: float) -> str:
    """Three significant digits."""
    value = float(f"{value:.3g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def _ratio(result: Result) -> str:
    if (ratio := result.ratio) is None:
        return ""
    digits = 2 if ratio.median < 10 else 1
    spread = f" ({ratio.low:.{digits}f}-{ratio.high:.{digits}f})" if ratio.low != ratio.high else ""
    return f"{ratio.median:.{digits}f}x{spread}"


def _missed(result: Result) -> bool:
    return not (result.at_least or 0) <= result.ratio.median <= (result.at_most or float("inf"))


def _goal(result: Result) -> str:
    if result.ratio is None or not (result.at_least or result.at_most):
        return ""
    bound = f"at least {result.at_least:g}x" if result.at_least else f"at most {result.at_most:g}x"
    return f"goal {bound}: {'MISSED' if _missed(result) else 'met'}"
