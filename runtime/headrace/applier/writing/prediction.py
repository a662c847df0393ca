"""Picks out the changes that are bound to fail, so that a few bad ones do not cost the rest the bulk path.

It only predicts. Each of them is then tried by itself, and unless each fails as predicted the whole batch is done
again row by row. It looks only for failures that do not depend on the change's place in the batch.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan, take_all_apart
from headrace.applier.target.pipeline import NeedsRowByRow
from headrace.applier.writing.bulk import statements
from headrace.applier.writing.rowwise.writer import Outcome
from headrace.mapping.errors import FormulaFailed
from headrace.module.postgres.compose import Sql, commas, compose, run_on_columns, slot, unnested
from headrace.module.postgres.database import Database
from headrace.rows import NULL, UNCHANGED, Row
from headrace.spec.tables import TableName
from headrace.stream.pgoutput import INSERT

_BATCHES_REMEMBERED = 8
_NOT_NULL, _CHECK, _UNIQUE, _FOREIGN_KEY = "23502", "23514", "23505", "23503"


class FailureKind(NamedTuple):
    table: TableName
    sql_state: str
    constraint: str | None


class _Group(NamedTuple):
    """One plan's changes."""

    plan: Plan
    places: list[int]
    rows: list[Row]
    """The new rows of its inserts and updates, which `places` locates in the batch."""
    only_inserts: bool


class FailurePredictor:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent: dict[FailureKind, int] = {}
        """What has failed lately, and for how many more batches to look for it."""

    @property
    def expects_failures(self) -> bool:
        return bool(self._recent)

    def learn(self, batch: Batch, outcome: Outcome) -> bool:
        """Returns whether every failure is of a kind that can be foreseen."""
        seen = {
            _kind_of(batch, failed.at, failed.failure.sql_state, failed.failure.constraint)
            for failed in outcome.failures
        }
        foreseeable = {it for it in seen if it and it.sql_state in (_NOT_NULL, _CHECK, _UNIQUE, _FOREIGN_KEY)}
        self._recent = {it: left - 1 for it, left in self._recent.items() if left > 1}
        self._recent |= dict.fromkeys(foreseeable, _BATCHES_REMEMBERED)
        return foreseeable == seen

    def predict(self, batch: Batch) -> dict[int, FailureKind]:
        """By their place in the batch. Leaves the changes that it had to read taken apart, so none is parsed twice."""
        plans = [it for it in dict.fromkeys(batch.steps) if isinstance(it, Plan)] if batch.is_plain else []
        writers = Counter(plan.destination for plan in plans)
        if any(plan.table.has_triggers for plan in plans) or max(writers.values(), default=0) > 1:
            return {}
        groups = _Groups(batch, {plan.destination: plan for plan in plans})
        found: dict[int, FailureKind] = {}
        # A change with several faults meets them in this order, and so is put down for the first.
        for kind in sorted(self._recent, key=lambda it: (_FOREIGN_KEY, _UNIQUE, _CHECK, _NOT_NULL).index(it.sql_state)):
            if group := groups.get(kind.table):
                found |= {group.places[at]: kind for at in self._failing(kind, group, groups, bool(batch.starts))}
        return found

    def _failing(self, kind: FailureKind, group: _Group, groups: "_Groups", is_whole: bool) -> Iterator[int]:
        plan = group.plan
        if kind.sql_state == _NOT_NULL:
            required = [at for at in plan.written if plan.columns[at].not_null]
            return (at for at, row in enumerate(group.rows) if NULL in row and any(row[it] == NULL for it in required))
        if kind.sql_state == _CHECK:
            return self._failing_check(kind, group)
        if kind.sql_state == _UNIQUE and group.only_inserts:
            return self._duplicates(kind, group)
        if kind.sql_state == _FOREIGN_KEY and group.only_inserts and is_whole:
            return self._orphans(kind, group, groups)
        return iter(())

    def _failing_check(self, kind: FailureKind, group: _Group) -> Iterator[int]:
        plan = group.plan
        for check in plan.table.checks:
            if check.name == kind.constraint and (sent := _positions(plan, check.reads)):
                named = (
                    compose("{} AS {}", plan.columns[at].cast(slot(n)), plan.columns[at].identifier)
                    for n, at in enumerate(sent)
                )
                fails = compose("(SELECT {} FROM (SELECT {}) new)", statements.any_fails([check]), commas(named))
                yield from self._among(group, sent, fails)

    def _duplicates(self, kind: FailureKind, group: _Group) -> Iterator[int]:
        plan = group.plan
        for index in plan.table.indexes:
            is_named = index.name == kind.constraint and index.plain and index.enforced
            if is_named and (sent := _positions(plan, index.keys)):
                slots = {at: slot(n) for n, at in enumerate(sent)}
                yield from self._among(group, sent, statements.is_taken(plan, sent, slots.__getitem__))

    def _orphans(self, kind: FailureKind, group: _Group, groups: "_Groups") -> Iterator[int]:
        for constraint in group.plan.constraints:
            if constraint.name != kind.constraint or not (constraint.lacks_parent and constraint.other_table):
                continue
            parents, sent = groups.get(constraint.other_table), _positions(group.plan, constraint.columns or ())
            coming = _positions(parents.plan, constraint.parent_columns) if parents else []
            if sent and (not parents or (parents.only_inserts and coming)):
                arriving = set(_keys(coming, parents.rows)) if parents else set()
                lacks = constraint.lacks_parent(constraint.typed([slot(n) for n in range(len(sent))]))
                yield from self._among(group, sent, lacks, arriving)

    def _among(
        self, group: _Group, sent: list[int], condition: Sql, spared: set[tuple[bytes, ...]] | None = None
    ) -> Iterator[int]:
        """The rows whose values in `sent` meet the condition."""
        keys = list(_keys(sent, group.rows))
        distinct = [it for it in dict.fromkeys(keys) if UNCHANGED not in it and not (spared and it in spared)]
        if not distinct:
            return iter(())
        query = compose("SELECT s.n FROM {} WHERE {}", unnested(len(sent), numbered=True), condition)
        rows = run_on_columns(self._database, query.as_bytes(), zip(*distinct, strict=True), prepare=False)
        met = {distinct[n - 1] for (n,) in rows}
        return (at for at, key in enumerate(keys) if key in met)


class _Groups:
    def __init__(self, batch: Batch, plans: dict[TableName, Plan]) -> None:
        self._batch = batch
        self._plans = plans
        self._read: dict[TableName, _Group] = {}

    def get(self, table: TableName) -> _Group | None:
        if table in self._plans and table not in self._read:
            self._read[table] = self._gather(self._plans[table])
        return self._read.get(table)

    def _gather(self, plan: Plan) -> _Group:
        payloads = self._batch.payloads
        places = [at for at, step in enumerate(self._batch.steps) if step is plan]
        own = [payloads[at] for at in places]
        changes = take_all_apart(own)
        for at, payload, change in zip(places, own, changes, strict=True):
            payloads[at] = (payload[0], *change)
        try:
            rows = {at: new for at, (_, new) in zip(places, plan.mapped(changes), strict=True) if new is not None}
        except FormulaFailed:
            raise NeedsRowByRow from None
        return _Group(plan, list(rows), list(rows.values()), all(it[0] == INSERT for it in own))


def came_true(batch: Batch, predicted: dict[int, FailureKind], outcome: Outcome) -> bool:
    met = defaultdict(set)
    for failed in outcome.failures:
        met[failed.at].add(_kind_of(batch, failed.at, failed.failure.sql_state, failed.failure.constraint))
    return not outcome.absent and met == {at: {kind} for at, kind in predicted.items()}


def _kind_of(batch: Batch, at: int, sql_state: str, constraint: str | None) -> FailureKind | None:
    step = batch.steps[at]
    return FailureKind(step.destination, sql_state, constraint) if isinstance(step, Plan) else None


def _positions(plan: Plan, names: Iterable[str | None]) -> list[int]:
    """Empty unless the changes carry every one of the columns."""
    positions = [plan.position.get(name or "", -1) for name in names]
    return positions if set(positions) <= set(plan.written) else []


def _keys(positions: list[int], rows: list[Row]) -> Iterator[tuple[bytes, ...]]:
    return zip(*(map(itemgetter(at), rows) for at in positions), strict=True)
