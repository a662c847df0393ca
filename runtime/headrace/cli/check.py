"""`headrace check`."""

import sys
import textwrap

import click

from headrace.cli.choice import graph_command, open_site
from headrace.cli.flags import output_flag, target_flag
from headrace.cli.output import labelled, print_data, say, wants_data
from headrace.cli.site import Site, applier
from headrace.cli.text import printable
from headrace.local.errors import CommandError
from headrace.policy.configs import CAPTURE
from headrace.spec.commands import Finding


@graph_command("check")
@target_flag
@output_flag()
def command(graph: str | None, target: str | None) -> None:
    """Check settings, privileges, keys and schema differences on the real servers, and print the SQL that cures each.

    It changes nothing. With -f it works whether or not `headrace run` is going. Warnings alone exit with 0.
    """
    as_data, site = wants_data(), open_site(graph)
    found = {}
    for module in (CAPTURE, *map(applier, site.targets(target))):
        found[module] = _findings(site, module)
        if not as_data:
            _print(module, found[module])
    if as_data:
        print_data([labelled(finding, module=module) for module in found for finding in found[module]])
    sys.exit(int(any(finding.severity == "error" for findings in found.values() for finding in findings)))


def _findings(site: Site, module: str) -> list[Finding]:
    try:
        return site.ask(module, "check", Finding, {} if module == CAPTURE else _shapes(site))
    except CommandError as error:
        return [Finding(severity="error", reason="NotChecked", message=str(error))]


def _shapes(site: Site) -> dict[str, object]:
    try:
        return site.shapes()
    except CommandError:
        # Capture's own findings say why, and the target's settings can be checked all the same.
        return {}


def _print(module: str, findings: list[Finding]) -> None:
    if not findings:
        say(f"ok       {module}", "green")
    for finding in findings:
        say(f"{finding.severity:<8} {module}: {finding.reason}", "red" if finding.severity == "error" else "yellow")
        click.echo(textwrap.indent(printable(finding.message, keep_lines=True), " " * 9))
        if finding.cure:
            click.secho(textwrap.indent(printable(finding.cure, keep_lines=True), " " * 11), fg="cyan")
