"""A TCP proxy that makes a link slow, broken or silently dead. It runs in threads of the process that starts it."""

import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from headrace_lab.server import Server

CHUNK_BYTES = 256 << 10
CHUNKS_IN_FLIGHT = 64


class Proxy(Server):
    """Forwards to `upstream`, a host:port. `delay` is added to each round trip, in seconds, and may be changed."""

    def __init__(self, upstream: str, delay: float = 0) -> None:
        super().__init__("proxy")
        host, _, port = upstream.rpartition(":")
        self.upstream = (host, int(port))
        self.delay = delay
        self._listener: socket.socket | None = None
        self._acceptor: threading.Thread | None = None
        self._links: set[_Link] = set()
        self._swallowing_new = False
        self._lock = threading.Lock()

    def route(self, uri: str) -> str:
        """Rewrite a URI of the upstream server to go through the proxy."""
        parts = urlsplit(uri)
        credentials, at, _ = parts.netloc.rpartition("@")
        return parts._replace(netloc=f"{credentials}{at}{self.address}").geturl()

    def cut(self) -> None:
        """Reset every open connection. New ones are still accepted; `stop` refuses those too."""
        with self._lock:
            links, self._links = self._links, set()
        for link in links:
            link.close(reset=True)

    def black_hole(self, *, new_connections: bool = True) -> None:
        """Forward nothing, not even a close, until `heal`. The kernel still answers TCP keep-alive probes."""
        with self._lock:
            self._swallowing_new = new_connections
            for link in self._links:
                link.flowing.clear()

    def heal(self) -> None:
        with self._lock:
            self._swallowing_new = False
            for link in self._links:
                link.flowing.set()

    def start(self) -> None:
        if self._listener is None:
            self._listener = socket.create_server((self.host, self.port))
            self._acceptor = _background(self._accept, self._listener)

    def stop(self) -> None:
        if self._listener and self._acceptor:
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)  # on Linux, closing alone does not wake accept()
            self._listener.close()
            self._acceptor.join()
            self._listener = None
        self.cut()

    def kill(self) -> None:
        self.stop()

    def edit_reply(self, chunk: bytes) -> bytes:
        """What the client is sent for a chunk from the server."""
        return chunk

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                link = _Link(listener.accept()[0], lambda: self.delay / 2, self.edit_reply)
                with self._lock:
                    self._links.add(link)
                    if not self._swallowing_new:
                        link.flowing.set()
                _background(self._serve, link)

    def _serve(self, link: "_Link") -> None:
        link.relay(self.upstream)
        with self._lock:
            self._links.discard(link)


class _Link:
    def __init__(
        self, client: socket.socket, one_way_delay: Callable[[], float], edit_reply: Callable[[bytes], bytes]
    ) -> None:
        self.flowing = threading.Event()
        self._ends = (client, socket.socket())
        self._one_way_delay = one_way_delay
        self._edit_reply = edit_reply

    def relay(self, upstream: tuple[str, int]) -> None:
        client, server = self._ends
        self.flowing.wait()
        with suppress(OSError):
            server.connect(upstream)
            for end in self._ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = _background(self._carry, server, client, self._edit_reply)
            self._carry(client, server)
            replies.join()
        self.close(reset=False)

    def close(self, *, reset: bool) -> None:
        for end in self._ends:
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        self.flowing.set()

    def _carry(self, origin: socket.socket, destination: socket.socket, edit: Callable[[bytes], bytes] = bytes) -> None:
        # Reading goes on while earlier chunks wait, so a delay adds latency without capping throughput.
        in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue(CHUNKS_IN_FLIGHT)
        delivery = _background(self._deliver, in_flight, destination)
        with suppress(OSError):
            while chunk := origin.recv(CHUNK_BYTES):
                in_flight.put((time.monotonic() + self._one_way_delay(), edit(chunk)))
        in_flight.put((0, b""))
        delivery.join()

    def _deliver(self, in_flight: queue.Queue[tuple[float, bytes]], destination: socket.socket) -> None:
        while True:
            due, chunk = in_flight.get()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            self.flowing.wait()
            try:
                if chunk:
                    destination.sendall(chunk)
                else:
                    destination.shutdown(socket.SHUT_WR)
            except OSError:
                self.close(reset=True)
            if not chunk:
                return


def _background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
