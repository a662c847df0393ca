"""Serves the appliers' requests for ranges: has them read ahead, and sends each once the stream has passed its mark."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue

import psycopg

from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.ranges.answers import Answer
from headrace.capture.ranges.keys import TooLargeToSend, Unreadable
from headrace.capture.ranges.patching import Unpatchable
from headrace.capture.ranges.pieces import PieceReader
from headrace.capture.ranges.reading import MOST_ROWS, RangeReader, Read, TooLarge, WritersOpen
from headrace.capture.ranges.workers import Task
from headrace.capture.streaming.failures import Failures
from headrace.capture.streaming.pump import Pump
from headrace.logs import log
from headrace.module.postgres.database import Database, Server
from headrace.policy.continuity import Commit
from headrace.policy.errors.classify import is_data_error
from headrace.policy.errors.exceptions import Contention, HeadraceError, Unreachable
from headrace.spec.graph import Copy
from headrace.stream.messages import RANGE, RANGE_ROWS, Catalog, encode
from headrace.stream.ranges import Range, RangeRequest

_RANGE_BYTES = 2 * 2**20
_MOST_HELD_BYTES = 32 * 2**20
_FIRST_ROWS = 1_000
_FORGET_SECONDS = 60
_ALERT_SECONDS = 1
_QUIET_TRIES = 4
_MOST_ERRORS = 3
_LONGEST_PAUSE_SECONDS = 2
_WAITS_FOR_WRITERS = "a transaction that was writing to it on the source is still open; see pg_stat_activity"
_WAITS_FOR_LOCK = "it is locked or being altered on the source, or changes faster than a range can be read"


@dataclass
class _Run:
    """The ranges of one request, which are sent in the order of their keys."""

    request: RangeRequest
    after: str | None
    sent: int
    heard_at: float = 0
    most_rows: int = _FIRST_ROWS
    reader: RangeReader | None = None
    pieces: PieceReader | None = None
    reads: deque[Read] = field(default_factory=deque)
    tries: int = 0
    errors: int = 0
    not_before: float = 0

    @property
    def room(self) -> int:
        return self.request.received + self.request.window - self.sent - len(self.reads)

    def stop_reading(self) -> None:
        self.reads.clear()
        if self.pieces:
            self.pieces.close()
            self.pieces, self.sent = None, 0


@dataclass
class RangeServer:
    _source: Server
    _catalog: SourceCatalog
    _requests: SimpleQueue[RangeRequest]
    _tasks: SimpleQueue[Task]
    _pump: Pump
    _failures: Failures
    _limits: Copy
    _secret: Callable[[], str]
    """Gives the key that encrypts bounds."""

    def __post_init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._ended: dict[str, float] = {}
        """An applier that lags goes on asking for what is in the topic already."""
        self._worked_at = 0.0
        self._rate = self._limits.bytes_per_second
        self._range_bytes = min(_RANGE_BYTES, self._rate // 4) if self._rate else _RANGE_BYTES
        self._paid_until = 0.0
        """When the bytes that have been read are within the limit again."""

    @property
    def is_busy(self) -> bool:
        return not self._requests.empty() or time.monotonic() - self._worked_at < _ALERT_SECONDS

    def serve(self, database: Database, announced: Catalog) -> None:
        """Between transactions, once the appliers have been told of that catalog."""
        if self._requests.empty() and not self._runs:
            return
        self._hear()
        for run in list(self._runs.values()):
            try:
                self._send_ready(database, run, announced)
                if run.request.id in self._runs and time.monotonic() >= max(run.not_before, self._paid_until):
                    (self._take_piece if run.request.in_pieces else self._read_ahead)(run, announced)
            except (Unpatchable, WritersOpen, TooLarge, Unreadable, HeadraceError) as error:
                if isinstance(error, HeadraceError) and not _is_of(run, error):
                    raise
                self._retry(run, error)
        self._pump.taps = [(it.reader.bound.source.oid, it.reader.kept.add) for it in self._runs.values() if it.reader]

    def close(self) -> None:
        for run in self._runs.values():
            run.stop_reading()

    def _hear(self) -> None:
        now = time.monotonic()
        while not self._requests.empty():
            request = self._requests.get()
            if self._ended.pop(request.id, None):
                self._ended[request.id] = now
            else:
                # Pieces cannot be taken up where an earlier run left off.
                sent = 0 if request.in_pieces else request.received
                run = self._runs.setdefault(request.id, _Run(request, request.span.after, sent))
                run.request, run.heard_at = request, now
                if request.window == 0:
                    self._end(run)
        for id in [id for id, it in self._runs.items() if now - it.heard_at > _FORGET_SECONDS]:
            self._runs.pop(id).stop_reading()
        while self._ended and now - self._ended[oldest := next(iter(self._ended))] > _FORGET_SECONDS:
            del self._ended[oldest]

    def _send_ready(self, database: Database, run: _Run, announced: Catalog) -> None:
        while run.reader and run.reads and (read := run.reads[0]).is_done and not (run.pieces and run.room < 0):
            self._worked_at = time.monotonic()
            if read.error:
                raise read.error
            if announced.tables.get(run.request.table) is not run.reader.published.facts:
                raise Unpatchable
            if not self._pump.has_reached(read.mark):
                assert read.snapshot
                run.reader.kept.make_room(read.snapshot)
                return
            found, text = self._answer(database, run.request, run.reader, read)
            found.number = run.sent
            self._pump.send_here([encode(RANGE, found), bytes([RANGE_ROWS]) + text], found.skipped)
            if self._rate:
                self._paid_until = max(self._paid_until, read.asked_at) + len(read.text) / self._rate
            run.after, run.sent, run.tries, run.errors = found.until, run.sent + 1, 0, 0
            run.most_rows = max(1, min(MOST_ROWS, self._range_bytes * read.rows // (len(read.text) or 1)))
            if not (found.has_more and read.mark):
                run.reads.popleft()
            if not found.has_more and found.until == run.request.span.until:
                self._end(run)

    def _answer(
        self, database: Database, request: RangeRequest, reader: RangeReader, read: Read
    ) -> tuple[Range, bytes]:
        commit = Commit.of_copy(self._pump.lsn) if request.is_copy else None
        answer = Answer(request, reader, read, partial(self._failures.of_rows, bound=reader.bound, commit=commit))
        try:
            return answer.make(database)
        except psycopg.Error as error:
            # A key that the stream brought is no longer of its type, as when an enum's label is renamed.
            if not (is_data_error(error.sqlstate) or isinstance(error, psycopg.ProgrammingError)):
                raise
            raise Unpatchable from error

    def _take_piece(self, run: _Run, announced: Catalog) -> None:
        if run.pieces is None:
            run.reader = run.reader or self._new_reader(run.request, announced)
            run.pieces = PieceReader(self._source, run.reader)
        if run.room > 0:
            self._worked_at = time.monotonic()
            if not run.reads and (read := run.pieces.take()):
                read.asked_at = time.monotonic()
                run.reads.append(read)

    def _read_ahead(self, run: _Run, announced: Catalog) -> None:
        span, last = run.request.span, run.reads[-1] if run.reads else None
        if last or run.room > 0:
            self._worked_at = time.monotonic()
        elif run.reader:
            run.reader = None
        reads = [read for it in self._runs.values() if not it.pieces for read in it.reads]
        if (
            run.room <= 0
            or len(reads) >= 2 * self._limits.parallelism
            or sum(len(it.text) for it in reads) > _MOST_HELD_BYTES
        ):
            return
        # Rows that may be huge are read one range at a time.
        if last and (last.snapshot is None or last.span.until == span.until or not run.sent or run.most_rows == 1):
            return
        if not last and (run.reader is None or run.reader.kept.has_overflowed):
            run.reader = self._new_reader(run.request, announced)
        assert run.reader
        run.reads.append(Read(span.model_copy(update={"after": last.span.until if last else run.after})))
        self._tasks.put(Task(run.reader, run.reads[-1], min(run.most_rows, span.most_rows or MOST_ROWS)))
        # The others go first next time.
        self._runs[run.request.id] = self._runs.pop(run.request.id)

    def _new_reader(self, request: RangeRequest, announced: Catalog) -> RangeReader:
        facts = announced.tables.get(request.table)
        if facts is None or facts.withheld:
            raise Unreadable("it is not published, or capture may not read it")
        published = self._catalog.described(facts.oid)
        if published is None or published.facts is not facts or facts.is_locked:
            raise Unpatchable
        return RangeReader(self._catalog, published, request, self._secret())

    def _retry(self, run: _Run, error: Exception) -> None:
        run.stop_reading()
        run.reader = run.reader if isinstance(error, WritersOpen) else None
        run.tries += 1
        if isinstance(error, HeadraceError) and not isinstance(error, Contention):
            log.warning(f"A range of {run.request.table} could not be read.", reason=error.report.reason)
            run.errors += 1
        run.not_before = time.monotonic() + min(0.01 * 2 ** min(run.tries, 10), _LONGEST_PAUSE_SECONDS)
        # A smaller range is read sooner, and fewer rows move into it.
        run.most_rows = max(1, error.rows // 8 if isinstance(error, TooLarge) else run.most_rows // 2)
        if isinstance(error, Unreadable) or run.errors >= _MOST_ERRORS:
            if run.request.is_copy and isinstance(error, HeadraceError) and not isinstance(error, Unreachable):
                raise error
            # Not in the server's words, which may quote a key that a mapping hides.
            cause = error.report.sql_state or error.report.reason if isinstance(error, HeadraceError) else None
            refusal = f"reading it on the source fails ({cause})" if cause else str(error)
            self._notify(
                Range(
                    id=run.request.id,
                    refusal=refusal,
                    is_passing=bool(cause),
                    is_too_large=isinstance(error, TooLargeToSend),
                )
            )
            self._end(run)
        elif run.tries == _QUIET_TRIES:
            waiting = _WAITS_FOR_WRITERS if isinstance(error, WritersOpen) else _WAITS_FOR_LOCK
            self._notify(Range(id=run.request.id, waiting=waiting))

    def _notify(self, notice: Range) -> None:
        self._pump.send_here([encode(RANGE, notice)])

    def _end(self, run: _Run) -> None:
        self._ended[run.request.id] = time.monotonic()
        self._runs.pop(run.request.id).stop_reading()


def _is_of(run: _Run, error: HeadraceError) -> bool:
    """Whether a worker met it. Any other is the stream's own."""
    return any(it.error is error for it in run.reads)
