"""The steps of a comparison. Each is one short transaction, which commits before the comparison moves on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import psycopg

from headrace.applier.commit.committer import Committer
from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.fills import begin_fill, finish_fill, note_unchecked
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.stage import Stage
from headrace.applier.copy.verdict import Tally, Verdict, unwritten_columns
from headrace.applier.planning.failures import copy_failed
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.planning.recorded_rows import repair_key
from headrace.applier.ranges import scopes
from headrace.applier.ranges.attempts import Attempts, Check, Obstacle, Outdated
from headrace.applier.ranges.checks import RangeCheck, digest_columns, select_written, split_piece
from headrace.applier.ranges.comparison import OF_COPIES, Comparison, Purpose, standing_of
from headrace.applier.ranges.offenders import check_range
from headrace.applier.ranges.pieces import Connect, Pieces, TargetSum
from headrace.applier.ranges.unmatched import Unmatched
from headrace.applier.state.store import MetadataStore
from headrace.module.reporter import DIGEST, ROW_BY_ROW, Reporter
from headrace.rows import from_copy_text
from headrace.spec.commands import Verified
from headrace.spec.module import ApplierConfig
from headrace.spec.tables import TableName
from headrace.stream.pgoutput import INSERT
from headrace.stream.ranges import Range

_MOST_RESTARTS = 5
_MOST_FAILURES = 3
_PAUSE_SECONDS = 1
_CONTENTIONS = (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected)


class Overtaken(Exception):
    """The comparison has to begin again."""


@dataclass
class Steps:
    _config: ApplierConfig
    _store: MetadataStore
    _planner: Planner
    _committer: Committer
    _attempts: Attempts
    _reporter: Reporter
    _connect: Connect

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
        comparison.not_before = time.monotonic() + _PAUSE_SECONDS * bool(comparison.waiting or comparison.failures)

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
        self.take(comparison, Range(id=comparison.id, after=span.after, relation=route.source), b"")
        return False

    def take(self, comparison: Comparison, found: Range, text: bytes) -> None:
        state, span = self._store.tables[comparison.table], comparison.spans[0]
        if found.after != span.after or found.relation != state.facts.relation(TableName.parse(comparison.table)):
            raise Outdated
        if comparison.in_pieces and (found.number != comparison.received or (comparison.pieces and not found.number)):
            raise Overtaken
        if comparison.in_pieces and found.digest is not None:
            self._take_sum(comparison, found)
            return
        ends = not found.has_more and found.is_all and (comparison.job or not (span.keys or comparison.unmatched))
        results, stages = list[Verified | None](), list[Stage]()

        def conclude(transaction: Transaction, route: Route, tally: Tally) -> None:
            results[:] = [self._conclude(comparison, transaction, route, tally)]

        check: Check = partial(self._check_range, comparison, found, text)
        if comparison.in_pieces:
            check = partial(self._check_piece, comparison, found, text, stages)
        tally = self._attempts.run(comparison, check, conclude if ends else None)
        if comparison.in_pieces:
            comparison.pieces = Pieces(stages[-1] if stages else None)
        if tally and not span.keys:
            comparison.needs_rows |= (
                span.needs_rows and bool(found.rows) and not (tally.differences or tally.kept or tally.allowed)
            )
            self._count(comparison, tally.rows, DIGEST if found.digest else ROW_BY_ROW)
        comparison.advance(found, tally)
        if results:
            comparison.result, comparison.has_ended = results[0], True

    def refuse(self, comparison: Comparison, found: Range) -> None:
        """Capture has."""
        keys = comparison.spans[0].keys
        comparison.ask_anew()
        if comparison.job and keys:
            comparison.job.is_too_large, comparison.obstacle = found.is_too_large, found.refusal
        elif keys:
            self._refuse_keys(comparison, is_too_many=found.is_too_large and len(keys.rows) > 1)
        elif found.is_too_large and comparison.purpose is not Purpose.AUDIT and not comparison.spans[0].after:
            self._go_in_pieces(comparison)
        elif comparison.spans[0].after and not comparison.restarts and not found.is_passing:
            raise Overtaken
        elif comparison.purpose is Purpose.COPY:
            comparison.waiting, comparison.not_before = found.refusal, time.monotonic() + _PAUSE_SECONDS
        else:
            comparison.obstacle = found.refusal

    def take_our_sum(self, comparison: Comparison, pieces: Pieces) -> None:
        comparison.pieces = None
        if pieces.ours and pieces.ours.total == pieces.total:
            self._count(comparison, comparison.tally.rows, DIGEST)
        else:
            comparison.needs_rows = True
            comparison.start()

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
            ranges = self._ranges(comparison, loader, plan, mends)
            tally = ranges.against(scope, stage, [] if comparison.may_remove else None, is_all=False)
            if fill := self._store.edit(comparison.table).fill:
                fill.kept += tally.kept
            return replace(tally, unchecked_columns=set())

        if tally := self._attempts.run(comparison, check):
            comparison.tally.add(tally)
        else:
            comparison.is_swept = True

    def conclude(self, comparison: Comparison) -> None:
        results = list[Verified | None]()

        def conclude(transaction: Transaction, route: Route, tally: Tally) -> None:
            results[:] = [self._conclude(comparison, transaction, route, tally)]

        self._attempts.run(comparison, lambda *_: Tally(), conclude if comparison.is_conclusive else None)
        if not results and comparison.purpose is not Purpose.AUDIT:
            raise Overtaken
        comparison.result, comparison.has_ended = next(iter(results), None), True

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
        self._drop_tables(comparison)
        state = self._store.tables[comparison.table]
        if comparison.purpose is Purpose.COPY:
            comparison.has_ended = True
            if state.fill and (state.fill.since or state.fill.pieces):
                with self._committer.transaction():
                    self._store.edit(comparison.table).restart_fill()
            return
        comparison.restarts += 1
        if comparison.restarts > _MOST_RESTARTS:
            comparison.obstacle = "it was altered again and again while it was compared"
        comparison.finds_by_keys = False
        comparison.start()

    def end(self, comparison: Comparison) -> None:
        state = self._store.tables[comparison.table]
        comparison.has_ended, comparison.ended_at = True, standing_of(state)
        self._drop_tables(comparison)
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

    def _check_range(
        self, comparison: Comparison, found: Range, text: bytes, loader: Loader, route: Route, mends: bool
    ) -> Tally | None:
        state, wanted = self._store.tables[comparison.table], comparison.digest
        if isinstance(route, Plan) and not (route.compare_key or found.is_all):
            self._committer.roll_back()
            self._go_in_pieces(comparison)
            raise Outdated
        if found.digest is not None and (
            not isinstance(route, Plan) or wanted != digest_columns(route, state, comparison)
        ):
            raise Outdated
        route = self._fill(comparison, found, loader.transaction, route)
        if isinstance(route, Plan):
            ranges = self._ranges(comparison, loader, route, mends)
            self._choose_scope(comparison, route, found, ranges)
            is_digest = wanted and found.digest is not None
            tally = ranges.by_digest(found, text, wanted) if wanted and is_digest else ranges.by_rows(found, text)
        else:
            tally = self._load(found, text, loader, route)
        if (fill := state.fill) and tally:
            is_all = found.is_all and not comparison.asked_keys()
            fill.kept = tally.kept + (fill.kept if found.after or comparison.asked_keys() else 0)
            fill.again = (
                {} if is_all else {key: it for key, it in fill.again.items() if key not in comparison.asked_keys()}
            )
            fill.needs_pass &= not is_all or bool(comparison.unmatched)
            if found.until and not comparison.unmatched:
                fill.after, fill.rows = found.until, comparison.rows_before + comparison.tally.rows + tally.rows
        return tally

    def _check_piece(
        self,
        comparison: Comparison,
        found: Range,
        text: bytes,
        stages: list[Stage],
        loader: Loader,
        route: Route,
        mends: bool,
    ) -> Tally:
        route = self._fill(comparison, found, loader.transaction, route)
        fill, tally = self._store.tables[comparison.table].fill, Tally()
        if not isinstance(route, Plan) or (fill and fill.pieces == "loaded"):
            self._load(found, text, loader, route)
        else:
            ranges = self._ranges(comparison, loader, route, mends)
            stages.append(ranges.stage_piece(found, text, comparison.pieces.stage if comparison.pieces else None))
            tally = tally if found.has_more else ranges.against_all(stages[-1])
        if fill:
            fill.kept, fill.again, fill.needs_pass = tally.kept, {}, False
        return replace(tally, rows=found.rows - found.removed)

    def _load(self, found: Range, text: bytes, loader: Loader, route: Route) -> Tally:
        if route.failure and found.is_all and not (found.rows or found.number):
            loader.transaction.check_definitions()
            raise copy_failed(route.destination, route.failure)
        gone, new = split_piece(found, text)
        loader.remove(route, from_copy_text(gone, len(route.source.columns)))
        loader.load(route, new)
        loader.note_skipped(found.skipped)
        return Tally(rows=found.rows)

    def _take_sum(self, comparison: Comparison, found: Range) -> None:
        pieces, tally = comparison.pieces or Pieces(), Tally(rows=found.rows - found.removed)

        def check(_: Loader, plan: Route, __: bool) -> None:
            state = self._store.tables[comparison.table]
            if not isinstance(plan, Plan) or comparison.digest != digest_columns(plan, state, comparison):
                raise Overtaken
            tally.unchecked_columns = set(unwritten_columns(plan, state.facts.unsent_columns))
            pieces.ours = TargetSum(self._connect, plan, select_written(plan, scopes.rows_where(plan)))

        if not found.digest:
            self.take_our_sum(comparison, pieces)
            return
        if not found.has_more:
            self._attempts.run(comparison, check)
        pieces.total += int(found.digest)
        comparison.pieces = pieces
        comparison.advance(found, tally)

    def _fill(self, comparison: Comparison, found: Range, transaction: Transaction, route: Route) -> Route:
        """Makes the transaction that of a copy, if the comparison is one. Returns the route to go by."""
        if comparison.purpose is not Purpose.COPY:
            return route
        state = self._store.edit(comparison.table)
        fill = state.fill
        if not (fill and fill.since):
            if found.after or comparison.asked_keys():
                raise Overtaken
            fill = begin_fill(transaction, route, found.empty_partitions, comparison.in_pieces)
            route = transaction.route(comparison.table, is_copy=True) if fill.pieces or state.own_before else route
        is_all = found.is_all and not (comparison.asked_keys() or comparison.unmatched)
        transaction.defers_clashes = not (is_all or state.has_only_current_rows)
        if isinstance(route, Plan):
            note_unchecked(state, route, may_have_stale_rows=state.need != "copy" and not fill.was_empty)
        return route

    def _choose_scope(self, comparison: Comparison, plan: Plan, found: Range, ranges: RangeCheck) -> None:
        state = self._store.tables[comparison.table]
        if comparison.finds_by_keys and not plan.compare_key:
            raise Overtaken
        if comparison.finds_by_keys or comparison.spans[0].keys or not plan.compare_key:
            return
        has_bounds = found.is_all or scopes.sorts_alike(self._database, plan, found)
        if state.need == "copy":
            comparison.finds_by_keys = not has_bounds or bool(state.own_before)
        elif not has_bounds or (found.digest is None and ranges.is_crowded(found)):
            comparison.finds_by_keys, comparison.unmatched = True, Unmatched.new()
            comparison.start()
            comparison.epoch = comparison.epoch_of(state)
            raise Outdated

    def _go_in_pieces(self, comparison: Comparison) -> None:
        fill = self._store.tables[comparison.table].fill
        if comparison.purpose is Purpose.AUDIT:
            raise Obstacle("it has no key on the target, and is too large for one short snapshot")
        if comparison.purpose is Purpose.COPY and fill and fill.since:
            raise Overtaken
        comparison.in_pieces, comparison.expects_differences = True, False
        comparison.start()

    def _refuse_keys(self, comparison: Comparison, is_too_many: bool) -> None:
        del comparison.spans[0]
        if is_too_many:
            comparison.keys_at_once //= 2
        elif self._store.tables[comparison.table].fill:
            with self._committer.transaction():
                if fill := self._store.edit(comparison.table).fill:
                    fill.again, fill.needs_pass = {}, True
        else:
            comparison.moved, comparison.is_conclusive = {}, False

    def _conclude(self, comparison: Comparison, transaction: Transaction, route: Route, last: Tally) -> Verified | None:
        state, tally = self._store.tables[comparison.table], Tally()
        for it in (comparison.tally, last):
            tally.add(it)
        if state.fill:
            finish_fill(transaction, route, state.fill, tally.is_whole)
        elif isinstance(route, Plan) and comparison.purpose is Purpose.VERIFY:
            mended_as, may_close = (
                "repaired" if comparison.mends else None,
                state.ever_skipped == comparison.skipped_before,
            )
            return Verdict(transaction, route).of_verify(tally, mended_as, may_close, comparison.problem)
        elif isinstance(route, Plan) and not comparison.job:
            Verdict(transaction, route).of_audit(tally)
        return None

    def _ranges(self, comparison: Comparison, loader: Loader, plan: Plan, mends: bool) -> RangeCheck:
        was_not_copied = self._store.tables[comparison.table].was_not_copied
        was_not_copied = not self._config.target.initial_copy if was_not_copied is None else was_not_copied
        return RangeCheck(loader, plan, comparison, was_not_copied, mends)

    def _count(self, comparison: Comparison, rows: int, path: str) -> None:
        if comparison.purpose is Purpose.VERIFY:
            self._reporter.verified[path] += max(rows, 0)
        elif comparison.purpose is Purpose.AUDIT:
            self._reporter.audited_rows += rows

    def _drop_tables(self, comparison: Comparison) -> None:
        pieces = comparison.pieces or Pieces()
        if comparison.unmatched:
            comparison.unmatched.drop(self._database)
        if pieces.stage:
            pieces.stage.drop(self._database)
        if pieces.ours:
            pieces.ours.is_cancelled = True
        comparison.unmatched = comparison.pieces = None
