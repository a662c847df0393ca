"""Deleting a graph: stop capture, see the slot and the publications dropped, and let go within a bounded time.

Capture drops them as it stops. Where it has not said so, a Job does.
"""

from datetime import UTC, datetime

from headrace.policy.configs import CAPTURE
from headrace.spec.resources import ReplicationGraph
from headrace_operator.api import Api, ApiError
from headrace_operator.cache import Cache
from headrace_operator.children import Children
from headrace_operator.events import Event, announce
from headrace_operator.kinds import CONFIG_MAP, FINALIZER, GRAPH, JOB, POD, Key
from headrace_operator.metrics import ABANDONED_SLOTS
from headrace_operator.observations import has_cleaned_up
from headrace_operator.options import WorkloadOptions
from headrace_operator.summaries import GraphSummary
from headrace_operator.workloads import build_cleanup_config, build_cleanup_job, cleanup_name

# A pod on a lost node never goes. The Job ends the walsender of one that still runs.
_CAPTURE_STOP_SECONDS = 20


class Deletion:
    def __init__(self, api: Api, cache: Cache, children: Children, options: WorkloadOptions) -> None:
        self._api = api
        self._cache = cache
        self._children = children
        self._options = options

    async def advance(self, key: Key, graph: GraphSummary, owns_slot: bool) -> float | None:
        """Takes the next step. Answers with the seconds until the next deadline, or None once the graph is let go."""
        outcome: Event | float | None = None
        if graph.spec.get("deletionPolicy") != "Retain":
            await self._children.stop_modules(key)
            outcome = await self._clean_up(key, graph, owns_slot)
        if isinstance(outcome, float):
            return outcome
        await self._release(key, graph)
        if outcome:
            ABANDONED_SLOTS.inc(outcome.warning)
            await announce(self._api, GRAPH, graph.metadata, outcome)
        # A failed Job stays for its logs. One that could still run must not meet a new graph's slot.
        for name, job in self._cache.children(key, JOB).items():
            if not job.problem:
                await self._children.remove(key, JOB, name, job)
        return None

    async def _clean_up(self, key: Key, graph: GraphSummary, owns_slot: bool) -> Event | float | None:
        since_deletion = _age(graph.metadata.deletion_timestamp)
        capturing = any(pod.module == CAPTURE for pod in self._cache.children(key, POD).values())
        # Also when it owns no slot yet: it may be about to make one.
        if capturing and since_deletion < _CAPTURE_STOP_SECONDS:
            return _CAPTURE_STOP_SECONDS - since_deletion
        if not owns_slot:
            return _cleaned_up(graph) if has_cleaned_up(self._cache, key, graph) else None
        if graph.resource is None:
            return _abandoned(graph, "its spec cannot be read")
        try:
            return await self._run_job(key, graph, graph.resource)
        except ApiError as error:
            if error.namespace_terminating:
                return _abandoned(graph, "its namespace is being deleted and capture has not reported dropping it")
            if error.refused and since_deletion > self._options.cleanup_seconds:
                return _abandoned(graph, f"the clean-up Job was refused ({error})")
            raise

    async def _run_job(self, key: Key, graph: GraphSummary, resource: ReplicationGraph) -> Event | float:
        name = cleanup_name(resource)
        if name not in self._cache.children(key, JOB):
            # A Job made from stale news of a graph that is gone could drop its successor's slot.
            live = await self._api.get(GRAPH, key.namespace, key.name)
            if live is None or live["metadata"]["resourceVersion"] != graph.version:
                raise ApiError(409, f"graph {key} has changed")
            self._cache.put(JOB, await self._api.create(JOB, build_cleanup_job(resource, self._options)), ours=True)
        job = self._cache.children(key, JOB)[name]
        if job.ready:
            return _cleaned_up(graph)
        # Counted from the Job, so that an operator which was down at the deletion still gives it its time.
        left = self._options.cleanup_seconds - _age(job.created)
        if job.problem or left < -5:
            return _abandoned(graph, f"Job {name} did not succeed in time (is the source or its Secret gone?)")
        if name not in self._cache.children(key, CONFIG_MAP):
            config = await self._api.create(CONFIG_MAP, build_cleanup_config(resource, job.uid))
            self._cache.put(CONFIG_MAP, config, ours=True)
        return left + 5.1

    async def _release(self, key: Key, graph: GraphSummary) -> None:
        rest = [finalizer for finalizer in graph.finalizers if finalizer != FINALIZER]
        await self._api.set_finalizers(GRAPH, key.namespace, key.name, graph.version, rest)


def _cleaned_up(graph: GraphSummary) -> Event:
    return Event("CleanedUp", f"Dropped slot {_slot(graph)} and the publications that this graph created")


def _abandoned(graph: GraphSummary, why: str) -> Event:
    slot, names = _slot(graph), graph.status.names
    publications = f" and drop publications {names.publication} and {names.insert_only_publication}" if names else ""
    cure = f"on the source, run SELECT pg_drop_replication_slot('{slot}'){publications}"
    return Event("SlotAbandoned", f"Slot {slot} may still hold WAL, because {why}; {cure}", warning=True)


def _slot(graph: GraphSummary) -> str:
    return graph.status.names.slot if graph.status.names else "(unknown)"


def _age(moment: datetime | None) -> float:
    return (datetime.now(UTC) - moment).total_seconds() if moment else 0.0
