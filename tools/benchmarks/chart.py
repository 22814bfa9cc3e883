"""The headline ratios as a small SVG, in colours that stand out on white and on black."""

from html import escape

from benchmarks.results import Result

_INK, _AHEAD, _BEHIND = "#767d86", "#2f81f7", "#d9730d"
_LEFT, _TOP, _PANEL, _ROW = 62, 50, 152, 22
_LONGEST = _PANEL - 48  # leaves room for the number


def svg(results: list[Result], titles: dict[str, str]) -> str:
    """A panel for each figure in `titles`, with a bar for each workload. All have one scale."""
    shown = [result for result in results if result.figure in titles and result.ratio]
    workloads = list(dict.fromkeys(result.workload for result in shown))
    unit = _LONGEST / max([1, *(result.ratio.median for result in shown)])
    width, bottom = _LEFT + _PANEL * len(titles), _TOP + _ROW * len(workloads)
    caption = "Speed as a multiple of the fastest peer's, with recordfmt's checksums on"
    shapes = [_text(0, 14, caption, 'font-size="14" font-weight="600"')]
    shapes += [_text(0, _TOP + _ROW * row + 15, name) for row, name in enumerate(workloads)]
    for panel, (figure, title) in enumerate(titles.items()):
        left = _LEFT + _PANEL * panel
        shapes += [
            _text(left, _TOP - 8, title, 'font-weight="600"'),
            f'<path d="M{left + unit:.1f} {_TOP}V{bottom + 2}" stroke="{_INK}" stroke-dasharray="2 2"/>',
            _text(left + unit, bottom + 15, "1x", 'text-anchor="middle"'),
        ]
        for result in (result for result in shown if result.figure == figure):
            ratio, top = result.ratio.median, _TOP + _ROW * workloads.index(result.workload)
            colour = _AHEAD if ratio >= 1 else _BEHIND
            shapes += [
                f'<rect x="{left}" y="{top + 4}" width="{ratio * unit:.1f}" height="14" rx="2" fill="{colour}"/>',
                _text(left + max(ratio, 1) * unit + 4, top + 15, f"{ratio:.{2 if ratio < 1 else 1}f}x"),
            ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 20}" '
        f'viewBox="0 0 {width} {bottom + 20}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" '
        f'fill="{_INK}">'
    )
    return "\n".join([head, f"<title>{escape(caption)}</title>", *shapes, "</svg>\n"])


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
