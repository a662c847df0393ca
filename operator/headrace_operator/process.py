"""What the reconciler's and the webhook's processes share: kopf's settings and login, and periodic work."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import kopf
import structlog

from headrace_operator.api import Api, ApiError
from headrace_operator.kinds import GRAPH, HANDLER
from headrace_operator.options import Access

log = structlog.get_logger()


class _NoDiffBase(kopf.AnnotationsDiffBaseStorage):
    """kopf copies every object that it sees, for change handlers to compare. There are none here."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


class _Connection(kopf.ConnectionInfo):
    """Accepts the same CAs as our own client: those of older clusters lack key identifiers."""

    def as_ssl_context(self) -> ssl.SSLContext:
        context = super().as_ssl_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


def kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.posting.enabled = False
    # Watching CRDs and namespaces would need cluster-wide rights.
    settings.scanning.disabled = True
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 0.5
    settings.networking.request_timeout = 60
    return settings


async def run_kopf(
    api: Api,
    access: Access,
    registry: kopf.OperatorRegistry,
    settings: kopf.OperatorSettings,
    *chores: Coroutine[Any, Any, None],
) -> None:
    """Runs until a signal comes, or until kopf or one of the chores fails."""

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        scheme, _space, token = (await api.authorization() or "").partition(" ")
        configuration = api.configuration
        return _Connection(
            server=configuration.host,
            ca_path=configuration.ssl_ca_cert,
            insecure=not configuration.verify_ssl,
            certificate_path=configuration.cert_file,
            private_key_path=configuration.key_file,
            proxy_url=configuration.proxy,
            scheme=scheme or None,
            token=token or None,
        )

    # Tasks that start after kopf would be taken for its own, and waited for when it stops.
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(chore) for chore in chores]
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=not access.namespaces,
            namespaces=access.namespaces,
        )
        for task in tasks:
            task.cancel()


async def await_resources(api: Api, access: Access) -> None:
    """kopf discovers the resources once, so they must be served before it starts."""
    while True:
        try:
            for kind in (GRAPH, HANDLER):
                await anext(api.pages(kind, access.scopes[0], fieldSelector="metadata.name=none"))
            return
        except ApiError as error:
            log.warning("cannot list Headrace's resources; are the CRDs and the RBAC installed?", error=str(error))
            await asyncio.sleep(2)


async def repeat(chore: Callable[[], Awaitable[None]], seconds: float, retry_seconds: float) -> None:
    while True:
        try:
            await chore()
            await asyncio.sleep(seconds)
        except ApiError as error:
            log.warning(str(error), retry_seconds=retry_seconds)
            await asyncio.sleep(retry_seconds)
