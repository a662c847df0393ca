"""The results as tables for the terminal."""

from collections.abc import Sequence
from statistics import median

from rich import box
from rich.table import Column, Table

from headrace_bench.growth import PARTS, GrowthOutcome
from headrace_bench.results import Outcome, figure


def figures_table(outcomes: Sequence[Outcome]) -> Table:
    table = Table("Workload", "Contender", *_numeric("Median"), "Unit", *_numeric("Lowest", "Highest", "Relative"))
    table.box = box.SIMPLE_HEAD
    for outcome in outcomes:
        for series in outcome.series:
            values, relative = series.values, outcome.relative(series)
            cells = ["failed"]
            if values:
                cells = [figure(median(values)), outcome.unit, figure(values[0]), figure(values[-1])]
            table.add_row(outcome.workload.name, series.contender, *cells, f"{relative:.2f}x" if relative else "")
    return table


def usage_table(outcomes: Sequence[Outcome]) -> Table:
    table = Table("Workload", "Contender", "Process", *_numeric("CPU s, median", "Peak RSS MB"), box=box.SIMPLE_HEAD)
    for outcome in outcomes:
        for series in outcome.series:
            for label, usage in series.usage().items():
                cpu, memory = f"{usage.cpu_seconds:.2f}", f"{usage.peak_rss_mb:,.0f}"
                table.add_row(outcome.workload.name, series.contender, label, cpu, memory)
    return table


def growth_table(outcomes: Sequence[GrowthOutcome]) -> Table:
    table = Table("Workload", *_numeric("Size", *map(str.capitalize, PARTS), "CPU s", "Ratio"), box=box.SIMPLE_HEAD)
    for outcome in outcomes:
        ratios = ("", f"{outcome.ratio:.1f}x" if outcome.ratio else "")
        for cost, ratio in zip(outcome.costs, ratios, strict=True):
            cells = [f"{seconds:.2f}" for seconds in (*cost.parts.values(), cost.cpu_seconds) if seconds is not None]
            table.add_row(outcome.growth.name, f"{cost.size:,} {outcome.growth.unit}", *cells or ["failed"], ratio)
    return table


def _numeric(*headers: str) -> list[Column]:
    return [Column(header, justify="right") for header in headers]
