"""Finds the target's rows that a range of the source stands for. Each scope follows FROM, and names its rows `t`."""

import json
from collections.abc import Sequence

from headrace.applier.planning.plans import Plan
from headrace.module.postgres.compose import Sql, all_of, compose, slot
from headrace.module.postgres.database import Database
from headrace.module.postgres.key_ranges import KeyColumn, between, listed
from headrace.rows import NULL, UNCHANGED, Row
from headrace.stream.ranges import Range


def pairing_key(plan: Plan) -> list[int]:
    """The key that pairs rows, in the order of the index that finds them if there is one."""
    primary = next((it for it in plan.table.indexes if it.primary and plan.position.keys() >= set(it.keys)), None)
    index = primary or plan.key_index
    return [plan.position[it] for it in index.keys] if index and plan.compare_key else plan.compare_key or []


def has_index(plan: Plan, positions: list[int]) -> bool:
    names = {plan.columns[at].name for at in positions}
    return any(it.plain and it.keys[0] in names for it in plan.table.indexes)


def sorts_alike(database: Database, plan: Plan, found: Range) -> bool:
    """Whether the range's bounds enclose the same rows here as on the source."""
    key = pairing_key(plan)
    ours = [(plan.bound.origin(plan.columns[at].name), _column(plan, at).order(database)) for at in key]
    is_kept_whole = not any(plan.may_round(at) or at not in plan.written for at in key)
    return bool(key) and ours == found.order and all(name and order for name, order in ours) and is_kept_whole


def between_bounds(plan: Plan, found: Range) -> Sql:
    after, until = (it and json.loads(it) for it in (found.after, found.until))
    return rows_where(plan, between(key_columns(plan), after, until))


def key_columns(plan: Plan) -> list[KeyColumn]:
    return [_column(plan, at) for at in pairing_key(plan)]


def rows_where(plan: Plan, *conditions: Sql) -> Sql:
    return compose("{} t WHERE {}", plan.table.rows, all_of([*conditions, *plan.not_own]))


def with_keys(plan: Plan, positions: list[int], keys: Sequence[Row]) -> Sql:
    wanted = _listed(keys, len(positions))
    same = all_of(plan.has_value(at, slot(number)) for number, at in enumerate(positions))
    if has_index(plan, positions):
        return looked_up(plan, wanted, all_of([same, *plan.not_own]))
    return rows_where(plan, compose("EXISTS (SELECT FROM {} WHERE {})", wanted, same))


def places_found(database: Database, plan: Plan, rows: list[Row], alike: bool) -> set[int]:
    """Which of these mapped rows the target has by their keys, or has exactly if they are to be `alike`."""
    key = pairing_key(plan)
    positions = [*dict.fromkeys(key + plan.written * alike)]

    def value(at: int) -> Sql:
        return slot(positions.index(at))

    same = [plan.has_value(at, value(at)) for at in key]
    if alike:
        # Not the operator, which the planner may hash by, and so cast the values of absent rows too.
        same.append(compose("pg_catalog.array_eq({}, {})", plan.texts(plan.written), plan.texts(plan.written, value)))
    wanted = _listed([[row[at] for at in positions] for row in rows], len(positions))
    query = compose("SELECT n - 1 FROM {} WHERE EXISTS (SELECT FROM {})", wanted, rows_where(plan, *same))
    return {at for (at,) in database.execute(query.as_bytes(database), prepare=False)}


def looked_up(plan: Plan, wanted: Sql, condition: Sql) -> Sql:
    """One look-up for each row of `wanted`, whatever the planner supposes of their number."""
    return compose(
        "(SELECT DISTINCT ON (t.tableoid, t.ctid) t.* FROM {}, LATERAL"
        " (SELECT t.tableoid, t.ctid, t.* FROM {} t WHERE {} OFFSET 0) t) t",
        wanted,
        plan.table.rows,
        condition,
    )


def _listed(rows: Sequence[Row], width: int) -> Sql:
    return listed([[None if it in (NULL, UNCHANGED) else it.decode() for it in row] for row in rows], width)


def _column(plan: Plan, at: int) -> KeyColumn:
    column = plan.columns[at]
    return KeyColumn(column.of("t"), column.type, column.equality)
