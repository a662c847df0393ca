"""Runs the comparisons that are under way: asks for their ranges, takes the answers, and shows how far they are."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from headrace.applier.commit.committer import Committer
from headrace.applier.commit.filling import fetch_again, incomplete_moves, keys_of
from headrace.applier.planning.batches import Batch
from headrace.applier.ranges.comparison import Comparison, Purpose
from headrace.applier.ranges.steps import Steps
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import TableState
from headrace.module.reporter import Reporter
from headrace.stream.frames import Frame
from headrace.stream.messages import RANGE, RANGE_ROWS
from headrace.stream.ranges import Range, RangeRequest

_AT_ONCE = 8
_WINDOW = 4
_QUIET_SECONDS = 5
_ASK_AGAIN_SECONDS = 5
_AUDIT_SHARE = 20
_OLD_CAPTURE = "capture has yet to be upgraded"


class Comparer:
    def __init__(
        self,
        graph: str,
        store: MetadataStore,
        committer: Committer,
        steps: Steps,
        reporter: Reporter,
        send: Callable[[bytes], None],
    ) -> None:
        self.is_audit_held = False
        self._graph = graph
        self._store = store
        self._status = committer.status
        self._reporter = reporter
        self._send = send
        self._steps = steps
        self._queued = {is_copy: deque[Comparison]() for is_copy in (False, True)}
        """Apart, since `verify` may wait for a copy."""
        self._running: list[Comparison] = []
        self._pieces: RangeRequest | None = None
        """Only one table at a time is asked for in pieces, as each holds a connection and a snapshot of the source."""
        self._rest_until = self._streamed_at = 0.0
        committer.notice = self._note_batch

    @property
    def has_work(self) -> bool:
        """Whether `step` has something to do that waits for no answer."""
        return any(map(self._has_room, self._queued)) or any(
            it.obstacle or (self._may_go_on(it) and self._next_step(it)) for it in self._running
        )

    def add(self, comparison: Comparison) -> None:
        if comparison.purpose is Purpose.AUDIT:
            self._running.append(comparison)
        else:
            self._queued[comparison.purpose is Purpose.COPY].append(comparison)

    def ask_anew(self) -> None:
        """For when answers may have been lost."""
        for comparison in self._running:
            comparison.ask_anew()

    def ask_again(self) -> None:
        """For when requests may have been lost."""
        for comparison in self._running:
            comparison.asked_at = comparison.asked_at and -_ASK_AGAIN_SECONDS

    def step(self) -> None:
        """Between units."""
        for is_copy, queue in self._queued.items():
            while self._has_room(is_copy):
                self._running.append(queue.popleft())
        for comparison in list(self._running):
            self._review(comparison)
            if self._may_go_on(comparison) and (step := self._next_step(comparison)):
                self._run(comparison, step)
            if comparison.obstacle or comparison.is_cancelled or comparison.has_ended:
                self._steps.end(comparison)
                self._running.remove(comparison)
        if self._pieces and all(it.id != self._pieces.id for it in self._running):
            self._send(self._pieces.model_copy(update={"window": 0}).model_dump_json().encode())
            self._pieces = None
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
        if comparison:
            self._review(comparison)
            if comparison.id == found.id and not (comparison.is_cancelled or comparison.has_ended):
                self._take(comparison, found, bodies.get(RANGE_ROWS, b""), is_in_place)

    def _take(self, comparison: Comparison, found: Range, text: bytes, is_in_place: bool) -> None:
        if found.refusal:
            self._run(comparison, partial(self._steps.answers.take_refusal, comparison, found))
        elif found.relation is None:
            comparison.waiting = found.waiting
        elif is_in_place and self._is_comparable(comparison):
            step = partial(self._steps.answers.take, comparison, found, text)
            comparison.note_seconds(found.rows, self._run(comparison, step, found.seconds))
        else:
            comparison.ask_anew()

    def _has_room(self, is_copy: bool) -> bool:
        running = (it for it in self._running if (it.purpose is Purpose.COPY) == is_copy)
        return bool(self._queued[is_copy]) and sum(1 for _ in running) < _AT_ONCE

    def _review(self, comparison: Comparison) -> None:
        if comparison.has_ended:
            return
        name, state = comparison.table, self._store.tables[comparison.table]
        is_copied = state.need and not self._status.obstacle(name, state)
        # Only a command waits for a table's copy, which would prove the table by itself.
        is_wanted = {
            Purpose.VERIFY: is_copied or not state.need,
            Purpose.REPAIR: is_copied or not state.need,
            Purpose.COPY: is_copied,
            Purpose.CONSTRAINTS: self._status.may_be_checked(state),
        }.get(comparison.purpose, not state.need)
        if state.gone or state.facts.withheld or not is_wanted:
            comparison.is_cancelled = True
        elif _is_of_old_capture(state) and comparison.purpose is Purpose.COPY:
            comparison.waiting = _OLD_CAPTURE
        elif _is_of_old_capture(state) and comparison.purpose is not Purpose.CONSTRAINTS:
            comparison.obstacle = _OLD_CAPTURE
        elif comparison.is_overtaken(state) and (comparison.unmatched or comparison.purpose is not Purpose.AUDIT):
            self._steps.restart(comparison)
        elif comparison.purpose is Purpose.COPY and state.fill:
            comparison.moved = (
                comparison.moved | state.fill.again if comparison.asked_keys() else dict(state.fill.again)
            )

    def _may_go_on(self, comparison: Comparison) -> bool:
        now = time.monotonic()
        if comparison.obstacle or comparison.is_cancelled or comparison.has_ended:
            return False
        if comparison.purpose is Purpose.AUDIT and (self.is_audit_held or now < self._rest_until):
            return False
        if comparison.in_pieces and comparison.spans and self._pieces and self._pieces.id != comparison.id:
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
        if (pieces := comparison.pieces) and pieces.ours:
            return partial(self._steps.answers.take_our_sum, comparison, pieces) if pieces.ours.is_done else None
        if unmatched and unmatched.next_block is not None:
            return partial(self._steps.list_rows, comparison, unmatched)
        if comparison.span:
            is_due = time.monotonic() - comparison.asked_at >= _ASK_AGAIN_SECONDS
            return partial(self._ask, comparison) if is_due else None
        if unmatched and not comparison.is_swept:
            return partial(self._steps.sweep, comparison, unmatched)
        return partial(self._steps.conclude, comparison)

    def _run(self, comparison: Comparison, step: Callable[[], None], seconds_on_source: float = 0) -> float:
        began = time.monotonic()
        self._steps.guarded(comparison, step)
        now = time.monotonic()
        if comparison.purpose is Purpose.AUDIT:
            self._rest_until = max(self._rest_until, now) + (_AUDIT_SHARE - 1) * max(now - began, seconds_on_source)
        return now - began

    def _ask(self, comparison: Comparison) -> None:
        if not (comparison.received or comparison.asked_at or self._steps.prepare(comparison)):
            return
        span = comparison.spans[0]
        # Each range on its way is ahead of the stream's next change, so the comparisons share one window,
        # which is halved while changes are coming.
        shared = _WINDOW if time.monotonic() - self._streamed_at > _QUIET_SECONDS else _WINDOW // 2
        window = max(1, shared // max(1, sum(1 for it in self._running if it.received)))
        request = RangeRequest(
            graph=self._graph,
            id=comparison.id,
            table=comparison.table,
            span=span.model_copy(update={"most_rows": span.most_rows or comparison.most_rows}),
            digest=comparison.digest,
            is_copy=comparison.purpose is Purpose.COPY and not self._store.tables[comparison.table].is_repair,
            in_pieces=comparison.in_pieces,
            received=comparison.received,
            window=1 if comparison.purpose is Purpose.AUDIT else window,
        )
        self._send(request.model_dump_json().encode())
        comparison.asked_at = time.monotonic()
        self._pieces = request if comparison.in_pieces else self._pieces

    def _note_batch(self, batch: Batch, in_use: Iterable[str]) -> None:
        self._streamed_at = time.monotonic()
        tables, compared = self._store.tables, {it.table for it in self._running}
        if not any(name in compared or tables[name].fill for name in in_use):
            return
        truncated = {it.table for it in batch.notes if it.partition is None}
        for pieces in (it.pieces for it in self._running if it.table in truncated):
            if pieces and pieces.ours:
                # Its lock would hold up the TRUNCATE.
                pieces.ours.is_cancelled = True
        self._note_moves(batch)

    def _note_moves(self, batch: Batch) -> None:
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


def _is_of_old_capture(state: TableState) -> bool:
    return bool(state.facts.columns and not state.facts.last_column)
