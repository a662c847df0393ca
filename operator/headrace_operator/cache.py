"""The operator's view of the cluster, grouped by graph.

Watches, lists and the answers to our own writes all feed it, in any order, so the highest resource version wins.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from headrace.policy.admission.claims import Claim, claims
from headrace.spec.status import GraphStatus
from headrace_operator.kinds import GRAPH, ApiKind, Body, Key
from headrace_operator.summaries import ChildSummary, GraphSummary, HandlerSummary, Summary, summarize


class _Place(NamedTuple):
    key: Key
    version: int


class Cache:
    def __init__(self, on_change: Callable[[Key, ApiKind], None]) -> None:
        self._on_change = on_change
        self._places: dict[tuple[ApiKind, str | None, str], _Place] = {}
        self._members: defaultdict[Key, dict[tuple[ApiKind, str], Summary]] = defaultdict(dict)
        self._claimants: defaultdict[Claim, set[Key]] = defaultdict(set)

    def graph(self, key: Key) -> GraphSummary | None:
        found = self._members.get(key, {}).get((GRAPH, key.name))
        return found if isinstance(found, GraphSummary) else None

    def handlers(self, key: Key) -> list[HandlerSummary]:
        return [member for member in self._members.get(key, {}).values() if isinstance(member, HandlerSummary)]

    def children(self, key: Key, kind: ApiKind) -> dict[str, ChildSummary]:
        members = self._members.get(key, {}).items()
        return {name: member for (of, name), member in members if of is kind and isinstance(member, ChildSummary)}

    def claimants(self, claim: Claim) -> list[GraphSummary]:
        return [graph for key in self._claimants.get(claim, ()) if (graph := self.graph(key))]

    def statuses(self) -> Iterator[tuple[Key, GraphStatus]]:
        return ((key, graph.status) for key in self._members if (graph := self.graph(key)))

    def put(self, kind: ApiKind, body: Body, *, ours: bool = False) -> None:
        """`ours` marks the answer to a write by the reconcile under way, which needs no further one."""
        metadata = body["metadata"]
        namespace, name, version = metadata["namespace"], metadata["name"], int(metadata["resourceVersion"])
        place = self._places.get((kind, namespace, name))
        if place and place.version >= version:
            return
        found = summarize(kind, body)
        if place and (not found or found[0] != place.key):
            self.forget(kind, namespace, name)
        if not found:
            return
        key, summary = found
        before = self._members[key].get((kind, name))
        self._places[kind, namespace, name] = _Place(key, version)
        self._members[key][kind, name] = summary
        self._reclaim(key, before, summary)
        if summary != before and (not ours or _edited(before, summary)):
            self._on_change(key, kind)

    def forget(self, kind: ApiKind, namespace: str | None, name: str, up_to: int | None = None) -> None:
        """With `up_to`, an object of that name made after that resource version is kept."""
        place = self._places.get((kind, namespace, name))
        if not place or (up_to is not None and place.version > up_to):
            return
        del self._places[kind, namespace, name]
        self._reclaim(place.key, self._members[place.key].pop((kind, name)), None)
        if not self._members[place.key]:
            del self._members[place.key]
        self._on_change(place.key, kind)

    def keep_only(self, kind: ApiKind, scope: str | None, listed: set[tuple[str, str]], version: int) -> None:
        """Forgets what a complete list lacks: a watch that had to start again reports no deletions."""
        for of, namespace, name in list(self._places):
            if of is kind and scope in (None, namespace) and (namespace, name) not in listed:
                self.forget(kind, namespace, name, up_to=version)

    def _reclaim(self, key: Key, before: Summary | None, after: Summary | None) -> None:
        old, new = (
            set(claims(s.resource)) if isinstance(s, GraphSummary) and s.resource else set() for s in (before, after)
        )
        for claim in new - old:
            self._claimants[claim].add(key)
        for claim in old - new:
            self._claimants[claim].discard(key)
            for waiting in self._claimants[claim]:
                self._on_change(waiting, GRAPH)
            if not self._claimants[claim]:
                del self._claimants[claim]


def _edited(before: Summary | None, after: Summary) -> bool:
    """The answer to a write can carry someone else's edit, whose own event is then too old to count."""
    if isinstance(before, GraphSummary) and isinstance(after, GraphSummary):
        return before.metadata != after.metadata
    if isinstance(before, HandlerSummary) and isinstance(after, HandlerSummary):
        return before.resource != after.resource
    return False
