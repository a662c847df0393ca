"""Lets go of every graph once the operator is gone, so that deleting one later does not wait for it for ever."""

from http import HTTPStatus

from headrace.logs import log
from headrace_operator.api import Api, ApiError, connect
from headrace_operator.cluster import OperatorError
from headrace_operator.kinds import FINALIZER, GRAPH, Body
from headrace_operator.options import Access


async def release_graphs(access: Access) -> None:
    async with connect(access) as api:
        try:
            for scope in access.scopes:
                async for page in api.pages(GRAPH, scope):
                    for graph in page["items"]:
                        await _release(api, graph)
        except ApiError as error:
            # With the CRD gone there are no graphs.
            if error.status != HTTPStatus.NOT_FOUND:
                raise OperatorError(f"{error}; remove the finalizer {FINALIZER} from the graphs by hand") from error


async def _release(api: Api, graph: Body | None) -> None:
    while graph and FINALIZER in graph["metadata"].get("finalizers", ()):
        metadata = graph["metadata"]
        namespace, name = metadata["namespace"], metadata["name"]
        rest = [finalizer for finalizer in metadata["finalizers"] if finalizer != FINALIZER]
        try:
            await api.set_finalizers(GRAPH, namespace, name, metadata["resourceVersion"], rest)
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            graph = await api.get(GRAPH, namespace, name)
        else:
            slot = graph.get("status", {}).get("names", {}).get("slot")
            log.warning("deleting this graph will no longer drop its slot", graph=f"{namespace}/{name}", slot=slot)
            return
