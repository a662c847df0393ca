"""Headrace's errors. Each has a stable reason and a message with the cure, and none quotes a row or a credential."""

from dataclasses import dataclass

from headrace.spec.handler import Edge, ErrorType, Subtype
from headrace.spec.report import ErrorReport


@dataclass(eq=False)
class HeadraceError(Exception):
    """Stops the module, whatever the handlers say, unless a subclass says otherwise."""

    edge: Edge
    reason: str
    message: str
    type: ErrorType | None = None
    subtype: Subtype | None = None
    sql_state: str | None = None
    table: str | None = None
    constraint: str | None = None
    handler: str | None = None
    vector: str | None = None

    def __str__(self) -> str:
        return self.message

    def report(self) -> ErrorReport:
        return ErrorReport.model_validate(self, from_attributes=True)


@dataclass(eq=False)
class Unreachable(HeadraceError):
    """A CONNECTION_ERROR, which the edge's handlers retry or abort on."""

    type: ErrorType | None = ErrorType.CONNECTION


class Contention(HeadraceError):
    """A deadlock, serialization failure or lock time-out: tried again without limit, and never shown to a handler."""


class NotReady(HeadraceError):
    """A setting that a person must mend before the module can start. It is checked again until they have."""


class FormatTooNew(NotReady):
    """A later release stored something. Nothing is stepped over, so an upgrade goes on with nothing lost."""

    def __init__(self, edge: Edge, what: str) -> None:
        message = f"{what} was written by a newer Headrace. Upgrade this one, and it goes on from there."
        super().__init__(edge, "FormatTooNew", message)


class Superseded(HeadraceError):
    """A newer instance of this module has taken over."""
