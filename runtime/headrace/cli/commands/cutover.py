"""`headrace cutover`."""

import click

from headrace.cli.commands.verify import all_equal, compare, print_results
from headrace.cli.flags import yes_flag
from headrace.cli.render.output import confirm, say
from headrace.cli.sites.choice import graph_command, open_site
from headrace.cli.sites.site import applier
from headrace.cli.sites.waiting import await_answer, require_running
from headrace.local.errors import CommandError
from headrace.policy.configs import CAPTURE
from headrace.spec.commands import Done, Verify


@graph_command("cutover")
@click.option("--target", required=True, metavar="NAME", help="The target that is to take the writes.")
@yes_flag
def command(graph: str | None, target: str, yes: bool) -> None:
    """Wait until the target has all that the source has committed, verify it, and set its sequences.

    Stop writing to the source first. A difference or a stopped module ends it with 1, before any sequence is set.
    """
    site = open_site(graph)
    module = applier(*site.targets(target))
    confirm(f"Have writes to the source stopped, and may the sequences of {target} be overwritten?", yes)

    require_running(site, [target])
    (mark,) = site.call(CAPTURE, "mark")
    say(f"Waiting until {target} has all that the source has committed")
    await_answer(site, target, "catch-up", Done, {"lsn": mark["lsn"]}, "Catching up")

    results = {target: compare(site, target, Verify())}
    print_results(results)
    if not all_equal(results):
        differs = any(table.differences for table in results[target])
        cure = f"run `headrace verify {site.address} --target {target} --repair`" if differs else "mend the cause above"
        raise CommandError(
            f"{target} is not proved equal to the source, so no sequence was set; {cure}, then cut over again"
        )

    for done in site.ask(module, "set-sequences", Done, {"sequences": list(site.call(CAPTURE, "sequences"))}):
        say(done.message)
    say(f"{target} is ready to take writes", "green")
