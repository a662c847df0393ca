"""Choosing the handler for an error, and what its action comes to once limits are counted."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from headrace.spec.base import fingerprint
from headrace.spec.handler import Action, Edge, ErrorType, HandlerSpec, Retry, Subtype
from headrace.spec.module import Handler
from headrace.spec.tables import TableName

BUILT_IN = Handler(
    name="built-in",
    spec=HandlerSpec.model_construct(
        graph="", edge=Edge.SOURCE_CAPTURE, type=ErrorType.CONNECTION, action=Action.RETRY, retry=Retry()
    ),
)
"""Stands on every edge, whatever its own `edge` says."""


def ranked(handlers: Iterable[Handler]) -> list[Handler]:
    """Most specific first."""
    return sorted(
        handlers,
        key=lambda it: (it.spec.type == ErrorType.ANY, not it.spec.subtype, not it.spec.tables, not it.spec.target),
    )


def choose(
    handlers: Sequence[Handler],
    edge: Edge,
    type: ErrorType,
    subtype: Subtype | None = None,
    opcode: str | None = None,
    table: TableName | None = None,
) -> Handler | None:
    for handler in ranked(handlers):
        spec = handler.spec
        if (
            spec.edge == edge
            and spec.type in (type, ErrorType.ANY)
            and spec.subtype in (None, subtype)
            and (not spec.opcodes or opcode in [name[0] for name in spec.opcodes])
            and (not spec.tables or table in [TableName.parse(name) for name in spec.tables])
        ):
            return handler
    return BUILT_IN if type == ErrorType.CONNECTION else None


def retry_allowance(handler: Handler) -> tuple[float, int]:
    """How many attempts a connection error gets, and the seconds between them."""
    retry = handler.spec.retry or Retry()
    attempts = {Action.ABORT: 0, Action.RETRY: retry.attempts, Action.CONTINUE: float("inf")}
    return attempts[handler.spec.action], retry.interval_seconds


class Decision(NamedTuple):
    action: Action
    handler: str | None
    exhausted: bool = False
    """The handler would have skipped the change, but has reached its continueMax."""


class HandlerPolicy:
    """Rules on failed changes, counting the skips of each handler.

    A count is stored under a key that a resume, or an edit of the handler, changes.
    """

    def __init__(self, handlers: Sequence[Handler], resume_token: str, stored: Mapping[str, int]) -> None:
        self._keys = {handler.name: fingerprint(handler, resume_token) for handler in handlers}
        self.skips = Counter({name: stored[key] for name, key in self._keys.items() if key in stored})
        self._choose = cache(lambda *error: choose(handlers, *error))

    def decide(self, edge: Edge, type: ErrorType, subtype: Subtype | None, opcode: str, table: TableName) -> Decision:
        handler = self._choose(edge, type, subtype, opcode, table)
        if handler is None:
            return Decision(Action.ABORT, None)
        if handler.spec.action != Action.CONTINUE:
            return Decision(handler.spec.action, handler.name)
        if handler.spec.continue_max is not None and self.skips[handler.name] >= handler.spec.continue_max:
            return Decision(Action.ABORT, handler.name, exhausted=True)
        self.skips[handler.name] += 1
        return Decision(Action.CONTINUE, handler.name)

    def to_store(self, skips: Mapping[str, int]) -> dict[str, int]:
        return {self._keys[name]: count for name, count in skips.items() if name in self._keys}
