"""A change that failed in either module: why, what the handlers decided, and the error that an abort shows."""

import hashlib
from typing import Any, NamedTuple

from headrace.policy.continuity import Commit
from headrace.policy.errors.exceptions import HeadraceError
from headrace.policy.errors.handlers import Decision
from headrace.rows import Relation
from headrace.spec.handler import Action, Edge, ErrorType, Subtype
from headrace.spec.tables import TableName

ROW_PREFIX = "row:"
_REASONS = {
    ErrorType.CONSTRAINT: "ConstraintViolation",
    ErrorType.DML: "ChangeDoesNotFit",
    ErrorType.TRANSFORMATION: "FormulaFailed",
}
_OPERATIONS = {"I": "An INSERT into", "U": "An UPDATE of", "D": "A DELETE from", "T": "A TRUNCATE of"}


class Failure(NamedTuple):
    type: ErrorType
    subtype: Subtype | None
    sql_state: str
    summary: str
    """Safe for status: it quotes no value."""
    constraint: str | None = None
    detail: str = ""
    """The server's own words, which go only where the change goes."""
    column: str | None = None
    is_of_table: bool = False
    """The table's next change would fail alike, so there is no point in skipping this one."""


def bad_formula(sql_state: str, summary: str, detail: str = "") -> Failure:
    return Failure(ErrorType.TRANSFORMATION, None, sql_state, summary.rstrip("."), None, detail)


def row_name(source_id: int, content: bytes) -> str:
    """A copied row has another place each time that it is read, so `headrace skip` knows it by its content."""
    return ROW_PREFIX + hashlib.sha256(source_id.to_bytes(8) + content).hexdigest()[:16]


class FailedChange(NamedTuple):
    commit: Commit
    seq: int
    source: TableName
    destination: TableName
    opcode: str
    vector: dict[str, Any]
    failure: Failure
    decision: Decision
    relation: Relation | None = None
    """None for one that failed in capture."""

    @property
    def from_capture(self) -> bool:
        return self.relation is None

    @property
    def name(self) -> str:
        return f"{self.commit.lsn}:{self.seq}"

    @property
    def action(self) -> Action:
        """As its record has it. A change whose retry has failed too is recorded as an abort."""
        return Action.CONTINUE if self.decision.action == Action.CONTINUE else Action.ABORT

    @property
    def summary(self) -> str:
        if self.from_capture:
            return self.failure.summary + "."
        return f"{_OPERATIONS[self.opcode]} {self.destination} failed: {self.failure.summary}."

    def error(self, name: str | None = None) -> HeadraceError:
        """`name` is what `headrace skip` is to know it by, if not by its place."""
        failure, handler = self.failure, self.decision.handler
        limit = f" Handler {handler} has reached its continueMax." if self.decision.exhausted else ""
        skipping = "" if failure.is_of_table else ", or pass over this change with `headrace skip`"
        return HeadraceError(
            Edge.CAPTURE_QUEUE if self.from_capture else Edge.APPLIER_TARGET,
            _REASONS[failure.type],
            f"{self.summary}{limit} Mend the cause and run `headrace resume`{skipping}.",
            failure.type,
            subtype=failure.subtype,
            sql_state=failure.sql_state,
            table=str(self.source if self.from_capture else self.destination),
            constraint=failure.constraint,
            handler=handler,
            vector=name or self.name,
        )
