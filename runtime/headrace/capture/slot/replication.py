"""The logical replication stream, read in bursts.

The walsender makes one send for each message. While we stay away from a full socket those sends coalesce, which
costs both sides far less than waking for each.
"""

import os
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg import pq, sql

from headrace.module.postgres.database import Database
from headrace.stream.pgoutput import POSTGRES_EPOCH, format_lsn
from headrace.threads import background

BURST_BYTES = 512 * 1024
_PAUSE_SECONDS = 0.004
_BUSY_PAUSE_SECONDS = 0.025
_BUSY_BYTES_PER_SECOND = 4e6
_LEAST_WINDOW_BYTES = 64 * 1024
_LINK_BYTES_PER_SECOND = 200e6
_LEAST_ROUND_TRIP = struct.Struct("148xI")
_DATA = ord("w")
_DATA_HEADER = 25
_KEEPALIVE = struct.Struct(">xQq?")
_STATUS = struct.Struct(">cQQQq?")


class PublicationUnseen(Exception):
    """The slot has come to WAL that was written while a publication did not exist, and cannot send it."""


class ReplicationStream:
    def __init__(self, connection: Database) -> None:
        self.sent_lsn = 0
        """How far the source said that it had read, at the end of the last burst; 0 if it did not say."""
        self.is_urgent = False
        """The source is waiting for a confirmation, as it does when it shuts down."""
        self.durable_lsn = 0
        """How far Kafka has everything."""
        self.confirmed_lsn = 0
        """How far the slot has been told so."""
        self._connection = connection
        self._pgconn = connection.pgconn
        self._lock = threading.Lock()
        self._skipping = False
        self._quiet_until = self._caught_up_at = 0.0
        self._bytes_since = 0
        self._poller = select.poll()
        self._poller.register(self._pgconn.socket, select.POLLIN)
        connection.add_notice_handler(self._notice)

    def start(self, slot: str, publications: list[str]) -> None:
        names = ", ".join(sql.Identifier(name).as_string(self._connection) for name in publications)
        # The replication grammar has no escape strings, so the literal is quoted by its own rule.
        statement = sql.SQL("START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')").format(
            sql.Identifier(slot), sql.SQL(format_lsn(0)), sql.SQL(names.replace("'", "''"))
        )
        self._connection.execute(statement)
        _bound_receive_window(self._pgconn.socket)

    def read(self, seconds: float) -> list[bytes]:
        """The messages that have come, waiting up to `seconds` for the first."""
        time.sleep(max(0.0, self._quiet_until - time.monotonic()))
        self.sent_lsn = 0
        messages, full = self._drain()
        if not messages and not self.sent_lsn:
            if not self._poller.poll(seconds * 1000):
                return []
            messages, full = self._drain()
        self._connection.turns += 1
        if not full:
            self._rest()
        return messages

    def _rest(self) -> None:
        now = time.monotonic()
        is_busy = self._bytes_since > _BUSY_BYTES_PER_SECOND * (now - self._caught_up_at)
        self._quiet_until = now + (_BUSY_PAUSE_SECONDS if is_busy else _PAUSE_SECONDS)
        self._caught_up_at, self._bytes_since = now, 0

    def send_status(self, ask_reply: bool = False) -> None:
        """With no flush position, since PostgreSQL may take a reader that gives one for a synchronous standby."""
        self._send([0], ask_reply)

    def confirm(self, lsn: int) -> None:
        """Lets the slot move on. The flush position that this takes is withdrawn at once."""
        self._send([lsn, 0], ask_reply=False)
        self.confirmed_lsn = lsn

    def _send(self, flush_positions: list[int], ask_reply: bool) -> None:
        now = int((time.time() - POSTGRES_EPOCH) * 1e6)
        with self._lock:
            for it in flush_positions:
                self._pgconn.put_copy_data(_STATUS.pack(b"r", self.durable_lsn, it, 0, now, ask_reply))
            self._pgconn.flush()

    def _drain(self) -> tuple[list[bytes], bool]:
        messages: list[bytes] = []
        room, starved = BURST_BYTES, False
        fetch = self._pgconn.get_copy_data
        with self._lock:
            while room > 0:
                size, data = fetch(1)
                if size > 0:
                    room -= size
                    starved = False
                    if data[0] == _DATA:
                        messages.append(data[_DATA_HEADER:].tobytes())
                    else:
                        self._keepalive(data)
                elif size < 0:
                    raise self._ending()
                elif starved and (messages or not self._poller.poll(0)):
                    break
                else:
                    self._pgconn.consume_input()
                    starved = True
        self._bytes_since += BURST_BYTES - room
        if self._skipping:
            raise PublicationUnseen
        return messages, room <= 0

    def _keepalive(self, data: memoryview) -> None:
        self.sent_lsn, _, self.is_urgent = _KEEPALIVE.unpack(data)

    def _ending(self) -> Exception:
        result = self._pgconn.get_result()
        if result is None or result.status != pq.ExecStatus.FATAL_ERROR:
            return psycopg.errors.AdminShutdown()
        error = psycopg.errors.error_from_result(result)
        if isinstance(error, psycopg.errors.UndefinedObject):
            return PublicationUnseen()
        return error if error.sqlstate else psycopg.OperationalError()

    def _notice(self, notice: psycopg.errors.Diagnostic) -> None:
        # PostgreSQL 18 only warns of a missing publication, and then leaves its changes out. A warning about a
        # standby has the same SQLSTATE, and the text depends on the server's language.
        self._skipping = self._skipping or (notice.sqlstate, notice.source_file) == ("55000", "pgoutput.c")


def _bound_receive_window(descriptor: int) -> None:
    """Small enough to fill during a pause, and still large enough to keep a distant link busy."""
    with socket.socket(fileno=os.dup(descriptor)) as link:
        if link.family != socket.AF_UNIX and sys.platform == "linux":
            counters = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LEAST_ROUND_TRIP.size)
            (microseconds,) = _LEAST_ROUND_TRIP.unpack(counters.ljust(_LEAST_ROUND_TRIP.size, b"\0"))
            window = max(_LEAST_WINDOW_BYTES, int(_LINK_BYTES_PER_SECOND * microseconds / 1e6))
            if window < 2**20:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)


@contextmanager
def open_stream(connection: Database, slot: str, publications: list[str]) -> Iterator[ReplicationStream]:
    """Starts at the slot's own position. A thread answers the source meanwhile, however long Kafka or a copy takes."""
    stream = ReplicationStream(connection)
    stream.start(slot, publications)

    def keep_alive(done: threading.Event) -> None:
        with suppress(psycopg.Error):
            while not done.wait(1):
                stream.send_status(ask_reply=True)

    # Each status asks for a reply, so a live source is never silent.
    with background("feedback", keep_alive, join=True), connection.waiting():
        yield stream
