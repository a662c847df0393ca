"""The reconciler's process: kopf's watches feed the cache, and workers reconcile the graphs that changed."""

import asyncio
import gc
from contextlib import suppress
from functools import partial

from prometheus_client import REGISTRY

from headrace.logs import log
from headrace_operator.api import Api, ApiError, connect
from headrace_operator.cache import Cache
from headrace_operator.certificates import ensure_certificate
from headrace_operator.cluster import OperatorError
from headrace_operator.handlers import run_watches
from headrace_operator.kinds import GRAPH, HANDLER, WATCHED, ApiKind, Key
from headrace_operator.leadership import leading
from headrace_operator.metrics import GraphMetrics, serving_metrics
from headrace_operator.options import Access, Election, WebhookIdentity, WorkloadOptions
from headrace_operator.process import await_resources, repeat
from headrace_operator.reconciler import Reconciler
from headrace_operator.workqueue import WorkQueue

_WORKERS = 16
# One kubectl apply brings a graph and its handlers one by one. They should lead to one start, not several.
_SETTLE_SECONDS = 0.5
_SWEEP_SECONDS = 120
_RELIST_SECONDS = 5
_CERTIFICATE_SECONDS = 10


async def run_controller(
    access: Access,
    options: WorkloadOptions,
    webhook: WebhookIdentity | None,
    election: Election | None,
    address: str,
    port: int | None,
) -> None:
    # By default the collector would walk the whole cache again and again while thousands of events come in.
    gc.set_threshold(20_000)
    queue, loaded, relisted = WorkQueue(), asyncio.Event(), asyncio.Event()

    def changed(key: Key, kind: ApiKind) -> None:
        queue.add(key, _SETTLE_SECONDS if kind in (GRAPH, HANDLER) else 0)

    cache = Cache(changed)
    REGISTRY.register(GraphMetrics(cache.statuses))
    async with (
        serving_metrics(address, port, loaded.is_set),
        leading(access, election) as leadership,
        connect(access, leadership.may_write if leadership else lambda: True) as api,
    ):
        await await_resources(api, access)
        # A reconcile from half a view would take handlers for deleted, and restart pods without them.
        await _load(api, access, cache)
        loaded.set()
        log.info("reconciling", namespaces=list(access.namespaces) or "all")
        reconciler = Reconciler(api, cache, options)
        tasks = [queue.work(reconciler) for _ in range(_WORKERS)]
        tasks.append(repeat(partial(_sweep, api, access, cache, relisted), 0, 10))
        if webhook:
            tasks.append(repeat(partial(ensure_certificate, api, webhook), _CERTIFICATE_SECONDS, 1))
        await run_watches(api.cluster, access, cache, relisted, *tasks)


async def _load(api: Api, access: Access, cache: Cache) -> None:
    try:
        for scope in access.scopes:
            for kind, selector in WATCHED.items():
                async for page in api.pages(kind, scope, labelSelector=selector):
                    for body in page["items"]:
                        cache.put(kind, body)
    except ApiError as error:
        raise OperatorError(f"{error}; grant the chart's RBAC, or confine the operator with --namespace") from error


async def _sweep(api: Api, access: Access, cache: Cache, relisted: asyncio.Event) -> None:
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
            cache.keep_only(kind, scope, listed, int(page["metadata"]["resourceVersion"]))
