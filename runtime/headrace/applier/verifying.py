"""`verify`: compares each table with the source's at one position of the stream.

Both sides first digest their own snapshot of that position, while the stream goes on. Only a table that is mapped, or
whose digests disagree, is then sent through the stream and compared row by row.
"""

import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress

import psycopg

from headrace.applier.errands import Await, Errand
from headrace.applier.kit import Kit
from headrace.applier.ledger import Ledger
from headrace.applier.plans import Plan
from headrace.applier.search_path import users_path
from headrace.applier.work import Work
from headrace.module.digests import digest_rows
from headrace.module.reporter import DIGEST, ROW_BY_ROW
from headrace.spec.commands import Verified
from headrace.spec.tables import TableName
from headrace.stream.messages import Digest


def verify(
    kit: Kit, names: list[str], *, is_whole: bool, repair: bool, run: Await, counts: Counter[str]
) -> Iterator[Verified | None]:
    """`counts` is of the rows that each path has verified."""
    known = set(kit.ledger.tables)
    agreed = yield from _agree_by_digest(kit, names, run)
    counts[DIGEST] += sum(it.rows for it in agreed.values())
    yield from agreed.values()
    rest = [it for it in names if it not in agreed]
    errand = Errand([it for it in rest if not kit.ledger.tables[it].facts.withheld], mends=repair)
    if errand.tables:
        yield from run(errand)
    kit.ledger.load()
    states = kit.ledger.tables
    unmappable = {str(states[vector["table"]].destination) for vector in errand.failed}
    for result in errand.results.values():
        if errand.problem and (result.table in unmappable or (repair and result.differences)):
            result.message = errand.problem
        result.repaired = result.repaired and not (errand.problem or result.message)
        counts[ROW_BY_ROW] += result.rows
        yield result
    # A table that has turned up meanwhile is part of what was asked about.
    for name in [*rest, *sorted(states.keys() - known if is_whole else ())]:
        if name not in errand.results and not states[name].gone:
            state = states[name]
            why = (
                errand.problem
                or kit.obstacle(name, state)
                or state.difference(name)
                or "It could not be read on the source."
            )
            yield Verified(table=str(state.destination), rows=0, differences=0, unexplained=0, message=why)


def _plain_plan(kit: Kit, name: str) -> Plan | None:
    """None for a table that takes the long way, which also closes its records."""
    state = kit.ledger.tables[name]
    if state.mapping or state.facts.mapping or state.facts.withheld or state.need or state.skipped:
        return None
    route = kit.router.route(state.facts.relation(TableName.parse(name)))
    return route if isinstance(route, Plan) else None


def _agree_by_digest(kit: Kit, names: list[str], run: Await) -> Generator[None, None, dict[str, Verified]]:
    database, ours, doubts = kit.database, dict[str, Digest](), dict[str, int]()
    plans = {name: plan for name in names if (plan := _plain_plan(kit, name))}

    def digest() -> None:
        # An error leaves the remaining tables to the comparison of rows, which reports it properly.
        with suppress(psycopg.Error):
            try:
                for name, plan in plans.items():
                    facts = kit.ledger.tables[name].facts
                    generated = list(facts.generated) if facts.generated.keys() <= plan.table.columns.keys() else []
                    with users_path(database, plan.table.runs_users_code):
                        ours[name] = digest_rows(database, facts.plain_columns, generated, plan.table.rows)
            finally:
                # Its locks would hold up a TRUNCATE, and the source's digests come after that in the stream.
                database.rollback()

    worker = threading.Thread(target=digest, name="digests", daemon=True)

    def take_snapshot(ledger: Ledger) -> None:
        doubts.update({name: ledger.tables[name].doubts for name in plans if not ledger.tables[name].need})
        with suppress(psycopg.Error):
            database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_seqscan = on; SELECT 1")
            worker.start()

    errand = Errand(list(plans), at_position=take_snapshot)
    if plans:
        yield from run(errand)
    while worker.is_alive():
        worker.join(1)
        yield None
    results = {
        name: result
        for name, it in ours.items()
        if name in doubts and (result := _judge(kit, plans[name], it, errand.digests.get(name)))
    }

    def note_outcome(work: Work) -> None:
        for name, result in results.items():
            state = work.kit.ledger.tables[name]
            if result.message:
                work.kit.ledger.edit(name).source_changes |= dict.fromkeys(
                    state.facts.generated, "may be computed otherwise"
                )
            elif state.doubts == doubts[name] and not state.is_settled:
                work.kit.ledger.edit(name).prove(with_extra_rows=True)

    if results:
        yield from run(Errand(list(results), action=note_outcome))
    return results


def _judge(kit: Kit, plan: Plan, ours: Digest, theirs: Digest | None) -> Verified | None:
    """None if the digests prove nothing."""
    if theirs is None or (ours.columns, ours.rows, ours.total) != (theirs.columns, theirs.rows, theirs.total):
        return None
    result = Verified(table=str(plan.destination), rows=ours.rows, differences=0, unexplained=0)
    generated = list(kit.ledger.tables[str(plan.source.table)].facts.generated)
    if not (ours.with_generated and theirs.with_generated):
        result.unchecked = [f"Generated column {it} was not compared." for it in generated]
    elif ours.with_generated != theirs.with_generated:
        if not all(plan.table.columns[it].generated for it in generated):
            return None
        result.message = f"generated column {' or '.join(generated)} differs; give it the source's expression"
    return result
