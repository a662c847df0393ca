"""Why one change was not applied."""

from functools import lru_cache

from headrace.applier.constraints.constraint import Constraint
from headrace.module.postgres.types import Type
from headrace.policy.errors.classify import classify_data_error
from headrace.policy.errors.exceptions import HeadraceError
from headrace.policy.errors.failed_change import Failure
from headrace.spec.handler import Edge, ErrorType, Subtype
from headrace.spec.tables import TableName

WOULD_BE_CUT, UNLOGGED, SHARED = "22000", "42P16", "55000"
CLASHES = ("23505", "23P01")

_MEANINGS = {
    "23505": "a key is duplicated",
    "23503": "a foreign key would be left without its row",
    "23502": "a required column is NULL",
    "23514": "a check fails, or no partition takes the row",
    "23P01": "a row conflicts with another",
    "22001": "a value is too long for its column",
    "22003": "a number is out of its column's range",
    WOULD_BE_CUT: "the column's type would round a value or cut it short",
    "22": "a value does not fit its column's type",
    "0A000": "the target cannot do that, as with a TRUNCATE of a table that another references",
    "P0": "a trigger raised an error",
    "": "the target refused it",
}


def misfit(sql_state: str, summary: str, column: str | None = None) -> Failure:
    return Failure(ErrorType.DML, None, sql_state, summary, column=column, is_of_table=True)


def refused(sql_state: str, constraint: str, column: str, detail: str, on_primary_key: bool) -> Failure:
    return Failure(*_meaning(sql_state, constraint, column, on_primary_key), constraint or None, detail, column or None)


@lru_cache
def _meaning(
    sql_state: str, constraint: str, column: str, on_primary_key: bool
) -> tuple[ErrorType, Subtype | None, str, str]:
    summary = next(words for prefix, words in _MEANINGS.items() if sql_state.startswith(prefix))
    named = [f"{kind} {name}" for kind, name in (("column", column), ("constraint", constraint)) if name]
    where = f" ({', '.join(named) or sql_state})"
    return *classify_data_error(sql_state, on_primary_key), sql_state, summary + where


def with_enum_advice(failure: Failure, type: Type) -> Failure:
    """For a failure in a column of this type. A label that an enum lacks has no SQLSTATE of its own."""
    if failure.sql_state == "22P02" and any(it.kind == "e" for it in type.walk()):
        return failure._replace(summary=f"{failure.summary}; `headrace schema` adds any value that its enum lacks")
    return failure


def broke(constraint: Constraint) -> Failure:
    return refused(constraint.sql_state, constraint.name, "", "", constraint.primary)


def still_referenced(constraint: Constraint) -> HeadraceError:
    failure = broke(constraint)
    message = (
        f"Rows that the source no longer has are still referenced on the target (constraint {constraint.name});"
        " remove the rows that refer to them, then run `headrace resume`."
    )
    details = {"subtype": failure.subtype, "sql_state": failure.sql_state, "constraint": constraint.name}
    return HeadraceError(Edge.APPLIER_TARGET, "ConstraintViolation", message, failure.type, **details)


def copy_failed(table: TableName, failure: Failure) -> HeadraceError:
    """For a failure that is not of one row, and so is no handler's to skip."""
    message = f"The copy of {table} failed: {failure.summary}. Mend that and run `headrace resume`."
    details = {"subtype": failure.subtype, "sql_state": failure.sql_state, "constraint": failure.constraint}
    reason = "ConstraintViolation" if failure.type == ErrorType.CONSTRAINT else "ChangeDoesNotFit"
    return HeadraceError(Edge.APPLIER_TARGET, reason, message, failure.type, table=str(table), **details)


INCOMPLETE = Failure(
    ErrorType.CONSTRAINT,
    Subtype.PK,
    "02000",
    "the row is absent, and the change lacks a large value that it would take to insert it",
)
