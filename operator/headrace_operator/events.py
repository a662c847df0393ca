"""Events: one for each change of state, naming every node and edge that changed."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from headrace.logs import log
from headrace.policy.status.conditions import UNPROVED
from headrace.spec.report import State
from headrace.spec.resources import Metadata
from headrace.spec.status import EdgeStatus, GraphStatus, HandlerStatus, NodeStatus, Status
from headrace_operator.api import Api, ApiError
from headrace_operator.kinds import EVENT, ApiKind, Body

_MAX_MESSAGE = 1024


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = False


def graph_events(before: GraphStatus, after: GraphStatus) -> Iterator[Event]:
    ready, stalled = after.condition("Ready"), after.condition("Stalled")
    was = {part.name: _look(part) for part in _parts(before)}
    changed = [part for part in _parts(after) if was.get(part.name, (State.PENDING, None)) != _look(part)]
    if ready and (changed or _reason(before, "Stalled") != _reason(after, "Stalled")):
        errors = dict.fromkeys(p.error.message for p in changed if isinstance(p, EdgeStatus) and p.error)
        states = ", ".join(f"{part.name} is {part.state}" for part in changed)
        message = "; ".join(filter(None, [*(errors or [ready.message]), states]))
        yield Event(stalled.reason if stalled else after.state, message, bool(stalled or errors))
    in_sync, earlier, trouble = after.condition("InSync"), _sync_trouble(before), _sync_trouble(after)
    if in_sync and trouble != earlier and (trouble or in_sync.status == "True"):
        yield Event(in_sync.reason, in_sync.message, bool(trouble))


def handler_events(before: HandlerStatus, after: HandlerStatus) -> Iterator[Event]:
    accepted = after.condition("Accepted")
    if accepted and _reason(before, "Stalled") != _reason(after, "Stalled"):
        yield Event(accepted.reason, accepted.message, accepted.status == "False")


async def announce(api: Api, kind: ApiKind, about: Metadata, event: Event) -> None:
    """Logs the event and posts it. An Event that cannot be posted holds nothing up."""
    say = log.warning if event.warning else log.info
    say(event.message, reason=event.reason, kind=kind.name, name=f"{about.namespace}/{about.name}")
    subject = {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        **about.model_dump(include={"name", "namespace", "uid"}),
    }
    try:
        try:
            await api.create(EVENT, _body(about.namespace, subject, event))
        except ApiError as error:
            if not (error.namespace_terminating and event.warning):
                raise
            # Events about a cluster-scoped object live in default, where they outlast the namespace.
            namespace = {"apiVersion": "v1", "kind": "Namespace", "name": about.namespace}
            await api.create(EVENT, _body("default", namespace, event))
    except ApiError as error:
        log.info("an Event was not posted", error=str(error))


def _body(namespace: str, subject: Body, event: Event) -> Body:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return EVENT.body(
        {"namespace": namespace, "generateName": f"{subject['name'][:50].rstrip('.-')}-"},
        involvedObject=subject,
        type="Warning" if event.warning else "Normal",
        reason=event.reason,
        message=event.message[:_MAX_MESSAGE],
        source={"component": "headrace"},
        firstTimestamp=now,
        lastTimestamp=now,
        count=1,
    )


def _parts(status: GraphStatus) -> list[NodeStatus | EdgeStatus]:
    return [*status.nodes, *status.edges]


def _look(part: NodeStatus | EdgeStatus) -> tuple[State, str | None]:
    return part.state, part.error.reason if isinstance(part, EdgeStatus) and part.error else None


def _sync_trouble(status: GraphStatus) -> str | None:
    """Why tables differ or may. An abort is left out, since it has an Event of its own."""
    in_sync = status.condition("InSync")
    if in_sync and in_sync.reason != State.ABORTED and (in_sync.status == "False" or in_sync.reason == UNPROVED):
        return in_sync.reason
    return None


def _reason(status: Status, type_: str) -> str | None:
    condition = status.condition(type_)
    return condition.reason if condition else None
