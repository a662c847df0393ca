"""`headrace verify`."""

import sys
from collections.abc import Mapping

import click
from rich.text import Text

from headrace.cli.flags import output_flag, target_flag, yes_flag
from headrace.cli.render.output import confirm, labelled, note, plain, print_data, print_table, say, wants_data
from headrace.cli.render.text import counted, printable_json
from headrace.cli.sites.choice import graph_command, open_site, table_flag
from headrace.cli.sites.site import Site
from headrace.cli.sites.waiting import await_answer, require_running
from headrace.local.errors import CommandError
from headrace.spec.commands import Verified, Verify

SHOWN_DIFFERENCES = 20
Results = Mapping[str, list[Verified]]


@graph_command("verify")
@table_flag("A source table; every table if omitted. May be repeated.")
@target_flag
@click.option("--repair", is_flag=True, help="Mend the differences by key, from the source.")
@yes_flag
@output_flag()
def command(graph: str | None, tables: list[str], target: str | None, repair: bool, yes: bool) -> None:
    """Compare source and targets through the mappings, while writes go on.

    A difference is explained if an open conflict record names its row. Exits with 1 if any difference remains, if a
    table could not be compared, or if capture or the target's applier is stopped.
    """
    as_data, site = wants_data(), open_site(graph)
    targets = site.targets(target)
    if repair:
        confirm(f"Replace and remove the rows that differ on {', '.join(targets)}?", yes)
    request = Verify(tables=tables, repair=repair)
    require_running(site, targets)
    results = {name: compare(site, name, request) for name in targets}
    if as_data:
        print_data([labelled(table, target=name) for name in results for table in results[name]])
    else:
        print_results(results)
        if not repair and any(table.differences for found in results.values() for table in found):
            scope = "" if target is None else f" --target {target}"
            note(f"To mend them: headrace verify {site.address}{scope} --repair")
    sys.exit(0 if all_equal(results) else 1)


def compare(site: Site, target: str, request: Verify) -> list[Verified]:
    tables = await_answer(site, target, "verify", Verified, request, f"Comparing {target} with the source")
    if not tables:
        raise CommandError(f"nothing was compared, as {target} has no table yet; see `headrace status {site.address}`")
    return tables


def all_equal(results: Results) -> bool:
    tables = (table for found in results.values() for table in found)
    return not any(table.message or (table.differences and not table.repaired) for table in tables)


def print_results(results: Results) -> None:
    tables = [(name, table) for name in results for table in results[name]]
    print_table(
        ["TARGET", "TABLE", "ROWS", "DIFFERENCES", "UNEXPLAINED", "RESULT"],
        ([name, t.table, f"{t.rows:,}", f"{t.differences:,}", f"{t.unexplained:,}", _verdict(t)] for name, t in tables),
    )
    differences = [
        [name, table.table, row.kind, printable_json(row.key), "explained" if row.explained else "unexplained"]
        for name, table in tables
        for row in table.sample[:SHOWN_DIFFERENCES]
    ]
    if differences:
        click.echo()
        print_table(["TARGET", "TABLE", "ROW IS", "KEY", "CAUSE"], differences)
    if unlisted := sum(table.differences for _, table in tables) - len(differences):
        say(f"{counted(unlisted, 'more difference')}; -o json lists up to 1,000 for each table")


def _verdict(table: Verified) -> Text:
    unchecked = " ".join(table.unchecked)
    remarks = f"{table.message} {unchecked}".strip()
    if table.differences and not table.repaired:
        word, colour = "differs", "red"
    elif table.message:
        word, colour = "not proved" if table.rows or unchecked else "not compared", "yellow"
    elif unchecked:
        word, colour = "repaired where checked" if table.repaired else "partly checked", "yellow"
    else:
        word, colour = "repaired" if table.repaired else "equal", "green"
    return plain(f"{word}: {remarks}" if remarks else word, colour)
