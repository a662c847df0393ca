"""Turns GRAPH, --table and the flags that take a time into what they name."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from headrace.cli.flags import Decorated, current_flags, graph_flags
from headrace.cli.sites.site import Site
from headrace.spec.tables import TableName

_AGE = re.compile(r"([0-9]{1,5})([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def graph_command(name: str) -> Callable[[Callable[..., Any]], click.Command]:
    return lambda function: click.command(name)(click.argument("graph", required=False)(graph_flags(function)))


def open_site(name: str | None) -> Site:
    """GRAPH may be left out where there is only one. The Kubernetes client is slow to load, so only on demand."""
    flags = current_flags()
    if flags.files:
        from headrace.cli.sites.local import LocalSite

        return LocalSite(name, flags)
    from headrace.cli.sites.cluster import ClusterSite

    return ClusterSite(name, flags)


def table_flag(description: str) -> Callable[[Decorated], Decorated]:
    return click.option("--table", "tables", multiple=True, metavar="NAME", callback=_table_names, help=description)


def _table_names(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    try:
        return [str(TableName.parse(text)) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def parse_moment(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    if age := _AGE.fullmatch(text):
        return (datetime.now(UTC) - timedelta(seconds=int(age[1]) * _SECONDS[age[2]])).isoformat()
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise click.BadParameter("give an age such as 30m, 2h or 7d, or a time such as 2025-01-31T09:00:00Z") from None
