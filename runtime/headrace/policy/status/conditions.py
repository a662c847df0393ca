"""Conditions, by Flux's rules: Ready is always there; Reconciling and Stalled only while true, and never together."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from headrace.policy.status.topology import Module
from headrace.spec.handler import ErrorType
from headrace.spec.report import State
from headrace.spec.status import Condition, EdgeStatus, NodeStatus, Status

UNPROVED = "Unproved"
"""The reason why InSync is unknown while a table may differ, until it is verified."""

_MAX_MESSAGE = 4000
_ON_THE_WAY = {State.RETRYING: "is retrying", State.PENDING: "is starting", State.COPYING: "is copying"}
_STREAMING = {
    "True": "Streaming to every target",
    "False": "Running, but not in sync; run headrace status",
    "Unknown": "Running, but some tables are unproved; run headrace verify",
}
"""By the status of InSync. Ready is about the modules, but its message is the one that `kubectl get` shows."""


class Verdict(NamedTuple):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


def stamp(verdicts: Iterable[Verdict], generation: int, previous: Status | None, now: datetime) -> list[Condition]:
    """The transition time moves only when the status flips."""
    conditions = []
    for verdict in verdicts:
        before = previous.condition(verdict.type) if previous else None
        since = (
            before.last_transition_time if before and before.status == verdict.status else now.replace(microsecond=0)
        )
        fields = verdict._replace(message=verdict.message[:_MAX_MESSAGE])._asdict()
        conditions.append(Condition(**fields, observed_generation=generation, last_transition_time=since))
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
    return State.HEALTHY, [Verdict("Ready", "True", "Streaming", _STREAMING[in_sync(modules).status])]


def health(type_: str, parts: Sequence[NodeStatus | EdgeStatus]) -> Verdict:
    unwell = [part for state in (State.ABORTED, State.RED, State.RETRYING) for part in parts if part.state is state]
    if unwell:
        return Verdict(type_, "False", unwell[0].state, ", ".join(f"{part.name} is {part.state}" for part in unwell))
    if pending := [part.name for part in parts if part.state is State.PENDING]:
        return Verdict(type_, "Unknown", "Pending", f"No news yet of {', '.join(pending)}")
    return Verdict(type_, "True", "Healthy", "None is retrying, red or aborted")


def in_sync(modules: Sequence[Module]) -> Verdict:
    """True only while every module runs and so watches its side, and none has a doubt."""
    skipping = [module.name for module in modules if module.report.figures.skipped]
    advice = "Changes were skipped; run `headrace conflicts list`, then repair or discard them."
    skipped = [f"{', '.join(skipping)}: {advice}"] if skipping else []
    differing = _by_module(modules, lambda it: it.report.out_of_sync)
    unproved = _by_module(modules, lambda it: it.report.unproved)
    stopped = _by_module(modules, _lacking)
    for reason, news in (("SkippedVectors", skipped), ("TablesDiffer", differing), ("Aborted", stopped)):
        if news:
            return Verdict("InSync", "False", reason, " ".join(skipped + differing + stopped + unproved))
    if unproved:
        return Verdict("InSync", "Unknown", UNPROVED, " ".join(unproved))
    for state in (State.ABORTED, State.PENDING, State.COPYING, State.RETRYING, State.SUSPENDED):
        if busy := [module.name for module in modules if module.state is state]:
            return Verdict("InSync", "Unknown", state, f"Waiting for {', '.join(busy)}")
    return Verdict("InSync", "True", "InSync", "Every table has followed the source since it was copied or verified")


def _lacking(module: Module) -> list[str]:
    error = module.error if module.state is State.ABORTED else None
    if error and error.type not in (None, ErrorType.CONNECTION):
        return [f"It has aborted on a change that {error.table or 'a table'} therefore lacks."]
    return []


def _by_module(modules: Sequence[Module], sentences: Callable[[Module], list[str]]) -> list[str]:
    """Targets with the same trouble share one telling of it."""
    names: dict[str, list[str]] = {}
    for module in modules:
        names.setdefault(" ".join(sentences(module)), []).append(module.name)
    return [f"{', '.join(who)}: {text}" for text, who in names.items() if text]


def _news(modules: Sequence[Module], doing: str) -> str:
    """Modules with the same trouble, such as an unreachable broker, share one sentence."""
    names: dict[str | None, list[str]] = {}
    for module in modules:
        names.setdefault(module.error.message if module.error else module.problem, []).append(module.name)
    silent = [f"{name} {doing}" for name in names.pop(None, ())]
    told = [f"{', '.join(who)}: {trouble}" for trouble, who in names.items()] + silent
    return "".join(it + (" " if it.endswith((".", ";")) else "; ") for it in told[:-1]) + told[-1]
