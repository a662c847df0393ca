"""The API server, in plain JSON. The client's typed models would cost more than all the rest of a reconcile."""

import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration

from headrace_operator.kinds import Body, Kind
from headrace_operator.metrics import API_REQUESTS
from headrace_operator.options import Access

_TIMEOUT_SECONDS = 20
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class OperatorError(Exception):
    """The operator cannot start or go on; the message has the cure."""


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
    def __init__(self, client: ApiClient, may_write: Callable[[], bool] | None, counted: bool) -> None:
        self.configuration: Configuration = client.configuration
        self._client = client
        self._may_write = may_write
        self._counted = counted

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Body | None:
        try:
            return await self._call("GET", kind.path(namespace, name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def pages(
        self, kind: Kind, namespace: str | None, metadata_only: bool = False, **query: str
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

    async def create(self, kind: Kind, body: Body) -> Body:
        return await self._call("POST", kind.path(body["metadata"]["namespace"]), body)

    async def replace(self, kind: Kind, body: Body) -> Body:
        return await self._call("PUT", kind.path(body["metadata"].get("namespace"), body["metadata"]["name"]), body)

    async def set_finalizers(self, kind: Kind, namespace: str, name: str, version: str, finalizers: list[str]) -> Body:
        patch = {"metadata": {"resourceVersion": version, "finalizers": finalizers}}
        return await self._call("PATCH", kind.path(namespace, name), patch, "application/merge-patch+json")

    async def set_status(self, kind: Kind, namespace: str, name: str, uid: str, status: Body) -> Body:
        """Replaces the status whole, and only on the object that it was derived for."""
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        return await self._call("PATCH", kind.path(namespace, name, "status"), patch, "application/json-patch+json")

    async def delete(self, kind: Kind, namespace: str, name: str, uid: str) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        try:
            await self._call("DELETE", kind.path(namespace, name), options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    async def authorization(self) -> str | None:
        """The header's current value; the client renews tokens that expire."""
        token = (await self.configuration.auth_settings()).get("BearerToken")
        return token["value"] if token else None

    async def _call(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Body:
        headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": "headrace"}
        if authorization := await self.authorization():
            headers["Authorization"] = authorization
        if method != "GET" and self._may_write and not self._may_write():
            raise ApiError(0, f"{method} {path} is held back until the Lease is renewed")
        if self._counted:
            API_REQUESTS.labels(method).inc()
        try:
            url = f"{self.configuration.host}{path}"
            response = await self._client.call_api(method, url, headers, body, _request_timeout=_TIMEOUT_SECONDS)
            data = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"the API server did not answer {method} {path}: {error}") from error
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise _error(response.status, data)
        answer: Body = json.loads(data)
        return answer


@asynccontextmanager
async def connect(
    access: Access, may_write: Callable[[], bool] | None = None, counted: bool = True
) -> AsyncIterator[Api]:
    # With trust_env, aiohttp starts two threads for each request, to look for a proxy and a .netrc.
    configuration = Configuration(connection_pool_maxsize=32, client_session_kwargs={"trust_env": False})
    kubeconfig = access.kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if os.environ.get("KUBERNETES_SERVICE_HOST") and not (kubeconfig or access.context):
            config.load_incluster_config(configuration)
        else:
            await config.load_kube_config(
                kubeconfig, access.context, client_configuration=configuration, persist_config=False
            )
    except config.ConfigException as error:
        raise OperatorError(f"no cluster to serve ({error}); set KUBECONFIG, or run in a pod") from error
    # Older clusters' CAs lack the key identifiers that this asks for. The chain and the name are still verified.
    configuration.disable_strict_ssl_verification = True
    async with ApiClient(configuration) as client:
        yield Api(client, may_write, counted)


def _error(status: int, data: bytes) -> ApiError:
    try:
        answer = json.loads(data)
        causes = tuple(cause.get("reason") for cause in answer.get("details", {}).get("causes", ()))
        return ApiError(status, answer["message"], causes)
    except (ValueError, KeyError, AttributeError):
        return ApiError(status, f"the API server answered {status}: {data[:200].decode(errors='replace')}")
