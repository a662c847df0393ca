"""The spec of an ErrorHandler."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from headrace.spec.base import Spec


class Edge(StrEnum):
    SOURCE_CAPTURE = "source-capture"
    CAPTURE_QUEUE = "capture-queue"
    QUEUE_APPLIER = "queue-applier"
    APPLIER_TARGET = "applier-target"


class ErrorType(StrEnum):
    CONNECTION = "CONNECTION_ERROR"
    DML = "DML_ERROR"
    TRANSFORMATION = "TRANSFORMATION_ERROR"
    CONSTRAINT = "CONSTRAINT_VIOLATION"
    ANY = "ANY_ERROR"


class Subtype(StrEnum):
    PK = "PK"
    FK = "FK"
    CHECK = "CHECK"


class Action(StrEnum):
    ABORT = "ABORT"
    CONTINUE = "CONTINUE"
    RETRY = "RETRY"


class Retry(Spec):
    attempts: int = Field(default=180, ge=1)
    """How many times to try again before aborting."""
    interval_seconds: int = Field(default=10, ge=1)
    """The wait between attempts."""


class HandlerSpec(Spec):
    graph: str
    """The ReplicationGraph, in the same namespace."""
    edge: Edge
    """The edge that the handler sits on."""
    target: str | None = None
    """One target, on an applier's edge. Omitted, the handler covers every target."""
    type: ErrorType
    """The kind of error."""
    subtype: Subtype | None = None
    """The kind of constraint, for CONSTRAINT_VIOLATION."""
    opcodes: list[Literal["INSERT", "UPDATE", "DELETE"]] | None = None
    """The operations to match. Omitted, all match."""
    tables: list[str] | None = None
    """The source tables to match, without patterns. Omitted, all match."""
    action: Action
    """What the error leads to."""
    continue_max: int | None = Field(default=None, ge=1)
    """How many vectors CONTINUE skips before the next one aborts."""
    purge_errors: bool = False
    """Empty this source's rows from the conflict table at each start or resume that a user asks for."""
    retry: Retry | None = None
    """How to retry a CONNECTION_ERROR."""
