"""Serves the appliers' requests, each at the point of the stream where its snapshot was taken."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

from headrace.capture.copy.copier import Copier
from headrace.capture.copy.requests import CopyJob, Requests
from headrace.capture.copy.snapshots import open_snapshot
from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.streaming.announcer import Announcer
from headrace.capture.streaming.pump import Pump
from headrace.module.postgres.database import Database, Server
from headrace.policy.errors.exceptions import Contention
from headrace.spec.handler import Edge

_LONGEST_PATIENCE = 60


@dataclass
class CopyServer:
    _source: Server
    _catalog: SourceCatalog
    _requests: Requests
    _pump: Pump
    _announcer: Announcer
    _copier: Copier

    def __post_init__(self) -> None:
        self.obstacle: str | None = None
        self._patience = 1.0
        self._not_before = 0.0

    def serve(self, database: Database) -> None:
        """Between transactions."""
        if time.monotonic() >= self._not_before and (job := self._requests.next_job(self._catalog.latest)):
            announce = self._announcer.send_changes if job.errand else self._announcer.send_whole
            announce(self._catalog.refresh(database))
            if job.tables or job.errand:
                self._try_copy(job)
                self._announcer.send_changes(self._catalog.refresh(database))
            else:
                self._requests.finish(job, [], 0)
        self._copier.send_finished_digests()

    def _try_copy(self, job: CopyJob) -> None:
        try:
            self._copy(job)
        except Contention as error:
            if error.report.edge != Edge.SOURCE_CAPTURE or not self._pump.is_between_transactions:
                raise
            # The stream stands still while a snapshot is awaited, so each try is followed by as long a run.
            self.obstacle = "A copy waits for a long transaction or a lock on the source; see pg_stat_activity."
            self._not_before = time.monotonic() + self._patience
            self._patience = min(self._patience * 2, _LONGEST_PATIENCE)
        else:
            self.obstacle, self._patience = None, 1

    def _copy(self, job: CopyJob) -> None:
        with ExitStack() as held:
            snapshot = held.enter_context(open_snapshot(self._source, self._catalog, job.tables, self._patience))
            offset = self._pump.run_to(snapshot.lsn)
            if job.digests:
                self._copier.start_digests(snapshot, job, held.pop_all())
            else:
                self._copier.send(snapshot, job)
            self._requests.finish(job, list(snapshot.tables), offset)
            self._announcer.forget(() if job.errand else snapshot.tables)
