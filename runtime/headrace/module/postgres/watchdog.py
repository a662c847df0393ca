"""Notices a connection that has died in silence, without giving up on a statement that is merely slow.

TCP keep-alive cannot tell: a proxy or a service mesh answers it on the server's behalf. So when a wait has seen no
traffic for a while, the server is asked over another connection whether it is still working for us.
"""

import os
import select
import socket
import struct
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg

from headrace.threads import background

_LOOK_SECONDS = 5
_ANSWER_SECONDS = 10
_DOUBTS = 2
_TCP_COUNTERS = struct.Struct("120xQQ")
_IS_WORKING = "SELECT FROM pg_catalog.pg_stat_get_activity(%s) WHERE wait_event_type IS DISTINCT FROM 'Client'"


class WatchedConnection(psycopg.Connection[tuple[Any, ...]]):
    is_waiting = False
    backend_pid = 0
    """As the server itself gives it, once asked. A proxy may report another when the connection opens."""
    working_on: Collection[object] = ()
    """The tables in hand, for the message of an error that names none."""
    turns = 0
    """Rises whenever a wait gets somewhere."""

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For code that waits on the socket itself; psycopg's own waits are covered."""
        before, self.is_waiting = self.is_waiting, True
        try:
            yield
        finally:
            self.is_waiting = before
            self.turns += 1

    def wait(self, *arguments: Any, **options: Any) -> Any:
        with self.waiting():
            return super().wait(*arguments, **options)


def watch(database: WatchedConnection, connect: Callable[[], WatchedConnection]) -> AbstractContextManager[None]:
    """Makes the wait on a dead connection fail as on a broken one."""
    link = _socket_of(database)

    def look(done: threading.Event) -> None:
        seen, doubts = None, 0
        with link, suppress(OSError):
            while not done.wait(_LOOK_SECONDS):
                before, seen = seen, _progress(database, link)
                is_quiet = database.is_waiting and seen == before and not _has_input(link)
                pid = database.backend_pid or database.info.backend_pid
                is_lost = is_quiet and not _may_be_working(connect, pid) and seen == _progress(database, link)
                doubts = doubts + 1 if is_lost else 0
                if doubts == _DOUBTS:
                    link.shutdown(socket.SHUT_RDWR)

    return background("watchdog", look)


def _may_be_working(connect: Callable[[], WatchedConnection], pid: int) -> bool:
    try:
        with connect() as probe, _socket_of(probe) as link:
            deadline = threading.Timer(_ANSWER_SECONDS, _sever, [link])
            deadline.start()
            try:
                return bool(probe.execute(_IS_WORKING, [pid]).rowcount)
            finally:
                deadline.cancel()
    except psycopg.OperationalError as error:
        # A server that turns us away, being full for instance, is at least within reach.
        return "FATAL" in str(error)
    except Exception:
        return True


def _progress(database: WatchedConnection, link: socket.socket) -> tuple[int, ...]:
    """The kernel's counters show a large value that is crossing a slow link."""
    with suppress(AttributeError, OSError, struct.error):
        sent, received = _TCP_COUNTERS.unpack(link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_COUNTERS.size))
        # Coarse, since a proxy accepts our small status messages whether or not it delivers them.
        return database.turns, sent >> 14, received
    return (database.turns,)


def _has_input(link: socket.socket) -> bool:
    poller = select.poll()
    poller.register(link, select.POLLIN)
    return bool(poller.poll(0))


def _socket_of(database: WatchedConnection) -> socket.socket:
    """A descriptor of its own, since libpq may close its one at any time and the number be used again."""
    return socket.socket(fileno=os.dup(database.pgconn.socket))


def _sever(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
