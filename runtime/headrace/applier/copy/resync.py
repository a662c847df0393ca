"""Holds staged rows of the source against the target's: for a resync, a repair, `verify` or the audit.

It decides which differences count, and which may be mended.
"""

from collections.abc import Callable, Iterator
from typing import Any

from headrace.applier.constraints.constraint import to_key
from headrace.applier.copy.diff import TableDiff
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.scrubbing import secret_columns
from headrace.applier.copy.stage import Stage
from headrace.applier.copy.verdict import UNPAIRED, Tally, Verdict, unwritten_columns
from headrace.applier.errors.violations import Touch
from headrace.applier.jobs import CommandJob
from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import mapped_rows
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.masking import is_same, recipes_of
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import EVERY_COLUMN, Fill
from headrace.applier.target.tables import TargetColumn
from headrace.mapping.tables import Mappings
from headrace.module.postgres.compose import Sql, all_of, compose
from headrace.rows import FORMULA_TYPE, Column, Row
from headrace.spec.commands import Conflict
from headrace.stream.pgoutput import INSERT

_UNMAPPED = Mappings([], lambda name, key: b"")


class CannotMend(Exception):
    """These rows cannot be mended apart from the rest of their table, or of the target."""


class Resync:
    def __init__(self, loader: Loader, plan: Plan, stage: Stage, scope: Sql, unstaged: list[Row] | None) -> None:
        """`unstaged` are the rows that a formula failed on, as far as they can be mapped; None if a key cannot be."""
        self._transaction = transaction = loader.transaction
        self.diff = TableDiff(transaction.store.database, plan, stage, scope)
        self._loader = loader
        self._plan = plan
        self._name = str(plan.source.table)
        self._conflicts = ConflictTable(transaction.store)
        self._state = transaction.store.tables[self._name]
        self._verdict = Verdict(transaction, plan)
        self._hidden = self._state.hidden
        self._unstaged = unstaged

    def resync(self, fill: Fill, is_all: bool) -> Tally:
        kept, is_whole = self._compare(self._verdict.may_resync_remove)
        if fill.passes and fill.since and self._state.skipped:
            # The handlers have heard of these.
            self.diff.ignore_known(self._rows_of(self._conflicts.open_pages, self._conflicts.after(fill.since)))
        tally = Tally(self.diff.rows, self.diff.count().differences, kept=kept, is_whole=is_whole)
        if tally.differences and self._state.deferred_since:
            self.diff.take_back(displaced_since(self._transaction.store, self._plan, self._state.deferred_since))
        self._mend(is_all)
        return tally

    def insert_anew(self) -> int:
        """Takes the scope's rows out, and puts each to the constraints and the handlers. Returns how many stay out."""
        self.diff.distrust()
        skipped = self._replace()
        self.diff.archive_only(skipped)
        self._archive([])
        return len(skipped)

    def repair(self, job: CommandJob) -> None:
        """Of the rows that the job's records name. Unless it has keys, the stage and the scope hold every row."""
        plan = self._plan
        if not job.keys:
            self.diff.restrict([row for it in job.records for row in mapped_rows(plan, it.vector, plan.written)])
        self._compare(may_remove=True)
        self._mend()
        self._conflicts.close(self._conflicts.by_ids([it.id for it in job.records]), "repaired")

    def verify(self, mends: bool) -> Tally:
        """Every difference counts. The tally is of what it found, before any mending."""
        kept, is_whole = self._compare(not self._verdict.is_shared, pairs=mends)
        tally = self._tally(kept=kept, is_whole=is_whole)
        if mends:
            self._mend()
        return tally

    def audit(self, mends: bool) -> Tally:
        """Passes over what may differ by design."""
        state, diff = self._state, self.diff
        was_not_copied = bool(state.was_not_copied)
        kept, _ = self._compare(self._verdict.owns_every_row, pairs=False)
        allowed = diff.ignore(missing=was_not_copied, different=was_not_copied and state.had_own_rows)
        # `verify` would count them, so the table is not proved equal with them.
        allowed += 0 if self._verdict.is_shared or self._verdict.keeps_by_design else kept
        if diff.count().differences:
            allowed += diff.ignore_known(self._rows_of(self._conflicts.discarded_pages))
        tally = self._tally(kept=kept, allowed=allowed)
        if mends and tally.unexplained:
            if self._hidden or (kept and not self._plan.compare_key):
                raise CannotMend
            diff.ignore_known(self._rows_of(self._conflicts.open_pages))
            self._mend()
            tally.mended, tally.unexplained = tally.unexplained, 0
        return tally

    def _tally(self, kept: int, allowed: int = 0, is_whole: bool = True) -> Tally:
        differences = self.diff.count().differences
        unexplained, sample = self.diff.explain(self._rows_of(self._conflicts.open_pages)) if differences else (0, [])
        unchecked = set(unwritten_columns(self._plan, self._state.facts.unsent_columns))
        counts = self.diff.rows, differences, unexplained, kept, allowed
        return Tally(*counts, sample=sample, is_whole=is_whole, unchecked_columns=unchecked)

    def _rows_of(self, records: Callable[[Sql], Iterator[list[Conflict]]], *more: Sql) -> Iterator[list[Row]]:
        plan, key = self._plan, self._plan.compare_key or self._plan.written
        for page in records(all_of([self._conflicts.by_source(self._name), *more])):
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

    def _mend(self, is_all: bool = True) -> None:
        """Unless the rows are all that is to be mended, a value that is referred to may come back in another range."""
        transaction, plan, diff = self._transaction, self._plan, self.diff
        if not diff.count().differences:
            return
        key = {plan.columns[at].name for at in plan.compare_key or ()}
        for constraint in (it for it in plan.referenced_by if is_all or set(it.columns or ()) == key):
            for keys in diff.leaving_keys(constraint, with_replaced=is_all):
                transaction.violations.add(constraint, [Touch(key) for key in keys])
        skipped, whole_rows, put_back = self._replace(), _Restoring(plan, self._own_columns), []
        for page in diff.displaced_by(skipped, self._own_columns) if skipped else ():
            batch = Batch([whole_rows] * len(page), [(INSERT, None, row) for row in _rows(page)])
            failed = transaction.apply_without_handlers(batch)
            put_back += [row[0] for at, row in enumerate(page) if at not in failed]
        self._archive(put_back)

    def _replace(self) -> list[str]:
        """Returns the staged places of the rows that were to replace one, and were skipped."""
        plan, insert = self._plan, self._loader.insert
        replacing, new = self.diff.displace(self._own_columns, secret_columns(plan, self._hidden))
        whole_rows, sent_columns, skipped = _Restoring(plan, self._own_columns), _Restoring(plan, []), []
        for page in replacing:
            skipped += [page[at][0] for at in insert(whole_rows, _rows(page))]
        for page in new:
            insert(sent_columns, _rows(page))
        return skipped

    def _archive(self, put_back: list[str]) -> None:
        store = self._transaction.store
        self.diff.archive(store.own("displaced_rows"), store.records_id, self._loader.unit.lsn, put_back)

    @property
    def _own_columns(self) -> list[TargetColumn]:
        return [it for it in self._plan.own_columns if it.name not in self._hidden]


def displaced_since(store: MetadataStore, plan: Plan, gradely_id: int) -> Sql:
    """The table's archived rows as `a`, after FROM."""
    template = "{} a WHERE (a.source_id, a.table_schema, a.table_name) = ({}, {}, {}) AND a.gradely_id >= {}"
    return compose(template, store.own("displaced_rows"), store.records_id, *plan.table.name, gradely_id)


def _rows(page: list[tuple[Any, ...]]) -> list[Row]:
    return [list(to_key(row[1:])) for row in page]


class _Restoring(Plan):
    """Inserts rows that are mapped already, and describes them in the stream's terms as far as they can be."""

    is_of_stream = False

    def __init__(self, plan: Plan, own_columns: list[TargetColumn]) -> None:
        own = (Column(it.name, FORMULA_TYPE, -1, False) for it in own_columns)
        shape = plan.bound.output._replace(columns=(*plan.bound.output.columns, *own))
        source = shape._replace(table=plan.source.table)
        super().__init__(source, _UNMAPPED.bind(shape), plan.table, frozenset(), plan.constraints, plan.forms)
        self._original = plan

    def describe(self, old: Row | None, new: Row | None) -> dict[str, Any]:
        origin = self._original.bound.origin
        named = super().describe(old, new)["new"]
        values = {origin(name): text for name, text in named.items() if origin(name)}
        return self._original.describe(None, None) | {"new": values}
