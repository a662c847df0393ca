"""`conflicts repair`: brings over the rows that open records name, as the source has them now."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

from headrace.applier.commands.conflicts import count_records
from headrace.applier.commands.verify import compare
from headrace.applier.commit.transaction import Transaction
from headrace.applier.connector import TargetConnector
from headrace.applier.jobs import CommandJob, CommandJobs
from headrace.applier.planning.batches import Batch
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import mapped_rows, repair_key, skips_removals, stored_change
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.store import MetadataStore
from headrace.module.commands import Body
from headrace.module.postgres.compose import Sql, all_of, compose
from headrace.spec.commands import Conflict, Resolve, Resolved
from headrace.stream.messages import Keys

_Steps = Generator[None, None, str]
"""Waits, and returns what went wrong, if anything."""
_RowsOf = Callable[[dict[str, Any]], set[Any]]
_KeysFor = Callable[[list[Conflict]], Keys | None]
_BY_RESYNC = "use `headrace resync --table`"
_STOPPED_HERE = "a module aborted on it; use `headrace resume` or `headrace skip`"
_MOST_KEY_BYTES = 500_000
_SIDES = {"old", "new"}


def repair(target: TargetConnector, jobs: CommandJobs, body: Body) -> Iterator[Resolved | None]:
    request = Resolve.model_validate(body)
    with target.reading() as store:
        if request.dry_run or not store.exists():
            yield from count_records(store, request)
        else:
            jobs.require_running()
            yield from _repair(store, target.planner(store), ConflictTable(store).by_filter(request), jobs)
    jobs.reporter.save()


def _repair(store: MetadataStore, planner: Planner, which: Sql, jobs: CommandJobs) -> Iterator[Resolved | None]:
    conflicts = ConflictTable(store)
    # An abort's record is closed by applying or skipping its transaction.
    for name, count in conflicts.count_open(all_of([which, compose("c.error_handle_action = 'A'")])).items():
        yield Resolved(table=name, records=count, still_open=count, message=_STOPPED_HERE)
    which = all_of([which, compose("c.error_handle_action = 'C'")])
    found = left = conflicts.count_open(which)
    problems: dict[str, str] = {}
    # One table's rows may need another's first, so passes go on while they get anywhere.
    while left:
        for name in left:
            its_own = all_of([which, conflicts.by_source(name)])
            problems[name] = yield from _repair_table(store, planner, name, its_own, jobs)
        before, left = left, conflicts.count_open(which)
        if left.total() >= before.total():
            break
    for name, count in found.items():
        yield Resolved(table=name, records=count, still_open=left[name], message=problems[name] if left[name] else "")


def _repair_table(store: MetadataStore, planner: Planner, name: str, which: Sql, jobs: CommandJobs) -> _Steps:
    state, conflicts = store.tables.get(name), ConflictTable(store)
    if state is None or state.gone:
        return "the table is no longer replicated; discard its records"
    plan = planner.present_route(name)
    if not isinstance(plan, Plan):
        return plan.failure.summary if plan.failure else ""
    if conflicts.count_open(all_of([which, compose("c.opcode = 'T'")])):
        yield from compare(store, job := CommandJob([name], mends=True), jobs)
        return job.results[name].message if name in job.results else _problem(job)
    key, problem = repair_key(plan), ""
    if key and (None in key[0] or not key[1]):
        return f"the applier rewrites its key, so the rows cannot be found; {_BY_RESYNC}"
    if not (key or skips_removals(plan, state.facts)):
        records = [it for page in conflicts.open_pages(which) for it in page]
        return (yield from _repair_by_content(plan, records, jobs))
    for page in conflicts.open_pages(which):
        if key:
            problem = (yield from _repair_by_key(name, [str(it) for it in key[0]], page, jobs)) or problem
        else:
            job = CommandJob([name], mends=True, records=page)
            job.action = partial(_replay, job=job)
            yield from jobs.run(job)
            problem = job.problem or problem
    return problem


def _repair_by_content(plan: Plan, records: list[Conflict], jobs: CommandJobs) -> _Steps:
    """With no key the whole table is read, and the target gets as many of each named row as the source has now."""

    def rows_of(vector: dict[str, Any]) -> set[tuple[bytes, ...]]:
        return {tuple(row[at] for at in plan.written) for row in mapped_rows(plan, vector, plan.written)}

    usable = [it for it in records if len(mapped_rows(plan, it.vector, plan.written)) == len(it.vector.keys() & _SIDES)]
    problem = "" if len(usable) == len(records) else f"a record does not hold all of its row; {_BY_RESYNC}"
    return (yield from _repair_what_works(str(plan.source.table), usable, rows_of, lambda _: None, jobs)) or problem


def _repair_what_works(
    name: str, records: list[Conflict], rows_of: _RowsOf, keys_for: _KeysFor, jobs: CommandJobs
) -> _Steps:
    """A repair changes nothing unless all of it works, so it is tried again without the rows that failed."""
    problem = ""
    while records:
        job = CommandJob([name], mends=True, records=records, keys=keys_for(records))
        yield from jobs.run(job)
        if job.is_too_large and (half := len(records) // 2):
            first = yield from _repair_what_works(name, records[:half], rows_of, keys_for, jobs)
            return (yield from _repair_what_works(name, records[half:], rows_of, keys_for, jobs)) or first or problem
        problem = _problem(job) or problem
        failing = {row for vector in job.failed for row in rows_of(vector)}
        rest = [it for it in records if not failing & rows_of(it.vector)]
        records = rest if len(rest) < len(records) else []
    return problem


def _repair_by_key(name: str, columns: list[str], page: list[Conflict], jobs: CommandJobs) -> _Steps:
    def keys_of(vector: dict[str, dict[str, str | None]]) -> set[tuple[str | None, ...]]:
        rows = [vector[side] for side in _SIDES & vector.keys()]
        return {tuple(row[it] for it in columns) for row in rows if row.keys() >= set(columns)}

    def keys_for(records: list[Conflict]) -> Keys:
        return Keys(columns=columns, rows=[list(key) for key in {key for it in records for key in keys_of(it.vector)}])

    records = [it for it in page if keys_of(it.vector)]
    problem = "" if len(records) == len(page) else f"a record does not hold its row's key; {_BY_RESYNC}"
    if len(keys_for(records).model_dump_json().encode()) > _MOST_KEY_BYTES and (half := len(records) // 2):
        first = yield from _repair_by_key(name, columns, records[:half], jobs)
        return (yield from _repair_by_key(name, columns, records[half:], jobs)) or first or problem
    return (yield from _repair_what_works(name, records, keys_of, keys_for, jobs)) or problem


def _problem(job: CommandJob) -> str:
    return job.problem or "".join(f"{it}; {_BY_RESYNC}" for it in job.obstacles.values())


def _replay(transaction: Transaction, job: CommandJob) -> None:
    """For a table with no key that keeps what the source removes: applies its stored changes once."""
    store, name = transaction.store, job.tables[0]
    state, conflicts = store.tables[name], ConflictTable(store)
    route = transaction.route(name)
    if isinstance(route, Plan):
        transaction.note_use(route)
    # Read again in this transaction, since a resync or another repair may have closed some meanwhile.
    records = [it for page in conflicts.open_pages(conflicts.by_ids([it.id for it in job.records])) for it in page]
    if state.need:
        job.problem = "the table waits for a resync, which will close its records"
        return
    batch = Batch(starts=list(range(len(records))))
    for record in records:
        batch.add(route, (ord(record.opcode), *stored_change(route.source, record.vector)))
    failures = transaction.apply_without_handlers(batch)
    job.failed = [records[at].vector for at in failures]
    job.problem = next((it.summary for it in failures.values()), "")
    if applied := [it.id for at, it in enumerate(records) if at not in failures]:
        conflicts.close(conflicts.by_ids(applied), "repaired")
