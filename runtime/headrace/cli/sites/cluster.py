"""A graph in a cluster. Modules are reached by port-forward, so Kubernetes RBAC decides who sees rows."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Any
from uuid import uuid4

from kubernetes import client, stream, watch
from kubernetes.client.exceptions import ApiException
from pydantic import ValidationError

from headrace.cli.flags import Flags
from headrace.cli.sites.calls import SILENCE_SECONDS, Line
from headrace.cli.sites.kube import TIMEOUT, connect, translated
from headrace.cli.sites.site import Site, address_of, choose_name
from headrace.local.errors import CommandError
from headrace.spec.commands import COMMAND_PORT
from headrace.spec.resources import (
    GROUP,
    VERSION,
    ErrorHandler,
    ReplicationGraph,
    module_selector,
    resume_annotation,
)
from headrace.spec.status import GraphStatus
from headrace.threads import poll

_GRAPHS, _HANDLERS = "replicationgraphs", "errorhandlers"
_WATCH_SECONDS = 300
_START_SECONDS = 20


class ClusterSite(Site):
    def __init__(self, name: str | None, flags: Flags) -> None:
        self._api, self._namespace = connect(flags)
        self._objects = client.CustomObjectsApi(self._api)
        self._scope = (GROUP, VERSION, self._namespace)
        if name is None:
            names = [body["metadata"]["name"] for body in self._list(_GRAPHS)]
            name = choose_name(None, names, f"namespace {self._namespace}")
        self._body = self._get(name)
        try:
            self.graph = ReplicationGraph.model_validate(self._body)
        except ValidationError as error:
            raise CommandError(
                f"cannot read {name}; use the same release of headrace as the cluster: {error}"
            ) from error
        self.address = address_of(name, flags)

    def handlers(self) -> list[ErrorHandler]:
        return [
            ErrorHandler.model_validate(body) for body in self._list(_HANDLERS) if body["spec"]["graph"] == self.name
        ]

    def statuses(self) -> Iterator[GraphStatus]:
        yield _status(self._body)
        while True:
            with translated(f"watch ReplicationGraph {self.name}"):
                yield from map(_status, self._watch())
            time.sleep(1)

    def live_status(self) -> GraphStatus:
        return _status(self._get(self.name))

    def set_suspended(self, target: str | None, suspended: bool) -> None:
        with translated(f"patch ReplicationGraph {self.name}"):
            self._objects.patch_namespaced_custom_object(
                *self._scope,
                _GRAPHS,
                self.name,
                suspension_patch(self._body, target, suspended),
                _content_type="application/json-patch+json",
                _request_timeout=TIMEOUT,
            )

    @contextmanager
    def _reach(self, module: str, name: str) -> Iterator[Line]:
        pods = client.CoreV1Api(self._api)
        # A pod is replaced after a resume or an edit, which is just when the next command comes.
        pod = poll(lambda: self._ready_pod(pods, module), _START_SECONDS, interval=0.5)
        if pod is None:
            raise CommandError(f"{module} has no pod that is ready; `headrace status {self.address}` says why")
        with translated(f"port-forward to pod {pod} (pods/portforward), which this command needs as it can show rows"):
            tunnel = stream.portforward(
                pods.connect_get_namespaced_pod_portforward, pod, self._namespace, ports=str(COMMAND_PORT)
            )
        with closing(tunnel):
            connection = HTTPConnection("localhost", COMMAND_PORT)
            connection.sock = tunnel.socket(COMMAND_PORT)
            connection.sock.settimeout(SILENCE_SECONDS)
            yield Line(connection)

    def _ready_pod(self, pods: client.CoreV1Api, module: str) -> str | None:
        labels = module_selector(self.name, module)
        with translated(f"list pods in namespace {self._namespace}"):
            found = pods.list_namespaced_pod(
                self._namespace,
                label_selector=",".join(f"{label}={value}" for label, value in labels.items()),
                field_selector="status.phase=Running",
                _request_timeout=TIMEOUT,
            )
        for pod in found.items:
            ready = pod.status and all(container.ready for container in pod.status.container_statuses or ())
            if ready and pod.metadata and not pod.metadata.deletion_timestamp:
                return pod.metadata.name
        return None

    def _watch(self) -> Iterator[dict[str, Any]]:
        """The graph now and at each change, until the server ends the watch or no longer has its history."""
        list_graphs, only = self._objects.list_namespaced_custom_object, f"metadata.name={self.name}"
        listed: Any = list_graphs(*self._scope, _GRAPHS, field_selector=only, _request_timeout=TIMEOUT)
        if not listed["items"]:
            raise CommandError(f"{self.name} was deleted")
        yield from listed["items"]
        events = watch.Watch().stream(
            list_graphs,
            *self._scope,
            _GRAPHS,
            field_selector=only,
            resource_version=listed["metadata"]["resourceVersion"],
            timeout_seconds=_WATCH_SECONDS,
            _request_timeout=_WATCH_SECONDS + TIMEOUT,
        )
        try:
            for event in events:
                if event["type"] == "DELETED":
                    return
                yield event["raw_object"]
        except ApiException as error:
            if error.status != HTTPStatus.GONE:
                raise

    def _get(self, name: str) -> Any:
        with translated(f"get ReplicationGraph {name} in namespace {self._namespace}"):
            return self._objects.get_namespaced_custom_object(*self._scope, _GRAPHS, name, _request_timeout=TIMEOUT)

    def _list(self, plural: str) -> list[dict[str, Any]]:
        with translated(f"list {plural} in namespace {self._namespace}"):
            listed: Any = self._objects.list_namespaced_custom_object(*self._scope, plural, _request_timeout=TIMEOUT)
        return list(listed["items"])


def suspension_patch(body: dict[str, Any], target: str | None, suspended: bool) -> list[dict[str, Any]]:
    """A JSON patch. A resume removes the field, since `suspend: false` would be drift from a manifest without it."""
    patch: list[dict[str, Any]] = []
    path = "/spec"
    if target is not None:
        path += f"/targets/{[each['name'] for each in body['spec']['targets']].index(target)}"
        patch.append({"op": "test", "path": f"{path}/name", "value": target})
    patch.append({"op": "add", "path": f"{path}/suspend", "value": True})
    if not suspended:
        patch.append({"op": "remove", "path": f"{path}/suspend"})
        if "annotations" not in body["metadata"]:
            patch.append({"op": "add", "path": "/metadata/annotations", "value": {}})
        annotation = resume_annotation(target).replace("/", "~1")
        patch.append({"op": "add", "path": f"/metadata/annotations/{annotation}", "value": uuid4().hex[:12]})
    return patch


def _status(body: dict[str, Any]) -> GraphStatus:
    return GraphStatus.model_validate(body.get("status") or {})
