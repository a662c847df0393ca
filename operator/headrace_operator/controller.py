"""The reconciler's process: kopf's watches feed the store, and workers reconcile the graphs that changed."""

import asyncio
import gc
from contextlib import suppress
from functools import partial
from typing import Any

import kopf
import structlog
from prometheus_client import REGISTRY

from headrace_operator.api import Api, ApiError, OperatorError, connect
from headrace_operator.certificates import ensure_certificate
from headrace_operator.kinds import GRAPH, HANDLER, WATCHED, Key, Kind
from headrace_operator.leadership import leading
from headrace_operator.metrics import GraphMetrics, serving_metrics
from headrace_operator.options import Access, Election, WebhookIdentity, WorkloadOptions
from headrace_operator.process import await_resources, kopf_settings, repeat, run_kopf
from headrace_operator.reconciler import Reconciler
from headrace_operator.store import Store
from headrace_operator.workqueue import WorkQueue

_WORKERS = 16
# One kubectl apply brings a graph and its handlers one by one. They should lead to one start, not several.
_SETTLE_SECONDS = 0.5
_SWEEP_SECONDS = 120
_RELIST_SECONDS = 5
_CERTIFICATE_SECONDS = 10
log = structlog.get_logger()


async def run_controller(
    access: Access,
    options: WorkloadOptions,
    webhook: WebhookIdentity | None,
    election: Election | None,
    address: str,
    port: int | None,
) -> None:
    # By default the collector would walk the whole store again and again while thousands of events come in.
    gc.set_threshold(20_000)
    queue, loaded, relisted = WorkQueue(), asyncio.Event(), asyncio.Event()

    def changed(key: Key, kind: Kind) -> None:
        queue.add(key, _SETTLE_SECONDS if kind in (GRAPH, HANDLER) else 0)

    store = Store(changed)
    REGISTRY.register(GraphMetrics(store.statuses))
    async with (
        serving_metrics(address, port, loaded.is_set),
        leading(access, election) as leadership,
        connect(access, leadership.may_write if leadership else None) as api,
    ):
        await await_resources(api, access)
        # A reconcile from half a view would take handlers for deleted, and restart pods without them.
        await _load(api, access, store)
        loaded.set()
        log.info("reconciling", namespaces=list(access.namespaces) or "all")
        reconciler = Reconciler(api, store, options)
        chores = [queue.work(reconciler) for _ in range(_WORKERS)]
        chores.append(repeat(partial(_sweep, api, access, store, relisted), 0, 10))
        if webhook:
            chores.append(repeat(partial(ensure_certificate, api, webhook), _CERTIFICATE_SECONDS, 1))
        await run_kopf(api, access, *_watches(store, relisted), *chores)


def _watches(store: Store, relisted: asyncio.Event) -> tuple[kopf.OperatorRegistry, kopf.OperatorSettings]:
    registry, settings = kopf.OperatorRegistry(), kopf_settings()
    # kopf keeps a task, and the last event, for each object that changed within this time.
    settings.queueing.idle_timeout = 0.1

    async def on_event(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        body: Any = event["object"]
        if event["type"] is None:
            relisted.set()
        if event["type"] == "DELETED":
            metadata = body["metadata"]
            store.forget(param, metadata["namespace"], metadata["name"], up_to=int(metadata["resourceVersion"]))
        else:
            store.put(param, body)

    for kind, selector in WATCHED.items():
        kopf.on.event(kind.api_version, kind.plural, id=kind.plural, param=kind, registry=registry)(on_event)
        if selector:
            settings.watching.label_selectors[kind.api_version, kind.plural] = selector
    return registry, settings


async def _load(api: Api, access: Access, store: Store) -> None:
    try:
        for scope in access.scopes:
            for kind, selector in WATCHED.items():
                async for page in api.pages(kind, scope, labelSelector=selector):
                    for body in page["items"]:
                        store.put(kind, body)
    except ApiError as error:
        raise OperatorError(f"{error}; grant the chart's RBAC, or confine the operator with --namespace") from error


async def _sweep(api: Api, access: Access, store: Store, relisted: asyncio.Event) -> None:
    """Finds the deletions that a watch missed: after it has listed anew, and now and then besides."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SWEEP_SECONDS):
            await relisted.wait()
    await asyncio.sleep(_RELIST_SECONDS)
    relisted.clear()
    for scope in access.scopes:
        for kind, selector in WATCHED.items():
            listed: set[tuple[str, str]] = set()
            async for page in api.pages(kind, scope, metadata_only=True, labelSelector=selector):
                listed.update((item["metadata"]["namespace"], item["metadata"]["name"]) for item in page["items"] or ())
            store.keep_only(kind, scope, listed, int(page["metadata"]["resourceVersion"]))
