"""Holds one range against the target's rows, within a transaction that stands at the range's place in the stream."""

from collections import Counter
from dataclasses import dataclass

from psycopg import sql

from headrace.applier.commit.transaction import Transaction
from headrace.applier.constraints.constraint import to_key
from headrace.applier.copy.resync import Resync
from headrace.applier.copy.verdict import Tally, unwritten_columns
from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import repair_key
from headrace.applier.ranges import scopes
from headrace.applier.ranges.comparison import Comparison, Purpose
from headrace.applier.state.tables import TableState
from headrace.applier.target.search_path import users_path
from headrace.module.postgres.compose import Sql, commas, compose
from headrace.module.postgres.copy_out import copy_out
from headrace.policy.continuity import Commit
from headrace.rows import Row, from_copy_text, lines_of, to_copy_text
from headrace.stream.pgoutput import INSERT
from headrace.stream.ranges import DigestColumns, Range, digest_of, generated_digest_of, without_last


def digest_columns(plan: Plan, state: TableState, lists_keys: bool) -> DigestColumns | None:
    """None if only the rows will do, because the applier computes some of their values or has yet to blank some."""
    listed = (scopes.indexed_key(plan) or []) if lists_keys else []
    if state.hidden or not plan.written or any(plan.columns[at].name in plan.bound.computed for at in plan.written):
        return None
    if not set(listed) <= set(plan.written):
        return None
    generated = unwritten_columns(plan, state.facts.unsent_columns)
    is_comparable = not (state.mapping or state.facts.mapping) and plan.table.columns.keys() >= set(generated)
    columns, keys = ([str(plan.bound.origin(plan.columns[at].name)) for at in it] for it in (plan.written, listed))
    return DigestColumns(columns=columns, generated=generated if is_comparable else [], listed=keys)


@dataclass
class RangeCheck:
    _transaction: Transaction
    _plan: Plan
    _comparison: Comparison
    _was_not_copied: bool
    _mends: bool

    def __post_init__(self) -> None:
        store = self._transaction.store
        self._database, self._state = store.database, store.tables[self._comparison.table]
        # Commit LSNs are even, so this names no transaction, and it sorts where the range stands.
        self._unit, self._inserted = Commit((store.position.applied_lsn - 1) | 1, 0, 0), 0

    def by_digest(self, found: Range, listed: bytes, wanted: DigestColumns) -> Tally | None:
        """None unless the digests agree."""
        plan, count = self._plan, len(wanted.generated)
        scope = self._scope(found, from_copy_text(listed, len(wanted.listed)))
        lines = self._lines(scope, wanted.generated, found.rows + 1)
        if digest_of(without_last(lines, count)) != found.digest:
            return None
        self._strike_out(scope)
        tally = Tally(rows=found.rows)
        if found.generated_digest is None:
            tally.unchecked_columns = set(unwritten_columns(plan, self._state.facts.unsent_columns))
        elif generated_digest_of(lines, count, set(found.patched)) != found.generated_digest:
            tally.differing_columns = set(wanted.generated)
        return tally

    def by_rows(self, found: Range, text: bytes) -> Tally:
        """Raises FormulaFailed and Misfit."""
        plan, comparison = self._plan, self._comparison
        is_parsed = plan.bound.changes_rows or comparison.finds_by_keys
        rows = list(map(plan.bound.map_row, from_copy_text(text, len(plan.source.columns)))) if is_parsed else []
        if (asked := comparison.asked_keys()) and (key := repair_key(plan)):
            scope = scopes.with_keys(plan, key[1], [list(to_key(comparison.moved[it])) for it in asked])
        else:
            positions = scopes.indexed_key(plan) or []
            scope = self._scope(found, [[row[at] for at in positions] for row in rows])
        self._strike_out(scope)
        if comparison.purpose is Purpose.COPY and (added := self._add_missing(scope, found.rows, text)) is not None:
            return Tally(rows=found.rows, differences=added)
        return self.against(scope, to_copy_text(rows) if plan.bound.changes_rows else text)

    def _add_missing(self, scope: Sql, count: int, text: bytes) -> int | None:
        """Returns how many rows that was. It does nothing, and returns None, if the target has any other there."""
        plan = self._plan
        if present := self._lines(scope, [], count + 1):
            lines = Counter(lines_of(text))
            lines.subtract(present)
            if not plan.takes_copy_text or min(lines.values()) < 0:
                return None
            text, count = b"".join(it + b"\n" for it in lines.elements()), count - len(present)
        if count:
            self._transaction.note_use(plan)
            if not (plan.takes_copy_text and self._transaction.try_copy(plan, [text], count)):
                self._insert(plan, from_copy_text(text, len(plan.source.columns)))
        return count

    def _lines(self, scope: Sql, generated: list[str], most: int) -> list[bytes]:
        plan = self._plan
        names = [*(plan.columns[at].name for at in plan.written), *generated]
        query = compose("SELECT {} FROM {} LIMIT {}", commas(sql.Identifier("t", it) for it in names), scope, most)
        with users_path(self._database, plan.table.runs_users_code):
            return [line for block, _ in copy_out(self._database, query) for line in lines_of(block)]

    def against(self, scope: Sql, text: bytes) -> Tally:
        """`text` is all that the source has of the scope, mapped."""
        resync = Resync(self._transaction, self._plan, self._unit.lsn, self._insert, scope)
        resync.diff.add(text)
        if self._comparison.purpose is Purpose.COPY:
            tally = resync.resync_range()
        elif self._comparison.purpose is Purpose.VERIFY:
            tally = resync.verify_range(self._mends)
        else:
            tally = resync.audit_range(self._was_not_copied, self._mends)
        self._transaction.check_constraints(self._unit)
        return tally

    def _scope(self, found: Range, keys: list[Row]) -> Sql:
        if self._comparison.finds_by_keys:
            return scopes.with_keys(self._plan, scopes.indexed_key(self._plan) or [], keys)
        return scopes.between_bounds(self._plan, found)

    def _strike_out(self, scope: Sql) -> None:
        if self._comparison.unmatched:
            with users_path(self._database, self._plan.table.runs_users_code):
                self._comparison.unmatched.strike_out(self._database, scope)

    def _insert(self, plan: Plan, rows: list[Row]) -> set[int]:
        self._transaction.note_use(self._plan)
        payloads = [(INSERT, None, row) for row in rows]
        batch = Batch([plan] * len(rows), list(payloads), unit=self._unit, vectors_before=self._inserted)
        self._inserted += len(rows)
        return self._transaction.apply(batch)
