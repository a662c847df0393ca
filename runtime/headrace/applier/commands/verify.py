"""`verify`: compares each table with the source's, beside the stream."""

import time
from collections.abc import Iterator
from functools import partial

from headrace.applier.commands.resync import chosen_tables
from headrace.applier.commit.transaction import Transaction
from headrace.applier.connector import TargetConnector
from headrace.applier.jobs import CommandJob, CommandJobs
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import Fill
from headrace.module.commands import Body
from headrace.policy.errors.exceptions import Refused
from headrace.spec.commands import Verified, Verify

_LOOK_SECONDS = 0.2


def verify(target: TargetConnector, jobs: CommandJobs, body: Body) -> Iterator[Verified | None]:
    request = Verify.model_validate(body)
    jobs.require_running()
    with target.reading() as store:
        if not store.position.has_catalog:
            raise Refused(
                "Nothing has come from the source yet, so there is nothing to compare; see `headrace status`."
            )
        if not (names := chosen_tables(store, request)):
            raise Refused("The graph replicates no table, so there is nothing to compare; see source.tables.")
        known, job = set(store.tables), CommandJob(names, mends=request.repair)
        yield from compare(store, job, jobs)
        status = SyncStatus(store, target.planner(store))
        # A table that has turned up meanwhile is part of what was asked about.
        for name in [*names, *sorted(store.tables.keys() - known if not request.tables else ())]:
            state = store.tables[name]
            if name in job.results:
                yield job.results[name]
            elif not state.gone:
                why = job.problem or job.obstacles.get(name) or status.obstacle(name, state) or state.difference(name)
                why = why or "It could not be read on the source."
                yield Verified(table=str(state.destination), rows=0, differences=0, unexplained=0, message=why)
    jobs.reporter.save()


def compare(store: MetadataStore, job: CommandJob, jobs: CommandJobs) -> Iterator[None]:
    """Rows that cannot be mended range by range, as when two have swapped a unique value, are left to a resync."""
    yield from jobs.run(job)
    if job.unmended:
        yield from jobs.run(CommandJob(job.unmended, action=partial(_resync, job.unmended)))
    store.load()
    while any(
        it.is_repair and not (it.gone or it.facts.withheld) for it in map(store.tables.__getitem__, job.unmended)
    ):
        jobs.require_running()
        yield None
        time.sleep(_LOOK_SECONDS)
        store.load()
    conflicts = ConflictTable(store)
    for name in job.unmended:
        record = next(iter(next(conflicts.open_pages(conflicts.by_source(name)), [])), None)
        why = record.message.partition(". ")[0] if record and record.message else store.tables[name].difference(name)
        job.results[name].message, job.results[name].repaired = why or "", not why


def _resync(names: list[str], transaction: Transaction) -> None:
    for state in map(transaction.store.edit, names):
        if state.is_flowing:
            state.require("requested")
            state.fill, state.is_repair = Fill(), True
