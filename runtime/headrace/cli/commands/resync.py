"""`headrace resync`."""

import sys

import click

from headrace.cli.flags import target_flag, yes_flag
from headrace.cli.render.output import confirm, note, say
from headrace.cli.sites.choice import graph_command, open_site, table_flag
from headrace.cli.sites.site import applier
from headrace.cli.sites.waiting import await_answer
from headrace.policy.configs import CAPTURE
from headrace.spec.commands import Done, Tables


@graph_command("resync")
@table_flag("A source table; every table if omitted. May be repeated.")
@target_flag
@click.option("--wait/--no-wait", default=None, help="Show its progress until it ends. The default at a terminal.")
@yes_flag
def command(graph: str | None, tables: list[str], target: str | None, wait: bool | None, yes: bool) -> None:
    """Make tables equal to the source again, by copying the rows that differ.

    Rows that differ are replaced, and rows that only the target has are removed; both are first saved in the target's
    displaced_rows table. It also wakes an aborted module.
    """
    site = open_site(graph)
    targets = site.targets(target)
    confirm(f"Replace and remove rows of {', '.join(tables) or 'every table'} on {', '.join(targets)}?", yes)
    # Capture goes first, as it may be aborted, and then could not serve the appliers' requests.
    for module in (CAPTURE, *map(applier, targets)):
        for done in site.ask(module, "resync", Done, Tables(tables=tables)):
            say(f"{module}: {done.message}")
    if not (sys.stdout.isatty() if wait is None else wait):
        note(f"Follow it with: headrace status {site.address} --watch")
        return
    for name in targets:
        for done in await_answer(site, name, "await-copies", Done, {}, f"Resyncing {name}; Ctrl-C leaves it going"):
            say(f"{applier(name)}: {done.message}")
