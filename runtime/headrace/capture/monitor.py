"""Looks at the source beside the stream, which may be busy: at its catalog, its slot, its standbys and the lag."""

import threading
import time
from contextlib import suppress

import psycopg

from headrace.capture.connector import SourceConnector
from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.slot.slots import retained_bytes
from headrace.capture.slot.standbys import Confirmer, standby_in_the_way
from headrace.capture.streaming.progress import Progress
from headrace.capture.streaming.pump import Pump
from headrace.module.postgres.database import Database
from headrace.module.reporter import Reporter
from headrace.policy.errors.exceptions import Contention

_LOOK_SECONDS = 2
_CONFIRM_SECONDS = 0.5


class Monitor:
    def __init__(self, source: SourceConnector, catalog: SourceCatalog, progress: Progress, reporter: Reporter) -> None:
        self.error: Exception | None = None
        """What ended its thread, for the stream's thread to raise."""
        self.standby_obstacle: Contention | None = None
        self._source = source
        self._catalog = catalog
        self._progress = progress
        self._reporter = reporter

    def run(self, pump: Pump, confirmer: Confirmer, done: threading.Event) -> None:
        try:
            with self._source.server.connect() as database:
                looked_at = 0.0
                while not done.is_set():
                    if time.monotonic() - looked_at >= _LOOK_SECONDS:
                        looked_at = time.monotonic()
                        with suppress(psycopg.errors.LockNotAvailable):
                            self._look(database, pump)
                    confirmer.confirm(database)
                    done.wait(_CONFIRM_SECONDS)
        except Exception as error:
            self.error = None if done.is_set() else error

    def _look(self, database: Database, pump: Pump) -> None:
        catalog, reporter = self._catalog, self._reporter
        reporter.figures.retained_wal_bytes = retained_bytes(database, self._source.config.names.slot)
        self._progress.note(catalog.refresh(database))
        unsent = self._progress.first_past(pump.lsn)
        # The pump measures the lag too, but only of what the source has sent.
        if unsent and not reporter.behind_since:
            reporter.set_lag(unsent[1])
        is_overdue = unsent is not None and time.time() - unsent[1] > _LOOK_SECONDS
        self.standby_obstacle = standby_in_the_way(database, unsent[0]) if unsent and is_overdue else None
        absent = {name: f"{name} does not exist on the source." for name in catalog.absent}
        awaited = catalog.publisher.masking.awaited
        reporter.set_out_of_sync(absent | awaited)
