"""The spec of an ErrorHandler."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from headrace.spec.base import Spec
from headrace.spec.patterns import GraphName, TargetName
from headrace.spec.rules import FieldsRule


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


CAPTURE_EDGES = (Edge.SOURCE_CAPTURE, Edge.CAPTURE_QUEUE)
APPLIER_EDGES = (Edge.QUEUE_APPLIER, Edge.APPLIER_TARGET)
_ACTIONS = {
    ErrorType.CONNECTION: (Action.RETRY, Action.ABORT),
    ErrorType.DML: (Action.ABORT, Action.RETRY),
    ErrorType.TRANSFORMATION: (Action.ABORT, Action.CONTINUE),
    ErrorType.CONSTRAINT: (Action.ABORT, Action.CONTINUE),
    ErrorType.ANY: (Action.ABORT, Action.CONTINUE),
}
_EDGES = {
    ErrorType.DML: (Edge.APPLIER_TARGET,),
    ErrorType.TRANSFORMATION: (Edge.CAPTURE_QUEUE, Edge.APPLIER_TARGET),
    ErrorType.CONSTRAINT: (Edge.APPLIER_TARGET,),
}


def _only(error_type: ErrorType, field: str, allowed: tuple[str, ...]) -> FieldsRule:
    return FieldsRule(
        field,
        f"{error_type} does not go with this {field}; set {field} to {' or '.join(allowed)}",
        f"self.type != '{error_type}' || self.{field} in {[str(value) for value in allowed]}",
        lambda self: self.type != error_type or getattr(self, field) in allowed,
    )


def _data_only(field: str) -> FieldsRule:
    return FieldsRule(
        field,
        f"a CONNECTION_ERROR concerns no row; remove {field}",
        f"!has(self.{field}) || self.type != 'CONNECTION_ERROR'",
        lambda self: getattr(self, field) is None or self.type != ErrorType.CONNECTION,
    )


class Retry(Spec):
    attempts: int = Field(default=180, ge=1)
    """How many times to try again before aborting."""
    interval_seconds: int = Field(default=10, ge=1, le=86_400)
    """The wait between attempts."""


class HandlerSpec(Spec):
    graph: GraphName
    """The ReplicationGraph, in the same namespace."""
    edge: Edge
    """The edge that the handler sits on."""
    target: TargetName | None = None
    """One target, on an applier's edge. Omitted, the handler covers every target."""
    type: ErrorType
    """The kind of error."""
    subtype: Subtype | None = None
    """The kind of constraint, for CONSTRAINT_VIOLATION."""
    opcodes: list[Literal["INSERT", "UPDATE", "DELETE"]] | None = Field(default=None, min_length=1)
    """The operations to match. Omitted, all match."""
    tables: list[Annotated[str, Field(max_length=512)]] | None = Field(default=None, min_length=1)
    """The source tables to match, without patterns. Omitted, all match."""
    action: Action
    """What the error leads to."""
    continue_max: int | None = Field(default=None, ge=1)
    """How many changes CONTINUE skips before the next one aborts."""
    purge_errors: bool = False
    """Empty this source's rows from the conflict table at each start or resume that a user asks for."""
    retry: Retry | None = None
    """How to retry a CONNECTION_ERROR."""

    rules = (
        *(_only(error_type, "action", actions) for error_type, actions in _ACTIONS.items()),
        *(_only(error_type, "edge", edges) for error_type, edges in _EDGES.items()),
        _data_only("opcodes"),
        _data_only("tables"),
        FieldsRule(
            "subtype",
            "only CONSTRAINT_VIOLATION has subtypes; remove subtype, or change type",
            "!has(self.subtype) || self.type == 'CONSTRAINT_VIOLATION'",
            lambda self: self.subtype is None or self.type == ErrorType.CONSTRAINT,
        ),
        FieldsRule(
            "continueMax",
            "continueMax limits CONTINUE; remove it, or set action to CONTINUE",
            "!has(self.continueMax) || self.action == 'CONTINUE'",
            lambda self: self.continue_max is None or self.action == Action.CONTINUE,
        ),
        FieldsRule(
            "retry",
            "retry is for CONNECTION_ERROR with RETRY; remove it, or change type and action",
            "!has(self.retry) || self.type == 'CONNECTION_ERROR' && self.action == 'RETRY'",
            lambda self: self.retry is None or (self.type, self.action) == (ErrorType.CONNECTION, Action.RETRY),
        ),
        FieldsRule(
            "target",
            "capture serves every target; remove target, or set edge to queue-applier or applier-target",
            "!has(self.target) || self.edge in ['queue-applier', 'applier-target']",
            lambda self: self.target is None or self.edge in APPLIER_EDGES,
        ),
    )
