"""`headrace displaced`."""

from typing import Any

import click

from headrace.cli.flags import graph_flags, output_flag, stacked, target_flag, yes_flag
from headrace.cli.render.output import confirm, labelled, note, print_data, print_table, wants_data
from headrace.cli.render.text import counted, printable_json
from headrace.cli.sites.choice import open_site, parse_moment, table_flag
from headrace.cli.sites.site import applier
from headrace.spec.commands import Displaced, DisplacedFilter, Purged

_ROW_WIDTH = 200


_filters = stacked(
    output_flag(),
    click.option("--before", metavar="WHEN", callback=parse_moment, help="An age such as 30d, or a time (UTC)."),
    table_flag("Only this target table. May be repeated."),
    target_flag,
    graph_flags,
    click.argument("graph", required=False),
)


@click.group("displaced")
@graph_flags
@output_flag()
def command() -> None:
    """The rows that resyncs and repairs replaced or removed, as each target has saved them."""


@command.command("list")
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True, help="For each target.")
@_filters
def list_rows(graph: str | None, target: str | None, **choice: Any) -> None:
    """List the saved rows, latest first. -o json has them whole."""
    as_data, site = wants_data(), open_site(graph)
    found = [
        (name, row)
        for name in site.targets(target)
        for row in site.ask(applier(name), "displaced-list", Displaced, DisplacedFilter(**choice))
    ]
    if as_data:
        print_data([labelled(it, target=name) for name, it in found])
    elif found:
        lines = (
            [name, it.table, it.reason, it.displaced_at, printable_json(it.row)[:_ROW_WIDTH]] for name, it in found
        )
        print_table(["TARGET", "TABLE", "WAS", "AT", "ROW"], lines)
    else:
        note("No displaced rows match.")


@command.command()
@click.option("--dry-run", is_flag=True, help="Only count them.")
@yes_flag
@_filters
def purge(graph: str | None, target: str | None, yes: bool, dry_run: bool, **choice: Any) -> None:
    """Delete the saved rows for good. It takes all of them unless filtered."""
    as_data, site = wants_data(), open_site(graph)

    def send(dry_run: bool) -> list[tuple[str, Purged]]:
        request = DisplacedFilter(dry_run=dry_run, **choice)
        return [
            (name, it)
            for name in site.targets(target)
            for it in site.ask(applier(name), "displaced-purge", Purged, request)
        ]

    found = send(dry_run=True)
    if found and not dry_run:
        confirm(f"Delete {counted(sum(it.rows for _, it in found), 'saved row')} for good?", yes)
        found = send(dry_run=False)
    if as_data:
        print_data([labelled(it, target=name) for name, it in found])
    elif found:
        heading = "WOULD PURGE" if dry_run else "PURGED"
        print_table(["TARGET", "TABLE", heading], ([name, it.table, f"{it.rows:,}"] for name, it in found))
    else:
        note("No displaced rows match.")
