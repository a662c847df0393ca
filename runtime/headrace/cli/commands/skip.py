"""`headrace skip`."""

import sys

from headrace.cli.flags import target_flag, yes_flag
from headrace.cli.render.output import confirm, note, say
from headrace.cli.sites.choice import graph_command, open_site
from headrace.cli.sites.site import Site, applier
from headrace.local.errors import CommandError
from headrace.spec.commands import Done
from headrace.spec.report import State


@graph_command("skip")
@target_flag
@yes_flag
def command(graph: str | None, target: str | None, yes: bool) -> None:
    """Record and skip the one change on which a module aborted, then go on.

    It removes nothing, and so asks only at a terminal. `headrace conflicts repair` brings the row over later.
    """
    site = open_site(graph)
    modules = _aborted(site) if target is None else [applier(name) for name in site.targets(target)]
    confirm(f"Skip the change that stopped {', '.join(modules)}?", yes or not sys.stdin.isatty())
    refusals = []
    for module in modules:
        try:
            for done in site.ask(module, "skip", Done):
                say(f"{module}: {done.message}")
        except CommandError as error:
            refusals.append(str(error))
    if refusals:
        raise CommandError("\n".join(refusals))
    note(f"Once the cause is mended: headrace conflicts repair {site.address}")


def _aborted(site: Site) -> list[str]:
    modules = [node.name for node in site.status().nodes if node.state == State.ABORTED]
    if not modules:
        raise CommandError(f"no module of {site.name} is aborted, so there is nothing to skip")
    return modules
