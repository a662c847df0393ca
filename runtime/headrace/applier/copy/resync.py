"""Holds a staged copy of a table against the target's rows: for a resync, a repair or `verify`.

It decides which differences may be mended, and what the outcome proves.
"""

from collections.abc import Callable
from typing import Any

from headrace.applier.commit.transaction import Transaction
from headrace.applier.constraints.constraint import to_key
from headrace.applier.copy.diff import TableDiff
from headrace.applier.copy.jobs import CommandJob
from headrace.applier.copy.scrubbing import secret_columns
from headrace.applier.errors.violations import Touch
from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import mapped_rows, repair_key, skips_removals
from headrace.applier.planning.sharing import Sharing
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.masking import is_same, recipes_of
from headrace.applier.state.tables import EVERY_COLUMN
from headrace.mapping.tables import Mappings
from headrace.rows import FORMULA_TYPE, Column, Row
from headrace.spec.commands import Verified
from headrace.stream.pgoutput import INSERT

_UNMAPPED = Mappings([], lambda name, key: b"")
_UNPAIRED = "its rows have no key, so the changed ones cannot be told from those that only the target has"


class Resync:
    def __init__(
        self, transaction: Transaction, plan: Plan, gradely_id: int, insert: Callable[[Plan, list[Row]], set[int]]
    ) -> None:
        """`insert` returns the places of the rows that were skipped."""
        self.diff = TableDiff(transaction.store.database, plan)
        self._transaction = transaction
        self._plan = plan
        self._gradely_id = gradely_id
        self._insert = insert
        self._name = str(plan.source.table)
        self._conflicts = ConflictTable(transaction.store)
        self._state = transaction.store.edit(self._name)
        self._keeps_by_design = skips_removals(plan, self._state.facts)
        self._is_shared = Sharing(transaction.store).is_shared(self._name, plan.table)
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
        state = self._state
        may_remove = state.need == "requested" or not (state.had_own_rows or state.keeps_leftovers)
        kept, is_whole = self._compare(may_remove and not self._is_shared)
        self._mend()
        self._settle("resynced", kept, with_generated=False)
        if not is_whole:
            state.stale = _UNPAIRED
        if kept and self._hidden and not self._may_blank_kept_rows:
            state.leftovers = "rows that only the target has may hold what a mapping now hides"
        if not kept and not self._keeps_by_design:
            state.had_own_rows = False
        elif kept and state.missed_removals and not self._keeps_by_design:
            state.leftovers = state.leftovers or "it missed changes, and its resync was not allowed to remove rows"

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
        state, plan, conflicts = self._state, self._plan, self._conflicts
        kept, is_whole = self._compare(not self._is_shared, pairs=job.mends)
        differences, key = self.diff.count().differences, plan.compare_key or plan.written
        pages = conflicts.open_pages(conflicts.by_source(self._name))
        known = ([row for it in page for row in mapped_rows(plan, it.vector, key)] for page in pages)
        unexplained, sample = self.diff.explain(known) if differences else (0, [])
        if job.mends:
            self._mend()
        if is_whole and (job.mends or not differences):
            self._settle(job.resolution if differences else "verified", kept)
            state.had_own_rows = state.had_own_rows and (bool(kept) or self._keeps_by_design)
        elif is_whole and not unexplained:
            state.prove(with_extra_rows=not kept)
        else:
            state.stale = "`verify` found rows that no record explains" if is_whole else _UNPAIRED
            state.note_doubt()
        job.results[self._name] = Verified(
            table=str(plan.destination),
            rows=self.diff.rows,
            differences=differences,
            unexplained=unexplained,
            sample=sample,
            repaired=job.mends and bool(differences),
            unchecked=self._unchecked(kept),
            message=self._remaining_doubt(kept, is_whole),
        )

    def _compare(self, may_remove: bool, pairs: bool = True) -> tuple[int, bool]:
        """Returns how many rows that only the target has are to stay, and whether all else can be mended."""
        diff, is_whole = self.diff, True
        diff.compare(unwanted=[it for it in self._plan.own_columns if it.name in self._hidden and not it.generated])
        if self._unstaged:
            diff.spare(self._unstaged)
        if may_remove and not self._keeps_by_design and self._unstaged is not None:
            return 0, True
        counts = diff.count()
        if pairs and counts.extra and counts.missing and not self._plan.compare_key:
            is_whole = self._pair()
            counts = diff.count()
        hidden = [it for name, it in self._plan.table.columns.items() if name in self._hidden and not it.generated]
        if hidden and pairs and self._may_blank_kept_rows and not diff.blank_extra_rows(hidden):
            # A row that cannot be without its hidden value goes, though it would otherwise stay.
            return 0, True
        diff.ignore(extra=True, missing=not is_whole)
        return counts.extra, is_whole

    @property
    def _may_blank_kept_rows(self) -> bool:
        """Whether all of them came from our source, and none is kept for a person to decide on."""
        return not (self._is_shared or self._state.had_own_rows or self._state.keeps_leftovers)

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
        if state.stale == _UNPAIRED:
            return False
        if unchanged == plan.written:
            return True
        if not unchanged or self._is_shared:
            return False
        self.diff.pair_by(unchanged)
        return True

    def _settle(self, resolution: str, kept: int, with_generated: bool = True) -> None:
        is_whole = not kept or (self._keeps_by_design and (self._may_blank_kept_rows or not self._hidden))
        self._conflicts.close_table(self._name, resolution, with_removals=is_whole)
        self._state.prove(is_whole, with_generated)

    def _unchecked(self, kept: int) -> list[str]:
        plan, facts = self._plan, self._state.facts
        why = "another table or graph feeds it too" if self._is_shared else "its deletes are not replicated"
        generated = [it.name for it in plan.columns if it.generated] + facts.unsent_columns
        sentences = [f"{kept:,} of its rows are only on the target, and were not checked, since {why}."] * bool(kept)
        return sentences + [f"Generated column {it} was not compared." for it in generated]

    def _remaining_doubt(self, kept: int, is_whole: bool) -> str:
        if not is_whole:
            return f"{_UNPAIRED}; empty the target's table of this source's rows, then resync it"
        if kept and self._state.leftovers:
            return (
                f"it may hold rows that the source has removed, because {self._state.leftovers}; remove them by hand,"
                f" then run `headrace conflicts discard --table {self._plan.destination}`"
            )
        return ""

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
