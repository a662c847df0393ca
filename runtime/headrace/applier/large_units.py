"""Applies a copy, or a transaction of several frames, a batch at a time within one transaction of the target."""

from collections.abc import Callable, Iterator

from headrace.applier.blame import Lessons
from headrace.applier.chunks import BATCH_BYTES, Chunk
from headrace.applier.copying import Copying
from headrace.applier.errands import Errands
from headrace.applier.feed import Abandoned, Feed
from headrace.applier.kit import Kit
from headrace.applier.roster import Roster
from headrace.applier.rulings import Court, Stop
from headrace.applier.transactions import Transactions
from headrace.applier.work import Again
from headrace.module.supervisor import Supervisor
from headrace.policy.errors import HeadraceError
from headrace.spec.handler import ErrorType
from headrace.stream import pgoutput
from headrace.stream.frames import Frame
from headrace.stream.messages import COPY_START, CopyStart


class LargeUnits:
    def __init__(
        self,
        kit: Kit,
        feed: Feed,
        roster: Roster,
        errands: Errands,
        transactions: Transactions,
        supervisor: Supervisor,
    ) -> None:
        self._kit = kit
        self._feed = feed
        self._roster = roster
        self._errands = errands
        self._transactions = transactions
        self._supervisor = supervisor
        self._offset = -1
        self._names: frozenset[str] = frozenset()
        self._lessons = Lessons()

    def take(self, first: Frame, opening: bytes) -> None:
        if self._offset != first.header.offset:
            self._offset, self._lessons = first.header.offset, Lessons()
        start = CopyStart.model_validate_json(opening[1:]) if opening[0] == COPY_START else None
        frames = self._feed.frames_of(first, self._transactions.roll_back)
        try:
            if start:
                self._take_copy(start, frames)
            else:
                self._take_transaction(opening, frames)
        except Abandoned:
            self._transactions.roll_back()
            if start and not start.errand:
                with self._transactions.alone():
                    self._roster.count_unfinished()
                    self._kit.ledger.position.offset = first.next_offset
        except Stop as stop:
            self._transactions.roll_back()
            if not start:
                self._transactions.abort(stop.case)
            self._transactions.spare_outdated_copy(start, self._names, self._offset)
            self._transactions.record_abort(stop.case)
        except HeadraceError as error:
            if start and _is_about_data(error):
                self._transactions.roll_back()
                self._transactions.spare_outdated_copy(start, self._names, self._offset)
            raise

    def _take_transaction(self, begin: bytes, frames: Iterator[Frame]) -> None:
        commit, work, done = pgoutput.decode_begin(begin), self._transactions.begin(self._lessons), 0
        self._supervisor.reporter.set_lag(pgoutput.unix_time(commit))
        is_repeat = self._feed.replay is not None and self._feed.replay.is_repeat(commit)

        def apply(messages: list[bytes]) -> None:
            nonlocal done
            chunk = Chunk(unit=commit, vectors_before=done)
            self._kit.router.scan([] if is_repeat else messages, chunk, None)
            work.apply(chunk)
            done += len(chunk.steps)

        last = _in_batches(frames, apply)
        work.judge_rules()
        self._feed.passed(last)
        self._transactions.commit(work)

    def _take_copy(self, start: CopyStart, frames: Iterator[Frame]) -> None:
        ledger, errand = self._kit.ledger, self._errands.open.get(start.errand or "")
        if errand and errand.at_position:
            if start.digests is None:
                if errand.digests_at is None and start.lsn == ledger.position.lsn:
                    errand.digests_at = start.lsn
                    errand.at_position(ledger)
                errand = None
            elif start.lsn == errand.digests_at:
                errand.digests = start.digests
        is_current = start.lsn >= (ledger.position.lsn or 0)
        names = self._roster.takes(start, self._offset) if is_current else frozenset()
        if names != self._names:
            # Lessons go by the numbers of the rows, which another choice of tables shifts.
            self._lessons, self._names = Lessons(), names
        work = self._transactions.begin(self._lessons)
        if errand:
            errand.results, errand.failed, errand.problem = {}, [], start.refusal or ""
            work.court, work.record, self._lessons.needs_care = Court(None, ()), errand.note_failures, True
        if names:
            self._supervisor.reporter.set_lag(self._feed.reader.record_time)
        copying = Copying(work, start, names, errand, lambda progress: self._supervisor.copying(bool(errand), progress))
        try:
            last = _in_batches(frames, copying.take)
            copying.finish()
            work.judge_rules()
        except HeadraceError as error:
            # A command's trouble with the data is the command's to report, and no reason to stop the stream.
            if not (errand and _is_about_data(error)):
                raise
            errand.problem = error.message
            self._errands.finish(errand)
            raise Again from None
        if errand and errand.problem:
            # A repair changes nothing unless all of it works.
            self._transactions.roll_back()
            work = self._transactions.begin()
        if names and not errand:
            ledger.position.unfinished_resyncs = 0
        self._feed.passed(last)
        self._transactions.commit(work)
        if errand:
            self._errands.finish(errand)


def _is_about_data(error: HeadraceError) -> bool:
    return bool(error.sql_state) and error.type not in (None, ErrorType.CONNECTION)


def _in_batches(frames: Iterator[Frame], take: Callable[[list[bytes]], None]) -> Frame:
    """Returns the last frame."""
    messages: list[bytes] = []
    size = 0
    for frame in frames:
        messages += frame.messages
        size += frame.size
        if size >= BATCH_BYTES or frame.header.ends:
            take(messages)
            messages, size = [], 0
    return frame
