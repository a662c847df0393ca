"""Capture's main loop: stream transactions, and between them send catalogs, copies and idle positions."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from headrace.capture.announcer import Announcer
from headrace.capture.catalog import SourceCatalog
from headrace.capture.copier import Copier
from headrace.capture.framer import Framer
from headrace.capture.progress import Progress
from headrace.capture.replication import ReplicationStream
from headrace.capture.requests import Job, Requests
from headrace.capture.snapshots import open_snapshot
from headrace.capture.transformer import Transformer
from headrace.module.database import Server
from headrace.module.supervisor import Supervisor
from headrace.policy.continuity import Replay
from headrace.policy.errors import Contention
from headrace.spec.handler import Edge
from headrace.stream import pgoutput
from headrace.stream.messages import Catalog
from headrace.stream.writer import FrameWriter

_IDLE_POSITION_SECONDS = 5
_IDLE_FRAME_SECONDS = 3600
_WAIT_SECONDS = 0.2
_LONGEST_PATIENCE = 60


@dataclass
class Pump:
    server: Server
    supervisor: Supervisor
    catalog: SourceCatalog
    stream: ReplicationStream
    replay: Replay
    transformer: Transformer
    framer: Framer
    writer: FrameWriter
    announcer: Announcer
    copier: Copier
    requests: Requests
    resurvey: Callable[[], Catalog]
    progress: Progress
    copy_obstacle: str | None = None
    standby_obstacle: Contention | None = None
    lsn: int = 0
    """How far the source's stream has been read."""
    _held: list[bytes] = field(default_factory=list)
    _patience: float = 1
    _copy_not_before: float = 0

    def open(self, gap: str | None) -> None:
        self.announcer.send_whole(self.catalog.latest, gap)
        self.writer.flush()

    def run(self) -> None:
        while True:
            self._step()
            if self.lsn >= self.replay.reached:
                self.supervisor.progressed(waiting_for=self.standby_obstacle)
                if self.framer.is_between_units and not self.transformer.in_transaction:
                    self._between_transactions()

    def _step(self, stop_at: int | None = None) -> None:
        burst, self._held = self._held or self.stream.read(_WAIT_SECONDS), []
        if stop_at is not None:
            burst = self._cut(burst, stop_at)
        out: list[bytes] = []
        try:
            self.transformer.process(burst, out)
        finally:
            self.framer.add(out)
        self._note_position(burst)
        self.writer.poll()
        # While the source sends again what we have, that is our only proof that it is the same source.
        if self.lsn >= self.replay.reached:
            self.stream.durable_lsn = self.writer.durable_lsn

    def _cut(self, burst: list[bytes], lsn: int) -> list[bytes]:
        for at, message in enumerate(burst):
            if message[0] == pgoutput.BEGIN and pgoutput.decode_begin(message).lsn >= lsn:
                self._held, self.lsn = burst[at:], max(self.lsn, lsn)
                return burst[:at]
        return burst

    def _note_position(self, burst: list[bytes]) -> None:
        transformer, reporter = self.transformer, self.supervisor.reporter
        reporter.vectors, transformer.vectors = reporter.vectors + transformer.vectors, 0
        if burst:
            last = burst[-1]
            reached = pgoutput.commit_end_lsn(last) if last[0] == pgoutput.COMMIT else transformer.commit.lsn
            self.lsn = max(self.lsn, reached)
        if not (transformer.in_transaction or self._held):
            self.lsn = max(self.lsn, self.stream.sent_lsn)
            self.replay.passed(self.lsn)
        held_back = self.progress.behind_since(self.lsn)
        reporter.set_lag(pgoutput.unix_time(transformer.commit) if burst else held_back)

    def _between_transactions(self) -> None:
        latest, unknown_at = self.catalog.latest, self.transformer.unknown_partition_at
        # A partition that came and went shows only by its absence from a catalog that is later than its rows.
        is_due = unknown_at is not None and unknown_at < latest.read_after
        self.announcer.send_changes(latest, even_if_none=is_due)
        if is_due:
            self.transformer.unknown_partition_at = None
        if time.monotonic() >= self._copy_not_before and (job := self.requests.next_job(latest)):
            self._serve(job)
        self.copier.send_finished_digests()
        sent = self.writer.checkpoint.lsn
        awaited = any(sent < it <= self.lsn for it in (self.progress.wanted_lsn, self.announcer.awaited_lsn))
        urgent, moved = self.stream.is_urgent or awaited, self.lsn > sent
        if self.framer.is_quiet_for((0 if urgent else _IDLE_POSITION_SECONDS) if moved else _IDLE_FRAME_SECONDS):
            self.framer.advance(self.lsn)
        if self.stream.is_urgent:
            self.writer.flush()
            self.stream.durable_lsn, self.stream.is_urgent = self.writer.durable_lsn, False
            self.stream.send_status()

    def _serve(self, job: Job) -> None:
        if job.errand:
            self.announcer.send_changes(self.resurvey(), even_if_none=self.transformer.unknown_partition_at is not None)
        else:
            self.announcer.send_whole(self.resurvey())
        if not (job.tables or job.errand):
            return self.requests.finish(job, [], self.writer.offset)
        try:
            self._copy(job)
        except Contention as error:
            if error.edge != Edge.SOURCE_CAPTURE or not self.framer.is_between_units:
                raise
            # The stream stands still while a snapshot is awaited, so each try is followed by as long a run.
            self.copy_obstacle = "A copy waits for a long transaction or a lock on the source; see pg_stat_activity."
            self._copy_not_before = time.monotonic() + self._patience
            self._patience = min(self._patience * 2, _LONGEST_PATIENCE)
        else:
            self.copy_obstacle, self._patience = None, 1
        return self.announcer.send_changes(self.resurvey())

    def _copy(self, job: Job) -> None:
        with ExitStack() as held:
            snapshot = held.enter_context(open_snapshot(self.server, self.catalog, job.tables, self._patience))
            while self.lsn < snapshot.lsn or self.transformer.in_transaction:
                self._step(stop_at=snapshot.lsn)
            self.framer.advance(snapshot.lsn)
            offset = self.writer.offset
            if job.digests:
                self.copier.start_digests(snapshot, job, held.pop_all())
            else:
                self.copier.send(snapshot, job)
            self.requests.finish(job, list(snapshot.tables), offset)
            self.announcer.forget(() if job.errand else snapshot.tables)
