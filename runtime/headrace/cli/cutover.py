"""`headrace cutover`."""

import click

from headrace.cli.choice import graph_command, open_site
from headrace.cli.flags import yes_flag
from headrace.cli.output import confirm, say
from headrace.cli.site import applier
from headrace.cli.verify import all_equal, print_results
from headrace.local.errors import CommandError
from headrace.policy.configs import CAPTURE
from headrace.spec.commands import Done, Verified, Verify


@graph_command("cutover")
@click.option("--target", required=True, metavar="NAME", help="The target that is to take the writes.")
@yes_flag
def command(graph: str | None, target: str, yes: bool) -> None:
    """Wait until the target has all that the source has committed, verify it, and set its sequences.

    Stop writing to the source first. A difference ends it with 1, before any sequence is set.
    """
    site = open_site(graph)
    module = applier(*site.targets(target))
    confirm(f"Have writes to the source stopped, and may the sequences of {target} be overwritten?", yes)

    (mark,) = site.call(CAPTURE, "mark")
    say(f"Waiting until {target} has all that the source has committed")
    site.ask(module, "catch-up", Done, {"lsn": mark["lsn"]})

    results = {target: site.ask(module, "verify", Verified, Verify())}
    print_results(results)
    if not all_equal(results):
        raise CommandError(
            f"{target} is not proved equal to the source, so no sequence was set; "
            f"run `headrace verify {site.address} --target {target} --repair`, then cut over again"
        )

    for done in site.ask(module, "set-sequences", Done, {"sequences": list(site.call(CAPTURE, "sequences"))}):
        say(done.message)
    say(f"{target} is ready to take writes", "green")
