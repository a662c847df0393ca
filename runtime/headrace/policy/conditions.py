"""Conditions, by Flux's rules: Ready is always there; Reconciling and Stalled only while true, and never together."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from headrace.policy.topology import Module
from headrace.spec.report import State
from headrace.spec.status import Condition, EdgeStatus, NodeStatus, Status

_MAX_MESSAGE = 4000
_ON_THE_WAY = {State.RETRYING: "is retrying", State.PENDING: "is starting", State.COPYING: "is copying"}


class Verdict(NamedTuple):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


def stamp(verdicts: Iterable[Verdict], generation: int, previous: Status | None, now: datetime) -> list[Condition]:
    """The transition time moves only when the status flips."""
    conditions = []
    for type_, status, reason, message in verdicts:
        before = previous.condition(type_) if previous else None
        since = before.last_transition_time if before and before.status == status else now.replace(microsecond=0)
        conditions.append(
            Condition(
                type=type_,
                status=status,
                reason=reason,
                message=message[:_MAX_MESSAGE],
                observed_generation=generation,
                last_transition_time=since,
            )
        )
    return conditions


def not_ready(why: Literal["Stalled", "Reconciling"], reason: str, message: str) -> list[Verdict]:
    return [Verdict("Ready", "False", reason, message), Verdict(why, "True", reason, message)]


def readiness(modules: Sequence[Module]) -> tuple[State, list[Verdict]]:
    """The graph's state, and Ready followed by Reconciling or Stalled."""
    if stuck := [module for module in modules if module.needs_person]:
        if any(module.state is State.ABORTED for module in stuck):
            return State.ABORTED, not_ready("Stalled", "Aborted", _news(stuck, "has aborted"))
        reason = stuck[0].error.reason if stuck[0].error else "ModuleNotRunning"
        return State.PENDING, not_ready("Stalled", reason, _news(stuck, "cannot start"))
    for state, doing in _ON_THE_WAY.items():
        if busy := [module for module in modules if module.state is state]:
            return state, not_ready("Reconciling", state, _news(busy, doing))
    if paused := [module.name for module in modules if module.state is State.SUSPENDED]:
        message = f"Suspended: {', '.join(paused)}; run headrace resume to go on"
        return State.SUSPENDED, [Verdict("Ready", "False", "Suspended", message)]
    return State.HEALTHY, [Verdict("Ready", "True", "Streaming", "Streaming to every target")]


def health(type_: str, parts: Sequence[NodeStatus | EdgeStatus]) -> Verdict:
    unwell = [part for state in (State.ABORTED, State.RED, State.RETRYING) for part in parts if part.state is state]
    if unwell:
        return Verdict(type_, "False", unwell[0].state, ", ".join(f"{part.name} is {part.state}" for part in unwell))
    if pending := [part.name for part in parts if part.state is State.PENDING]:
        return Verdict(type_, "Unknown", "Pending", f"No news yet of {', '.join(pending)}")
    return Verdict(type_, "True", "Healthy", "None is retrying, red or aborted")


def in_sync(modules: Sequence[Module]) -> Verdict:
    tables = [f"{module.name}: {sentence}" for module in modules for sentence in module.report.out_of_sync]
    skipped = [
        f"{module.name}: vectors were skipped; run headrace conflicts list, then repair or discard them"
        for module in modules
        if module.report.figures.skipped
    ]
    if tables or skipped:
        return Verdict("InSync", "False", "SkippedVectors" if skipped else "TablesDiffer", "; ".join(skipped + tables))
    for state in (State.PENDING, State.COPYING):
        if busy := [module.name for module in modules if module.state is state]:
            return Verdict("InSync", "Unknown", state, f"Waiting for {', '.join(busy)}")
    return Verdict("InSync", "True", "InSync", "No target is known to differ")


def _news(modules: Sequence[Module], doing: str) -> str:
    """Modules with the same trouble, such as an unreachable broker, share one sentence."""
    names: dict[str | None, list[str]] = {}
    for module in modules:
        names.setdefault(module.error.message if module.error else module.problem, []).append(module.name)
    silent = [f"{name} {doing}" for name in names.pop(None, ())]
    return "; ".join([f"{', '.join(who)}: {trouble}" for trouble, who in names.items()] + silent)
