"""The steps of a comparison. Each is one short transaction, which commits before the comparison moves on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import psycopg

from headrace.applier.commit.committer import Committer
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.stage import Stage
from headrace.applier.copy.verdict import Tally
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.planning.recorded_rows import repair_key
from headrace.applier.ranges.answers import PAUSE_SECONDS, Answers
from headrace.applier.ranges.attempts import Attempts, Obstacle, Outdated, Overtaken
from headrace.applier.ranges.checks import RangeCheck, digest_columns
from headrace.applier.ranges.comparison import OF_COPIES, Comparison, Purpose, standing_of
from headrace.applier.ranges.offenders import check_range
from headrace.applier.ranges.pieces import Pieces
from headrace.applier.ranges.unmatched import Unmatched
from headrace.applier.state.store import MetadataStore
from headrace.stream.pgoutput import INSERT
from headrace.stream.ranges import Range

_MOST_RESTARTS = 5
_MOST_FAILURES = 3
_CONTENTIONS = (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected)


@dataclass
class Steps:
    _store: MetadataStore
    _planner: Planner
    _committer: Committer
    _attempts: Attempts
    answers: Answers

    def __post_init__(self) -> None:
        self._database = self._store.database

    def guarded(self, comparison: Comparison, step: Callable[[], None]) -> None:
        """No trouble with a comparison stops the stream. A copy's errors are the module's, as a change's are."""
        try:
            step()
            return
        except Outdated:
            pass
        except Overtaken:
            self._committer.roll_back()
            self.restart(comparison)
        except _CONTENTIONS:
            comparison.waiting = "it is locked on the target"
        except Obstacle as error:
            comparison.obstacle = str(error)
        except psycopg.Error as error:
            is_lost = self._database.broken or not error.sqlstate or error.sqlstate.startswith(("08", "57P"))
            if is_lost or comparison.purpose in OF_COPIES:
                raise
            comparison.failures += 1
            if comparison.failures >= _MOST_FAILURES:
                comparison.obstacle = f"reading it on the target fails with {type(error).__name__} ({error.sqlstate})"
        self._committer.roll_back()
        comparison.ask_anew()
        comparison.not_before = time.monotonic() + PAUSE_SECONDS * bool(comparison.waiting or comparison.failures)

    def prepare(self, comparison: Comparison) -> bool:
        """Before a request, to choose its digest. Returns False if the source need not be asked."""
        name, span = comparison.table, comparison.spans[0]
        route, state = self._planner.present_route(name), self._store.tables[name]
        comparison.digest = None
        if isinstance(route, Plan):
            self._attempts.require_comparable(comparison, route)
            comparison.moved_columns = [str(it) for it in (repair_key(route) or ([], []))[0]]
            needs_rows = span.needs_rows or comparison.needs_rows or comparison.expects_differences
            if not (needs_rows or state.need == "copy" or (state.need and comparison.in_pieces)):
                comparison.digest = digest_columns(route, state, comparison)
        if comparison.job or (INSERT not in route.skipped and "I" not in state.facts.skipped_opcodes):
            return True
        comparison.digest = None
        self.answers.take(comparison, Range(id=comparison.id, after=span.after, relation=route.source), b"")
        return False

    def list_rows(self, comparison: Comparison, unmatched: Unmatched) -> None:
        transaction, plan = self._attempts.begin(comparison)
        if not isinstance(plan, Plan):
            raise Overtaken
        epoch = comparison.epoch or comparison.epoch_of(self._store.tables[comparison.table])
        unmatched = unmatched.list_more(self._database, plan)
        self._committer.commit(transaction)
        comparison.unmatched, comparison.epoch = unmatched, epoch

    def sweep(self, comparison: Comparison, unmatched: Unmatched) -> None:
        def check(loader: Loader, plan: Route, mends: bool) -> Tally | None:
            if not isinstance(plan, Plan):
                raise Overtaken
            if not (scope := unmatched.take_some(self._database, plan)):
                return None
            stage = Stage.for_transaction(self._database, "rows", len(plan.columns))
            ranges = RangeCheck(loader, plan, comparison, mends)
            tally = ranges.against(scope, stage, [] if comparison.may_remove else None, is_all=False)
            if fill := self._store.edit(comparison.table).fill:
                fill.kept += tally.kept
            return replace(tally, unchecked_columns=set())

        if tally := self._attempts.run(comparison, check):
            comparison.tally.add(tally)
        else:
            comparison.is_swept = True

    def conclude(self, comparison: Comparison) -> None:
        self._attempts.run(comparison, lambda *_: Tally(), concludes=comparison.is_conclusive)
        if not comparison.has_ended and comparison.purpose is not Purpose.AUDIT:
            raise Overtaken
        comparison.has_ended = True

    def check_constraints(self, comparison: Comparison) -> None:
        bounds = [comparison.checked_until]

        def check(loader: Loader, plan: Route, _: bool) -> None:
            assert isinstance(plan, Plan)
            bounds.append(check_range(loader, plan, bounds[0]))
            if bounds[-1] is None and self._store.tables[comparison.table].unchecked == comparison.unchecked:
                state = self._store.edit(comparison.table)
                state.unchecked, state.is_repair = 0, False

        self._attempts.run(comparison, check)
        comparison.checked_until, comparison.has_ended = bounds[-1], bounds[-1] is None

    def restart(self, comparison: Comparison) -> None:
        """Between transactions. A copy ends, and another takes its place."""
        fill = self._store.tables[comparison.table].fill
        if comparison.purpose is Purpose.COPY:
            comparison.has_ended = True
            if fill and fill.since:
                with self._committer.transaction():
                    self._store.edit(comparison.table).restart_fill()
            return
        self._drop_tables(comparison)
        comparison.restarts += 1
        if comparison.restarts > _MOST_RESTARTS:
            comparison.obstacle = "it was altered again and again while it was compared"
        comparison.finds_by_keys = False
        comparison.start()

    def end(self, comparison: Comparison) -> None:
        state = self._store.tables[comparison.table]
        comparison.has_ended, comparison.ended_at = True, standing_of(state)
        if comparison.purpose is Purpose.AUDIT and state.unaudited != comparison.obstacle:
            with self._committer.transaction():
                self._store.edit(comparison.table).unaudited = comparison.obstacle
        if comparison.purpose is Purpose.COPY and comparison.is_cancelled and state.fill:
            with self._committer.transaction():
                self._store.edit(comparison.table).stop_fill()
        if comparison.purpose is Purpose.CONSTRAINTS and comparison.obstacle:
            with self._committer.transaction():
                state = self._store.edit(comparison.table)
                state.unchecked = 0
                state.require("resync", "its constraints could not be checked")
        self._drop_tables(comparison)

    def _drop_tables(self, comparison: Comparison) -> None:
        pieces = comparison.pieces or Pieces()
        if comparison.unmatched:
            comparison.unmatched.drop(self._database)
        if pieces.stage:
            pieces.stage.drop(self._database)
        if pieces.ours:
            pieces.ours.is_cancelled = True
        comparison.unmatched = comparison.pieces = None
