"""Applies a copy: as a first copy, as a resync, or for a command's repair or comparison."""

from collections.abc import Callable
from dataclasses import dataclass

from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.diff import Misfit
from headrace.applier.copy.jobs import CommandJob
from headrace.applier.copy.resync import Resync
from headrace.applier.copy.scrubbing import scrub_records
from headrace.applier.ddl.source_changes import follow_copy
from headrace.applier.errors.violations import RetryUnit
from headrace.applier.planning.batches import Batch, Step
from headrace.applier.planning.plans import Payload, Plan, Route
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.masking import newly_hidden, recipes_of
from headrace.applier.state.tables import TableState
from headrace.mapping.errors import FormulaFailed
from headrace.policy.errors.exceptions import HeadraceError
from headrace.policy.errors.failed_change import Failure
from headrace.rows import Relation, Row, from_copy_text, to_copy_text
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.report import CopyProgress
from headrace.stream import pgoutput
from headrace.stream.messages import ROWS, SKIPPED, TABLE_END, TABLE_START, CopyStart, SkippedVector
from headrace.stream.pgoutput import INSERT, RELATION


@dataclass
class CopyLoader:
    """`names` are the tables of the copy that this applier takes."""

    _transaction: Transaction
    _start: CopyStart
    _names: frozenset[str]
    _job: CommandJob | None
    _progress: Callable[[CopyProgress], None]

    def __post_init__(self) -> None:
        self._store = self._transaction.store
        self._unit = self._start.commit
        self._vectors = self._vectors_before_table = self._rows = self._tables = 0
        self._relation: Relation | None = None
        self._route: Route | None = None
        self._resync: Resync | None = None
        self._blocks: list[bytes] = []
        self._unchecked: set[Plan] = set()

    def take(self, messages: list[bytes]) -> None:
        for message in messages:
            kind = message[0]
            if kind == RELATION:
                self._relation = pgoutput.decode_relation(message)
            elif kind == TABLE_START and self._relation and str(self._relation.table) in self._names:
                self._begin_table(self._relation)
            elif self._route and kind == ROWS:
                self._blocks.append(message[5:])
            elif self._route and kind == SKIPPED:
                self._flush(self._route)
                self._take_marker(message)
            elif self._route and kind == TABLE_END:
                self._flush(self._route)
                self._end_table(self._route)
        if self._route:
            self._flush(self._route)

    def finish(self) -> None:
        """Rows that went in unparsed touched keys that we never saw, so their tables are checked whole."""
        database = self._store.database
        constraints = [
            (constraint, plan.table.rows)
            for plan in self._unchecked
            for constraint in plan.constraints
            if constraint.on_new_rows
        ]
        with self._transaction.users_path():
            if not all(constraint.holds_throughout(database, rows) for constraint, rows in constraints):
                self._transaction.earlier.needs_row_by_row = True
                raise RetryUnit
        self._transaction.check_constraints(self._unit)

    def _begin_table(self, relation: Relation) -> None:
        name, store = str(relation.table), self._store
        state = store.edit(name)
        if not self._job:
            follow_copy(state, self._start.tables[name], self._start.lsn)
        self._route = route = self._transaction.route(relation, self._names)
        self._transaction.copying = store.database.working_on = [route.destination]
        self._resync, self._vectors_before_table = None, self._vectors
        if not isinstance(route, Plan):
            return
        has_rows = route.table.has_rows(store.database)
        if not (has_rows or self._job):
            note_empty(state, route)
        elif not state.joined:
            state.had_own_rows = route.table.oids[0] not in state.inherited
        if not self._job and (hidden := newly_hidden(state.recipes or {}, state.facts, route.bound)):
            state.hidden |= hidden
            scrub_records(store, route, hidden)
        if not self._job or self._job.mends:
            self._transaction.note_use(route)
        if self._job or (has_rows and state.need != "copy"):
            self._resync = Resync(self._transaction, route, self._unit.lsn, self._insert)

    def _flush(self, route: Route) -> None:
        blocks, self._blocks = self._blocks, []
        if not any(blocks) or INSERT in route.skipped:
            return
        count = sum(block.count(b"\n") for block in blocks)
        self._rows += count
        self._progress(
            CopyProgress(
                table=str(route.source.table),
                tables_done=self._tables,
                tables_total=len(self._names),
                rows_done=self._rows,
                rows_estimated=max(self._rows, self._start.rows_estimated),
            )
        )
        unparsed = isinstance(route, Plan) and not route.bound.changes_rows
        if self._resync and unparsed:
            for block in blocks:
                self._resync.diff.add(block)
        elif not (isinstance(route, Plan) and unparsed and self._copy_unparsed(route, blocks, count)):
            for block in blocks:
                self._take_rows(route, from_copy_text(block, len(route.source.columns)))

    def _copy_unparsed(self, plan: Plan, blocks: list[bytes], count: int) -> bool:
        if not (plan.takes_copy_text and self._transaction.try_copy(plan, blocks, count)):
            return False
        self._unchecked.add(plan)
        self._vectors += count
        return True

    def _take_rows(self, route: Route, rows: list[Row]) -> None:
        if self._resync and isinstance(route, Plan):
            mapped, failing = [], []
            for row in rows:
                try:
                    mapped.append(route.bound.map_row(row))
                except FormulaFailed:
                    failing.append(row)
                    self._resync.note_unstaged(route.describe(None, row))
            self._resync.diff.add(to_copy_text(mapped))
            rows = failing
        self._insert(route, rows)

    def _take_marker(self, message: bytes) -> None:
        marker = SkippedVector.model_validate_json(message[1:])
        if self._resync:
            self._resync.note_unstaged(marker.vector)
        self._apply([marker], [message])

    def _insert(self, route: Route, rows: list[Row]) -> set[int]:
        return self._apply([route] * len(rows), [(INSERT, None, row) for row in rows])

    def _apply(self, steps: list[Step], payloads: list[Payload]) -> set[int]:
        plain = bool(steps) and isinstance(steps[0], Plan)
        batch = Batch(steps, payloads, unit=self._unit, vectors_before=self._vectors, is_plain=plain)
        self._vectors += len(steps)
        return self._transaction.apply(batch)

    def _end_table(self, route: Route) -> None:
        name, job = str(route.source.table), self._job
        state = self._store.edit(name)
        if route.failure and job:
            job.problem = f"{route.destination}: {route.failure.summary}"
        elif route.failure and self._vectors == self._vectors_before_table:
            self._transaction.check_definitions()
            raise _misfit(route, route.failure)
        if self._resync and INSERT not in route.skipped:
            self._compare_staged(route, self._resync)
        elif not job:
            ConflictTable(self._store).close_table(name, "resynced")
            state.prove(with_extra_rows=True, with_generated=not state.joined)
        if not job:
            note_copied(state, route)
        self._route, self._tables = None, self._tables + 1

    def _compare_staged(self, route: Route, resync: Resync) -> None:
        try:
            if self._job is None:
                resync.resync()
            elif self._job.records:
                resync.repair(self._job)
            else:
                resync.verify(self._job)
        except Misfit as misfit:
            self._transaction.check_definitions()
            raise _misfit(route, misfit.failure) from None


def note_empty(state: TableState, plan: Plan) -> None:
    state.had_own_rows = False
    state.blank_columns = {it.name: None for it in plan.own_columns} | state.blank_columns


def note_copied(state: TableState, route: Route) -> None:
    state.note_copied()
    state.recipes = recipes_of(state.facts, route.bound) if isinstance(route, Plan) else state.recipes
    state.blank_columns = {it: value for it, value in state.blank_columns.items() if not _sends(route, it)}


def _sends(route: Route, column: str) -> bool:
    return not isinstance(route, Plan) or column in route.position


def _misfit(route: Route, failure: Failure) -> HeadraceError:
    message = f"The copy of {route.destination} failed: {failure.summary}. Mend that and run `headrace resume`."
    details = {"sql_state": failure.sql_state, "table": str(route.destination)}
    return HeadraceError(Edge.APPLIER_TARGET, "ChangeDoesNotFit", message, ErrorType.DML, **details)
