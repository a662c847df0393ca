"""Checks a table that has been copied by ranges against the constraints that replica mode turns off."""

from psycopg import sql

from headrace.applier.constraints.constraint import Constraint
from headrace.applier.planning.plans import Plan
from headrace.applier.ranges.scopes import key_columns
from headrace.module.postgres.compose import Sql, commas, compose, slot
from headrace.module.postgres.database import Database
from headrace.module.postgres.key_ranges import Values, between, bound_after

_ROWS_AT_ONCE = 20_000


def check_range(database: Database, plan: Plan, after: Values | None) -> tuple[bool, Values | None]:
    """Whether the next rows keep every constraint, and the key of the last of them unless the table ends there."""
    key, rows = key_columns(plan), compose("{} t WHERE true", plan.table.rows)
    until = bound_after(database, key, compose("{} AND {}", rows, between(key, after, None)), _ROWS_AT_ONCE)
    scope = compose("{} AND {}", rows, between(key, after, until))
    return all(it.holds_throughout(database, scope) for it in _constraints(plan)), until


def remove_offenders(database: Database, plan: Plan) -> None:
    """A resync then brings them again, and puts each to the handlers."""
    while sum(database.execute(_removal(plan, it).as_bytes(database)).rowcount for it in _constraints(plan)):
        pass


def _constraints(plan: Plan) -> list[Constraint]:
    return [it for it in plan.constraints if it.on_new_rows and it.validated]


def _removal(plan: Plan, constraint: Constraint) -> Sql:
    slots = range(len(constraint.types))
    return compose(
        "DELETE FROM {0} WHERE (tableoid, ctid) IN (SELECT part, place"
        " FROM (SELECT tableoid, ctid, {1} FROM {0} OFFSET 0) AS s(part, place, {2}) WHERE {3})",
        plan.table.rows,
        commas(compose('({})::text COLLATE "default"', sql.SQL(it)) for it in constraint.expressions),
        commas(sql.Identifier(f"c{at}") for at in slots),
        constraint.offends(list(map(slot, slots))),
    )
