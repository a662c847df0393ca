"""What a batch of the stream leaves to do for a table that is being copied by ranges. No I/O.

Its changes meet rows that are absent or stale. A range still to come mends those that stay where they are. A change
that clashed with a stale row, or that took a row to another key without all of its values, has that row fetched again.
"""

import json
from collections.abc import Iterator

from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan, take_all_apart
from headrace.applier.planning.recorded_rows import repair_key
from headrace.applier.state.tables import TableState
from headrace.rows import NULL, UNCHANGED, Row
from headrace.stream import pgoutput

_MOST_AGAIN = 10_000
_HAS_OLD_KEY = ord("K")


def incomplete_moves(batch: Batch) -> Iterator[tuple[Plan, Row, Row]]:
    """The updates that change a key and leave out a large value, which they therefore neither bring nor mend."""
    for plan, payload in zip(batch.steps, batch.payloads, strict=True):
        may_move = payload[0] == pgoutput.UPDATE and (not isinstance(payload, bytes) or payload[5] == _HAS_OLD_KEY)
        if may_move and isinstance(plan, Plan):
            [(old, new)] = take_all_apart([payload])
            if not (old and new and UNCHANGED in (new := pgoutput.fill_unchanged(plan.source, old, new))):
                continue
            if any(it.identity and was != now for it, was, now in zip(plan.source.columns, old, new, strict=True)):
                yield plan, old, new


def keys_of(plan: Plan, row: Row) -> tuple[list[str], list[str]] | None:
    """The row's key in the stream and on the target. None if it cannot be asked for by one."""
    columns, positions = repair_key(plan) or ([None], [])
    if None in columns:
        return None
    named, mapped = dict(zip((it.name for it in plan.source.columns), row, strict=True)), plan.bound.redact(row)
    ours, theirs = [mapped[at] for at in positions], [named[str(it)] for it in columns]
    if not {NULL, UNCHANGED}.isdisjoint(ours + theirs):
        return None
    return [it.decode() for it in theirs], [it.decode() for it in ours]


def note_deferred_change(state: TableState, batch: Batch, at: int) -> None:
    if state.fill and isinstance(plan := batch.steps[at], Plan):
        state.fill.clashes = state.fill.clashes or "listed"
        [(old, new)] = take_all_apart([batch.payloads[at]])
        fetch_again(state, plan, old, pgoutput.fill_unchanged(plan.source, old, new) if old and new else new)


def note_deferred_row(state: TableState) -> None:
    """The row that it was to replace is displaced all the same, and so is in no other row's way."""
    if state.fill and state.fill.since:
        state.fill.needs_pass, state.deferred_since = True, state.deferred_since or state.fill.since[0]


def fetch_again(state: TableState, plan: Plan, *rows: Row | None) -> None:
    for keys in (keys_of(plan, it) for it in rows if it):
        if state.fill and keys and len(state.fill.again) < _MOST_AGAIN:
            state.fill.again[json.dumps(keys[0])] = keys[1]
        elif state.fill:
            state.fill.lose_keys()
