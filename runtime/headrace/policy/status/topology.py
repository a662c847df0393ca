"""The states of nodes and edges, from what the modules report."""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.spec.handler import Edge, ErrorType
from headrace.spec.report import ErrorReport, Figures, Report, State
from headrace.spec.status import EdgeStatus, NodeStatus

_QUEUE_EDGES = (Edge.CAPTURE_QUEUE, Edge.QUEUE_APPLIER)
_FAULTY = (State.PENDING, State.RETRYING, State.ABORTED)


@dataclass(frozen=True)
class Observation:
    """What is known of one module."""

    report: Report | None
    alive: bool
    """Whether the instance that wrote the report is running and ready."""
    problem: str | None = None
    """Why the module does not run, with the cure."""
    transient: bool = False
    """The problem may pass with no one's help."""


@dataclass(frozen=True)
class Module:
    """A module as status shows it: its report, less whatever is stale."""

    name: str
    report: Report
    problem: str | None = None
    transient: bool = False

    @classmethod
    def observed(cls, name: str, config_hash: str, seen: Observation, skipped_before: int | None) -> "Module":
        report = seen.report or Report()
        current = report.config_hash == config_hash and (seen.alive or report.state is State.ABORTED)
        if not current:
            # A target known to differ stays so until a running module says otherwise.
            figures = Figures(skipped=report.figures.skipped)
            report = Report(out_of_sync=report.out_of_sync, unproved=report.unproved, figures=figures)
        if report.figures.skipped is None and report.state not in (State.HEALTHY, State.COPYING):
            figures = report.figures.model_copy(update={"skipped": skipped_before})
            report = report.model_copy(update={"figures": figures})
        return cls(name, report, None if current else seen.problem, seen.transient)

    @property
    def target(self) -> str:
        """Empty for capture."""
        return self.name.partition("/")[2]

    @property
    def state(self) -> State:
        return self.report.state

    @property
    def error(self) -> ErrorReport | None:
        return self.report.error if self.state in _FAULTY else None

    @property
    def needs_person(self) -> bool:
        if self.state is State.PENDING:
            return bool(self.error or (self.problem and not self.transient))
        return self.state is State.ABORTED

    def blames(self, *edges: Edge) -> bool:
        """Whether the server at the far end of one of these edges is at fault."""
        if self.state is not State.ABORTED or not self.error:
            return False
        return self.error.edge in edges and self.error.type in (ErrorType.CONNECTION, ErrorType.DML)


def nodes(capture: Module, appliers: Sequence[Module]) -> list[NodeStatus]:
    found = [
        _server("source", [capture], Edge.SOURCE_CAPTURE),
        _module(capture, capture.report.figures.lag_seconds),
        _server("queue", [capture, *appliers], *_QUEUE_EDGES),
    ]
    for applier in appliers:
        found.append(_module(applier, _lag(capture, applier)))
        found.append(_server(f"target/{applier.target}", [applier], Edge.APPLIER_TARGET))
    return found


def edges(capture: Module, appliers: Sequence[Module]) -> list[EdgeStatus]:
    found = [_edge(capture, Edge.SOURCE_CAPTURE), _edge(capture, Edge.CAPTURE_QUEUE)]
    return found + [_edge(applier, edge) for applier in appliers for edge in (Edge.QUEUE_APPLIER, Edge.APPLIER_TARGET)]


def _server(name: str, users: Sequence[Module], *links: Edge) -> NodeStatus:
    if any(module.blames(*links) for module in users):
        return NodeStatus(name=name, state=State.RED)
    unseen = all(module.state is State.PENDING for module in users)
    return NodeStatus(name=name, state=State.PENDING if unseen else State.HEALTHY)


def _module(module: Module, lag_seconds: int | None) -> NodeStatus:
    waits_for_queue = module.state is State.RETRYING and module.error and module.error.edge in _QUEUE_EDGES
    figures = dict(module.report.figures) | {"lag_seconds": lag_seconds}
    return NodeStatus(name=module.name, state=State.HEALTHY if waits_for_queue else module.state, **figures)


def _lag(capture: Module, applier: Module) -> int | None:
    """The age of the oldest change that the target lacks, wherever that change is held up."""
    own, upstream = applier.report.figures.lag_seconds, capture.report.figures.lag_seconds
    if own is None:
        return upstream or None
    if upstream is None and capture.state is not State.HEALTHY:
        # An applier that has drained the topic says nothing about what a silent capture holds.
        return own or None
    return max(own, upstream or 0)


def _edge(module: Module, edge: Edge) -> EdgeStatus:
    name = f"{edge}/{module.target}" if module.target else str(edge)
    if module.error and module.error.edge is edge:
        state = State.RETRYING if module.state is State.RETRYING else State.RED
        return EdgeStatus(name=name, state=state, attempt=module.report.attempt, error=module.error)
    stopped_elsewhere = module.state in (State.RETRYING, State.ABORTED)
    return EdgeStatus(name=name, state=State.HEALTHY if stopped_elsewhere else module.state)
