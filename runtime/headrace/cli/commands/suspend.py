"""`headrace suspend`."""

from headrace.cli.flags import target_flag
from headrace.cli.render.output import say
from headrace.cli.sites.choice import graph_command, open_site


@graph_command("suspend")
@target_flag
def command(graph: str | None, target: str | None) -> None:
    """Pause capture and every applier, or one target's applier.

    While capture is paused the source keeps WAL for it, up to the slot's maxRetainedWal.
    """
    site = open_site(graph)
    site.targets(target)
    site.set_suspended(target, True)
    say(f"Suspended {site.name}" if target is None else f"Suspended target {target} of {site.name}")
