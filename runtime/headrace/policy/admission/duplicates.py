"""Which handlers clash, and which of them takes effect."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from headrace.spec.resources import ErrorHandler
from headrace.spec.tables import TableName


class Refusal(NamedTuple):
    """Why a resource does not take effect."""

    reason: str
    message: str


def clash(handler: ErrorHandler, other: ErrorHandler) -> str | None:
    """If the two are duplicates, a message that names the other and the cure."""
    ours, theirs = handler.spec, other.spec
    if (ours.edge, ours.type, ours.subtype, ours.graph) != (theirs.edge, theirs.type, theirs.subtype, theirs.graph):
        return None
    if handler.metadata.namespace != other.metadata.namespace or handler.metadata.name == other.metadata.name:
        return None
    if ours.target and theirs.target and ours.target != theirs.target:
        return None
    shared = _tables(handler) & _tables(other)
    if (ours.tables or theirs.tables) and not shared:
        return None
    error = f"{ours.type}/{ours.subtype}" if ours.subtype else ours.type
    scope = f" for {min(shared)}" if shared else ""
    return (
        f"duplicate of ErrorHandler {other.metadata.name}, which already handles {error} on {ours.edge}{scope} in "
        f"graph {ours.graph}; edit or delete that one, or keep the two apart by target or by tables"
    )


def settle_duplicates(handlers: Iterable[ErrorHandler]) -> dict[str, Refusal]:
    """The handlers of one namespace that lose to an older duplicate, by name. One being deleted beats none."""
    winners: list[ErrorHandler] = []
    losers = {}
    for handler in sorted(handlers, key=lambda handler: handler.metadata.seniority):
        if handler.metadata.deletion_timestamp:
            continue
        if message := next(filter(None, (clash(handler, winner) for winner in winners)), None):
            losers[handler.metadata.name] = Refusal("Duplicate", message)
        else:
            winners.append(handler)
    return losers


def _tables(handler: ErrorHandler) -> set[str]:
    return {_normal(table) for table in handler.spec.tables or ()}


@lru_cache(maxsize=4096)
def _normal(table: str) -> str:
    try:
        return str(TableName.parse(table))
    except ValueError:
        return table
