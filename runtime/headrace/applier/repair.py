"""`conflicts repair`: brings over the rows that open records name, as the source has them now."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

from headrace.applier.errands import Await, Errand
from headrace.applier.kit import Kit
from headrace.applier.plans import Plan
from headrace.applier.replaying import replay_records
from headrace.applier.stored import mapped_rows, repair_key, skips_removals
from headrace.module.compose import Sql, all_of, compose
from headrace.spec.commands import Conflict, Resolved
from headrace.spec.tables import TableName
from headrace.stream.messages import Keys

_Steps = Generator[None, None, str]
"""Waits, and returns what went wrong, if anything."""
_BY_RESYNC = "use `headrace resync --table`"
_STOPPED_HERE = "a module aborted on it; use `headrace resume` or `headrace skip`"
_MOST_KEY_BYTES = 500_000
_SIDES = {"old", "new"}


def repair(kit: Kit, which: Sql, run: Await) -> Iterator[Resolved | None]:
    conflicts = kit.conflicts
    # An abort's record is closed by applying or skipping its transaction.
    for name, count in conflicts.count_open(all_of([which, compose("c.error_handle_action = 'A'")])).items():
        yield Resolved(table=name, records=count, still_open=count, message=_STOPPED_HERE)
    which = all_of([which, compose("c.error_handle_action = 'C'")])
    found = left = conflicts.count_open(which)
    problems: dict[str, str] = {}
    # One table's rows may need another's first, so passes go on while they get anywhere.
    while left:
        for name in left:
            problems[name] = yield from _repair_table(kit, name, all_of([which, conflicts.by_source(name)]), run)
        before, left = left, conflicts.count_open(which)
        if left.total() >= before.total():
            break
    for name, count in found.items():
        yield Resolved(table=name, records=count, still_open=left[name], message=problems[name] if left[name] else "")


def _repair_table(kit: Kit, name: str, which: Sql, run: Await) -> _Steps:
    state = kit.ledger.tables.get(name)
    if state is None or state.gone:
        return "the table is no longer replicated; discard its records"
    plan = kit.router.route(state.facts.relation(TableName.parse(name)))
    if not isinstance(plan, Plan):
        return plan.failure.summary if plan.failure else ""
    if kit.conflicts.count_open(all_of([which, compose("c.opcode = 'T'")])):
        errand = Errand([name], mends=True)
        yield from run(errand)
        return errand.problem
    key, problem = repair_key(plan), ""
    if key and None in key[0]:
        return f"the applier rewrites its key, so the rows cannot be found; {_BY_RESYNC}"
    if not (key or skips_removals(plan, state.facts)):
        records = [it for page in kit.conflicts.open_pages(which) for it in page]
        return (yield from _repair_by_content(plan, records, run))
    for page in kit.conflicts.open_pages(which):
        if key:
            problem = (yield from _repair_by_key(name, [str(it) for it in key[0]], page, run)) or problem
        else:
            errand = Errand([name], mends=True, records=page)
            errand.action = partial(replay_records, errand=errand)
            yield from run(errand)
            problem = errand.problem or problem
    return problem


def _repair_by_content(plan: Plan, records: list[Conflict], run: Await) -> _Steps:
    """With no key the whole table is read, and the target gets as many of each named row as the source has now."""

    def rows_of(vector: dict[str, Any]) -> set[tuple[bytes, ...]]:
        return {tuple(row[at] for at in plan.written) for row in mapped_rows(plan, vector, plan.written)}

    usable = [it for it in records if len(mapped_rows(plan, it.vector, plan.written)) == len(it.vector.keys() & _SIDES)]
    problem = "" if len(usable) == len(records) else f"a record does not hold all of its row; {_BY_RESYNC}"
    return (yield from _repair_what_works(str(plan.source.table), usable, rows_of, lambda _: None, run)) or problem


def _repair_what_works(
    name: str,
    records: list[Conflict],
    rows_of: Callable[[dict[str, Any]], set[Any]],
    keys_for: Callable[[list[Conflict]], Keys | None],
    run: Await,
) -> _Steps:
    """A repair changes nothing unless all of it works, so it is tried again without the rows that failed."""
    problem = ""
    while records:
        errand = Errand([name], mends=True, records=records, keys=keys_for(records))
        yield from run(errand)
        problem = errand.problem or problem
        failing = {row for vector in errand.failed for row in rows_of(vector)}
        rest = [it for it in records if not failing & rows_of(it.vector)]
        records = rest if len(rest) < len(records) else []
    return problem


def _repair_by_key(name: str, columns: list[str], page: list[Conflict], run: Await) -> _Steps:
    def keys_of(vector: dict[str, dict[str, str | None]]) -> set[tuple[str | None, ...]]:
        rows = [vector[side] for side in _SIDES & vector.keys()]
        return {tuple(row[it] for it in columns) for row in rows if row.keys() >= set(columns)}

    def keys_for(records: list[Conflict]) -> Keys:
        return Keys(columns=columns, rows=[list(key) for key in {key for it in records for key in keys_of(it.vector)}])

    records = [it for it in page if keys_of(it.vector)]
    problem = "" if len(records) == len(page) else f"a record does not hold its row's key; {_BY_RESYNC}"
    if len(keys_for(records).model_dump_json().encode()) > _MOST_KEY_BYTES and (half := len(records) // 2):
        first = yield from _repair_by_key(name, columns, records[:half], run)
        return (yield from _repair_by_key(name, columns, records[half:], run)) or first or problem
    return (yield from _repair_what_works(name, records, keys_of, keys_for, run)) or problem
