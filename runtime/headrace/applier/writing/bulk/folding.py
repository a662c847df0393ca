"""Reduces one table's changes to a few sets of rows, where no constraint could tell the difference."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from headrace.applier.planning.plans import PLAIN_TYPES, Change, Payload, Plan, take_all_apart
from headrace.rows import UNCHANGED, Row
from headrace.stream import pgoutput
from headrace.stream.pgoutput import DELETE, INSERT


class NeedsOrder(Exception):
    """These changes must be applied one by one."""


@dataclass
class Folded:
    """To be applied as inserts, then updates, then deletes.

    In that order a value is never taken before its holder lets go, so whatever passes would pass one by one too.
    """

    inserts: list[Row] = field(default_factory=list)
    updates: list[Row] = field(default_factory=list)
    deletes: list[Row] = field(default_factory=list)
    superseded: list[Row] = field(default_factory=list)
    """Versions that are never written, and must still be fit to be."""


def in_key_order(plan: Plan, payloads: list[Any]) -> list[Payload]:
    """Sorted by key where rows are independent of each other, so that the target visits each page once.

    The sort is stable, so the changes of one row keep their order, and come together to be folded.
    """
    leading = plan.columns[0] if plan.key_index and 0 in plan.key else None
    if not leading or leading.type_oid not in PLAIN_TYPES or not plan.is_exact(0) or plan.other_unique_indexes:
        return payloads
    sent = plan.source.columns[0]
    if plan.bound.origin(leading.name) != sent.name or sent.type_oid != leading.type_oid:
        return payloads
    if set(map(type, payloads)) != {bytes} or set(map(itemgetter(0), payloads)) == {INSERT}:
        return payloads
    return pgoutput.sorted_by_first_value(payloads)


def fold(plan: Plan, payloads: list[Payload]) -> Folded:
    changes = plan.mapped(take_all_apart(payloads))
    if set(map(itemgetter(0), payloads)) == {INSERT}:
        return Folded(inserts=[new for _, new in changes if new is not None])
    if plan.key_index and all(plan.columns[at].equality.has_canonical for at in plan.key):
        return _fold_by_key(plan, payloads, changes)
    if (
        plan.matches_whole_row
        and plan.key
        and not plan.referenced_by
        and not any(it.enforced for it in plan.table.indexes)
    ):
        return _fold_by_value(plan, changes)
    raise NeedsOrder


def _fold_by_key(plan: Plan, payloads: list[Payload], changes: list[Any]) -> Folded:
    key_of = itemgetter(*plan.key)
    guard_of: Callable[[Row], object] | None = itemgetter(*plan.guarded) if plan.guarded else None
    inserts: dict[object, Row] = {}
    updates: dict[object, Row] = {}
    deletes: dict[object, Row] = {}
    superseded = []
    for payload, (old, new) in zip(payloads, changes, strict=True):
        kind = payload[0]
        key = key_of(old if kind == DELETE else new)
        if kind == DELETE:
            if key in deletes:
                raise NeedsOrder
            deletes[key] = old
            continue
        if key in deletes:
            # Deleting and inserting again is an update, unless it would reset a column that only the target has.
            if kind != INSERT or plan.own_columns or UNCHANGED in new:
                raise NeedsOrder
            del deletes[key]
        elif kind == INSERT:
            if key in inserts or key in updates:
                raise NeedsOrder
            inserts[key] = new
            continue
        elif old is not None and key_of(old) != key:
            raise NeedsOrder
        rows = inserts if key in inserts else updates
        earlier = rows.get(key)
        if earlier is not None:
            if UNCHANGED in new:
                new = [before if value == UNCHANGED else value for before, value in zip(earlier, new, strict=True)]
            if guard_of and guard_of(earlier) != guard_of(new):
                raise NeedsOrder
            superseded.append(earlier)
        rows[key] = new
    return Folded(list(inserts.values()), list(updates.values()), list(deletes.values()), superseded)


def _fold_by_value(plan: Plan, changes: list[Change]) -> Folded:
    """For a table with no key: an update takes one copy of a row out and puts another in."""
    added: Counter[tuple[bytes, ...]] = Counter()
    folded = Folded()
    for old, new in changes:
        if old is not None and new is not None and (plan.own_columns or UNCHANGED in new):
            raise NeedsOrder
        if old is not None and added[tuple(old)] and not plan.own_columns:
            added[tuple(old)] -= 1
            folded.superseded.append(old)
        elif old is not None:
            folded.deletes.append(old)
        if new is not None:
            added[tuple(new)] += 1
    folded.inserts = [list(row) for row in added.elements()]
    if plan.key != plan.written or (plan.own_columns and folded.inserts):
        raise NeedsOrder
    return folded
