"""Checks a table that has been copied against the constraints that could not be checked meanwhile."""

from psycopg import sql

from headrace.applier.constraints.constraint import Constraint
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.resync import Resync
from headrace.applier.copy.stage import Stage
from headrace.applier.copy.verdict import Verdict
from headrace.applier.planning.failures import broke, copy_failed
from headrace.applier.planning.plans import Plan
from headrace.applier.ranges import scopes
from headrace.module.postgres.compose import Sql, commas, compose, slot
from headrace.module.postgres.key_ranges import Values, between, bound_after

_ROWS_AT_ONCE = 20_000


def check_range(loader: Loader, plan: Plan, after: Values | None) -> Values | None:
    """Puts the next rows that offend to the handlers. Returns the key of the last row, unless the table ends there."""
    transaction, database = loader.transaction, loader.transaction.store.database
    key = scopes.key_columns(plan) if scopes.has_index(plan, scopes.pairing_key(plan)) else []
    with transaction.users_path():
        until = bound_after(database, key, scopes.rows_where(plan, between(key, after, None)), _ROWS_AT_ONCE)
        scope = scopes.rows_where(plan, between(key, after, until))
        broken = next(
            (it for it in plan.constraints if it.on_new_rows and not it.holds_throughout(database, scope)), None
        )
    if broken is None:
        return until
    verdict, store = Verdict(transaction, plan), transaction.store
    if verdict.keeps_by_design or not verdict.owns_every_row:
        # The row may not be the source's, and then no repair could bring it back.
        raise copy_failed(plan.destination, broke(broken))
    stage = Stage.for_transaction(database, "rows", len(plan.columns))
    Resync(loader, plan, stage, _offenders(plan, broken, scope), []).insert_anew()
    children = (it.other_table for it in plan.table.constraints if not it.on_new_rows and it.other_table)
    for name in {str(plan.source.table), *(name for it in children for name in store.feeders(it))}:
        store.edit(name).unchecked += 1
    return until


def _offenders(plan: Plan, constraint: Constraint, scope: Sql) -> Sql:
    slots = range(len(constraint.types))
    wanted = compose(
        "(SELECT * FROM (SELECT tableoid, ctid, {} FROM {} OFFSET 0) AS s(part, place, {}) WHERE {}) s",
        commas(compose('({})::text COLLATE "default"', sql.SQL(it)) for it in constraint.expressions),
        scope,
        commas(sql.Identifier(f"c{at}") for at in slots),
        constraint.offends(list(map(slot, slots))),
    )
    return scopes.looked_up(plan, wanted, sql.SQL("t.ctid = s.place AND t.tableoid = s.part"))
