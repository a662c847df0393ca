"""The operator's and the webhook's metrics, and the port that serves them beside the health check."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from headrace.spec.report import State
from headrace.spec.status import GraphStatus
from headrace_operator.kinds import Key

API_REQUESTS = Counter(
    "headrace_operator_api_requests", "Requests to the API server, watches and the Lease aside.", ["method"]
)
RECONCILES = Histogram("headrace_operator_reconcile_seconds", "The time that a reconcile takes.", ["result"])
QUEUE_DEPTH = Gauge("headrace_operator_queue_depth", "Graphs that wait for a worker.")
ABANDONED_SLOTS = Counter("headrace_operator_abandoned_slots", "Deleted graphs whose slot could not be dropped.")
ADMISSIONS = Histogram("headrace_webhook_review_seconds", "The time that an admission review takes.", ["verdict"])
CERTIFICATE_EXPIRY = Gauge("headrace_webhook_certificate_expiry_seconds", "When the certificate expires.", ["host"])


class GraphMetrics(Collector):
    """Status as the operator sees it, which also covers modules that are down and cannot be scraped."""

    def __init__(self, statuses: Callable[[], Iterable[tuple[Key, GraphStatus]]]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterable[Metric]:
        states = GaugeMetricFamily("headrace_graph_state", "1 for the graph's state.", labels=["graph", "state"])
        conditions = GaugeMetricFamily(
            "headrace_graph_condition", "1 if true, 0 if false, absent if unknown.", labels=["graph", "type"]
        )
        for key, status in self._statuses():
            for state in State:
                if state is not State.RED:
                    states.add_metric([str(key), state], status.state is state)
            for condition in status.conditions:
                if condition.status != "Unknown":
                    conditions.add_metric([str(key), condition.type], condition.status == "True")
        return states, conditions


@asynccontextmanager
async def serving_metrics(address: str, port: int | None, ready: Callable[[], bool]) -> AsyncIterator[None]:
    """These are answered on the event loop, so a loop that is stuck fails the liveness probe."""

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), content_type="text/plain")

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready() else web.Response(status=503, text="starting")

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        if port:
            await web.TCPSite(runner, address or None, port).start()
        yield
    finally:
        await runner.cleanup()
