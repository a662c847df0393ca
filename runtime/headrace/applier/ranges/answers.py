"""Takes capture's answer to a request: a range, a piece, or a refusal."""

import time
from dataclasses import dataclass, replace
from functools import partial

from headrace.applier.commit.committer import Committer
from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.fills import begin_fill, note_unchecked
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.stage import Stage
from headrace.applier.copy.verdict import Tally, unwritten_columns
from headrace.applier.planning.failures import copy_failed
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.ranges import scopes
from headrace.applier.ranges.attempts import Attempts, Check, Obstacle, Outdated, Overtaken
from headrace.applier.ranges.checks import RangeCheck, digest_columns, select_written, split_piece
from headrace.applier.ranges.comparison import Comparison, Purpose
from headrace.applier.ranges.pieces import Connect, Pieces, TargetSum
from headrace.applier.ranges.unmatched import Unmatched
from headrace.applier.state.store import MetadataStore
from headrace.module.reporter import DIGEST, ROW_BY_ROW, Reporter
from headrace.rows import from_copy_text
from headrace.spec.tables import TableName
from headrace.stream.ranges import Range

PAUSE_SECONDS = 1


@dataclass
class Answers:
    _store: MetadataStore
    _committer: Committer
    _attempts: Attempts
    _reporter: Reporter
    _connect: Connect

    def take(self, comparison: Comparison, found: Range, text: bytes) -> None:
        state, span = self._store.tables[comparison.table], comparison.spans[0]
        if found.after != span.after or found.relation != state.facts.relation(TableName.parse(comparison.table)):
            raise Outdated
        if comparison.in_pieces and (found.number != comparison.received or (comparison.pieces and not found.number)):
            raise Overtaken
        if (found.digest is None) != (comparison.digest is None):
            raise Outdated
        if comparison.in_pieces and comparison.digest:
            self._take_sum(comparison, found)
            return
        ends = not found.has_more and (comparison.job or comparison.is_all(found))
        stages = list[Stage]()
        check: Check = partial(self._check_range, comparison, found, text)
        if comparison.in_pieces:
            check = partial(self._check_piece, comparison, found, text, stages)
        tally = self._attempts.run(comparison, check, bool(ends))
        if comparison.in_pieces:
            comparison.pieces = Pieces(stages[-1] if stages else None)
        if tally and not span.keys:
            self._count(comparison, tally.rows, DIGEST if found.digest else ROW_BY_ROW)
        comparison.advance(found, tally)

    def take_refusal(self, comparison: Comparison, found: Range) -> None:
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
            comparison.waiting, comparison.not_before = found.refusal, time.monotonic() + PAUSE_SECONDS
        else:
            comparison.obstacle = found.refusal

    def take_our_sum(self, comparison: Comparison, pieces: Pieces) -> None:
        comparison.pieces = None
        if pieces.ours and pieces.ours.total == pieces.total:
            self._count(comparison, comparison.tally.rows, DIGEST)
        else:
            comparison.needs_rows = True
            comparison.start()

    def _check_range(
        self, comparison: Comparison, found: Range, text: bytes, loader: Loader, route: Route, mends: bool
    ) -> Tally | None:
        state, wanted = self._store.tables[comparison.table], comparison.digest
        if isinstance(route, Plan) and not (route.compare_key or found.is_all):
            self._committer.roll_back()
            self._go_in_pieces(comparison)
            raise Outdated
        if wanted and (not isinstance(route, Plan) or wanted != digest_columns(route, state, comparison)):
            raise Outdated
        route = self._fill(comparison, found, loader.transaction, route)
        if isinstance(route, Plan):
            ranges = RangeCheck(loader, route, comparison, mends)
            self._choose_scope(comparison, route, found, ranges)
            tally = ranges.by_digest(found, text, wanted) if wanted else ranges.by_rows(found, text)
        else:
            tally = self._load(found, text, loader, route)
        if (fill := state.fill) and tally:
            is_all = comparison.is_all(found)
            fill.kept = tally.kept + (fill.kept if found.after or comparison.asked_keys() else 0)
            fill.again = (
                {} if is_all else {key: it for key, it in fill.again.items() if key not in comparison.asked_keys()}
            )
            fill.needs_pass &= not is_all
            if found.until and (not comparison.unmatched or comparison.unmatched.is_durable):
                fill.after, fill.rows = found.until, comparison.rows_before + comparison.tally.rows + tally.rows
                fill.listed_files = comparison.epoch_of(state).files if comparison.unmatched else None
                fill.may_remove = comparison.may_remove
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
            ranges = RangeCheck(loader, route, comparison, mends)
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
        transaction.defers_clashes = not (comparison.is_all(found) or state.has_only_current_rows)
        if isinstance(route, Plan):
            note_unchecked(state, route, may_have_stale_rows=state.need != "copy" and not fill.was_empty)
        return route

    def _choose_scope(self, comparison: Comparison, plan: Plan, found: Range, ranges: RangeCheck) -> None:
        state = self._store.tables[comparison.table]
        if comparison.finds_by_keys and not plan.compare_key:
            raise Overtaken
        if comparison.finds_by_keys or comparison.spans[0].keys or not plan.compare_key:
            return
        has_bounds = found.is_all or scopes.sorts_alike(self._store.database, plan, found)
        if state.need == "copy":
            comparison.finds_by_keys = not has_bounds or bool(state.own_before)
        elif not has_bounds or (found.digest is None and ranges.is_crowded(found)):
            unmatched = Unmatched.of_resync(self._store, comparison.table) if state.need else Unmatched.temporary()
            comparison.finds_by_keys, comparison.unmatched = True, unmatched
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
                    fill.again = {}
                    fill.lose_keys()
        else:
            comparison.moved, comparison.is_conclusive = {}, False

    def _count(self, comparison: Comparison, rows: int, path: str) -> None:
        if comparison.purpose is Purpose.VERIFY:
            self._reporter.verified[path] += max(rows, 0)
        elif comparison.purpose is Purpose.AUDIT:
            self._reporter.audited_rows += rows
