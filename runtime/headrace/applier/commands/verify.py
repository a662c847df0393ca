"""`verify`: compares each table with the source's.

It goes range by range beside the stream. A table that cannot be cut into ranges is digested whole by each side. It is
sent through the stream as a copy only if those digests disagree, as is one whose rows cannot be mended range by range.
"""

import threading
from collections.abc import Generator, Iterator
from contextlib import suppress

import psycopg

from headrace.applier.commands.resync import chosen_tables
from headrace.applier.commit.transaction import Transaction
from headrace.applier.connector import TargetConnector
from headrace.applier.copy.jobs import CommandJob, CommandJobs
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.state.store import MetadataStore
from headrace.applier.target.search_path import users_path
from headrace.module.commands import Body
from headrace.module.postgres.digests import digest_rows
from headrace.module.reporter import DIGEST, ROW_BY_ROW
from headrace.policy.errors.exceptions import Refused
from headrace.spec.commands import Verified, Verify
from headrace.stream.messages import Digest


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
        yield from _verify(store, target.planner(store), names, request, jobs)
    jobs.reporter.save()


def _verify(
    store: MetadataStore, planner: Planner, names: list[str], request: Verify, jobs: CommandJobs
) -> Iterator[Verified | None]:
    known, counts, repair = set(store.tables), jobs.reporter.verified, request.repair
    yield from jobs.run(by_ranges := CommandJob(names, mends=repair, is_by_ranges=True))
    store.load()
    agreed = yield from _agree_by_digest(store, planner, [it for it in names if it not in by_ranges.results], jobs)
    counts[DIGEST] += sum(it.rows for it in agreed.values())
    agreed |= by_ranges.results
    yield from (agreed[it] for it in names if it in agreed)
    rest = [it for it in names if it not in agreed]
    job = CommandJob([it for it in rest if not store.tables[it].facts.withheld], mends=repair)
    if job.tables:
        yield from jobs.run(job)
    store.load()
    states = store.tables
    unmappable = {str(states[vector["table"]].destination) for vector in job.failed}
    for result in job.results.values():
        if job.problem and (result.table in unmappable or (repair and result.differences)):
            result.message = job.problem
        result.repaired = result.repaired and not job.problem
        counts[ROW_BY_ROW] += result.rows
        yield result
    # A table that has turned up meanwhile is part of what was asked about.
    for name in [*rest, *sorted(states.keys() - known if not request.tables else ())]:
        if name not in job.results and not states[name].gone:
            state = states[name]
            why = job.problem or SyncStatus(store, planner).obstacle(name, state) or state.difference(name)
            why = why or "It could not be read on the source."
            yield Verified(table=str(state.destination), rows=0, differences=0, unexplained=0, message=why)


def _plain_plan(store: MetadataStore, planner: Planner, name: str) -> Plan | None:
    """None for a table that takes the long way, which also closes its records."""
    state = store.tables[name]
    if state.mapping or state.facts.mapping or state.facts.withheld or state.need or state.skipped:
        return None
    route = planner.present_route(name)
    return route if isinstance(route, Plan) else None


def _agree_by_digest(
    store: MetadataStore, planner: Planner, names: list[str], jobs: CommandJobs
) -> Generator[None, None, dict[str, Verified]]:
    database, ours, doubts = store.database, dict[str, Digest](), dict[str, int]()
    plans = {name: plan for name in names if (plan := _plain_plan(store, planner, name))}

    def digest() -> None:
        # An error leaves the remaining tables to the comparison of rows, which reports it properly.
        with suppress(psycopg.Error):
            try:
                for name, plan in plans.items():
                    facts = store.tables[name].facts
                    generated = list(facts.generated) if facts.generated.keys() <= plan.table.columns.keys() else []
                    with users_path(database, plan.table.runs_users_code):
                        ours[name] = digest_rows(database, facts.plain_columns, generated, plan.table.rows)
            finally:
                # Its locks would hold up a TRUNCATE, and the source's digests come after that in the stream.
                database.rollback()

    worker = threading.Thread(target=digest, name="digests", daemon=True)

    def take_snapshot(store: MetadataStore) -> None:
        doubts.update({name: store.tables[name].doubts for name in plans if not store.tables[name].need})
        with suppress(psycopg.Error):
            database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_seqscan = on; SELECT 1")
            worker.start()

    job = CommandJob(list(plans), at_position=take_snapshot)
    if plans:
        yield from jobs.run(job)
    while worker.is_alive():
        worker.join(1)
        yield None
    results = {
        name: result
        for name, it in ours.items()
        if name in doubts and (result := _result(store, plans[name], it, job.digests.get(name)))
    }

    def note_outcome(transaction: Transaction) -> None:
        for name, result in results.items():
            state = transaction.store.tables[name]
            if result.message:
                changes = dict.fromkeys(state.facts.generated, "may be computed otherwise")
                transaction.store.edit(name).source_changes |= changes
            elif state.doubts == doubts[name] and not state.is_settled:
                transaction.store.edit(name).prove(with_extra_rows=True)

    if results:
        yield from jobs.run(CommandJob(list(results), action=note_outcome))
    return results


def _result(store: MetadataStore, plan: Plan, ours: Digest, theirs: Digest | None) -> Verified | None:
    """None if the digests prove nothing."""
    if theirs is None or (ours.columns, ours.rows, ours.total) != (theirs.columns, theirs.rows, theirs.total):
        return None
    result = Verified(table=str(plan.destination), rows=ours.rows, differences=0, unexplained=0)
    generated = list(store.tables[str(plan.source.table)].facts.generated)
    if not (ours.with_generated and theirs.with_generated):
        result.unchecked = [f"Generated column {it} was not compared." for it in generated]
    elif ours.with_generated != theirs.with_generated:
        if not all(plan.table.columns[it].generated for it in generated):
            return None
        result.message = f"generated column {' or '.join(generated)} differs; give it the source's expression"
    return result
