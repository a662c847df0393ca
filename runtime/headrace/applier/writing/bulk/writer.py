"""Writes a batch as a few statements for each table. It decides nothing; any surprise raises NeedsRowByRow."""

from collections import defaultdict
from typing import Any

from headrace.applier.constraints.constraint import TouchedKeys
from headrace.applier.planning.batches import Batch, Truncation
from headrace.applier.planning.plans import Payload, Plan
from headrace.applier.target.pipeline import NeedsRowByRow, StatementPipeline, open_pipeline
from headrace.applier.writing.bulk import sets
from headrace.applier.writing.bulk.folding import NeedsOrder, fold, in_key_order
from headrace.applier.writing.rowwise.function import truncate_statements
from headrace.applier.writing.rowwise.writer import RowByRowWriter
from headrace.mapping.errors import FormulaFailed
from headrace.module.postgres.database import Database
from headrace.stream.pgoutput import INSERT

# The target works on one piece while the next is parsed.
_PIECE_BYTES = 256 * 1024


def write_in_bulk(
    database: Database, row_by_row: RowByRowWriter, batch: Batch, is_on_users_path: bool
) -> tuple[TouchedKeys, set[Plan]]:
    """Returns the keys touched, and an outcome's `lacking`."""
    touches, lacking = TouchedKeys(), set[Plan]()
    start = 0
    with open_pipeline(database, is_on_users_path) as pipeline:
        for at, step in enumerate([] if batch.is_plain else batch.steps):
            if isinstance(step, Truncation) and not step.failure:
                lacking |= _apply_run(pipeline, row_by_row, batch.steps[start:at], batch.payloads[start:at], touches)
                for statement in truncate_statements(step):
                    pipeline.run(statement.as_bytes(), prepare=False)
                touches.note_truncation()
                start = at + 1
            elif not (step is None or isinstance(step, Plan)):
                raise NeedsRowByRow
        lacking |= _apply_run(pipeline, row_by_row, batch.steps[start:], batch.payloads[start:], touches)
    return touches, lacking


def _apply_run(
    pipeline: StatementPipeline,
    row_by_row: RowByRowWriter,
    steps: list[Any],
    payloads: list[Payload],
    touches: TouchedKeys,
) -> set[Plan]:
    groups: dict[Plan | None, list[Payload]] = defaultdict(list)
    for step, payload in zip(steps, payloads, strict=True):
        groups[step].append(payload)
    by_plan = {plan: group for plan, group in groups.items() if plan}
    entangled = _entangled(by_plan)
    in_order = Batch([step if step in entangled else None for step in steps], list(payloads)) if entangled else Batch()
    for plan, group in by_plan.items():
        if plan not in entangled:
            rest = _write_sets(pipeline, plan, group, touches)
            in_order.steps += [plan] * len(rest)
            in_order.payloads += rest
    if not in_order.steps:
        return set()
    pipeline.settle()
    outcome = row_by_row.apply(in_order)
    if outcome.failures or outcome.absent:
        raise NeedsRowByRow
    for constraint, touched in outcome.touches.items():
        touches.note(constraint, (key for key, _ in touched))
    return outcome.lacking


def _write_sets(pipeline: StatementPipeline, plan: Plan, group: list[Payload], touches: TouchedKeys) -> list[Payload]:
    """Returns the changes from the first piece on that needs its order kept."""
    group = in_key_order(plan, group)
    first = group[0]
    width = len(first) if isinstance(first, bytes) else sum(len(value) + 5 for value in first[2] or ()) + 8
    size = len(group) if plan.matches_whole_row else max(1, _PIECE_BYTES // width)
    for start in range(0, len(group), size):
        piece = group[start : start + size]
        try:
            folded = fold(plan, piece)
            sets.check_foldable(plan, folded)
        except FormulaFailed:
            raise NeedsRowByRow from None
        except NeedsOrder:
            return group[start:]
        sets.write(pipeline, plan, folded, touches)
    return []


def _entangled(by_plan: dict[Plan, list[Payload]]) -> set[Plan]:
    """Tables are independent in replica mode, unless a trigger looks on, or two relations write to one.

    One that may lack rows goes in order too, so that its absent rows do not cost the others the bulk path.
    """
    if any(plan.table.has_triggers for plan in by_plan):
        return set(by_plan)
    writers = defaultdict(list)
    for plan in by_plan:
        writers[plan.destination].append(plan)
    return {
        plan
        for plans in writers.values()
        if (len(plans) > 1 or plans[0].may_lack_rows)
        and any(payload[0] != INSERT for it in plans for payload in by_plan[it])
        for plan in plans
    }
