"""Writes copied rows within one transaction, and puts those that fail to the handlers."""

from headrace.applier.commit.aborts import copied_row_name
from headrace.applier.commit.transaction import Transaction
from headrace.applier.errors.violations import RetryUnit
from headrace.applier.planning.batches import Batch, Step
from headrace.applier.planning.plans import Payload, Plan, Route
from headrace.module.postgres.compose import Sql
from headrace.policy.continuity import Commit
from headrace.rows import Row, from_copy_text
from headrace.stream.messages import SKIPPED, SkippedVector
from headrace.stream.pgoutput import DELETE, INSERT


class Loader:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction
        self.unit = Commit.of_copy(transaction.store.position.applied_lsn)
        self._vectors = 0

    def load(self, route: Route, text: bytes, scope: Sql | None = None) -> None:
        """Lines of COPY text, as the source sent them. They are among the rows of `scope` afterwards."""
        transaction, count = self.transaction, text.count(b"\n")
        if not (count and isinstance(route, Plan) and route.takes_copy_text):
            self.insert(route, from_copy_text(text, len(route.source.columns)))
            return
        transaction.note_use(route)
        if not transaction.try_copy(route, text, count):
            self.insert(route, from_copy_text(text, len(route.source.columns)))
        elif scope and not self._keeps_constraints(route, scope):
            # They went in unparsed, so it takes another try to tell which are to blame.
            transaction.earlier.needs_row_by_row = True
            raise RetryUnit

    def insert(self, route: Route, rows: list[Row]) -> set[int]:
        """Returns the places of the rows that were skipped."""
        store = self.transaction.store
        for seq, row in enumerate(rows if store.position.row_skips else (), self._vectors + 1):
            if copied_row_name(store, route.describe(None, row)) in store.position.row_skips:
                self.transaction.decisions.manual_skips.add(f"{self.unit.lsn}:{seq}")
        return self._apply([route] * len(rows), [(INSERT, None, row) for row in rows])

    def remove(self, route: Route, rows: list[Row]) -> None:
        """One row of the target for each of these whole rows. One that could never be written is not there."""
        if isinstance(route, Plan):
            failed = {id(row) for _, row in route.bound.map_rows(rows)[1]}
            rows = [it for it in rows if id(it) not in failed]
            self._apply([route] * len(rows), [(DELETE, row, None) for row in rows])

    def note_skipped(self, markers: list[SkippedVector]) -> None:
        self._apply(list(markers), [bytes([SKIPPED])] * len(markers))

    def finish(self) -> None:
        """Raises RetryUnit until no row that it has written breaks a constraint."""
        self.transaction.check_constraints(self.unit)

    def _keeps_constraints(self, plan: Plan, scope: Sql) -> bool:
        with self.transaction.users_path():
            return all(
                it.holds_throughout(self.transaction.store.database, scope) for it in plan.constraints if it.on_new_rows
            )

    def _apply(self, steps: list[Step], payloads: list[Payload]) -> set[int]:
        if not steps:
            return set()
        if isinstance(plan := steps[0], Plan):
            self.transaction.note_use(plan)
        batch = Batch(steps, payloads, unit=self.unit, vectors_before=self._vectors, is_plain=isinstance(plan, Plan))
        self._vectors += len(steps)
        return self.transaction.apply(batch)
