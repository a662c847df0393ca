"""The fast path: a chunk as a few set statements for each table. It decides nothing; any surprise is a Doubt."""

from collections import defaultdict
from typing import Any

from headrace.applier import sets
from headrace.applier.careful import CarefulPath
from headrace.applier.chunks import Chunk, Truncation
from headrace.applier.folding import NeedsOrder, fold, in_key_order
from headrace.applier.loop import truncate_statements
from headrace.applier.plans import Payload, Plan
from headrace.applier.rules import Touches
from headrace.applier.wire import Doubt, Wire, open_wire
from headrace.mapping.errors import FormulaFailed
from headrace.module.database import Database
from headrace.stream.pgoutput import INSERT

# The target works on one piece while the next is parsed.
_PIECE_BYTES = 256 * 1024


def apply_fast(database: Database, careful: CarefulPath, chunk: Chunk, is_on_users_path: bool) -> Touches:
    """Returns the keys touched."""
    touches = Touches()
    start = 0
    with open_wire(database, is_on_users_path) as wire:
        for at, step in enumerate([] if chunk.is_plain else chunk.steps):
            if isinstance(step, Truncation) and not step.failure:
                _apply_run(wire, careful, chunk.steps[start:at], chunk.payloads[start:at], touches)
                for statement in truncate_statements(step):
                    wire.run(statement.as_bytes(), prepare=False)
                touches.note_truncation()
                start = at + 1
            elif not (step is None or isinstance(step, Plan)):
                raise Doubt
        _apply_run(wire, careful, chunk.steps[start:], chunk.payloads[start:], touches)
    return touches


def _apply_run(wire: Wire, careful: CarefulPath, steps: list[Any], payloads: list[Payload], touches: Touches) -> None:
    groups: dict[Plan | None, list[Payload]] = defaultdict(list)
    for step, payload in zip(steps, payloads, strict=True):
        groups[step].append(payload)
    by_plan = {plan: group for plan, group in groups.items() if plan}
    entangled = _entangled(by_plan)
    in_order = Chunk([step if step in entangled else None for step in steps], list(payloads)) if entangled else Chunk()
    for plan, group in by_plan.items():
        if plan not in entangled:
            rest = _write_sets(wire, plan, group, touches)
            in_order.steps += [plan] * len(rest)
            in_order.payloads += rest
    if in_order.steps:
        wire.settle()
        outcome = careful.apply(in_order)
        if outcome.failures or outcome.absent:
            raise Doubt
        for rule, touched in outcome.touches.items():
            touches.note(rule, (key for key, _ in touched))


def _write_sets(wire: Wire, plan: Plan, group: list[Payload], touches: Touches) -> list[Payload]:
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
            raise Doubt from None
        except NeedsOrder:
            return group[start:]
        sets.write(wire, plan, folded, touches)
    return []


def _entangled(by_plan: dict[Plan, list[Payload]]) -> set[Plan]:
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
