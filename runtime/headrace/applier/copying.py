"""Applies a copy: as a first copy, as a resync, or for a command's repair or comparison."""

from collections.abc import Callable

from headrace.applier.chunks import Chunk, Step
from headrace.applier.errands import Errand
from headrace.applier.failures import Failure
from headrace.applier.masking import newly_hidden, recipes_of
from headrace.applier.plans import Payload, Plan, Route
from headrace.applier.reconciling import Reconciler
from headrace.applier.scrubbing import scrub_records
from headrace.applier.search_path import users_path
from headrace.applier.source_changes import follow_copy
from headrace.applier.staging import Misfit
from headrace.applier.work import Again, Work
from headrace.mapping.errors import FormulaFailed
from headrace.module.compose import copy_in
from headrace.module.reporter import BULK
from headrace.policy.continuity import Commit
from headrace.policy.errors import HeadraceError
from headrace.rows import Relation, Row, from_copy_text, to_copy_text
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.report import CopyProgress
from headrace.stream import pgoutput
from headrace.stream.messages import ROWS, SKIPPED, TABLE_END, TABLE_START, CopyStart, SkippedVector
from headrace.stream.pgoutput import INSERT, RELATION


class Copying:
    def __init__(
        self,
        work: Work,
        start: CopyStart,
        names: frozenset[str],
        errand: Errand | None,
        progress: Callable[[CopyProgress], None],
    ) -> None:
        """`names` are the tables of the copy that this applier takes."""
        self._work = work
        self._kit = work.kit
        self._start = start
        self._names = names
        self._errand = errand
        self._progress = progress
        self._unit = Commit(start.gradely_id, 0, 0)
        self._vectors = self._vectors_before_table = self._rows = self._tables = 0
        self._relation: Relation | None = None
        self._route: Route | None = None
        self._reconciler: Reconciler | None = None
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
        database = self._kit.database
        rules = [(rule, plan.table.rows) for plan in self._unchecked for rule in plan.rules if rule.on_new_rows]
        with self._work.users_path():
            if not all(rule.holds_throughout(database, rows) for rule, rows in rules):
                self._work.lessons.needs_care = True
                raise Again

    def _begin_table(self, relation: Relation) -> None:
        name, kit = str(relation.table), self._kit
        state = kit.ledger.edit(name)
        if not self._errand:
            follow_copy(state, self._start.tables[name], self._start.lsn)
        self._route = route = kit.router.route_to_write(relation, self._names)
        self._work.copying = kit.database.working_on = [route.destination]
        self._reconciler, self._vectors_before_table = None, self._vectors
        if not isinstance(route, Plan):
            return
        has_rows = route.table.has_rows(kit.database)
        if not (has_rows or self._errand):
            state.had_own_rows = False
            state.blank_columns = {it.name: None for it in route.own_columns} | state.blank_columns
        elif not state.joined:
            state.had_own_rows = route.table.oids[0] not in state.inherited
        if not self._errand and (hidden := newly_hidden(state.recipes or {}, state.facts, route.bound)):
            state.hidden |= hidden
            scrub_records(kit.ledger, route, hidden)
        if not self._errand or self._errand.mends:
            kit.router.note_use(route)
        if self._errand or (has_rows and state.need != "copy"):
            self._reconciler = Reconciler(self._work, route, self._unit.lsn, self._insert)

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
        if self._reconciler and unparsed:
            for block in blocks:
                self._reconciler.staging.add(block)
        elif not (isinstance(route, Plan) and unparsed and self._copy_unparsed(route, blocks, count)):
            for block in blocks:
                self._take_rows(route, from_copy_text(block, len(route.source.columns)))

    def _copy_unparsed(self, plan: Plan, blocks: list[bytes], count: int) -> bool:
        work = self._work
        takes_any_value = plan.written and len(plan.written) == len(plan.columns) and not plan.survival_tests
        if work.lessons.needs_care or self._kit.caution or not takes_any_value:
            return False

        def copy() -> int:
            with users_path(self._kit.database, plan.table.runs_users_code):
                return copy_in(self._kit.database, plan.copy_statement, blocks)

        if self._kit.sieve.is_wary or not work.attempt(copy):
            return False
        self._unchecked.add(plan)
        self._vectors += count
        work.vectors += count
        work.paths[BULK] += count
        return True

    def _take_rows(self, route: Route, rows: list[Row]) -> None:
        if self._reconciler and isinstance(route, Plan):
            mapped, failing = [], []
            for row in rows:
                try:
                    mapped.append(route.bound.map_row(row))
                except FormulaFailed:
                    failing.append(row)
                    self._reconciler.note_unstaged(route.describe(None, row))
            self._reconciler.staging.add(to_copy_text(mapped))
            rows = failing
        self._insert(route, rows)

    def _take_marker(self, message: bytes) -> None:
        marker = SkippedVector.model_validate_json(message[1:])
        if self._reconciler:
            self._reconciler.note_unstaged(marker.vector)
        self._apply([marker], [message])

    def _insert(self, route: Route, rows: list[Row]) -> set[int]:
        return self._apply([route] * len(rows), [(INSERT, None, row) for row in rows])

    def _apply(self, steps: list[Step], payloads: list[Payload]) -> set[int]:
        plain = bool(steps) and isinstance(steps[0], Plan)
        chunk = Chunk(steps, payloads, unit=self._unit, vectors_before=self._vectors, is_plain=plain)
        self._vectors += len(steps)
        return self._work.apply(chunk)

    def _end_table(self, route: Route) -> None:
        name, errand = str(route.source.table), self._errand
        state = self._kit.ledger.edit(name)
        if route.failure and errand:
            errand.problem = f"{route.destination}: {route.failure.summary}"
        elif route.failure and self._vectors == self._vectors_before_table:
            self._work.check_definitions()
            raise _misfit(route, route.failure)
        if self._reconciler and INSERT not in route.skipped:
            self._reconcile(route, self._reconciler)
        elif not errand:
            self._kit.conflicts.close_table(name, "resynced")
            state.prove(with_extra_rows=True, with_generated=not state.joined)
        if not errand:
            state.note_copied()
            state.recipes = recipes_of(state.facts, route.bound) if isinstance(route, Plan) else state.recipes
            state.blank_columns = {it: value for it, value in state.blank_columns.items() if not _sends(route, it)}
        self._route, self._tables = None, self._tables + 1

    def _reconcile(self, route: Route, reconciler: Reconciler) -> None:
        try:
            if self._errand is None:
                reconciler.resync()
            elif self._errand.records:
                reconciler.repair(self._errand)
            else:
                reconciler.verify(self._errand)
        except Misfit as misfit:
            self._work.check_definitions()
            raise _misfit(route, misfit.failure) from None


def _sends(route: Route, column: str) -> bool:
    return not isinstance(route, Plan) or column in route.position


def _misfit(route: Route, failure: Failure) -> HeadraceError:
    message = f"The copy of {route.destination} failed: {failure.summary}. Mend that and run `headrace resume`."
    return HeadraceError(
        Edge.APPLIER_TARGET,
        "ChangeDoesNotFit",
        message,
        ErrorType.DML,
        sql_state=failure.sql_state,
        table=str(route.destination),
    )
