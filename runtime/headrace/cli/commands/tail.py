"""`headrace tail`."""

from contextlib import suppress

import click

from headrace.cli.flags import output_flag
from headrace.cli.render.output import print_next
from headrace.cli.sites.choice import graph_command, open_site, table_flag
from headrace.policy.configs import CAPTURE


@graph_command("tail")
@click.option("--from-beginning", is_flag=True, help="Start at the oldest change that Kafka still holds.")
@click.option("--follow/--no-follow", default=True, help="Wait for new changes (the default), or stop at the end.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Stop after N lines.")
@table_flag("Only this table, as it is named in the stream. May be repeated.")
@output_flag()
def command(graph: str | None, from_beginning: bool, follow: bool, limit: int | None, tables: list[str]) -> None:
    """Print the change topic as JSON lines, one for each change."""
    request = {"fromBeginning": from_beginning or not follow, "follow": follow, "tables": tables, "limit": limit}
    with suppress(KeyboardInterrupt):
        for change in open_site(graph).call(CAPTURE, "tail", request):
            print_next(change)
