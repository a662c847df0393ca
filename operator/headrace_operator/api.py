"""Reads and writes objects as plain JSON, since kopf offers no client and typed models cost more than a reconcile."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import aiohttp

from headrace_operator.cluster import Cluster
from headrace_operator.kinds import LEASE, ApiKind, Body
from headrace_operator.metrics import API_REQUESTS
from headrace_operator.options import Access

_TIMEOUT = aiohttp.ClientTimeout(20)
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(Exception):
    def __init__(self, status: int, message: str, causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        """0 if there was no answer."""
        self.namespace_terminating = "NamespaceTerminating" in causes

    @property
    def refused(self) -> bool:
        """Whether the same request would be refused again."""
        return self.status in (400, 403, 413, 422)


class Api:
    def __init__(self, cluster: Cluster, session: aiohttp.ClientSession, may_write: Callable[[], bool]) -> None:
        self.cluster = cluster
        self._session = session
        self._may_write = may_write

    async def get(self, kind: ApiKind, namespace: str | None, name: str) -> Body | None:
        try:
            return await self._call("GET", kind.path(namespace, name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def pages(
        self, kind: ApiKind, namespace: str | None, metadata_only: bool = False, **query: str
    ) -> AsyncIterator[Body]:
        if "resourceVersion" not in query:
            query["limit"] = "500"
        accept = _METADATA_ONLY if metadata_only else "application/json"
        while True:
            page = await self._call("GET", f"{kind.path(namespace)}?{urlencode(query)}", accept=accept)
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def create(self, kind: ApiKind, body: Body) -> Body:
        return await self._call("POST", kind.path(body["metadata"]["namespace"]), body)

    async def replace(self, kind: ApiKind, body: Body) -> Body:
        return await self._call("PUT", kind.path(body["metadata"].get("namespace"), body["metadata"]["name"]), body)

    async def set_finalizers(
        self, kind: ApiKind, namespace: str, name: str, version: str, finalizers: list[str]
    ) -> Body:
        patch = {"metadata": {"resourceVersion": version, "finalizers": finalizers}}
        return await self._call("PATCH", kind.path(namespace, name), patch, "application/merge-patch+json")

    async def set_status(self, kind: ApiKind, namespace: str, name: str, uid: str, status: Body) -> Body:
        """Replaces the status whole, and only on the object that it was derived for."""
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        return await self._call("PATCH", kind.path(namespace, name, "status"), patch, "application/json-patch+json")

    async def delete(self, kind: ApiKind, namespace: str, name: str, uid: str) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        try:
            await self._call("DELETE", kind.path(namespace, name), options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    async def _call(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Body:
        if method != "GET" and not self._may_write():
            raise ApiError(0, f"{method} {path} is held back until the Lease is renewed")
        if not path.startswith(f"/apis/{LEASE.api_version}/"):
            API_REQUESTS.labels(method).inc()
        url, headers = self.cluster.server + path, {"Accept": accept, "Content-Type": content_type}
        try:
            async with self._session.request(method, url, json=body, headers=headers, timeout=_TIMEOUT) as response:
                data = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"the API server did not answer {method} {path}: {error}") from error
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise _error(response.status, data)
        answer: Body = json.loads(data)
        return answer


@asynccontextmanager
async def connect(access: Access, may_write: Callable[[], bool] = lambda: True) -> AsyncIterator[Api]:
    cluster = await Cluster.find(access)
    async with cluster.open_session() as session:
        yield Api(cluster, session, may_write)


def _error(status: int, data: bytes) -> ApiError:
    try:
        answer = json.loads(data)
        causes = tuple(cause.get("reason") for cause in answer.get("details", {}).get("causes", ()))
        return ApiError(status, answer["message"], causes)
    except (ValueError, KeyError, AttributeError):
        return ApiError(status, f"the API server answered {status}: {data[:200].decode(errors='replace')}")
