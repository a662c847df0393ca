"""The status of a graph and of its handlers. The operator and `headrace run` both write what this derives."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from headrace.policy.admission.duplicates import Refusal, settle_duplicates
from headrace.policy.configs import CAPTURE, handlers_of, module_configs, refusals
from headrace.policy.status import topology
from headrace.policy.status.conditions import Verdict, health, in_sync, not_ready, readiness, stamp
from headrace.policy.status.topology import Module, Observation
from headrace.spec.base import fingerprint
from headrace.spec.handler import HandlerSpec
from headrace.spec.report import State
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from headrace.spec.status import GraphStatus, HandlerStatus

_UNSEEN = Observation(None, alive=False)


def graph_status(
    graph: ReplicationGraph,
    handlers: Sequence[ErrorHandler],
    observations: Mapping[str, Observation],
    previous: GraphStatus | None,
    now: datetime,
    hold: Refusal | None = None,
) -> GraphStatus:
    """Observations are keyed as in `module_configs`. `hold` is a further reason why the spec is not in effect."""
    configs = module_configs(graph, handlers)
    skipped = {node.name: node.skipped for node in previous.nodes} if previous else {}
    capture, *appliers = modules = [
        Module.observed(name, fingerprint(config), observations.get(name, _UNSEEN), skipped.get(name))
        for name, config in configs.items()
    ]
    started = has_started(observations, previous)
    state, verdicts = readiness(modules)
    if hold := hold or (None if started else held_by_duplicate(graph, handlers)):
        state, verdicts = State.ABORTED if state is State.ABORTED else State.PENDING, not_ready("Stalled", *hold)
    nodes, edges = topology.nodes(capture, appliers), topology.edges(capture, appliers)
    verdicts += [health("NodesHealthy", nodes), health("EdgesHealthy", edges), in_sync(modules)]
    conditions = stamp(verdicts, graph.metadata.generation, previous, now)
    lags = [node.lag_seconds for node in nodes if node.name.startswith("applier/")]
    worst_lag = max((lag for lag in lags if lag is not None), default=None)
    return GraphStatus(
        observed_generation=graph.metadata.generation,
        state=state,
        message=conditions[0].message,
        lag_seconds=(worst_lag or None) if None in lags else worst_lag,
        skipped=sum(applier.report.figures.skipped or 0 for applier in appliers),
        conditions=conditions,
        nodes=nodes,
        edges=edges,
        names=configs[CAPTURE].names,
        metadata_schemas={target.name: target.metadata_schema for target in graph.spec.targets},
        started=started,
        owns_slot=bool(previous and previous.owns_slot),
    )


def has_started(observations: Mapping[str, Observation], previous: GraphStatus | None) -> bool:
    reports = (seen.report for seen in observations.values())
    return bool(previous and previous.started) or any(r and r.state is not State.PENDING for r in reports)


def held_by_duplicate(graph: ReplicationGraph, handlers: Sequence[ErrorHandler]) -> Refusal | None:
    """Why a graph that has not started yet must not."""
    for name, refusal in settle_duplicates(handlers_of(graph, handlers)).items():
        return Refusal("DuplicateHandler", f"Not started, because ErrorHandler {name} is a {refusal.message}")
    return None


def handler_statuses(
    graph: ReplicationGraph | None,
    handlers: Sequence[ErrorHandler],
    observations: Mapping[str, Observation],
    previous: Mapping[str, HandlerStatus],
    now: datetime,
) -> dict[str, HandlerStatus]:
    """The status of each handler of one graph, by name."""
    refused, statuses = refusals(handlers), {}
    for handler in handlers:
        name, generation = handler.metadata.name, handler.metadata.generation
        statuses[name] = HandlerStatus(
            observed_generation=generation,
            conditions=stamp(_acceptance(handler.spec, graph, refused.get(name)), generation, previous.get(name), now),
            fired=sum(seen.report.fired.get(name, 0) for seen in observations.values() if seen.report),
        )
    return statuses


def _acceptance(spec: HandlerSpec, graph: ReplicationGraph | None, refusal: Refusal | None) -> list[Verdict]:
    if refusal:
        return [Verdict("Accepted", "False", *refusal), Verdict("Stalled", "True", *refusal)]
    if graph is None:
        message = f"ReplicationGraph {spec.graph} does not exist yet; create it, or correct spec.graph"
        return [Verdict("Accepted", "False", "GraphNotFound", message)]
    if spec.target and all(target.name != spec.target for target in graph.spec.targets):
        message = f"ReplicationGraph {spec.graph} has no target {spec.target} yet; add it, or correct spec.target"
        return [Verdict("Accepted", "False", "TargetNotFound", message)]
    return [Verdict("Accepted", "True", "Accepted", f"In effect on {spec.edge} of {spec.graph}")]
