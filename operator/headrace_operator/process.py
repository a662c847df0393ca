"""What the reconciler's and the webhook's processes share: the wait for the CRDs, and periodic work."""

import asyncio
from collections.abc import Awaitable, Callable

from headrace.logs import log
from headrace_operator.api import Api, ApiError
from headrace_operator.kinds import GRAPH, HANDLER
from headrace_operator.options import Access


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


async def repeat(task: Callable[[], Awaitable[None]], seconds: float, retry_seconds: float) -> None:
    while True:
        try:
            await task()
            await asyncio.sleep(seconds)
        except ApiError as error:
            log.warning(str(error), retry_seconds=retry_seconds)
            await asyncio.sleep(retry_seconds)
