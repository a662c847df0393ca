"""`headrace check`."""

import sys
import textwrap
from contextlib import suppress
from itertools import compress

import click

from headrace.cli.flags import output_flag, target_flag
from headrace.cli.render.output import labelled, note, print_data, print_sql, say, wants_data
from headrace.cli.render.text import printable
from headrace.cli.sites.choice import graph_command, open_site
from headrace.cli.sites.site import Site, applier
from headrace.local.errors import CommandError, InputError
from headrace.policy.configs import CAPTURE
from headrace.spec.commands import Finding, problem

_ONLY_ADD = ("DefaultPrivilegeMissing", "EnumValueMissing")
_MOST_LINES_SHOWN = 60


@graph_command("check")
@target_flag
@click.option("--sql", "side", type=click.Choice(["source", "target"]), help="Print only that side's SQL, for psql.")
@output_flag()
def command(graph: str | None, target: str | None, side: str | None) -> None:
    """Check settings, privileges, keys and schema differences on the real servers, and print the SQL that cures each.

    It changes nothing. With -f it works whether or not `headrace run` is going. Warnings alone exit with 0.
    """
    as_data, site = wants_data(), open_site(graph)
    if side:
        _print_sql(site, _module_of(site, side, target))
        return
    found = {}
    for module in (CAPTURE, *map(applier, site.targets(target))):
        found[module] = _findings(site, module)
        if not as_data:
            _print(module, found[module])
    if as_data:
        print_data([labelled(finding, module=module) for module in found for finding in found[module]])
    sys.exit(int(any(finding.severity == "error" for findings in found.values() for finding in findings)))


def _module_of(site: Site, side: str, target: str | None) -> str:
    if side == "source":
        return CAPTURE
    first, *others = site.targets(target)
    if others:
        raise InputError(f"{site.name} has several targets; choose one with --target")
    return applier(first)


def _print_sql(site: Site, module: str) -> None:
    """What SQL cannot cure, and cures that are a matter of choice, go to standard error."""
    findings = site.ask(module, "check", Finding, {} if module == CAPTURE else site.shapes())
    is_run = [bool(it.cure) and (it.severity == "error" or it.reason in _ONLY_ADD) for it in findings]
    print_sql(dict.fromkeys(it.cure for it in compress(findings, is_run)))
    left = [it for it, runs in zip(findings, is_run, strict=True) if not runs]
    for finding in left:
        note(f"{finding.severity}: {finding.sentence}")
    if not any(is_run) and any(it.severity == "error" for it in left):
        sys.exit(1)


def _findings(site: Site, module: str) -> list[Finding]:
    request = {}
    # If this fails, capture's own findings say why, and the target's settings can be checked all the same.
    with suppress(CommandError):
        request = {} if module == CAPTURE else site.shapes()
    try:
        return site.ask(module, "check", Finding, request)
    except CommandError as error:
        return [problem("NotChecked", str(error))]


def _print(module: str, findings: list[Finding]) -> None:
    if not findings:
        say(f"ok       {module}", "green")
    for finding in findings:
        say(f"{finding.severity:<8} {module}: {finding.reason}", "red" if finding.severity == "error" else "yellow")
        click.echo(textwrap.indent(printable(finding.message, keep_lines=True), " " * 9))
        if finding.cure.count("\n") > _MOST_LINES_SHOWN:
            click.secho(f"{'':11}headrace check --sql {'source' if module == CAPTURE else 'target'} | psql", fg="cyan")
        elif finding.cure:
            click.secho(textwrap.indent(printable(finding.cure, keep_lines=True), " " * 11), fg="cyan")
