"""Holds staged rows of the source against the target's: for a resync, a repair, `verify` or the audit.

It decides which differences count, and which may be mended.
"""

from collections.abc import Callable, Iterator
from typing import Any

from headrace.applier.commit.transaction import Transaction
from headrace.applier.constraints.constraint import to_key
from headrace.applier.copy.diff import TableDiff
from headrace.applier.copy.jobs import CommandJob
from headrace.applier.copy.scrubbing import secret_columns
from headrace.applier.copy.verdict import UNPAIRED, Tally, Verdict, unwritten_columns
from headrace.applier.errors.violations import Touch
from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import mapped_rows, repair_key
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.masking import is_same, recipes_of
from headrace.applier.state.tables import EVERY_COLUMN
from headrace.mapping.tables import Mappings
from headrace.module.postgres.compose import Sql
from headrace.rows import FORMULA_TYPE, Column, Row
from headrace.spec.commands import Conflict
from headrace.stream.pgoutput import INSERT

_UNMAPPED = Mappings([], lambda name, key: b"")

Insert = Callable[[Plan, list[Row]], set[int]]
"""Returns the places of the rows that were skipped."""


class CannotMend(Exception):
    """These rows cannot be mended apart from the rest of their table, or of the target."""


class Resync:
    def __init__(
        self, transaction: Transaction, plan: Plan, gradely_id: int, insert: Insert, scope: Sql | None = None
    ) -> None:
        self.diff = TableDiff(transaction.store.database, plan, scope)
        self._transaction = transaction
        self._plan = plan
        self._gradely_id = gradely_id
        self._insert = insert
        self._name = str(plan.source.table)
        self._conflicts = ConflictTable(transaction.store)
        self._state = transaction.store.tables[self._name]
        self._verdict = Verdict(transaction.store, plan)
        self._hidden = self._state.hidden
        self._unstaged: list[Row] | None = []
        """The rows that a formula failed on, as far as they can be mapped. None if the key of one cannot."""

    def note_unstaged(self, vector: dict[str, Any]) -> None:
        rows = mapped_rows(self._plan, vector, self._plan.compare_key or self._plan.written)
        if rows and self._unstaged is not None:
            self._unstaged += rows
        else:
            self._unstaged = None

    def resync(self) -> None:
        kept, is_whole = self._compare(self._verdict.may_resync_remove)
        self._mend()
        self._verdict.of_resync(kept, is_whole)

    def resync_range(self) -> Tally:
        tally = Tally(self.diff.rows, kept=self._compare(self._verdict.may_resync_remove, pairs=False)[0])
        tally.differences = self.diff.count().differences
        self._mend_range(tally)
        return tally

    def repair(self, job: CommandJob) -> None:
        """Of the rows that the job's records name."""
        plan, key = self._plan, repair_key(self._plan)
        positions = key[1] if key else plan.written
        rows = (row for it in job.records for row in mapped_rows(plan, it.vector, positions))
        self.diff.restrict(positions, [[row[at] for at in positions] for row in rows])
        self._compare(may_remove=True)
        self._mend()
        self._conflicts.close(self._conflicts.by_ids([it.id for it in job.records]), job.resolution)

    def verify(self, job: CommandJob) -> None:
        kept, is_whole = self._compare(not self._verdict.is_shared, pairs=job.mends)
        tally = self._tally(kept=kept, is_whole=is_whole)
        if job.mends:
            self._mend()
        job.results[self._name] = self._verdict.of_verify(tally, job.resolution if job.mends else None)

    def verify_range(self, mends: bool) -> Tally:
        """Every difference counts. The tally is of what it found, before any mending."""
        tally = self._tally(kept=self._compare(not self._verdict.is_shared, pairs=False)[0])
        if mends and (tally.differences or self._hidden):
            self._mend_range(tally)
        return tally

    def audit_range(self, was_not_copied: bool, mends: bool) -> Tally:
        """Passes over what may differ by design."""
        state, diff = self._state, self.diff
        kept, _ = self._compare(self._verdict.owns_every_row, pairs=False)
        allowed = diff.ignore(missing=was_not_copied, different=was_not_copied and state.had_own_rows)
        # `verify` would count them, so the table is not proved equal with them.
        allowed += 0 if self._verdict.is_shared or self._verdict.keeps_by_design else kept
        if diff.count().differences:
            allowed += diff.ignore_known(self._rows_of(self._conflicts.discarded_pages))
        tally = self._tally(kept=kept, allowed=allowed)
        if mends and tally.unexplained:
            diff.ignore_known(self._rows_of(self._conflicts.open_pages))
            self._mend_range(tally)
            tally.mended, tally.unexplained = tally.unexplained, 0
        return tally

    def _mend_range(self, tally: Tally) -> None:
        if self._hidden or (tally.kept and not self._plan.compare_key):
            raise CannotMend
        self._mend()

    def _tally(self, kept: int, allowed: int = 0, is_whole: bool = True) -> Tally:
        differences = self.diff.count().differences
        unexplained, sample = self.diff.explain(self._rows_of(self._conflicts.open_pages)) if differences else (0, [])
        unchecked = set(unwritten_columns(self._plan, self._state.facts.unsent_columns))
        counts = self.diff.rows, differences, unexplained, kept, allowed
        return Tally(*counts, sample=sample, is_whole=is_whole, unchecked_columns=unchecked)

    def _rows_of(self, records: Callable[[Sql], Iterator[list[Conflict]]]) -> Iterator[list[Row]]:
        plan, key = self._plan, self._plan.compare_key or self._plan.written
        for page in records(self._conflicts.by_source(self._name)):
            yield [row for it in page for row in mapped_rows(plan, it.vector, key)]

    def _compare(self, may_remove: bool, pairs: bool = True) -> tuple[int, bool]:
        """Returns how many rows that only the target has are to stay, and whether all else can be mended."""
        diff, is_whole = self.diff, True
        diff.compare(unwanted=[it for it in self._plan.own_columns if it.name in self._hidden and not it.generated])
        if self._unstaged:
            diff.spare(self._unstaged)
        if may_remove and not self._verdict.keeps_by_design and self._unstaged is not None:
            return 0, True
        counts = diff.count()
        if pairs and counts.extra and counts.missing and not self._plan.compare_key:
            is_whole = self._pair()
            counts = diff.count()
        hidden = [it for name, it in self._plan.table.columns.items() if name in self._hidden and not it.generated]
        if hidden and pairs and self._verdict.owns_every_row and not diff.blank_extra_rows(hidden):
            # A row that cannot be without its hidden value goes, though it would otherwise stay.
            return 0, True
        diff.ignore(extra=True, missing=not is_whole)
        return counts.extra, is_whole

    def _pair(self) -> bool:
        """With no key, a row whose column changed looks new, and would stand beside its former self."""
        state, plan = self._state, self._plan
        changed, before, now = state.source_changes.keys(), state.recipes or {}, recipes_of(state.facts, plan.bound)
        unchanged = [
            at
            for at in plan.written
            if changed.isdisjoint(plan.bound.inputs(plan.columns[at].name))
            and plan.columns[at].name not in state.target_changes
            and (EVERY_COLUMN not in changed or is_same(before.get(plan.columns[at].name), now[plan.columns[at].name]))
        ]
        if state.stale == UNPAIRED:
            return False
        if unchanged == plan.written:
            return True
        if not unchanged or self._verdict.is_shared:
            return False
        self.diff.pair_by(unchanged)
        return True

    def _mend(self) -> None:
        transaction, plan, diff = self._transaction, self._plan, self.diff
        if not diff.count().differences:
            return
        for constraint in plan.referenced_by:
            for keys in diff.leaving_keys(constraint):
                transaction.violations.add(constraint, [Touch(key) for key in keys])
        kept = [it for it in plan.own_columns if it.name not in self._hidden]
        replacing, new = diff.displace(kept, secret_columns(plan, self._hidden))
        own = [Column(it.name, FORMULA_TYPE, -1, False) for it in kept]
        whole_rows, sent_columns, skipped = _Restoring(plan, own), _Restoring(plan, []), []
        for page in replacing:
            skipped += [page[at][0] for at in self._insert(whole_rows, _rows(page))]
        for page in new:
            self._insert(sent_columns, _rows(page))
        put_back = []
        for page in diff.displaced_by(skipped, kept) if skipped else ():
            batch = Batch([whole_rows] * len(page), [(INSERT, None, row) for row in _rows(page)])
            failed = transaction.apply_without_handlers(batch)
            put_back += [row[0] for at, row in enumerate(page) if at not in failed]
        store = transaction.store
        diff.archive(store.own("displaced_rows"), store.records_id, self._gradely_id, put_back)


def _rows(page: list[tuple[Any, ...]]) -> list[Row]:
    return [list(to_key(row[1:])) for row in page]


class _Restoring(Plan):
    """Inserts rows that are mapped already, and describes them in the stream's terms as far as they can be."""

    def __init__(self, plan: Plan, own_columns: list[Column]) -> None:
        shape = plan.bound.output._replace(columns=(*plan.bound.output.columns, *own_columns))
        source = shape._replace(table=plan.source.table)
        super().__init__(source, _UNMAPPED.bind(shape), plan.table, frozenset(), plan.constraints, plan.forms)
        self._original = plan

    def describe(self, old: Row | None, new: Row | None) -> dict[str, Any]:
        origin = self._original.bound.origin
        named = super().describe(old, new)["new"]
        values = {origin(name): text for name, text in named.items() if origin(name)}
        return self._original.describe(None, None) | {"new": values}
