"""The headline ratios as a small SVG, in colours that stand out on white and on black."""

from html import escape
from typing import NamedTuple

from benchmarks.results import Result

_INK, _AHEAD, _BEHIND = "#767d86", "#2f81f7", "#d9730d"
_LEFT, _TOP, _PANEL, _ROW, _GAP = 62, 50, 152, 22, 32
_LONGEST = _PANEL - 48  # leaves room for the number


class Section(NamedTuple):
    """A row of panels with one scale: a panel for each figure in `titles`, with a bar for each workload."""

    caption: str
    results: list[Result]
    titles: dict[str, str]


def svg(sections: list[Section]) -> str:
    """The sections that have figures, one below the other."""
    shapes, height = [], 0
    for section in sections:
        if shown := [result for result in section.results if result.figure in section.titles and result.ratio]:
            own, bottom = _draw(section._replace(results=shown))
            shapes += [f'<g transform="translate(0 {height})">', *own, "</g>"]
            height += bottom + _GAP
    width = _LEFT + _PANEL * max(len(section.titles) for section in sections)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{_INK}">'
    )
    return "\n".join([head, "<title>Speed as a multiple of other libraries'</title>", *shapes, "</svg>\n"])


def _draw(section: Section) -> tuple[list[str], int]:
    """A section's shapes, and where its bars end."""
    workloads = list(dict.fromkeys(result.workload for result in section.results))
    unit = _LONGEST / max([1, *(result.ratio.median for result in section.results)])
    bottom = _TOP + _ROW * len(workloads)
    shapes = [_text(0, 14, section.caption, 'font-size="14" font-weight="600"')]
    shapes += [_text(0, _TOP + _ROW * row + 15, name) for row, name in enumerate(workloads)]
    for panel, (figure, title) in enumerate(section.titles.items()):
        left = _LEFT + _PANEL * panel
        shapes += [
            _text(left, _TOP - 8, title, 'font-weight="600"'),
            f'<path d="M{left + unit:.1f} {_TOP}V{bottom + 2}" stroke="{_INK}" stroke-dasharray="2 2"/>',
            _text(left + unit, bottom + 15, "1x", 'text-anchor="middle"'),
        ]
        for result in (result for result in section.results if result.figure == figure):
            ratio, top = result.ratio.median, _TOP + _ROW * workloads.index(result.workload)
            colour = _AHEAD if ratio >= 1 else _BEHIND
            shapes += [
                f'<rect x="{left}" y="{top + 4}" width="{ratio * unit:.1f}" height="14" rx="2" fill="{colour}"/>',
                _text(left + max(ratio, 1) * unit + 4, top + 15, f"{ratio:.{2 if ratio < 1 else 1}f}x"),
            ]
    return shapes, bottom


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
