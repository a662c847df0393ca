"""`headrace status`."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby

import click
from rich.live import Live

from headrace.cli.flags import current_flags, output_flag
from headrace.cli.render.output import console, print_data, print_next
from headrace.cli.render.summary import summarize
from headrace.cli.render.svg import to_svg
from headrace.cli.sites.choice import graph_command, open_site
from headrace.cli.sites.site import Site
from headrace.local.errors import InputError
from headrace.spec.status import GraphStatus


@graph_command("status")
@click.option("-w", "--watch", is_flag=True, help="Follow it until interrupted.")
@output_flag("svg")
def command(graph: str | None, watch: bool) -> None:
    """Draw the graph, with lag, rates, copy progress, errors and the command to run next.

    Like `kubectl get`, it exits with 0 whatever state it shows.
    """
    output = current_flags().output
    if watch and output == "svg":
        raise InputError("a picture cannot follow changes; leave out --watch or -o svg")
    site = open_site(graph)
    if watch:
        with suppress(KeyboardInterrupt):
            _follow(site, (status for status, _ in groupby(site.statuses())), output)
    elif output == "svg":
        click.echo(to_svg(summarize(site.graph, site.status(), site.address), f"headrace status {site.name}"), nl=False)
    elif output:
        print_data(site.status().wire())
    else:
        console().print(summarize(site.graph, site.status(), site.address))


def _follow(site: Site, statuses: Iterable[GraphStatus], output: str | None) -> None:
    if output is None and sys.stdout.isatty():
        with Live(console=console(), auto_refresh=False) as live:
            for status in statuses:
                live.update(summarize(site.graph, status, site.address), refresh=True)
        return
    for status in statuses:
        if output:
            print_next(status.wire())
        else:
            console().print(summarize(site.graph, status, site.address), "")
