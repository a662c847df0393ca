"""The benchmark's command line."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console

from headrace_bench import servers
from headrace_bench.chart import draw_chart
from headrace_bench.copy_workloads import COPYING
from headrace_bench.core_workloads import CORE
from headrace_bench.debezium import DEBEZIUM_VERSION, Debezium, debezium_name
from headrace_bench.growth import GrowthOutcome, measure_growth
from headrace_bench.growth_workloads import GROWTH, GROWTH_SETTINGS, Growth
from headrace_bench.headrace_run import Headrace
from headrace_bench.native import Native
from headrace_bench.results import Outcome
from headrace_bench.stage import staged
from headrace_bench.tables import figures_table, growth_table, usage_table
from headrace_bench.trials import Entrant, Trial
from headrace_bench.verify_workloads import VERIFY
from headrace_bench.wide_workloads import WIDE
from headrace_bench.workload import Variant, Workload
from headrace_lab import LabError, current_lab
from headrace_lab.programs import announce

GROUPS: dict[str, Sequence[Workload | Growth]] = {
    "core": CORE,
    "wide": WIDE,
    "growth": GROWTH,
    "verify": VERIFY,
    "copying": COPYING,
}
WORKLOADS = [workload for group in GROUPS.values() for workload in group]
CHOICES = {workload.name: (workload,) for workload in WORKLOADS} | GROUPS
LISTING = "\b\nWorkloads:\n" + "\n".join(f"  {each.name:15} {each.summary}" for each in WORKLOADS)


@click.command(epilog=LISTING, context_settings={"show_default": True, "max_content_width": 120})
@click.option(
    "--workload",
    "names",
    type=click.Choice(list(CHOICES)),
    metavar="NAME",
    multiple=True,
    default=["core", "wide"],
    help="One of those below, or core, wide, growth, verify or copying for a group. Repeatable.",
)
@click.option(
    "--peer",
    "peers",
    type=click.Choice(["native", "debezium", "none"]),
    multiple=True,
    help="Whom to compare with, instead of the workload's usual peers. Repeatable.",
)
@click.option("--peers-only", is_flag=True, help="Leave Headrace out.")
@click.option("--runs", type=click.IntRange(1), default=3, help="Timed runs of each contender.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies rows and backlogs.")
@click.option("--patience", default=120.0, help="Seconds that one run may take before its contender is given up on.")
@click.option("--output", type=Path, default="build/bench", help="The folder for results.json and chart.svg.")
def main(
    names: Sequence[str], peers: Sequence[str], peers_only: bool, runs: int, scale: float, patience: float, output: Path
) -> None:
    """Time Headrace beside its peers. Exits with 1 if a contender fails or leaves a wrong target."""
    lab = current_lab()
    chosen = {each.name: each for name in names for each in CHOICES[name]}.values()
    servers.tune(lab, GROWTH_SETTINGS if any(isinstance(each, Growth) for each in chosen) else {})
    record = {"machine": servers.describe(lab), "debezium": DEBEZIUM_VERSION, "scale": scale, "runs": runs}
    output.mkdir(parents=True, exist_ok=True)
    outcomes: list[Outcome] = []
    growths: list[GrowthOutcome] = []
    for workload in chosen:
        started = time.monotonic()
        if isinstance(workload, Growth) and not peers_only:
            growths.append(measure_growth(lab, workload, scale, runs, patience))
        elif isinstance(workload, Workload) and (entrants := _entrants(workload, peers or workload.peers, peers_only)):
            with staged(lab, workload.scaled(scale)) as stage:
                outcomes.append(Outcome(stage.workload, Trial(stage, runs, patience).run(entrants)))
        else:
            continue
        announce(f"{workload.name} took {time.monotonic() - started:.0f} s")
        # Saved as it goes, so that an interrupted benchmark keeps what it has measured.
        results = record | {"workloads": [it.as_json() for it in outcomes], "growth": [it.as_json() for it in growths]}
        (output / "results.json").write_text(json.dumps(results, indent=2) + "\n")
        (output / "chart.svg").write_text(draw_chart(outcomes))
    tables = (usage_table(outcomes), figures_table(outcomes), growth_table(growths))
    Console(width=None if sys.stdout.isatty() else 130).print(*(table for table in tables if table.row_count))
    announce(f"the figures and the chart are in {output}")
    measured = [series for it in outcomes for series in it.series] + [
        cost.series for it in growths for cost in it.costs
    ]
    sys.exit(any(series.failure for series in measured))


def _entrants(workload: Workload, peers: Sequence[str], peers_only: bool) -> list[Entrant]:
    entrants: list[Entrant] = [] if peers_only else [(Headrace, variant) for variant in workload.variants]
    if "native" in peers:
        entrants.append((Native, Variant("native")))
    if "debezium" in peers and workload.method == "drain":
        entrants.append((Debezium, Variant(debezium_name())))
    return entrants


if __name__ == "__main__":
    try:
        main(prog_name="python -m headrace_bench")
    except LabError as error:
        announce(str(error))
        sys.exit(error.exit_status)
