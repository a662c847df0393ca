"""What a PostgreSQL error means, by its SQLSTATE alone."""

from headrace.policy.errors.exceptions import Contention, HeadraceError, Unreachable
from headrace.spec.handler import Edge, ErrorType, Subtype

MISSING_PRIVILEGE = "42501"
ROW_TOO_LARGE = "RowTooLarge"
_CONTENTION = ("40", "55P03", "55006", "57014")
_UNREACHABLE = {
    "08": ("ConnectionLost", "the connection was lost; check the server and the network"),
    "57P": ("ServerStopping", "the server ended the connection or is not accepting any; check that it is running"),
    "28": ("AuthenticationFailed", "the credentials were refused; correct the Secret or pg_hba.conf"),
    "3D000": ("DatabaseMissing", "the database does not exist; create it or correct the connection"),
    "25006": ("ReadOnly", "the server is read-only; connect to the primary"),
    "25P0": ("ConnectionLost", "the server timed the session out; raise its transaction time-outs for this role"),
    "53": ("OutOfResources", "the server is out of disk, memory, connections or slots; free some or raise the limit"),
    "58": ("StorageFailed", "the server cannot read or write its files; see its log"),
}
DATA_CLASSES = ("0A", "21", "22", "23", "27", "2F", "38", "39", "42", "44", "54", "P0")
"""The SQLSTATE classes that a change itself can cause."""


def is_data_error(sql_state: str | None) -> bool:
    return sql_state is not None and sql_state.startswith(DATA_CLASSES) and sql_state != MISSING_PRIVILEGE


def classify_data_error(sql_state: str, on_primary_key: bool) -> tuple[ErrorType, Subtype | None]:
    if not sql_state.startswith("23"):
        return ErrorType.DML, None
    if sql_state in ("23503", "23001"):
        return ErrorType.CONSTRAINT, Subtype.FK
    return ErrorType.CONSTRAINT, Subtype.PK if on_primary_key else Subtype.CHECK


def error_code(type: ErrorType, subtype: Subtype | None) -> str:
    """The letter in the conflict table: P, F, C, T or D."""
    return (subtype or type)[0]


def classify_session_error(
    edge: Edge, sql_state: str, name: str, server_message: str, place: str = ""
) -> HeadraceError:
    """An error that is not pinned on a change. The server's words are used only where they cannot quote a value."""
    side = "source" if edge == Edge.SOURCE_CAPTURE else "target"
    at = f" at {place}" if place else ""
    if sql_state.startswith(_CONTENTION):
        what = "a lock of another session" if sql_state == "55P03" else "another session"
        message = f"Waiting for {what} on the {side}{at} ({name}); pg_stat_activity shows which."
        return Contention(edge, "Blocked", message, sql_state=sql_state)
    for prefix, (reason, words) in _UNREACHABLE.items():
        if sql_state.startswith(prefix) and sql_state != "25P02":
            return Unreachable(edge, reason, f"On the {side}, {words}.", sql_state=sql_state)
    if sql_state == "54000" or server_message.startswith("invalid memory alloc request size"):
        message = (
            f"A row is too large for the {side}: PostgreSQL sends and takes at most 1 GB of text for one row, and bytea"
            " counts double. Shrink the row or leave its table out, then run `headrace resync`."
        )
        return HeadraceError(edge, ROW_TOO_LARGE, message, sql_state=sql_state)
    if sql_state == MISSING_PRIVILEGE:
        message = f"The {side} says: {server_message}. `headrace check` prints the grants; then run `headrace resume`."
        return HeadraceError(edge, "PrivilegeMissing", message, sql_state=sql_state)
    message = f"The {side} failed{at} with {name} ({sql_state}). See its log, mend the cause and run `headrace resume`."
    return HeadraceError(edge, "UnexpectedError", message, sql_state=sql_state)
