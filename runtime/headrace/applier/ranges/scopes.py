"""Finds the target's rows that a range of the source stands for. Each scope follows FROM, and names its rows `t`."""

import json
from collections.abc import Sequence

from headrace.applier.planning.plans import Plan
from headrace.module.postgres.compose import Sql, all_of, compose, slot
from headrace.module.postgres.database import Database
from headrace.module.postgres.key_ranges import KeyColumn, between, listed
from headrace.rows import NULL, Row
from headrace.stream.ranges import Range


def indexed_key(plan: Plan) -> list[int] | None:
    """The key that pairs rows, in the order of the index that finds them."""
    primary = next((it for it in plan.table.indexes if it.primary and plan.position.keys() >= set(it.keys)), None)
    index = primary or plan.key_index
    return [plan.position[it] for it in index.keys] if index and plan.compare_key else None


def sorts_alike(database: Database, plan: Plan, found: Range) -> bool:
    """Whether the range's bounds enclose the same rows here as on the source."""
    key = indexed_key(plan) or []
    ours = [(plan.bound.origin(plan.columns[at].name), _column(plan, at).order(database)) for at in key]
    is_kept_whole = not any(plan.may_round(at) or at not in plan.written for at in key)
    return bool(key) and ours == found.order and all(name and order for name, order in ours) and is_kept_whole


def between_bounds(plan: Plan, found: Range) -> Sql:
    after, until = (it and json.loads(it) for it in (found.after, found.until))
    return compose("{} t WHERE {}", plan.table.rows, between(key_columns(plan), after, until))


def key_columns(plan: Plan) -> list[KeyColumn]:
    return [_column(plan, at) for at in indexed_key(plan) or ()]


def with_keys(plan: Plan, positions: list[int], keys: Sequence[Row]) -> Sql:
    texts = [[None if it == NULL else it.decode() for it in key] for key in keys]
    same = all_of(plan.has_value(at, slot(number)) for number, at in enumerate(positions))
    return looked_up(plan, listed(texts, len(positions)), same)


def looked_up(plan: Plan, wanted: Sql, condition: Sql) -> Sql:
    """One look-up for each row of `wanted`, whatever the planner supposes of their number."""
    return compose(
        "(SELECT DISTINCT ON (t.tableoid, t.ctid) t.* FROM {}, LATERAL"
        " (SELECT t.tableoid, t.ctid, t.* FROM {} t WHERE {} OFFSET 0) t) t",
        wanted,
        plan.table.rows,
        condition,
    )


def _column(plan: Plan, at: int) -> KeyColumn:
    column = plan.columns[at]
    return KeyColumn(column.of("t"), column.type, column.equality)
