"""One transaction on the target: applies batches, and keeps what its commit has to record and count."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain

from headrace.applier.commit.filling import note_deferred_change, note_deferred_row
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
from headrace.applier.planning.failures import CLASHES, still_referenced
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.planning.scanner import Effect, Scanner
from headrace.applier.planning.sharing import Sharing
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import TableState
from headrace.applier.target.search_path import users_path
from headrace.applier.writing.paths import BatchWriter
from headrace.applier.writing.rowwise.writer import Outcome
from headrace.module.reporter import BULK, ROW_BY_ROW
from headrace.policy.continuity import Commit, Replay
from headrace.policy.errors.failed_change import FailedChange, Failure
from headrace.spec.tables import TableName
from headrace.stream.messages import SkippedVector

Record = Callable[[Iterable[FailedChange]], None]


class TargetChanged(Exception):
    """The target is no longer as the transaction's plans suppose, so its changes must be read and planned anew."""


@dataclass
class Transaction:
    store: MetadataStore
    sharing: Sharing
    _scanner: Scanner
    _writer: BatchWriter
    decisions: HandlerDecisions
    earlier: EarlierTries
    record: Record
    _notice: Callable[[Batch, Iterable[str]], None]

    def __post_init__(self) -> None:
        self.violations = OpenViolations(self.store.database, self.earlier, self.decisions)
        self.decisions.is_deferred = self._is_deferred
        self.absent: Counter[bool] = Counter()
        """By whether the change was a delete."""
        self.vectors = 0
        self.paths: Counter[str] = Counter()
        self.truncated: set[str] = set()
        self.copying: list[TableName] = []
        """The table that it copies rows into, if that is what it is for."""
        self.defers_clashes = False
        """A copied row may clash with a stale one that another range has yet to mend."""

    def scan(self, messages: list[bytes], batch: Batch, replay: Replay | None = None) -> None:
        self._take_effects(self._scanner.scan(messages, batch, replay))

    def route(self, name: str, is_copy: bool = False) -> Route:
        """For rows that do not come as the stream's messages. Call `note_use` before writing any."""
        route = self._scanner.route_to_write(self.store.tables[name].facts.relation(TableName.parse(name)), is_copy)
        self.copying = self.store.database.working_on = [route.destination]
        return route

    def note_use(self, plan: Plan) -> None:
        self._take_effects(self._scanner.effects_of_use(plan))

    def apply(self, batch: Batch, *, row_by_row: bool = False) -> set[int]:
        """Returns the places of the changes that were skipped. Raises StopAtChange with none of the batch applied."""
        if not self.copying:
            self._notice(batch, self._scanner.used)
        outcome = self._write(batch, row_by_row) if any(batch.steps) else None
        skipped = self._settle_failures(batch, outcome) if outcome else set()
        for note in batch.notes:
            self._take_note(batch, note, skipped)
        for plan in {*outcome.lacking, *(batch.steps[at] for at, _ in outcome.absent)} if outcome else ():
            if isinstance(plan, Plan) and self.store.tables[str(plan.source.table)].facts.partitions:
                self.store.edit(str(plan.source.table)).note_absent_row()
        return skipped

    def apply_without_handlers(self, batch: Batch) -> dict[int, Failure]:
        with self.users_path():
            return {it.at: it.failure for it in self._writer.row_by_row.apply(batch).failures}

    def try_copy(self, plan: Plan, text: bytes, count: int) -> bool:
        if self.earlier.needs_row_by_row or not self._writer.try_copy(plan, text):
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
            raise still_referenced(constraint)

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
        recorded = []
        for failed, decision in skipped:
            if not self._is_deferred(table := route_at(batch, failed.at).source.table, failed.failure):
                recorded.append((failed, decision))
            elif self.copying:
                note_deferred_row(self.store.edit(str(table)))
            else:
                note_deferred_change(self.store.edit(str(table)), batch, failed.at)
        markers = (
            from_capture(batch, at, step, self.store.tables[str(step.table)].destination)
            for at, step in enumerate([] if batch.is_plain else batch.steps)
            if isinstance(step, SkippedVector)
        )
        self.record(chain((describe(batch, it.at, it.failure, decision) for it, decision in recorded), markers))
        self.absent.update(absent_changes(batch, outcome))
        self.vectors += len(batch.steps)
        self.paths.update({BULK: outcome.in_bulk, ROW_BY_ROW: batch.count - outcome.in_bulk})
        return {it.at for it, _ in recorded}

    def _is_deferred(self, table: TableName, failure: Failure) -> bool:
        """Whether it may come of nothing but the rows that the table's copy has yet to bring or to mend."""
        state = self._state_of(table)
        if self.copying or not state.need:
            return self.defers_clashes and failure.sql_state in CLASHES
        return not state.is_flowing or (failure.sql_state in CLASHES and not state.has_only_current_rows)

    def _state_of(self, table: TableName) -> TableState:
        return self.store.tables[str(table)]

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
