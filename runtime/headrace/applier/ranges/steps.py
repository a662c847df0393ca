"""The steps of a comparison that need the target. Each is one short transaction, and changes the comparison only once
that has committed.
"""

import time
from collections.abc import Callable
from functools import partial

import psycopg

from headrace.applier.commit.committer import Committer
from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.diff import Misfit
from headrace.applier.copy.resync import CannotMend
from headrace.applier.copy.verdict import Tally, Verdict
from headrace.applier.errors.violations import RetryUnit
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import repair_key
from headrace.applier.ranges import scopes
from headrace.applier.ranges.checks import RangeCheck, digest_columns
from headrace.applier.ranges.comparison import Comparison, Epoch, Purpose, standing_of
from headrace.applier.ranges.fills import begin_fill, finish_fill, obstacle_to_fill
from headrace.applier.ranges.offenders import check_range, remove_offenders
from headrace.applier.ranges.unmatched import Unmatched
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import Fill, TableState
from headrace.applier.target.search_path import users_path
from headrace.logs import log
from headrace.mapping.errors import FormulaFailed
from headrace.module.reporter import DIGEST, ROW_BY_ROW, Reporter
from headrace.policy.errors.classify import is_data_error
from headrace.policy.errors.exceptions import HeadraceError
from headrace.policy.errors.failed_change import FailedChange
from headrace.spec.module import ApplierConfig
from headrace.spec.tables import TableName
from headrace.stream.ranges import DigestColumns, Range

_MOST_RESTARTS = 5
_MOST_FAILURES = 3
_PAUSE_SECONDS = 1
_FINDERS = {Purpose.PROOF: "a comparison", Purpose.AUDIT: "the audit"}
_OF_COPIES = (Purpose.COPY, Purpose.CONSTRAINTS)
_CONTENTIONS = (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected)


class Obstacle(Exception):
    """The table cannot be compared in ranges. The text says why, as a clause."""


class Outdated(Exception):
    """The answer is not to what the comparison now needs."""


class Steps:
    def __init__(self, config: ApplierConfig, store: MetadataStore, committer: Committer, reporter: Reporter) -> None:
        self._config = config
        self._store = store
        self._database = store.database
        self._committer = committer
        self._reporter = reporter

    def guarded(self, comparison: Comparison, step: Callable[[], None]) -> None:
        """No trouble with one table's comparison stops the stream."""
        try:
            step()
            return
        except Outdated:
            pass
        except _CONTENTIONS:
            comparison.waiting = "it is locked on the target"
        except (Obstacle, FormulaFailed) as error:
            comparison.obstacle = str(error) if isinstance(error, Obstacle) else "a formula fails on some of its rows"
        except psycopg.Error as error:
            if self._database.broken or not error.sqlstate or error.sqlstate.startswith(("08", "57P")):
                raise
            comparison.failures += 1
            if comparison.failures >= _MOST_FAILURES:
                comparison.obstacle = f"reading it on the target fails with {type(error).__name__} ({error.sqlstate})"
        self._committer.roll_back()
        comparison.ask_anew()
        comparison.not_before = time.monotonic() + _PAUSE_SECONDS * bool(comparison.waiting or comparison.failures)

    def prepare(self, comparison: Comparison) -> DigestColumns | None:
        """Before a request. Returns the digest to ask for, if one will do."""
        transaction, plan = self._begin(comparison)
        state = self._store.tables[comparison.table]
        if comparison.purpose is Purpose.COPY and not state.fill:
            comparison.is_empty = not plan.table.has_rows(self._database)
            if why := obstacle_to_fill(self._store, plan, state, comparison.is_empty):
                raise Obstacle(why)
        self._committer.commit(transaction)
        comparison.moved_columns = [str(it) for it in (repair_key(plan) or ([], []))[0]]
        needs_rows = comparison.needs_rows or comparison.is_empty or comparison.expects_differences
        return None if needs_rows else digest_columns(plan, state, comparison.finds_by_keys)

    def take(self, comparison: Comparison, found: Range, text: bytes, wanted: DigestColumns | None) -> None:
        state, span = self._store.tables[comparison.table], comparison.spans[0]
        if found.after != span.after or found.relation != state.facts.relation(TableName.parse(comparison.table)):
            raise Outdated
        was_by_digest = found.digest is not None

        def check(plan: Plan, ranges: RangeCheck) -> Tally | None:
            self._choose_scope(comparison, plan, found)
            if was_by_digest and wanted != digest_columns(plan, state, comparison.finds_by_keys):
                raise Outdated
            fill = self._fill(comparison, plan, found)
            tally = ranges.by_digest(found, text, wanted) if wanted and was_by_digest else ranges.by_rows(found, text)
            if fill and tally:
                fill.kept += tally.kept
                fill.again = {key: it for key, it in fill.again.items() if key not in comparison.asked_keys()}
            if fill and tally and found.until and not comparison.unmatched:
                fill.after, fill.rows = found.until, comparison.rows_before + comparison.tally.rows + tally.rows
            return tally

        tally = self._compare(comparison, check)
        if tally and found.rows and span.needs_rows and not span.keys:
            comparison.needs_rows |= not (tally.differences or tally.kept or tally.allowed)
        if tally and comparison.purpose is Purpose.VERIFY and not span.keys:
            self._reporter.verified[DIGEST if was_by_digest else ROW_BY_ROW] += tally.rows
        if tally and comparison.purpose is Purpose.AUDIT:
            self._reporter.audited_rows += tally.rows
        comparison.advance(found, tally)

    def list_rows(self, comparison: Comparison, unmatched: Unmatched) -> None:
        transaction, plan = self._begin(comparison)
        epoch = comparison.epoch or self._epoch(comparison)
        unmatched = unmatched.list_more(self._database, plan)
        self._committer.commit(transaction)
        comparison.unmatched, comparison.epoch = unmatched, epoch

    def sweep(self, comparison: Comparison, unmatched: Unmatched) -> None:
        def check(plan: Plan, ranges: RangeCheck) -> Tally | None:
            scope = unmatched.take_some(self._database, plan)
            tally = ranges.against(scope, b"") if scope else None
            if tally and (fill := self._store.edit(comparison.table).fill):
                fill.kept += tally.kept
            return tally

        if tally := self._compare(comparison, check):
            tally.unchecked_columns = set()
            comparison.tally.add(tally)
        else:
            comparison.is_swept = True

    def conclude(self, comparison: Comparison) -> None:
        transaction, plan = self._begin(comparison)
        state, result = self._store.tables[comparison.table], None
        if comparison.is_conclusive and comparison.epoch == self._epoch(comparison):
            verdict = Verdict(self._store, plan)
            if state.fill:
                finish_fill(self._store, plan, self._store.edit(comparison.table), state.fill)
            elif comparison.purpose is Purpose.VERIFY:
                may_close = state.ever_skipped == comparison.skipped_before
                result = verdict.of_verify(comparison.tally, "repaired" if comparison.mends else None, may_close)
            else:
                verdict.of_audit(comparison.tally)
        elif comparison.purpose is not Purpose.AUDIT:
            self._committer.commit(transaction)
            self.restart(comparison)
            return
        self._committer.commit(transaction)
        comparison.result, comparison.has_ended = result, True

    def check_constraints(self, comparison: Comparison) -> None:
        transaction, plan = self._begin(comparison)
        with users_path(self._database, plan.table.runs_users_code):
            holds, until = check_range(self._database, plan, comparison.checked_until)
            if not holds:
                remove_offenders(self._database, plan)
        if not holds:
            self._store.edit(comparison.table).require("resync", "some of its rows break a constraint")
            self._store.edit(comparison.table).require_whole()
            children = (it.other_table for it in plan.table.constraints if not it.on_new_rows and it.other_table)
            for name in {name for it in children for name in self._store.feeders(it)} - {comparison.table}:
                self._store.edit(name).is_unchecked = True
        elif until is None:
            self._store.edit(comparison.table).is_unchecked = False
        self._committer.commit(transaction)
        comparison.checked_until, comparison.has_ended = until, until is None or not holds

    def restart(self, comparison: Comparison) -> None:
        """Between transactions."""
        comparison.restarts += 1
        if comparison.restarts > _MOST_RESTARTS:
            comparison.obstacle = "it was altered again and again while it was compared"
        self._drop_list(comparison)
        comparison.finds_by_keys = False
        comparison.start()

    def end(self, comparison: Comparison) -> None:
        state = self._store.tables[comparison.table]
        comparison.has_ended, comparison.ended_at = True, standing_of(state)
        self._drop_list(comparison)
        if comparison.purpose is Purpose.AUDIT and state.unaudited != comparison.obstacle:
            with self._committer.transaction():
                self._store.edit(comparison.table).unaudited = comparison.obstacle
        if comparison.purpose is Purpose.COPY and comparison.is_cancelled and state.fill:
            with self._committer.transaction():
                self._store.edit(comparison.table).stop_fill()
        if comparison.purpose in _OF_COPIES and comparison.obstacle and not comparison.is_cancelled:
            log.info(f"{comparison.table} is copied in one piece, because {comparison.obstacle}.")
            with self._committer.transaction():
                state = self._store.edit(comparison.table)
                if not state.need:
                    state.require("resync", "its constraints could not be checked")
                state.require_whole()

    def _fill(self, comparison: Comparison, plan: Plan, found: Range) -> Fill | None:
        if comparison.purpose is not Purpose.COPY:
            return None
        state = self._store.edit(comparison.table)
        if not state.fill and (found.after or comparison.asked_keys()):
            raise Outdated
        return state.fill or begin_fill(state, plan, found, comparison.is_empty)

    def _drop_list(self, comparison: Comparison) -> None:
        if comparison.unmatched:
            comparison.unmatched.drop(self._database)
            comparison.unmatched = None

    def is_overtaken(self, comparison: Comparison) -> bool:
        """Whether the ranges so far can no longer prove anything."""
        return comparison.epoch not in (None, self._epoch(comparison))

    def _compare(self, comparison: Comparison, check: Callable[[Plan, RangeCheck], Tally | None]) -> Tally | None:
        attempt = partial(self._attempt, comparison, check)
        if comparison.mends:
            try:
                return attempt(mends=True)
            except CannotMend:
                if comparison.purpose not in _FINDERS:
                    raise Obstacle("some of its rows cannot be mended apart from the rest") from None
                self._committer.roll_back()
        return attempt(mends=False)

    def _attempt(
        self, comparison: Comparison, check: Callable[[Plan, RangeCheck], Tally | None], mends: bool
    ) -> Tally | None:
        name, failed = comparison.table, list[FailedChange]()
        transaction, plan = self._begin(comparison, failed)
        state = self._store.tables[name]
        was_not_copied = not self._config.target.initial_copy if state.was_not_copied is None else state.was_not_copied
        epoch = comparison.epoch or self._epoch(comparison)
        try:
            tally = check(plan, RangeCheck(transaction, plan, comparison, was_not_copied, mends))
        except Misfit as misfit:
            self._committer.roll_back()
            if comparison.purpose in _FINDERS:
                with self._committer.transaction():
                    self._accuse(comparison, f"that {misfit.failure.summary}")
            raise Obstacle(misfit.failure.summary) from None
        except (RetryUnit, HeadraceError, psycopg.Error) as error:
            if mends and not (isinstance(error, psycopg.Error) and not is_data_error(error.sqlstate)):
                raise CannotMend from error
            raise
        if failed:
            raise CannotMend
        if tally and tally.unexplained and comparison.purpose in _FINDERS:
            epoch = epoch._replace(doubts=epoch.doubts + self._accuse(comparison, "rows that differ"))
        self._committer.commit(transaction)
        if tally and tally.mended:
            log.warning(f"Rows of {name} differed, and were mended.", rows=tally.mended)
        if comparison.skipped_before is None:
            comparison.skipped_before = state.ever_skipped
        comparison.epoch = epoch
        return tally

    def _accuse(self, comparison: Comparison, finding: str) -> bool:
        """Returns whether that is a new doubt. No comparison that has passed those rows may clear it."""
        if self._store.tables[comparison.table].stale:
            return False
        state = self._store.edit(comparison.table)
        state.stale = f"{_FINDERS[comparison.purpose]} found {finding}"
        state.note_doubt()
        log.warning(f"{comparison.table} differs, because {state.stale}.", reason="TableDiffers")
        return True

    def _begin(self, comparison: Comparison, failed: list[FailedChange] | None = None) -> tuple[Transaction, Plan]:
        failed = [] if failed is None else failed
        transaction = self._committer.begin(None, failed.extend)
        # The stream waits while this does.
        self._database.execute("SET LOCAL lock_timeout = '100ms'", prepare=False)
        state = self._store.tables[comparison.table]
        route = transaction.route(state.facts.relation(TableName.parse(comparison.table)))
        if comparison.epoch and comparison.purpose is Purpose.COPY and self.is_overtaken(comparison):
            # The look at the target has just stopped its copy, which is to be saved.
            self._committer.commit(transaction)
            raise Outdated
        if not isinstance(route, Plan):
            raise Obstacle(route.failure.summary if route.failure else "")
        if why := self._differs_by_design(comparison, route, state):
            raise Obstacle(why)
        return transaction, route

    def _differs_by_design(self, comparison: Comparison, plan: Plan, state: TableState) -> str | None:
        """Why a difference would show no fault. `verify` reports it all the same."""
        skipped = {*state.facts.skipped_opcodes, *map(chr, plan.skipped)}
        reasons = {
            "it is insertOnly, so any row may have changed on the source alone": state.facts.insert_only,
            "a mapping skips its updates": "U" in skipped,
            "a trigger or rule of the target may rewrite its rows": plan.table.has_triggers,
            "the target keeps no record of its skipped changes": state.skipped
            and not self._config.target.options.save_to_db,
        }
        found = (why for why, holds in reasons.items() if holds and comparison.purpose in _FINDERS)
        return "a mapping skips its inserts" if "I" in skipped else next(found, None)

    def _choose_scope(self, comparison: Comparison, plan: Plan, found: Range) -> None:
        needs_no_bounds = not (found.after or found.until)
        if comparison.finds_by_keys and not scopes.indexed_key(plan):
            raise Obstacle("its key on the target was dropped meanwhile")
        if comparison.finds_by_keys or needs_no_bounds or scopes.sorts_alike(self._database, plan, found):
            return
        if not scopes.indexed_key(plan):
            raise Obstacle("the target has no unique index on its key, by which to find a range")
        comparison.finds_by_keys = True
        if comparison.is_empty:
            return
        comparison.start()
        comparison.unmatched = Unmatched.new()
        raise Outdated

    def _epoch(self, comparison: Comparison) -> Epoch:
        state = self._store.tables[comparison.table]
        partitions = state.target.partitions.values() if state.target and comparison.unmatched else ()
        return Epoch(state.doubts, sorted(it.file for it in partitions))
