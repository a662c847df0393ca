"""The loopback port on which a module serves the command line, as spec/commands.py describes."""

import hmac
import json
import queue
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from pydantic_core import to_json

from headrace.logs import log
from headrace.module.supervisor import stack_of
from headrace.policy.errors.exceptions import HeadraceError, Refused

Body = dict[str, Any]
Command = Callable[[Body], Iterable[object]]
"""Yields its answer line by line. It yields None while it waits, so that it can be ended if its caller has left."""

_MAX_REQUEST_BYTES = 16 * 2**20
_KEEP_ALIVE_SECONDS = 1


def serve_commands(port: int, token: str | None, commands: Mapping[str, Command]) -> int:
    class Handler(BaseHTTPRequestHandler):
        # Chunks let the caller tell a whole answer from that of a module which died halfway.
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            length = int(self.headers.get("Content-Length") or 0)
            if token and not hmac.compare_digest(
                self.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()
            ):
                self.send_error(HTTPStatus.UNAUTHORIZED)
            elif self.path[1:] not in commands:
                self.send_error(HTTPStatus.NOT_FOUND)
            elif length > _MAX_REQUEST_BYTES:
                self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            else:
                body = self.rfile.read(length)
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "application/jsonl")
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                _answer(commands[self.path[1:]], body, self._write_chunk)
                with suppress(OSError):
                    self._write_chunk(b"")

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def _write_chunk(self, data: bytes) -> None:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        def log_message(self, format: str, *args: Any) -> None:
            log.info("command", name=self.path[1:])

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, args=(3600,), name="commands", daemon=True).start()
    return server.server_port


def _answer(command: Command, body: bytes, write: Callable[[bytes], object]) -> None:
    lines: queue.Queue[bytes | None] = queue.Queue(maxsize=256)
    caller_left = threading.Event()

    def work() -> None:
        try:
            for value in command(json.loads(body or "{}")):
                if caller_left.is_set():
                    break
                if value is not None:
                    lines.put(to_json(value) + b"\n")
        except (Refused, HeadraceError, ValueError) as error:
            lines.put(to_json({"error": str(error)}) + b"\n")
        except Exception as error:
            log.error("internal error", kind=type(error).__name__, stack=stack_of(error))
            lines.put(to_json({"error": f"The module failed with {type(error).__name__}; see its log."}) + b"\n")
        finally:
            lines.put(None)

    threading.Thread(target=work, name="command", daemon=True).start()
    while True:
        line: bytes | None = b"\n"
        with suppress(queue.Empty):
            line = lines.get(timeout=_KEEP_ALIVE_SECONDS)
        if line is None:
            return
        try:
            write(line)
        except OSError:
            caller_left.set()
