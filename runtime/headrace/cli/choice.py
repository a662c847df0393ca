"""Turns GRAPH, --table and the flags into what they name."""

from collections.abc import Callable
from typing import Any

import click

from headrace.cli.flags import Decorated, current_flags, graph_flags
from headrace.cli.site import Site
from headrace.spec.tables import TableName


def graph_command(name: str) -> Callable[[Callable[..., Any]], click.Command]:
    def decorate(function: Callable[..., Any]) -> click.Command:
        return click.command(name)(click.argument("graph", required=False)(graph_flags(function)))

    return decorate


def open_site(name: str | None) -> Site:
    """GRAPH may be left out where there is only one. The Kubernetes client is slow to load, so only on demand."""
    flags = current_flags()
    if flags.files:
        from headrace.cli.local_site import LocalSite

        return LocalSite(name, flags)
    from headrace.cli.cluster_site import ClusterSite

    return ClusterSite(name, flags)


def table_flag(description: str) -> Callable[[Decorated], Decorated]:
    return click.option("--table", "tables", multiple=True, metavar="NAME", callback=_table_names, help=description)


def _table_names(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    try:
        return [str(TableName.parse(text)) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
