"""One pass over a graph and its handlers. It reads only the cache, and writes only what differs."""

from collections.abc import Mapping
from datetime import UTC, datetime

from headrace.policy.admission.claims import claims, taken
from headrace.policy.admission.duplicates import Refusal
from headrace.policy.admission.review import review
from headrace.policy.status.conditions import Verdict, not_ready, stamp
from headrace.policy.status.states import graph_status, handler_statuses, has_started, held_by_duplicate
from headrace.policy.status.topology import Observation
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from headrace.spec.status import GraphStatus
from headrace_operator.api import Api, ApiError
from headrace_operator.cache import Cache
from headrace_operator.children import Children
from headrace_operator.deletion import Deletion
from headrace_operator.kinds import FINALIZER, GRAPH, Key
from headrace_operator.observations import observe, owns_slot
from headrace_operator.options import WorkloadOptions
from headrace_operator.status_writer import StatusWriter
from headrace_operator.summaries import GraphSummary
from headrace_operator.workloads import build_workloads

# No event tells of a quota that was raised, or of a foreign object that was removed.
_REFUSED_RETRY_SECONDS = 15.0


class Reconciler:
    def __init__(self, api: Api, cache: Cache, options: WorkloadOptions) -> None:
        self._api = api
        self._cache = cache
        self._options = options
        self._children = Children(api, cache)
        self._status_writer = StatusWriter(api, cache)
        self._deletion = Deletion(api, cache, self._children, options)
        self._reviewed: dict[Key, tuple[tuple[str, int], Refusal | None]] = {}

    async def __call__(self, key: Key) -> float | None:
        graph = self._cache.graph(key)
        if graph is None:
            self._reviewed.pop(key, None)
            self._children.forget(key)
            return await self._publish_handlers(key, None, {})
        if graph.metadata.deletion_timestamp:
            return await self._finalize(key, graph) if FINALIZER in graph.finalizers else None
        if FINALIZER not in graph.finalizers:
            finalizers = [*graph.finalizers, FINALIZER]
            held = await self._api.set_finalizers(GRAPH, key.namespace, key.name, graph.version, finalizers)
            self._cache.put(GRAPH, held, ours=True)
        handlers = [handler.resource for handler in self._cache.handlers(key)]
        try:
            hold = self._invalid(key, graph) or await self._run(key, graph, handlers)
        except ApiError:
            await self._publish(key, graph, handlers, None)
            raise
        wait = await self._publish(key, graph, handlers, hold)
        refused = hold is not None and hold.reason in ("WorkloadRefused", "NameTaken")
        return _soonest(wait, _REFUSED_RETRY_SECONDS if refused else None)

    def _invalid(self, key: Key, graph: GraphSummary) -> Refusal | None:
        """The webhook may have been off. Formulas are costly to check, so each generation is reviewed once."""
        edition = graph.metadata.uid, graph.metadata.generation
        if key not in self._reviewed or self._reviewed[key][0] != edition:
            problems = review(GRAPH.body(key._asdict(), spec=graph.spec), None, ()).problems
            refusal = Refusal("InvalidSpec", f"The spec is not in effect: {'; '.join(problems)}") if problems else None
            self._reviewed[key] = edition, refusal
        return self._reviewed[key][1]

    async def _run(self, key: Key, graph: GraphSummary, handlers: list[ErrorHandler]) -> Refusal | None:
        if graph.resource is None:
            return None
        started = has_started(observe(self._cache, key, graph), graph.status)
        if not started and (hold := held_by_duplicate(graph.resource, handlers) or self._rival(graph.resource)):
            await self._children.stop_modules(key)
            return hold
        wanted = build_workloads(graph.resource, handlers, self._options)
        return await self._children.converge(key, graph.metadata.uid, wanted)

    def _rival(self, graph: ReplicationGraph) -> Refusal | None:
        for claim in claims(graph):
            for other in self._cache.claimants(claim):
                senior = other.status.started or other.metadata.seniority < graph.metadata.seniority
                if other.resource and other.metadata.uid != graph.metadata.uid and senior:
                    return taken(claim, other.resource)
        return None

    async def _finalize(self, key: Key, graph: GraphSummary) -> float | None:
        owned = owns_slot(self._cache, key, graph)
        wait = await self._deletion.advance(key, graph, owned)
        if wait is not None:
            message = "Stopping the modules, and dropping the slot and publications that this graph created"
            status = _without_modules(graph, not_ready("Reconciling", "Deleting", message))
            await self._status_writer.graph(graph, status.model_copy(update={"owns_slot": owned}))
        return wait

    async def _publish(
        self, key: Key, graph: GraphSummary, handlers: list[ErrorHandler], hold: Refusal | None
    ) -> float | None:
        observations = observe(self._cache, key, graph)
        if graph.resource:
            status = graph_status(graph.resource, handlers, observations, graph.status, datetime.now(UTC), hold)
        else:
            status = _without_modules(graph, not_ready("Stalled", *hold) if hold else [])
        status.owns_slot = owns_slot(self._cache, key, graph)
        wait = await self._status_writer.graph(graph, status)
        return _soonest(wait, await self._publish_handlers(key, graph.resource, observations))

    async def _publish_handlers(
        self, key: Key, graph: ReplicationGraph | None, observations: Mapping[str, Observation]
    ) -> float | None:
        handlers = {
            handler.resource.metadata.name: handler
            for handler in self._cache.handlers(key)
            if not handler.resource.metadata.deletion_timestamp
        }
        resources = [handler.resource for handler in handlers.values()]
        previous = {name: handler.status for name, handler in handlers.items()}
        statuses = handler_statuses(graph, resources, observations, previous, datetime.now(UTC))
        return _soonest(
            *[await self._status_writer.handler(handlers[name], status) for name, status in statuses.items()]
        )


def _without_modules(graph: GraphSummary, verdicts: list[Verdict]) -> GraphStatus:
    before, generation = graph.status, graph.metadata.generation
    return GraphStatus(
        observed_generation=generation,
        conditions=stamp(verdicts, generation, before, datetime.now(UTC)),
        message=verdicts[0].message if verdicts else "",
        names=before.names,
        metadata_schemas=before.metadata_schemas,
        started=before.started,
    )


def _soonest(*waits: float | None) -> float | None:
    return min((wait for wait in waits if wait is not None), default=None)
