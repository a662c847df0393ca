"""What the benchmark needs of a replicator."""

from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from typing import Self

import psutil
from psycopg import sql

from headrace_bench.database import Database
from headrace_bench.stage import Backlog, Stage
from headrace_bench.workload import Variant
from headrace_lab import LabError, PostgreSQL, Proxy, wait_until

Processes = dict[psutil.Process, str]
"""Each process with the label under which it is reported."""

BACKENDS = "SELECT pid, backend_type FROM pg_stat_activity WHERE usename = %s"
IS_WAITING = "SELECT wait_event_type IN ('Client', 'Activity') FROM pg_stat_activity WHERE pid = %s"


class ContenderError(LabError):
    """The contender stopped, or its target is wrong."""


class Contender(ABC):
    """It connects to both servers as a role of its own, by which its backends are told from the others'."""

    def __init__(self, stage: Stage, variant: Variant) -> None:
        self.stage = stage
        self.variant = variant
        self.name = variant.name
        self.cleanup = ExitStack()
        self._held: list[psutil.Process] = []

    @abstractmethod
    def start(self) -> None:
        """Start replicating, with a first copy if the workload is one. Register the undoing with `cleanup`."""

    @abstractmethod
    def own_processes(self) -> Processes:
        """Those outside PostgreSQL."""

    @abstractmethod
    def raise_if_stopped(self) -> None:
        """Raise ContenderError if waiting longer is pointless."""

    def is_streaming(self) -> bool:
        return bool(self.walsenders())

    def walsenders(self) -> set[int]:
        query = "SELECT pid FROM pg_stat_replication WHERE usename = %s AND state IN ('catchup', 'streaming')"
        return {pid for (pid,) in self.stage.source.rows(query, self.role)}

    def has_caught_up(self) -> bool:
        return bool(self.target.value("SELECT 1 FROM bench_markers WHERE id = %s", self.stage.markers_written))

    def prepare_for(self, backlog: Backlog) -> None:
        self.target.run(self.variant.before_drain, first=backlog.first, last=backlog.last)
        self.target.settle()

    def check(self) -> None:
        for table in self.stage.source.tables():
            expected, found = self.stage.digest(table, self.variant.expected.get(table)), self.target.digest(table)
            if found != expected:
                raise ContenderError(f"{table} differs from the source: {found[0]} rows, for {expected[0]} there")

    def processes(self) -> Processes:
        found = self.own_processes()
        for side, database in (("source", self.stage.source), ("target", self.target)):
            for pid, kind in database.rows(BACKENDS, self.role):
                with suppress(psutil.NoSuchProcess):
                    found[psutil.Process(pid)] = f"{side} {kind}"
        return found

    def hold(self) -> None:
        for process in self.own_processes():
            process.suspend()
            self._held.append(process)
        for database in (self.target, self.stage.source):
            for pid, kind in database.rows(BACKENDS, self.role):
                if kind != "client backend":
                    self._hold_backend(database, psutil.Process(pid))

    def release(self) -> None:
        while self._held:
            with suppress(psutil.NoSuchProcess):
                self._held.pop().resume()

    def withdraw(self) -> None:
        """Stop replicating, and remove the slot."""
        self.release()
        self.cleanup.close()

    def uri(self, database: Database, *, distant: bool = False) -> str:
        uri = database.server.uri_for(database.name, user=self.role)
        if distant and (delay := self.stage.workload.delay_seconds):
            return self.cleanup.enter_context(Proxy(database.server.address, delay)).route(uri)
        return uri

    def __enter__(self) -> Self:
        self.target = Database(self.stage.lab.target, self.stage.template)
        self.role = self.target.name
        try:
            for server in (self.stage.lab.source, self.stage.lab.target):
                _create_superuser(server, self.role)
            self.target.run(self.variant.target_setup)
            self.target.settle()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.withdraw()
        self.target.drop()

    def _hold_backend(self, database: Database, backend: psutil.Process) -> None:
        """Stop it only where it waits for work: anywhere else it might hold a lock that the whole server needs."""

        def stopped_while_waiting() -> bool:
            backend.suspend()
            wait_until(lambda: backend.status() == psutil.STATUS_STOPPED, "a backend to stop", interval=0.001)
            if not (waiting := bool(database.value(IS_WAITING, backend.pid))):
                backend.resume()
            return waiting

        self._held.append(backend)
        wait_until(stopped_while_waiting, "a backend to fall idle")


def _create_superuser(server: PostgreSQL, role: str) -> None:
    with server.connect() as connection:
        statement = sql.SQL("CREATE ROLE {} LOGIN SUPERUSER PASSWORD {}")
        connection.execute(statement.format(sql.Identifier(role), server.password))
