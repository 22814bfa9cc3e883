"""The command `stats`, which summarises a dataset's fields."""

import math
from collections.abc import Mapping

import click

import recordfmt as rf
from recordfmt.cli.options import json_option, location_of, version_option
from recordfmt.cli.text import print_json, print_table, terminal_width
from recordfmt.dataset.dataset import catalog_of
from recordfmt.display import counted, duration_text, printable, size_text
from recordfmt.index.distinct_values import label_order
from recordfmt.index.histograms import MOST_DISTINCT, Histogram, Range
from recordfmt.maintenance.summary import FieldSummary, summarize, summarize_paths

_LABEL_WIDTH = 40


@click.command()
@click.argument("path")
@version_option
@json_option
def stats(path: str, version: int | str | None, as_json: bool) -> None:
    """Show class balance, histograms, nulls, and each field's size and compression.

    Example: recordfmt stats train
    """
    dataset = rf.open(location_of(path), version=version, mmap=False)
    summaries, damaged = summarize(catalog_of(dataset))
    paths = summarize_paths(catalog_of(dataset))
    if damaged:
        click.echo(f"Warning: left out {counted(damaged, 'damaged row')}; run `recordfmt verify`", err=True)
    if as_json:
        fields = {summary.field.name: _field_json(summary) for summary in summaries}
        whole: dict[str, object] = {"rows": len(dataset), "damaged_rows": damaged, "fields": fields}
        if paths:
            whole["paths"] = {name: values and _histogram_json(values, {}) for name, values in paths.items()}
        print_json(whole, indent=2)
        return
    click.echo(f"{printable(path)}: {counted(len(dataset), 'row')}\n")
    headers = ["field", "type", "nulls", "NaNs", "content", "stored", "ratio"]
    print_table(headers, map(_overview, summaries), numeric=range(2, 7))
    for summary in summaries:
        name = summary.field.name
        if summary.seconds is not None:
            click.echo(f"\n{printable(name)}: {duration_text(summary.seconds)} in all")
        if summary.values is not None:
            _print_histogram(name if summary.field.shape is None else f"{name}, items", summary.values, summary.classes)
        for column, histogram in summary.lengths.items():
            _print_histogram(f"{column.measure}({name})", histogram, {})
    for name, values in paths.items():
        if values is not None:
            _print_histogram(name, values, {})


def _nans(summary: FieldSummary) -> int | None:
    """Return a field's number of NaNs, or None where they are not counted or cannot occur."""
    return summary.values.nans if summary.values is not None and summary.field.is_float else None


def _ratio(summary: FieldSummary) -> float | None:
    """Return a field's compression ratio, or None if it has no stored bytes."""
    return summary.content_bytes / summary.stored_bytes if summary.stored_bytes else None


def _overview(summary: FieldSummary) -> list[str]:
    """Return a field's row in the first table."""
    nans, ratio = _nans(summary), _ratio(summary)
    counts = [f"{summary.nulls:,}", "" if nans is None else f"{nans:,}"]
    sizes = [size_text(summary.content_bytes), size_text(summary.stored_bytes), f"{ratio:.2f}" if ratio else ""]
    return [summary.field.name, str(summary.field), *counts, *sizes]


def _print_histogram(title: str, histogram: Histogram, classes: Mapping[int, str]) -> None:
    """Print a line of facts about some values, then a bar for each bin."""
    labels = [printable(f"{histogram.text(key)} {classes.get(key, '')}".rstrip()) for key in histogram.bins]
    labels = [label if len(label) <= _LABEL_WIDTH else label[: _LABEL_WIDTH - 1] + "…" for label in labels]
    if len(labels) == 1:
        click.echo(f"\n{printable(title)}: always {labels[0]}")
        return
    facts = []
    if histogram.least is not None and not classes and not isinstance(histogram.least, bool):
        facts.append(f"{histogram.text(histogram.least)} to {histogram.text(histogram.greatest)}")
        facts.append(f"mean {histogram.mean:.6g}")
    if histogram.distinct:
        fewest, most = min(histogram.distinct.values()), max(histogram.distinct.values())
        facts.append(counted(len(histogram.distinct), "distinct value"))
        lower_bound = f"{fewest:,} to " if fewest < most else ""
        facts.append(f"each in {lower_bound}{counted(most, 'row')}")
    elif histogram.is_hopeless:
        facts.append(f"more than {MOST_DISTINCT:,} distinct values")
    click.echo(f"\n{printable(title)}: {', '.join(facts) or 'no finite values'}")
    if not histogram.bins:
        return
    counts = histogram.counts.tolist()
    left, digits = max(map(len, labels)), len(f"{max(counts):,}")
    room = max(min((terminal_width() or 100) - left - digits - 15, 40), 1)
    for label, count in zip(labels, counts, strict=True):
        bar = "█" * math.ceil(room * count / max(counts))
        click.echo(f"  {label:<{left}}  {count:>{digits},}  {count / sum(counts):>6.1%}  {bar}".rstrip())


def _field_json(summary: FieldSummary) -> dict[str, object]:
    """Return a field's summary as JSON. docs/viewer.md lists the keys."""
    return {
        "type": str(summary.field),
        "nulls": summary.nulls,
        "nans": _nans(summary),
        "content_bytes": summary.content_bytes,
        "stored_bytes": summary.stored_bytes,
        "ratio": _ratio(summary),
        "values": summary.values and _histogram_json(summary.values, summary.classes),
        "lengths": {column.measure: _histogram_json(one, {}) for column, one in summary.lengths.items()},
    } | ({} if summary.seconds is None else {"seconds": summary.seconds})


def _histogram_json(histogram: Histogram, classes: Mapping[int, str]) -> dict[str, object]:
    """Return a histogram as JSON. docs/viewer.md lists the keys."""
    counts = None
    if histogram.distinct is not None:
        counts = [
            {"value": value, "rows": rows} | ({"name": classes[value]} if value in classes else {})
            for value, rows in sorted(histogram.distinct.items(), key=lambda pair: label_order(pair[0]))
        ]
    bins = zip(histogram.bins, histogram.counts.tolist(), strict=True)
    return {
        "min": histogram.least,
        "max": histogram.greatest,
        "mean": None if histogram.least is None else histogram.mean,
        "counts": counts,
        "bins": [_bin_json(key) | {"rows": rows} for key, rows in bins],
    }


def _bin_json(key: object) -> dict[str, object]:
    """Return what a bin stands for: a range, one value, or all other values."""
    if isinstance(key, Range):
        return key._asdict()
    return {"others": True} if key is ... else {"value": key}
