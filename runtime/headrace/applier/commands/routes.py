"""The commands that an applier serves, by the names under which the command line calls them."""

from functools import partial

from headrace.applier.commands import check, conflicts, cutover, displaced, repair, resync, skip, verify
from headrace.applier.connector import TargetConnector
from headrace.applier.jobs import CommandJobs
from headrace.module.commands import Command
from headrace.module.supervisor import Supervisor


def applier_commands(target: TargetConnector, supervisor: Supervisor, jobs: CommandJobs) -> dict[str, Command]:
    return {
        "check": partial(check.check, target),
        "schema": partial(check.schema, target),
        "resync": partial(resync.resync, target, supervisor, jobs),
        "await-copies": partial(resync.await_copies, jobs),
        "skip": partial(skip.skip, target, supervisor),
        "conflicts-list": partial(conflicts.list_records, target),
        "conflicts-repair": partial(repair.repair, target, jobs),
        "conflicts-discard": partial(conflicts.discard, target, supervisor),
        "displaced-list": partial(displaced.list_rows, target),
        "displaced-purge": partial(displaced.purge, target),
        "verify": partial(verify.verify, target, jobs),
        "catch-up": partial(cutover.catch_up, target, jobs),
        "set-sequences": partial(cutover.set_sequences, target),
    }
