"""The fast path: a chunk as a few set statements for each table. It decides nothing; any surprise is a Doubt."""

from collections import defaultdict
from typing import Any

from headrace.applier import sets
from headrace.applier.careful import CarefulPath, Touches
from headrace.applier.chunks import Chunk, Truncation
from headrace.applier.folding import NeedsOrder, fold
from headrace.applier.loop import truncate_statement
from headrace.applier.plans import Payload, Plan
from headrace.applier.sets import Doubt
from headrace.mapping.errors import FormulaFailed
from headrace.module.database import Database
from headrace.stream.pgoutput import INSERT


def apply_fast(database: Database, careful: CarefulPath, chunk: Chunk) -> Touches:
    """Returns the keys touched, without their vectors' numbers."""
    touches: Touches = defaultdict(dict)
    start = 0
    for at, step in enumerate([] if chunk.is_plain else chunk.steps):
        if isinstance(step, Truncation) and not step.failure:
            _apply_run(database, careful, chunk.steps[start:at], chunk.payloads[start:at], touches)
            database.execute(truncate_statement(step))
            start = at + 1
        elif not (step is None or isinstance(step, Plan)):
            raise Doubt
    _apply_run(database, careful, chunk.steps[start:], chunk.payloads[start:], touches)
    return touches


def _apply_run(
    database: Database, careful: CarefulPath, steps: list[Any], payloads: list[Payload], touches: Touches
) -> None:
    groups: dict[Plan | None, list[Payload]] = defaultdict(list)
    for step, payload in zip(steps, payloads, strict=True):
        groups[step].append(payload)
    by_plan = {plan: group for plan, group in groups.items() if plan}
    in_order = _order_matters(by_plan)
    for plan, group in by_plan.items():
        if plan in in_order:
            continue
        try:
            folded = fold(plan, group, list(map(plan.prepare, group)))
            sets.check_foldable(plan, folded)
        except FormulaFailed:
            raise Doubt from None
        except NeedsOrder:
            in_order.add(plan)
            continue
        for rule, keys in sets.write(database, plan, folded):
            touches[rule].update(dict.fromkeys(keys, 0))
    if in_order:
        outcome = careful.apply(Chunk([step if step in in_order else None for step in steps], payloads))
        if outcome.failures or outcome.absent:
            raise Doubt
        for rule, touched in outcome.touches.items():
            touches[rule].update(dict.fromkeys(touched, 0))


def _order_matters(by_plan: dict[Plan, list[Payload]]) -> set[Plan]:
    """Tables are independent in replica mode, unless a trigger looks on, or two relations write to one."""
    if any(plan.table.has_triggers for plan in by_plan):
        return set(by_plan)
    writers = defaultdict(list)
    for plan in by_plan:
        writers[plan.destination].append(plan)
    return {
        plan
        for plans in writers.values()
        if len(plans) > 1 and any(payload[0] != INSERT for it in plans for payload in by_plan[it])
        for plan in plans
    }
