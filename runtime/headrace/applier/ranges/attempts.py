"""Runs one step of a comparison in a transaction, and decides what becomes of the rows that fail in it.

A copy puts them to the handlers. Any other comparison asks none: it mends all of a range or nothing, and reports why.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import psycopg

from headrace.applier.commit.aborts import Aborts
from headrace.applier.commit.committer import Committer
from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.diff import Misfit
from headrace.applier.copy.fills import finish_fill
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.resync import CannotMend
from headrace.applier.copy.verdict import Tally, Verdict
from headrace.applier.errors.decisions import StopAtChange
from headrace.applier.errors.violations import EarlierTries, RetryUnit
from headrace.applier.planning.failures import CLASHES, copy_failed, refused
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.ranges.comparison import FINDERS, OF_COPIES, Comparison, Purpose
from headrace.applier.state.store import MetadataStore
from headrace.logs import log
from headrace.policy.errors.exceptions import HeadraceError
from headrace.policy.errors.failed_change import FailedChange
from headrace.spec.commands import Verified
from headrace.spec.handler import ErrorType, Subtype
from headrace.spec.module import ApplierConfig

Check = Callable[[Loader, Route, bool], Tally | None]
"""Is told whether to mend."""


class Obstacle(Exception):
    """The table cannot be compared. The text says why, as a clause."""


class Outdated(Exception):
    """The answer is not to what the comparison now needs."""


class Overtaken(Exception):
    """The comparison has to begin again."""


@dataclass
class Attempts:
    _config: ApplierConfig
    _store: MetadataStore
    _committer: Committer
    _aborts: Aborts

    def run(self, comparison: Comparison, check: Check, concludes: bool = False) -> Tally | None:
        """If it `concludes`, it ends the comparison in the same transaction, unless that has been overtaken."""
        if comparison.purpose in OF_COPIES:
            return self._copy(comparison, check, concludes)
        if comparison.mends:
            try:
                return self._until_settled(comparison, check, concludes, mends=True)
            except CannotMend:
                self._committer.roll_back()
                if comparison.job:
                    raise Obstacle(comparison.job.problem) from None
        return self._until_settled(comparison, check, concludes, mends=False)

    def begin(
        self, comparison: Comparison, earlier: EarlierTries | None = None, failed: list[FailedChange] | None = None
    ) -> tuple[Transaction, Route]:
        transaction = self._committer.begin(earlier, None if failed is None else failed.extend)
        # The stream waits while this does, but a piece cannot be asked for again.
        if not comparison.pieces:
            self._store.database.execute("SET LOCAL lock_timeout = '100ms'", prepare=False)
        route, state = transaction.route(comparison.table, is_copy=True), self._store.tables[comparison.table]
        if comparison.purpose is Purpose.COPY and comparison.is_overtaken(state):
            # The look at the target has just stopped its copy, which is to be saved.
            self._committer.commit(transaction)
            raise Outdated
        if comparison.purpose is not Purpose.COPY:
            self.require_comparable(comparison, route)
        transaction.decisions.skips_all |= state.is_repair
        return transaction, route

    def require_comparable(self, comparison: Comparison, route: Route) -> None:
        """Only `verify` reports a difference that shows no fault."""
        if not isinstance(route, Plan):
            raise Obstacle(route.failure.summary if route.failure else "")
        state = self._store.tables[comparison.table]
        skipped = {*state.facts.skipped_opcodes, *map(chr, route.skipped)}
        reasons = {
            "it is insertOnly, so any row may have changed on the source alone": state.facts.insert_only,
            "a mapping skips its inserts": "I" in skipped,
            "a mapping skips its updates": "U" in skipped,
            "a trigger or rule of the target may rewrite its rows": route.table.has_triggers,
            "the target keeps no record of its skipped changes": state.skipped
            and not self._config.target.options.save_to_db,
        }
        for why in (why for why, holds in reasons.items() if holds and comparison.purpose in FINDERS):
            raise Obstacle(why)

    def _copy(self, comparison: Comparison, check: Check, concludes: bool) -> Tally | None:
        try:
            return self._until_settled(comparison, check, concludes, mends=True)
        except StopAtChange as stop:
            self._before_abort(comparison)
            self._aborts.record(stop.failed)
        except HeadraceError as error:
            if not error.report.sql_state or error.report.type in (None, ErrorType.CONNECTION):
                raise
            self._before_abort(comparison)
            if self._store.tables[comparison.table].is_repair:
                self._give_up_repair(comparison, error)
            raise

    def _before_abort(self, comparison: Comparison) -> None:
        self._committer.roll_back()
        comparison.ask_anew()
        self._aborts.spare_outdated_copy(comparison.table)
        with self._committer.transaction():
            if fill := self._store.edit(comparison.table).fill:
                # Whoever mends the cause may well delete rows that were copied before.
                fill.needs_pass = True

    def _give_up_repair(self, comparison: Comparison, error: HeadraceError) -> NoReturn:
        """A command's trouble with the data is the command's to report, and no reason to stop the stream."""
        with self._committer.transaction():
            state = self._store.edit(comparison.table)
            state.unchecked = 0
            state.note_copied()
            state.stale = (
                f"`verify --repair` failed at constraint {it}"
                if (it := error.report.constraint)
                else "`verify --repair` failed"
            )
            state.note_doubt()
        comparison.is_cancelled = True
        raise Outdated

    def _until_settled(self, comparison: Comparison, check: Check, concludes: bool, mends: bool) -> Tally | None:
        earlier = EarlierTries()
        while True:
            try:
                return self._attempt(comparison, check, concludes, mends, earlier)
            except RetryUnit:
                self._committer.roll_back()

    def _attempt(
        self, comparison: Comparison, check: Check, concludes: bool, mends: bool, earlier: EarlierTries
    ) -> Tally | None:
        failed = None if comparison.purpose in OF_COPIES else list[FailedChange]()
        transaction, route = self.begin(comparison, earlier, failed)
        state = self._store.tables[comparison.table]
        epoch = comparison.epoch or comparison.epoch_of(state)
        if comparison.skipped_before is None:
            comparison.skipped_before = state.ever_skipped
        tally = self._check(comparison, check, Loader(transaction), route, mends)
        if failed:
            self._note_failures(comparison, failed, mends)
        if tally and tally.unexplained and comparison.purpose in FINDERS:
            epoch = epoch._replace(doubts=epoch.doubts + self._accuse(comparison, "rows that differ"))
        ends = concludes and epoch == comparison.epoch_of(state)
        result = _conclude(comparison, transaction, route, tally) if ends and tally else None
        self._committer.commit(transaction)
        comparison.result, comparison.has_ended = result, ends and tally is not None
        if tally and tally.mended:
            log.warning(f"Rows of {comparison.table} differed, and were mended.", rows=tally.mended)
        comparison.epoch = epoch
        return tally

    def _check(self, comparison: Comparison, check: Check, loader: Loader, route: Route, mends: bool) -> Tally | None:
        try:
            tally = check(loader, route, mends)
            loader.finish()
            return tally
        except Misfit as misfit:
            loader.transaction.check_definitions()
            failure = misfit.failure
        except psycopg.DataError as error:
            # The key of a row, or of a bound, is not of the target's type.
            failure = refused(error.sqlstate or "", "", "", "", False)
        except HeadraceError as error:
            if comparison.purpose in OF_COPIES or error.report.type != ErrorType.CONSTRAINT:
                raise
            self._note_problem(comparison, str(error).partition(";")[0], depends_on_others=True)
            raise CannotMend from error
        if comparison.purpose in OF_COPIES:
            raise copy_failed(route.destination, failure)
        self._committer.roll_back()
        if comparison.purpose in FINDERS:
            with self._committer.transaction():
                self._accuse(comparison, f"that {failure.summary}")
        raise Obstacle(failure.summary)

    def _note_failures(self, comparison: Comparison, failed: list[FailedChange], mends: bool) -> None:
        if comparison.job:
            comparison.job.note_failures(failed)
        depend = (it.failure.sql_state in CLASHES or it.failure.subtype == Subtype.FK for it in failed)
        self._note_problem(comparison, failed[-1].summary, depends_on_others=any(depend))
        if mends:
            raise CannotMend
        if comparison.purpose in FINDERS:
            raise Obstacle("a formula fails on some of its rows")

    def _note_problem(self, comparison: Comparison, problem: str, depends_on_others: bool) -> None:
        comparison.problem = problem
        comparison.needs_resync |= depends_on_others
        if comparison.job:
            comparison.job.problem = problem

    def _accuse(self, comparison: Comparison, finding: str) -> bool:
        """Returns whether that is a new doubt. No comparison that has passed those rows may clear it."""
        if self._store.tables[comparison.table].stale:
            return False
        state = self._store.edit(comparison.table)
        state.stale = f"{FINDERS[comparison.purpose]} found {finding}"
        state.note_doubt()
        log.warning(f"{comparison.table} differs, because {state.stale}.", reason="TableDiffers")
        return True


def _conclude(comparison: Comparison, transaction: Transaction, route: Route, last: Tally) -> Verified | None:
    state, tally = transaction.store.tables[comparison.table], Tally()
    for it in (comparison.tally, last):
        tally.add(it)
    if state.fill:
        finish_fill(transaction, route, state.fill, tally.is_whole)
    elif isinstance(route, Plan) and comparison.purpose is Purpose.VERIFY:
        may_close = state.ever_skipped == comparison.skipped_before
        mended_as = "repaired" if comparison.mends else None
        return Verdict(transaction, route).of_verify(tally, mended_as, may_close, comparison.problem)
    elif isinstance(route, Plan) and comparison.purpose in FINDERS:
        Verdict(transaction, route).of_audit(tally)
    return None
