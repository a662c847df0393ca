"""Runs the comparisons that are under way: asks for their ranges, takes the answers, and shows how far they are."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from headrace.applier.commit.committer import Committer
from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan, take_all_apart
from headrace.applier.ranges.comparison import Comparison, Purpose
from headrace.applier.ranges.steps import Steps
from headrace.applier.state.store import MetadataStore
from headrace.module.reporter import Reporter
from headrace.rows import UNCHANGED
from headrace.spec.module import ApplierConfig
from headrace.stream import pgoutput
from headrace.stream.frames import Frame
from headrace.stream.messages import RANGE, RANGE_ROWS
from headrace.stream.ranges import DigestColumns, Range, RangeRequest

_AT_ONCE = 8
_WINDOW = 4
_ASK_AGAIN_SECONDS = 5
_AUDIT_SHARE = 20
_MOVES = b"K"[0]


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
        self._queued: deque[Comparison] = deque()
        self._running: dict[Comparison, DigestColumns | None] = {}
        """Each with the digest that it last asked for."""
        self._rest_until = 0.0
        committer.notice = self._note_moves

    @property
    def has_work(self) -> bool:
        """Whether `step` has something to do that waits for no answer."""
        return (bool(self._queued) and len(self._running) < _AT_ONCE) or any(
            it.obstacle or (self._may_go_on(it) and self._next_step(it)) for it in self._running
        )

    def add(self, comparison: Comparison) -> None:
        if comparison.purpose is Purpose.AUDIT:
            self._running[comparison] = None
        else:
            self._queued.append(comparison)

    def ask_anew(self) -> None:
        """For when answers may have been lost."""
        for comparison in self._running:
            comparison.ask_anew()

    def step(self) -> None:
        """Between units."""
        while self._queued and len(self._running) < _AT_ONCE:
            self._running[self._queued.popleft()] = None
        for comparison in list(self._running):
            self._review(comparison)
            if self._may_go_on(comparison) and (step := self._next_step(comparison)):
                self._run(comparison, step)
            if comparison.obstacle or comparison.is_cancelled or comparison.has_ended:
                self._steps.end(comparison)
                del self._running[comparison]
        shown = [it.progress() for it in self._running if it.purpose is not Purpose.AUDIT]
        self._reporter.figures.comparing = shown or None

    def take(self, frame: Frame, is_in_place: bool) -> None:
        """`is_in_place` says that the target stands at the frame's very place in the stream."""
        bodies = {it[0]: it[1:] for it in frame.messages}
        found = Range.model_validate_json(bodies[RANGE])
        comparison = next((it for it in self._running if it.id == found.id), None)
        if comparison is None:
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

    def _review(self, comparison: Comparison) -> None:
        """Only `verify` waits for a table's copy, which would prove the table by itself."""
        name, state = comparison.table, self._store.tables[comparison.table]
        is_stuck = state.need and (comparison.purpose is not Purpose.VERIFY or self._status.obstacle(name, state))
        if state.gone or state.facts.withheld or is_stuck:
            comparison.is_cancelled = True
        elif not state.facts.last_column:
            comparison.obstacle = "capture has yet to be upgraded, or the table has no column"
        elif self._steps.is_overtaken(comparison) and (comparison.unmatched or comparison.purpose is not Purpose.AUDIT):
            self._steps.restart(comparison)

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
        return not (state.need or state.partition_log.suspects or state.partition_log.strays)

    def _next_step(self, comparison: Comparison) -> Callable[[], None] | None:
        unmatched = comparison.unmatched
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
            needs_rows = span.needs_rows or comparison.needs_rows
            self._running[comparison] = None if needs_rows else self._steps.digest_columns(comparison)
        request = RangeRequest(
            graph=self._graph,
            id=comparison.id,
            table=name,
            span=span,
            digest=self._running[comparison],
            received=comparison.received,
            window=1 if comparison.purpose is Purpose.AUDIT else _WINDOW,
        )
        self._send(request.model_dump_json().encode())
        comparison.asked_at = time.monotonic()

    def _note_moves(self, batch: Batch) -> None:
        """An update that leaves out a large value does not mend it, and may take it from one range to another."""
        if not self._running:
            return
        for plan, payload in zip(batch.steps, batch.payloads, strict=True):
            is_move = payload[0] == pgoutput.UPDATE and isinstance(payload, bytes) and payload[5] == _MOVES
            if not (is_move and isinstance(plan, Plan)):
                continue
            [(old, new)] = take_all_apart([payload])
            if old and new and UNCHANGED in (new := pgoutput.fill_unchanged(plan.source, old, new)):
                key = {it.name: at for at, it in enumerate(plan.source.columns) if it.identity}
                before, after = (tuple(row[at] for at in key.values()) for row in (old, new))
                mapped = plan.bound.redact(new)
                if before != after and all(mapped[at] != UNCHANGED for at in plan.key):
                    for comparison in (it for it in self._running if it.table == str(plan.source.table)):
                        comparison.note_move(list(key), before, after, mapped)
