"""The results as an SVG bar chart. Each workload has a scale of its own; a whisker spans its lowest and highest run."""

from collections.abc import Iterator, Sequence
from html import escape
from statistics import median

from headrace_bench.results import Outcome, Series, figure

WIDTH, MARGIN, LABELS, LONGEST_BAR, LINE = 780, 16, 180, 440, 20
COLOURS = {"headrace": "#0f766e", "native": "#94a3b8", "debezium": "#d9a441"}
INK = "#1e293b"


def draw_chart(outcomes: Sequence[Outcome]) -> str:
    shapes: list[str] = []
    y = MARGIN
    for outcome in outcomes:
        y += LINE
        shapes.append(_text(MARGIN, y - 6, f"{outcome.workload.summary} ({outcome.unit})", 'font-weight="bold"'))
        for series in outcome.series:
            shapes += _bar(outcome, series, y)
            y += LINE
        y += LINE // 2
    size = f'width="{WIDTH}" height="{y}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{INK}">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _bar(outcome: Outcome, series: Series, y: int) -> Iterator[str]:
    yield _text(LABELS - 8, y + 12, series.contender, 'text-anchor="end"')
    if not series.values:
        yield _text(LABELS, y + 12, "failed")
        return
    highest = max(value for other in outcome.series for value in other.values) or 1
    middle = median(series.values)
    low, length, high = (LONGEST_BAR * value / highest for value in (series.values[0], middle, series.values[-1]))
    colour = COLOURS[series.contender.partition(",")[0]]
    yield f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="16" fill="{colour}"/>'
    yield f'<path d="M{LABELS + low:.1f} {y + 8}H{LABELS + high:.1f}" stroke="{INK}"/>'
    relative = outcome.relative(series)
    yield _text(LABELS + high + 6, y + 12, figure(middle) + (f" ({relative:.2f}x)" if relative else ""))


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'
