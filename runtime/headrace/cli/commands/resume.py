"""`headrace resume`."""

from headrace.cli.flags import target_flag
from headrace.cli.render.output import note, say
from headrace.cli.sites.choice import graph_command, open_site


@graph_command("resume")
@target_flag
def command(graph: str | None, target: str | None) -> None:
    """Go on after a suspend or an abort, at the transaction where work stopped.

    A resume resets continueMax counts. If a handler has purgeErrors, it also empties the conflict table.
    """
    site = open_site(graph)
    site.targets(target)
    site.set_suspended(target, False)
    say(f"Resumed {site.name}" if target is None else f"Resumed target {target} of {site.name}")
    if target is not None and site.graph.spec.suspend:
        note(f"The whole graph is still suspended: headrace resume {site.address}")
    for other in site.graph.spec.targets:
        if target is None and other.suspend:
            note(f"Target {other.name} is still suspended: headrace resume {site.address} --target {other.name}")
