"""The client's side of a command to a module, over whichever connection reaches it."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from typing import Any

from headrace.local.errors import CommandError

SILENCE_SECONDS = 120
"""A module that is at work sends blank lines, so this much silence means that it hangs."""


@dataclass
class Line:
    connection: HTTPConnection
    headers: dict[str, str] = field(default_factory=dict)


def exchange(
    line: Line, module: str, name: str, request: bytes, while_waiting: Callable[[], None] | None = None
) -> Iterator[dict[str, Any]]:
    """`while_waiting` is called whenever the module sends nothing but a blank line, and may end the wait by raising."""
    try:
        with closing(line.connection) as connection:
            connection.request("POST", f"/{name}", request, {"Content-Type": "application/json", **line.headers})
            with connection.getresponse() as response:
                if response.status != 200:
                    detail = response.read(500).decode(errors="replace").strip()
                    raise CommandError(f"{module} refused `{name}` with {response.status} {response.reason} {detail}")
                pending = bytearray()
                # Unlike readline, read1 tells an answer that was cut off from one that is complete.
                while data := response.read1(1 << 16):
                    if while_waiting and not (pending or data.strip()):
                        while_waiting()
                    pending += data
                    if b"\n" in data:
                        *texts, pending = pending.split(b"\n")
                        yield from (_value(module, text) for text in texts if text.strip())
                if pending.strip():
                    yield _value(module, pending)
    except (OSError, HTTPException, ValueError) as error:
        raise CommandError(
            f"{module} stopped answering `{name}` ({error or type(error).__name__}); "
            "see whether it is restarting with `headrace status`, then try again"
        ) from error


def _value(module: str, text: bytearray) -> dict[str, Any]:
    value: dict[str, Any] = json.loads(text)
    if value.keys() == {"error"}:
        raise CommandError(f"{module}: {value['error']}")
    return value
