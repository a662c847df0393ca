"""Runs the comparisons that are under way: asks for their ranges, takes the answers, and shows how far they are."""

import json
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from headrace.applier.commit.committer import Committer
from headrace.applier.commit.filling import fetch_again, incomplete_moves, keys_of
from headrace.applier.planning.batches import Batch
from headrace.applier.ranges.comparison import Comparison, Purpose
from headrace.applier.ranges.steps import Steps
from headrace.applier.state.store import MetadataStore
from headrace.module.reporter import Reporter
from headrace.spec.module import ApplierConfig
from headrace.stream.frames import Frame
from headrace.stream.messages import RANGE, RANGE_ROWS
from headrace.stream.ranges import DigestColumns, Range, RangeRequest

_AT_ONCE = 8
_WINDOW = 4
_ASK_AGAIN_SECONDS = 5
_AUDIT_SHARE = 20


class Comparer:
    def __init__(
        self,
        config: ApplierConfig,
        store: MetadataStore,
        committer: Committer,
        reporter: Reporter,
        send: Callable[[bytes], None],
    ) -> None:
        self.is_audit_held = False
        self._graph = config.graph
        self._store = store
        self._status = committer.status
        self._reporter = reporter
        self._send = send
        self._steps = Steps(config, store, committer, reporter)
        self._queued = {is_copy: deque[Comparison]() for is_copy in (False, True)}
        """Apart, since `verify` may wait for a copy."""
        self._running: dict[Comparison, DigestColumns | None] = {}
        """Each with the digest that it last asked for."""
        self._rest_until = 0.0
        committer.notice = self._note_moves

    @property
    def has_work(self) -> bool:
        """Whether `step` has something to do that waits for no answer."""
        return any(map(self._has_room, self._queued)) or any(
            it.obstacle or (self._may_go_on(it) and self._next_step(it)) for it in self._running
        )

    def add(self, comparison: Comparison) -> None:
        if comparison.purpose is Purpose.AUDIT:
            self._running[comparison] = None
        else:
            self._queued[comparison.purpose is Purpose.COPY].append(comparison)

    def ask_anew(self) -> None:
        """For when answers may have been lost."""
        for comparison in self._running:
            comparison.ask_anew()

    def step(self) -> None:
        """Between units."""
        for is_copy, queue in self._queued.items():
            while self._has_room(is_copy):
                self._running[queue.popleft()] = None
        for comparison in list(self._running):
            self._review(comparison)
            if self._may_go_on(comparison) and (step := self._next_step(comparison)):
                self._run(comparison, step)
            if comparison.obstacle or comparison.is_cancelled or comparison.has_ended:
                self._steps.end(comparison)
                del self._running[comparison]
        figures = self._reporter.figures
        figures.comparing = [
            it.progress() for it in self._running if it.purpose in (Purpose.VERIFY, Purpose.PROOF)
        ] or None
        figures.copying = [it.progress() for it in self._running if it.purpose is Purpose.COPY] or None

    def take(self, frame: Frame, is_in_place: bool) -> None:
        """`is_in_place` says that the target stands at the frame's very place in the stream."""
        bodies = {it[0]: it[1:] for it in frame.messages}
        found = Range.model_validate_json(bodies[RANGE])
        comparison = next((it for it in self._running if it.id == found.id), None)
        if comparison is not None:
            self._review(comparison)
        if comparison is None or comparison.id != found.id or comparison.is_cancelled:
            return
        if found.refusal and comparison.resumes_after and not comparison.restarts:
            self._steps.restart(comparison)
        elif found.relation is None:
            comparison.waiting, comparison.obstacle = found.waiting, found.refusal
        elif not (is_in_place and self._is_comparable(comparison)):
            comparison.ask_anew()
        else:
            text, wanted = bodies[RANGE_ROWS], self._running[comparison]
            self._run(comparison, partial(self._steps.take, comparison, found, text, wanted), found.seconds)

    def _has_room(self, is_copy: bool) -> bool:
        running = (it for it in self._running if (it.purpose is Purpose.COPY) == is_copy)
        return bool(self._queued[is_copy]) and sum(1 for _ in running) < _AT_ONCE

    def _review(self, comparison: Comparison) -> None:
        name, state = comparison.table, self._store.tables[comparison.table]
        is_copied = state.need and not self._status.obstacle(name, state)
        # Only `verify` waits for a table's copy, which would prove the table by itself.
        is_wanted = {
            Purpose.VERIFY: is_copied or not state.need,
            Purpose.COPY: is_copied and not state.needs_whole,
            Purpose.CONSTRAINTS: self._status.may_be_checked(state),
        }.get(comparison.purpose, not state.need)
        if state.gone or state.facts.withheld or not is_wanted:
            comparison.is_cancelled = True
        elif not state.facts.last_column:
            comparison.obstacle = "capture has yet to be upgraded, or the table has no column"
        elif self._steps.is_overtaken(comparison) and (comparison.unmatched or comparison.purpose is not Purpose.AUDIT):
            self._steps.restart(comparison)
        elif comparison.purpose is Purpose.COPY and state.fill:
            comparison.moved = dict(state.fill.again)

    def _may_go_on(self, comparison: Comparison) -> bool:
        now = time.monotonic()
        if comparison.obstacle or comparison.is_cancelled:
            return False
        if comparison.purpose is Purpose.AUDIT and (self.is_audit_held or now < self._rest_until):
            return False
        return now >= comparison.not_before and self._is_comparable(comparison)

    def _is_comparable(self, comparison: Comparison) -> bool:
        """Until a partition's going has been judged, it is not known whose its rows are to remove."""
        state = self._store.tables[comparison.table]
        is_in_turn = bool(state.need) == (comparison.purpose is Purpose.COPY)
        return is_in_turn and not (state.partition_log.suspects or state.partition_log.strays)

    def _next_step(self, comparison: Comparison) -> Callable[[], None] | None:
        unmatched = comparison.unmatched
        if comparison.purpose is Purpose.CONSTRAINTS:
            return partial(self._steps.check_constraints, comparison)
        if unmatched and unmatched.next_block is not None:
            return partial(self._steps.list_rows, comparison, unmatched)
        if comparison.span:
            is_due = time.monotonic() - comparison.asked_at >= _ASK_AGAIN_SECONDS
            return partial(self._ask, comparison) if is_due else None
        if unmatched and not comparison.is_swept:
            return partial(self._steps.sweep, comparison, unmatched)
        return partial(self._steps.conclude, comparison)

    def _run(self, comparison: Comparison, step: Callable[[], None], seconds_on_source: float = 0) -> None:
        began = time.monotonic()
        self._steps.guarded(comparison, step)
        if comparison.purpose is Purpose.AUDIT:
            now = time.monotonic()
            self._rest_until = max(self._rest_until, now) + (_AUDIT_SHARE - 1) * max(now - began, seconds_on_source)

    def _ask(self, comparison: Comparison) -> None:
        span, name = comparison.spans[0], comparison.table
        if not (comparison.received or comparison.asked_at):
            digest = self._steps.prepare(comparison)
            self._running[comparison] = None if span.needs_rows else digest
        request = RangeRequest(
            graph=self._graph,
            id=comparison.id,
            table=name,
            span=span,
            digest=self._running[comparison],
            is_copy=comparison.purpose is Purpose.COPY,
            received=comparison.received,
            window=1 if comparison.purpose is Purpose.AUDIT else _WINDOW,
        )
        self._send(request.model_dump_json().encode())
        comparison.asked_at = time.monotonic()

    def _note_moves(self, batch: Batch) -> None:
        if not (self._running or self._queued[True]):
            return
        for plan, old, new in incomplete_moves(batch):
            name, before, after = str(plan.source.table), keys_of(plan, old), keys_of(plan, new)
            its_own = [it for it in self._running if it.table == name and it.purpose is not Purpose.CONSTRAINTS]
            unseen = [it for it in its_own if not before or it.may_be_unseen(before[0])]
            fill = self._store.tables[name].fill
            if fill and (unseen or not its_own or (before and json.dumps(before[0]) in fill.again)):
                fetch_again(self._store.edit(name), plan, new)
            for comparison in (it for it in unseen if it.purpose is not Purpose.COPY):
                if after:
                    comparison.note_move(*after)
                else:
                    comparison.is_conclusive = False
