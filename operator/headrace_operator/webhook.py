"""The admission webhook. It keeps no cache: handlers are listed from the API server for each review."""

import asyncio
import time
from functools import partial

from pydantic import ValidationError

from headrace.policy.admission.duplicates import clash
from headrace.policy.admission.review import Review, review
from headrace.spec.resources import ErrorHandler
from headrace_operator.api import Api, connect
from headrace_operator.handlers import run_admission
from headrace_operator.kinds import GRAPH, HANDLER, Body
from headrace_operator.metrics import ADMISSIONS, serving_metrics
from headrace_operator.options import Access, WebhookIdentity
from headrace_operator.process import await_resources, repeat
from headrace_operator.webhook_server import WebhookServer

_RELOAD_SECONDS = 5


async def run_webhook(
    access: Access, identity: WebhookIdentity, address: str, port: int, metrics_port: int | None
) -> None:
    async with connect(access) as api:
        server = WebhookServer(api, identity, address, port)
        async with serving_metrics(address, metrics_port, lambda: server.ready):
            await await_resources(api, access)
            reloading = repeat(server.load_certificate, _RELOAD_SECONDS, 0.5)
            await run_admission(api.cluster, access, server, partial(_review, api), reloading)


async def _review(api: Api, body: Body, old: Body | None) -> Review:
    began = time.monotonic()
    if body["kind"] == GRAPH.name:
        # Thousands of formulas take a while, during which other reviews must go on.
        verdict = await asyncio.to_thread(review, body, old, ())
    else:
        verdict = review(body, old, await _rivals(api, body))
    ADMISSIONS.labels("denied" if verdict.problems else "allowed").observe(time.monotonic() - began)
    return verdict


async def _rivals(api: Api, body: Body) -> list[ErrorHandler]:
    """The handlers that this one clashes with.

    A consistent list would decode every handler of the namespace for each review. So the API server's own cache,
    which is milliseconds behind, finds the candidates, and each is then read afresh: no refusal rests on stale news.
    """
    handler, namespace = _parsed(body), body["metadata"]["namespace"]
    if handler is None:
        return []
    rivals = []
    async for page in api.pages(
        HANDLER, namespace, fieldSelector=f"spec.graph={handler.spec.graph}", resourceVersion="0"
    ):
        for other in filter(None, map(_parsed, page["items"])):
            if clash(handler, other):
                rivals.append(_parsed(await api.get(HANDLER, namespace, other.metadata.name)))
    return list(filter(None, rivals))


def _parsed(body: Body | None) -> ErrorHandler | None:
    try:
        return ErrorHandler.model_validate(body)
    except ValidationError:
        return None
