"""Printing for people and for scripts, and asking before harm."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
import yaml
from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

from headrace.cli.flags import current_flags
from headrace.cli.render.text import printable, printable_json
from headrace.local.errors import CommandError, InputError

_UNBOUNDED_WIDTH = 10_000


def console() -> Console:
    """Reads no markup, and wraps nothing in a pipe, where a line is what grep sees."""
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _UNBOUNDED_WIDTH)


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def say(message: str, colour: str | None = None) -> None:
    click.secho(printable(message), fg=colour)


def note(message: str) -> None:
    """For the person at the terminal, and not for what reads the output."""
    click.echo(printable(message), err=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    # As with kubectl, a row is one line however narrow the terminal, so that an ID or a key can be copied whole.
    screen = console()
    screen.width = _UNBOUNDED_WIDTH
    with screen.capture() as captured:
        screen.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_sql(statements: Iterable[str]) -> None:
    for sql in statements:
        statement = sql.rstrip().removesuffix(";") + ";"
        # psql needs every identifier exactly as it is; a terminal must not act on one.
        click.echo(printable(statement, keep_lines=True) if sys.stdout.isatty() else statement, color=True)


def wants_data() -> bool:
    output = current_flags().output
    if output == "svg":
        raise InputError("only `status` can draw SVG; use -o json or -o yaml")
    return output is not None


def print_data(value: object) -> None:
    if current_flags().output == "yaml":
        click.echo(yaml.safe_dump(value, sort_keys=False), nl=False)
    else:
        click.echo(printable_json(value, indent=2))


def print_next(value: object) -> None:
    """One of a series, for a reader that takes each as it comes."""
    is_yaml = current_flags().output == "yaml"
    click.echo(f"---\n{yaml.safe_dump(value, sort_keys=False)}" if is_yaml else printable_json(value), nl=not is_yaml)


def labelled(model: BaseModel, **labels: str) -> dict[str, Any]:
    return labels | model.model_dump(mode="json")


def confirm(question: str, yes: bool) -> None:
    try:
        agreed = yes or click.confirm(printable(question), err=True)
    except click.Abort:
        click.echo(err=True)
        raise InputError("nothing was changed, as no answer came; give --yes to go on without one") from None
    if not agreed:
        raise CommandError("nothing was changed")
