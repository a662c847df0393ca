"""Copies and resyncs one table after another while its rows change, and holds each result against the source."""

import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count, cycle

import psycopg

from tests.support.pipeline import PATIENCE
from tests.support.ranges import LARGE, churning

# On the source, and on the target.
_KEYS = [
    ("text PRIMARY KEY", "text PRIMARY KEY"),
    ('text COLLATE "C" PRIMARY KEY', 'text COLLATE "und-x-icu" PRIMARY KEY'),
    ("text", "text"),
]
_ROWS = 30
_LOOK_SECONDS = 0.25
_IS_COPIED = "SELECT state ->> 'need' IS NULL FROM grdl.replicated_tables WHERE source_table = 'public.{}'"


class CopyLoad:
    """It goes on through the loss of any server. Its tables need small ranges."""

    def __init__(self, pipeline):
        self.copies = self.resyncs = self._awaited = 0
        self.error = None
        self._pipeline = pipeline
        self._done = threading.Event()

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self._run)
        thread.start()
        try:
            yield self
        finally:
            self._done.set()
            thread.join()
        assert self.error is None

    def await_progress(self):
        """Until a copy or a resync has ended since the last call."""
        self._pipeline.until(lambda: self.error or self.copies + self.resyncs > self._awaited)
        self._awaited = self.copies + self.resyncs

    def _run(self):
        try:
            for number, keys in zip(count(), cycle(_KEYS)):
                if self._done.is_set():
                    return
                self._copy_and_resync(f"copied_{number}", keys)
        except Exception as error:
            self.error = error

    def _copy_and_resync(self, table, keys):
        source, target = self._pipeline.source, self._pipeline.target
        create = f"CREATE TABLE IF NOT EXISTS {table} (id {{}}, v int, large text)"
        self._insist(target, create.format(keys[1]))
        rows = f"SELECT n, n, {LARGE} FROM generate_series(0, {2 * _ROWS}, 2) n WHERE NOT EXISTS (TABLE {table})"
        identity = f"ALTER TABLE {table} REPLICA IDENTITY {'DEFAULT' if 'KEY' in keys[0] else 'FULL'}"
        self._insist(source, f"{create.format(keys[0])}; {identity}; INSERT INTO {table} {rows}")
        self._await_equal_under_load(table)
        self.copies += 1
        self._insist(
            target,
            f"UPDATE {table} SET large = 'stale' WHERE id ~ '[24]$'; DELETE FROM {table} WHERE id ~ '6$';"
            f" INSERT INTO {table} VALUES ('by hand', 0, '') ON CONFLICT DO NOTHING",
        )
        command = ["headrace", "resync", "--table", table, "--yes", "-f", self._pipeline.manifest]
        self._await(lambda: not subprocess.run(command, capture_output=True, timeout=PATIENCE).returncode)
        self._await_equal_under_load(table)
        self.resyncs += 1
        self._insist(source, f"DROP TABLE IF EXISTS {table}")

    def _await_equal_under_load(self, table):
        source, target, name = self._pipeline.source, self._pipeline.target, [("public", table)]
        with churning(source, [table], "'{}'", keys=2 * _ROWS, pause=0.05):
            self._await(lambda: target.admin(_IS_COPIED.format(table)) == [(True,)])
        self._await(lambda: source.digests(name) == target.digests(name), f"{table} differs")

    def _insist(self, database, statement):
        self._await(lambda: database(statement) or True)

    def _await(self, condition, complaint=""):
        def holds():
            with suppress(psycopg.OperationalError):
                if condition():
                    return True
            time.sleep(_LOOK_SECONDS)
            return False

        self._pipeline.until(holds, explain=lambda: complaint)
