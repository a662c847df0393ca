"""Reads changes back from their conflict records."""

from typing import Any

from headrace.applier.planning.plans import Change, Plan
from headrace.rows import NULL, UNCHANGED, Relation, Row
from headrace.stream.messages import TableFacts
from headrace.stream.pgoutput import fill_unchanged


def stored_change(relation: Relation, vector: dict[str, Any]) -> Change:
    """In the relation's present shape, with UNCHANGED for what the record does not hold."""
    old, new = _row(relation, vector.get("old")), _row(relation, vector.get("new"))
    return old, fill_unchanged(relation, old, new) if old and new else new


def mapped_rows(plan: Plan, vector: dict[str, Any], positions: list[int]) -> list[Row]:
    """The change's old and new row as the target would have them, where all of `positions` can be had."""
    rows = (plan.bound.redact(row) for row in stored_change(plan.source, vector) if row is not None)
    return [row for row in rows if all(row[at] != UNCHANGED for at in positions)]


def repair_key(plan: Plan) -> tuple[list[str | None], list[int]] | None:
    """The stream's columns and the target's by which a row is repaired; None for a table with no key."""
    identity: list[str | None] = [it.name for it in plan.source.columns if it.identity]
    if identity and not plan.source.full_identity:
        return identity, plan.key
    positions = plan.compare_key
    return ([plan.bound.origin(plan.columns[at].name) for at in positions], positions) if positions else None


def skips_removals(plan: Plan, facts: TableFacts) -> bool:
    """Whether the target is meant to keep rows that the source does not have."""
    skipped = {*facts.skipped_opcodes, *map(chr, plan.skipped)}
    return facts.insert_only or not skipped.isdisjoint("DI")


def _row(relation: Relation, named: dict[str, str | None] | None) -> Row | None:
    if named is None:
        return None
    return [
        UNCHANGED if it.name not in named else NULL if (text := named[it.name]) is None else text.encode()
        for it in relation.columns
    ]
