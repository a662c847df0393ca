"""What a comparison of a whole table proves, once its findings are added up."""

from dataclasses import dataclass, field
from functools import cached_property

from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.diff import SAMPLE
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import skips_removals
from headrace.applier.state.conflict_table import ConflictTable
from headrace.spec.commands import Difference, Verified

UNPAIRED = "its rows have no key, so the changed ones cannot be told from those that only the target has"


@dataclass
class Tally:
    rows: int = 0
    differences: int = 0
    unexplained: int = 0
    kept: int = 0
    """Rows that only the target has, and that may be there."""
    allowed: int = 0
    """Other differences that are no fault, and that keep the table from being proved equal."""
    mended: int = 0
    """Differences that the audit found, and that are no more."""
    sample: list[Difference] = field(default_factory=list)
    is_whole: bool = True
    """False where changed rows could not be told from those that only the target has."""
    unchecked_columns: set[str] = field(default_factory=set)
    differing_columns: set[str] = field(default_factory=set)
    """Both are of generated columns. One at least of the latter differs."""

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.differences += other.differences
        self.unexplained += other.unexplained
        self.kept += other.kept
        self.allowed += other.allowed
        self.mended += other.mended
        self.is_whole &= other.is_whole
        self.sample = sorted(self.sample + other.sample, key=lambda it: it.explained)[:SAMPLE]
        self.unchecked_columns |= other.unchecked_columns
        self.differing_columns |= other.differing_columns


class Verdict:
    def __init__(self, transaction: Transaction, plan: Plan) -> None:
        store, self._sharing = transaction.store, transaction.sharing
        self._name = str(plan.source.table)
        self._store = store
        self._plan = plan
        self._state = store.tables[self._name]
        self.keeps_by_design = skips_removals(plan, self._state.facts)

    @cached_property
    def is_shared(self) -> bool:
        return self._sharing.is_shared(self._name, self._plan.table)

    @property
    def owns_every_row(self) -> bool:
        """Whether all rows came from our source, and none is kept for a person to decide on."""
        return not (self.is_shared or self._state.had_own_rows or self._state.keeps_leftovers)

    @property
    def may_resync_remove(self) -> bool:
        return self.owns_every_row or (self._state.need == "requested" and not self.is_shared)

    def of_resync(self, kept: int, is_whole: bool = True) -> None:
        state = self._state
        self.settle("resynced", kept, with_generated=False)
        if not is_whole:
            state.stale = UNPAIRED
        if kept and state.hidden and not self.owns_every_row:
            state.leftovers = "rows that only the target has may hold what a mapping now hides"
        if not (kept or self.keeps_by_design or state.own_before):
            state.had_own_rows = False
        elif kept and state.missed_removals and not self.keeps_by_design:
            state.leftovers = state.leftovers or "it missed changes, and its resync was not allowed to remove rows"

    def of_verify(
        self, tally: Tally, mended_as: str | None = None, may_close: bool = True, problem: str = ""
    ) -> Verified:
        """`may_close` is False if a change was skipped meanwhile, whose row the comparison may have passed by then.

        `problem` says why some rows could not be compared, or not be mended.
        """
        state, kept = self._store.edit(self._name), tally.kept
        mended_as = None if problem else mended_as
        if tally.is_whole and may_close and not problem and (mended_as or not tally.differences):
            self.settle(mended_as if mended_as and tally.differences else "verified", kept)
            state.had_own_rows = state.had_own_rows and (bool(kept) or self.keeps_by_design)
            state.was_not_copied = False
        elif tally.is_whole and (mended_as or not tally.unexplained):
            if not problem:
                state.prove(with_extra_rows=not kept)
        else:
            state.stale = "`verify` found rows that no record explains" if tally.is_whole else UNPAIRED
            state.note_doubt()
        self._doubt_generated(tally)
        message = problem or self._remaining_doubt(tally)
        return Verified(
            table=str(self._plan.destination),
            rows=tally.rows,
            differences=tally.differences,
            unexplained=tally.unexplained,
            sample=tally.sample,
            repaired=bool(mended_as and tally.differences and not message),
            unchecked=self._unchecked(tally),
            message=message,
        )

    def of_audit(self, tally: Tally) -> None:
        """Nobody has asked, so it closes no record, and clears no doubt about what it has not compared."""
        state = self._state
        if not (tally.unexplained or tally.allowed) and not (state.was_not_copied is False and state.is_settled):
            with_extra_rows = not tally.kept or (self.keeps_by_design and self.owns_every_row)
            self._store.edit(self._name).prove(with_extra_rows, with_generated=not tally.unchecked_columns)
            state.was_not_copied = False
        self._doubt_generated(tally)

    def settle(self, resolution: str, kept: int, with_generated: bool = True) -> None:
        is_whole = not kept or (self.keeps_by_design and (self.owns_every_row or not self._state.hidden))
        ConflictTable(self._store).close_table(self._name, resolution, with_removals=is_whole)
        self._state.prove(is_whole, with_generated)

    def _doubt_generated(self, tally: Tally) -> None:
        if changes := dict.fromkeys(sorted(tally.differing_columns), "may be computed otherwise"):
            self._store.edit(self._name).source_changes |= changes

    def _unchecked(self, tally: Tally) -> list[str]:
        kept = tally.kept
        why = "another table or graph feeds it too" if kept and self.is_shared else "its deletes are not replicated"
        sentences = [f"{kept:,} of its rows are only on the target, and were not checked, since {why}."] * bool(kept)
        return sentences + [f"Generated column {it} was not compared." for it in sorted(tally.unchecked_columns)]

    def _remaining_doubt(self, tally: Tally) -> str:
        if not tally.is_whole:
            return f"{UNPAIRED}; empty the target's table of this source's rows, then resync it"
        if tally.kept and self._state.leftovers:
            return (
                f"it may hold rows that the source has removed, because {self._state.leftovers}; remove them by hand,"
                f" then run `headrace conflicts discard --table {self._plan.destination}`"
            )
        if tally.differing_columns:
            names = " or ".join(sorted(tally.differing_columns))
            return f"generated column {names} differs; give it the source's expression"
        return ""


def unwritten_columns(plan: Plan, unsent: list[str]) -> list[str]:
    """The generated columns whose values a comparison of the stream's rows does not cover."""
    return [it.name for it in plan.columns if it.generated] + unsent
