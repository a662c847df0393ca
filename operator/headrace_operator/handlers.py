"""Every kopf handler: the login, the watches that feed the cache, and admission."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import kopf

from headrace.policy.admission.review import Review
from headrace_operator.api import ApiError
from headrace_operator.cache import Cache
from headrace_operator.cluster import Cluster
from headrace_operator.kinds import GRAPH, HANDLER, WATCHED, Body
from headrace_operator.options import Access

Task = Coroutine[Any, Any, None]
Reviewer = Callable[[Body, Body | None], Awaitable[Review]]


async def run_watches(cluster: Cluster, access: Access, cache: Cache, relisted: asyncio.Event, *tasks: Task) -> None:
    registry, settings = kopf.OperatorRegistry(), _settings()
    # kopf keeps a task, and the last event, for each object that changed within this time.
    settings.queueing.idle_timeout = 0.1
    for kind, selector in WATCHED.items():
        if selector:
            settings.watching.label_selectors[kind.api_version, kind.plural] = selector

        @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, param=kind, registry=registry)
        async def on_event(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
            body: Any = event["object"]
            if event["type"] is None:
                relisted.set()
            if event["type"] == "DELETED":
                metadata = body["metadata"]
                cache.forget(param, metadata["namespace"], metadata["name"], up_to=int(metadata["resourceVersion"]))
            else:
                cache.put(param, body)

    await _run(cluster, access, registry, settings, *tasks)


async def run_admission(
    cluster: Cluster, access: Access, server: kopf.WebhookServerProtocol, review: Reviewer, *tasks: Task
) -> None:
    registry, settings = kopf.OperatorRegistry(), _settings()
    settings.admission.server = server
    for kind in (GRAPH, HANDLER):

        @kopf.on.validate(kind.api_version, kind.plural, id=kind.plural, registry=registry)
        async def validate(*, body: kopf.Body, warnings: list[str], **request: Any) -> None:
            # kopf calls this for every operation that the configuration sends.
            if request["operation"] in ("CREATE", "UPDATE"):
                try:
                    verdict = await review(dict(body), dict(request["old"]) if request["old"] else None)
                except ApiError as error:
                    raise kopf.AdmissionError(f"cannot check for duplicates ({error}); try again", code=503) from error
                warnings.extend(verdict.warnings)
                if verdict.problems:
                    raise kopf.AdmissionError("; ".join(verdict.problems), code=422)

    await _run(cluster, access, registry, settings, *tasks)


async def _run(
    cluster: Cluster, access: Access, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings, *tasks: Task
) -> None:
    """Runs until a signal comes, or until kopf or one of the tasks fails."""

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=cluster.server, aiohttp_session=cluster.open_session())

    # Tasks that start after kopf would be taken for its own, and waited for when it stops.
    async with asyncio.TaskGroup() as group:
        running, namespaces = [group.create_task(it) for it in tasks], access.namespaces
        await kopf.operator(
            registry=registry, settings=settings, standalone=True, clusterwide=not namespaces, namespaces=namespaces
        )
        for task in running:
            task.cancel()


class _NoDiffBase(kopf.AnnotationsDiffBaseStorage):
    """kopf copies every object that it sees, for change handlers to compare. There are none here."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.posting.enabled = False
    # Watching CRDs and namespaces would need cluster-wide rights.
    settings.scanning.disabled = True
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 0.5
    settings.networking.request_timeout = 60
    return settings
