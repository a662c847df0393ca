"""The one place where status is written: a change of state at once, changing numbers at a slower pace."""

import time
from collections.abc import Iterable
from typing import Any

from headrace.spec.report import Figures
from headrace.spec.resources import Metadata
from headrace.spec.status import GraphStatus, HandlerStatus, Status
from headrace_operator.api import Api
from headrace_operator.cache import Cache
from headrace_operator.events import Event, announce, graph_events, handler_events
from headrace_operator.kinds import GRAPH, HANDLER, ApiKind
from headrace_operator.summaries import GraphSummary, HandlerSummary

PACE_SECONDS = 10.0
_NUMBERS: dict[str, Any] = {
    **dict.fromkeys(("lag_seconds", "skipped", "fired"), True),
    "nodes": {"__all__": set(Figures.model_fields)},
    "edges": {"__all__": {"attempt"}},
}


class StatusWriter:
    """Each method answers with the seconds after which a write that it put off is due."""

    def __init__(self, api: Api, cache: Cache) -> None:
        self._api = api
        self._cache = cache
        self._written_at: dict[str, float] = {}
        """By uid, oldest first."""

    async def graph(self, graph: GraphSummary, status: GraphStatus) -> float | None:
        return await self._publish(GRAPH, graph.metadata, graph.status, status, graph_events(graph.status, status))

    async def handler(self, handler: HandlerSummary, status: HandlerStatus) -> float | None:
        events = handler_events(handler.status, status)
        return await self._publish(HANDLER, handler.resource.metadata, handler.status, status, events)

    async def _publish(
        self, kind: ApiKind, about: Metadata, before: Status, after: Status, events: Iterable[Event]
    ) -> float | None:
        if after == before:
            return None
        wait = self._wait(about.uid)
        if wait and after.model_dump(exclude=_NUMBERS) == before.model_dump(exclude=_NUMBERS):
            return wait
        written = await self._api.set_status(kind, about.namespace, about.name, about.uid, after.wire())
        self._cache.put(kind, written, ours=True)
        self._written_at.pop(about.uid, None)
        self._written_at[about.uid] = time.monotonic()
        for event in events:
            await announce(self._api, kind, about, event)
        return None

    def _wait(self, uid: str) -> float:
        cutoff = time.monotonic() - PACE_SECONDS
        while self._written_at and self._written_at[oldest := next(iter(self._written_at))] <= cutoff:
            del self._written_at[oldest]
        return self._written_at.get(uid, cutoff) - cutoff
