"""Repairs a table with no key that keeps what the source removes, by applying its stored changes once."""

from headrace.applier.chunks import Chunk
from headrace.applier.errands import Errand
from headrace.applier.plans import Plan
from headrace.applier.stored import stored_change
from headrace.applier.work import Work
from headrace.spec.tables import TableName


def replay_records(work: Work, errand: Errand) -> None:
    kit, name = work.kit, errand.tables[0]
    state, conflicts = kit.ledger.tables[name], kit.conflicts
    route = kit.router.route_to_write(state.facts.relation(TableName.parse(name)))
    if isinstance(route, Plan):
        kit.router.note_use(route)
    # Read again in this transaction, since a resync or another repair may have closed some meanwhile.
    records = [it for page in conflicts.open_pages(conflicts.by_ids([it.id for it in errand.records])) for it in page]
    if state.need:
        errand.problem = "the table waits for a resync, which will close its records"
        return
    chunk = Chunk(starts=list(range(len(records))))
    for record in records:
        chunk.add(route, (ord(record.opcode), *stored_change(route.source, record.vector)))
    with work.users_path():
        failures = {it.at: it.failure for it in kit.careful.apply(chunk).failures}
    errand.failed = [records[at].vector for at in failures]
    errand.problem = next((it.summary for it in failures.values()), "")
    if applied := [it.id for at, it in enumerate(records) if at not in failures]:
        conflicts.close(conflicts.by_ids(applied), errand.resolution)
