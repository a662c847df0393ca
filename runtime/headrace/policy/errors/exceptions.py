"""Headrace's errors. Each has a stable reason and a message with the cure, and none quotes a row or a credential."""

from typing import Any

from headrace.spec.handler import Edge, ErrorType
from headrace.spec.report import ErrorReport


class HeadraceError(Exception):
    """Stops the module, whatever the handlers say, unless a subclass says otherwise."""

    default_type: ErrorType | None = None

    def __init__(self, edge: Edge, reason: str, message: str, type: ErrorType | None = None, **details: Any) -> None:
        """`details` are the report's other fields."""
        self.report = ErrorReport(edge=edge, reason=reason, message=message, type=type or self.default_type, **details)

    def __str__(self) -> str:
        return self.report.message


class Unreachable(HeadraceError):
    """A CONNECTION_ERROR, which the edge's handlers retry or abort on."""

    default_type = ErrorType.CONNECTION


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


class Refused(Exception):
    """A command that cannot be carried out as asked; the text says why, and what to do."""
