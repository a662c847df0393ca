"""One transaction on the target: applies batches, and keeps what its commit has to record and count."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import chain

from headrace.applier.commit.filling import note_failure
from headrace.applier.errors.decisions import (
    HandlerDecisions,
    StopAtChange,
    absent_changes,
    describe,
    from_capture,
    route_at,
)
from headrace.applier.errors.violations import EarlierTries, OpenViolations, Touch
from headrace.applier.planning.batches import Batch, Note, Truncation
from headrace.applier.planning.failures import INCOMPLETE, broke
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.planning.scanner import Effect, Scanner
from headrace.applier.state.store import MetadataStore
from headrace.applier.target.search_path import users_path
from headrace.applier.writing.paths import BatchWriter
from headrace.applier.writing.rowwise.writer import Outcome
from headrace.module.reporter import BULK, ROW_BY_ROW
from headrace.policy.continuity import Commit, Replay
from headrace.policy.errors.exceptions import HeadraceError
from headrace.policy.errors.failed_change import FailedChange, Failure
from headrace.rows import Relation
from headrace.spec.handler import Edge
from headrace.spec.tables import TableName
from headrace.stream.messages import SkippedVector

Record = Callable[[Iterable[FailedChange]], None]


class TargetChanged(Exception):
    """The target is no longer as the transaction's plans suppose, so its changes must be read and planned anew."""


@dataclass
class Transaction:
    store: MetadataStore
    _scanner: Scanner
    _writer: BatchWriter
    decisions: HandlerDecisions
    earlier: EarlierTries
    record: Record
    _notice: Callable[[Batch], None]

    def __post_init__(self) -> None:
        self.violations = OpenViolations(self.store.database, self.earlier, self.decisions)
        self.decisions.is_filling = self._is_filling
        self.absent: Counter[bool] = Counter()
        """By whether the change was a delete."""
        self.vectors = 0
        self.paths: Counter[str] = Counter()
        self.truncated: set[str] = set()
        self.copying: list[TableName] = []
        """The one table that a copy is at, for an error to name."""

    def scan(self, messages: list[bytes], batch: Batch, replay: Replay | None = None) -> None:
        self._take_effects(self._scanner.scan(messages, batch, replay))

    def route(self, relation: Relation, arriving: frozenset[str] = frozenset()) -> Route:
        """For rows that do not come as the stream's messages. Call `note_use` before writing any."""
        return self._scanner.route_to_write(relation, arriving)

    def note_use(self, plan: Plan) -> None:
        self._take_effects(self._scanner.effects_of_use(plan))

    def apply(self, batch: Batch, *, row_by_row: bool = False) -> set[int]:
        """Returns the places of the changes that were skipped. Raises StopAtChange with none of the batch applied."""
        self._notice(batch)
        outcome = self._write(batch, row_by_row) if any(batch.steps) else None
        skipped = self._settle_failures(batch, outcome) if outcome else set()
        for note in batch.notes:
            self._take_note(batch, note, skipped)
        for plan in {batch.steps[at] for at, _ in outcome.absent} if outcome else ():
            if isinstance(plan, Plan) and self.store.tables[str(plan.source.table)].facts.partitions:
                self.store.edit(str(plan.source.table)).note_absent_row()
        return skipped

    def apply_without_handlers(self, batch: Batch) -> dict[int, Failure]:
        with self.users_path():
            return {it.at: it.failure for it in self._writer.row_by_row.apply(batch).failures}

    def try_copy(self, plan: Plan, blocks: list[bytes], count: int) -> bool:
        if self.earlier.needs_row_by_row or not self._writer.try_copy(plan, blocks, self.decisions.skips_all):
            return False
        self.vectors += count
        self.paths[BULK] += count
        return True

    def users_path(self) -> AbstractContextManager[None]:
        return users_path(self.store.database, self._scanner.runs_users_code)

    def check_definitions(self) -> None:
        if self._scanner.are_routes_outdated():
            raise TargetChanged

    def check_constraints(self, unit: Commit) -> None:
        """At the end of a large unit. Raises RetryUnit until no key that it touched offends."""
        with self.users_path():
            constraint = self.violations.settle(unit)
        if constraint:
            self.check_definitions()
            failure = broke(constraint)
            message = (
                f"Rows that the source no longer has are still referenced on the target (constraint {constraint.name});"
                " remove the rows that refer to them, then run `headrace resume`."
            )
            details = {"subtype": failure.subtype, "sql_state": failure.sql_state, "constraint": constraint.name}
            raise HeadraceError(Edge.APPLIER_TARGET, "ConstraintViolation", message, failure.type, **details)

    def _write(self, batch: Batch, row_by_row: bool) -> Outcome:
        scanner, earlier = self._scanner, self.earlier
        self.store.database.working_on = self.copying or {it.destination for it in scanner.used.values()}
        earlier.stop_if_due(batch)
        may_go_in_bulk = not (row_by_row or earlier.needs_row_by_row)
        if outcome := self._writer.try_in_bulk(batch, scanner.runs_users_code, may_go_in_bulk):
            for constraint, keys in outcome.offending.items():
                self.violations.add(constraint, [Touch(key) for key in keys])
            return outcome
        outcome = self._writer.write_row_by_row(batch, scanner.runs_users_code, earlier.left_out(batch))
        with self.users_path():
            self.violations.note(batch, outcome)
        return outcome

    def _settle_failures(self, batch: Batch, outcome: Outcome) -> set[int]:
        if outcome.failures:
            self.check_definitions()
        try:
            skipped = self.decisions.skipped(batch, outcome)
        except StopAtChange:
            self._writer.undo()
            raise
        self._writer.learn(batch, outcome)
        places, recorded = {it.at for it, _ in skipped}, []
        for failed, decision in skipped:
            if not self._is_filling(table := route_at(batch, failed.at).source.table):
                recorded.append((failed, decision))
            elif failed.failure != INCOMPLETE:
                note_failure(self.store.edit(str(table)), batch, failed.at)
        markers = (
            from_capture(batch, at, step, self.store.tables[str(step.table)].destination)
            for at, step in enumerate([] if batch.is_plain else batch.steps)
            if isinstance(step, SkippedVector)
        )
        self.record(chain((describe(batch, it.at, it.failure, decision) for it, decision in recorded), markers))
        absent = [it for it in outcome.absent if not self._is_filling(route_at(batch, it[0]).source.table)]
        self.absent.update(absent_changes(batch, replace(outcome, absent=absent)))
        self.vectors += len(batch.steps)
        self.paths.update({BULK: outcome.in_bulk, ROW_BY_ROW: batch.count - outcome.in_bulk})
        return places

    def _is_filling(self, table: TableName) -> bool:
        """For a change of the stream. It holds even if the table's copy has been given up within this transaction."""
        return not (self.decisions.skips_all or self.copying) and self.store.tables[str(table)].need is not None

    def _take_effects(self, effects: Iterable[Effect]) -> None:
        for table, edit in effects:
            edit(self.store.edit(table))

    def _take_note(self, batch: Batch, note: Note, skipped: set[int]) -> None:
        store, commit = self.store, batch.commit_of(note.transaction)
        state = store.tables[note.table]
        if note.partition:
            is_known = note.partition in state.facts.partitions
            if state.partition_log.is_news(note.partition, is_known):
                store.edit(note.table).partition_log.note_write(note.partition, commit.lsn, is_known)
        elif note.at not in skipped:
            step = batch.steps[note.at]
            was_applied = isinstance(step, Truncation) and any(str(it.source.table) == note.table for it in step.routes)
            store.edit(note.table).note_truncation(commit, was_applied)
            if was_applied and isinstance(step, Truncation) and not step.by_delete:
                self.truncated.add(note.table)
