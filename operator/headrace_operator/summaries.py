"""What the operator keeps of each object. Two summaries are equal unless a reconcile could tell them apart."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from pydantic import ValidationError

from headrace.spec.base import fingerprint
from headrace.spec.module import CLEANED_UP_KEY, STATE_KEY
from headrace.spec.report import ModuleState
from headrace.spec.resources import GRAPH_LABEL, ErrorHandler, Metadata, ReplicationGraph
from headrace.spec.status import GraphStatus, HandlerStatus, Status
from headrace_operator import naming
from headrace_operator.kinds import CONFIG_MAP, DEPLOYMENT, GRAPH, HANDLER, JOB, POD, ApiKind, Body, Key
from headrace_operator.workloads import APPLIED

S = TypeVar("S", bound=Status)

_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


@dataclass(frozen=True, slots=True)
class GraphSummary:
    metadata: Metadata
    finalizers: list[str]
    status: GraphStatus
    spec: Body
    resource: ReplicationGraph | None = field(compare=False)
    """None if this release cannot read the spec."""
    version: str = field(compare=False)


@dataclass(frozen=True, slots=True)
class HandlerSummary:
    resource: ErrorHandler
    status: HandlerStatus


@dataclass(frozen=True, slots=True)
class ChildSummary:
    """An object that runs a module."""

    uid: str
    module: str
    owner_uid: str | None
    terminating: bool
    signature: str = ""
    ready: bool = False
    """A pod is ready, or a Job has succeeded."""
    problem: str | None = None
    transient: bool = False
    state: ModuleState | None = None
    data: Body | None = None
    """A state's ConfigMap as its module wrote it, with any fields that this release does not know."""
    created: datetime | None = None


Summary = GraphSummary | HandlerSummary | ChildSummary


def summarize(kind: ApiKind, body: Body) -> tuple[Key, Summary] | None:
    """The summary and the graph that it belongs to, or None for an object that the operator cannot use."""
    metadata = body["metadata"]
    if kind is GRAPH:
        return Key(metadata["namespace"], metadata["name"]), _graph(body)
    if kind is HANDLER:
        try:
            handler = ErrorHandler.model_validate(body | {"metadata": metadata | {"annotations": {}}})
        except ValidationError:
            return None
        return Key(metadata["namespace"], handler.spec.graph), HandlerSummary(handler, _status(HandlerStatus, body))
    graph = metadata.get("labels", {}).get(GRAPH_LABEL)
    return (Key(metadata["namespace"], graph), child(kind, body)) if graph else None


def child(kind: ApiKind, body: Body) -> ChildSummary:
    metadata = body["metadata"]
    details = {POD: _pod, JOB: _job, DEPLOYMENT: _deployment, CONFIG_MAP: _config_map}.get(kind)
    return ChildSummary(
        uid=metadata["uid"],
        module=naming.module_of(metadata.get("labels", {})),
        owner_uid=next((ref["uid"] for ref in metadata.get("ownerReferences", ()) if ref.get("controller")), None),
        terminating="deletionTimestamp" in metadata,
        signature=signature(kind, body),
        **(details(body) if details else {}),
    )


def signature(kind: ApiKind, body: Body) -> str:
    """The same for an object as built and as stored, until someone edits a part that the operator owns."""
    metadata = body["metadata"]
    if kind is DEPLOYMENT:
        # Comparing specs would take the API server's defaults and mutating webhooks' additions for edits.
        digest, _, generation = metadata.get("annotations", {}).get(APPLIED, "").partition("/")
        return digest if generation == str(metadata.get("generation", 1)) else "edited"
    owned = [body[name] for name in ("rules", "subjects", "roleRef") if body.get(name)]
    return fingerprint(json.dumps(owned, sort_keys=True)) if owned else ""


def _graph(body: Body) -> GraphSummary:
    raw = body["metadata"]
    ours = {name: value for name, value in raw.get("annotations", {}).items() if name.startswith("headrace.dev/")}
    metadata = Metadata.model_validate(raw | {"annotations": ours})
    try:
        resource = ReplicationGraph.model_validate(body | {"metadata": metadata})
    except ValidationError:
        resource = None
    status = _status(GraphStatus, body)
    return GraphSummary(
        metadata, raw.get("finalizers", []), status, body.get("spec", {}), resource, raw["resourceVersion"]
    )


def _status(model: type[S], body: Body) -> S:
    try:
        return model.model_validate(body.get("status", {}))
    except ValidationError:
        return model()


def _config_map(body: Body) -> Body:
    data = {key: text for key, text in body.get("data", {}).items() if key in (STATE_KEY, CLEANED_UP_KEY)}
    try:
        return {"state": ModuleState.model_validate_json(data[STATE_KEY]), "data": data} if data.get(STATE_KEY) else {}
    except ValidationError:
        name = body["metadata"]["name"]
        return {
            "problem": f"ConfigMap {name} holds no state that this release can read; upgrade the operator, or delete it"
        }


def _deployment(body: Body) -> Body:
    failure = _condition(body, "ReplicaFailure", "True")
    return {"problem": f"its pod is refused: {failure.get('message')}; mend that, or spec.pods"} if failure else {}


def _job(body: Body) -> Body:
    failure = _condition(body, "Failed", "True") or _condition(body, "FailureTarget", "True")
    return {
        "ready": bool(body.get("status", {}).get("succeeded")),
        "problem": failure.get("reason", "Failed") if failure else None,
        "created": datetime.fromisoformat(body["metadata"]["creationTimestamp"]),
    }


def _pod(body: Body) -> Body:
    name, status = body["metadata"]["name"], body.get("status", {})
    if _condition(body, "Ready", "True"):
        return {"ready": True}
    if status.get("phase") in ("Failed", "Succeeded"):
        return {}
    if unscheduled := _condition(body, "PodScheduled", "False"):
        # An autoscaler may yet add a node.
        problem = f"no node takes pod {name} ({unscheduled.get('message')}); add one, or change spec.pods"
        return {"problem": problem, "transient": True}
    container: Body = next((c for c in status.get("containerStatuses", ()) if c["name"] == "module"), {})
    return _container_problem(name, container)


def _container_problem(pod: str, container: Body) -> Body:
    waiting = container.get("state", {}).get("waiting", {})
    reason = waiting.get("reason", "")
    if reason in _IMAGE_FAULTS:
        return {"problem": f"image {container['image']} cannot be pulled; check the chart's image values"}
    if reason.startswith("CreateContainer"):
        return {"problem": f"pod {pod} cannot start ({waiting.get('message')}); see kubectl describe pod {pod}"}
    last = container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated")
    if not last:
        return {}
    if last.get("reason") == "OOMKilled":
        problem = f"pod {pod} ran out of memory; raise pods.resources.limits.memory"
    else:
        problem = f"pod {pod} exited with status {last.get('exitCode')}; see kubectl logs --previous {pod}"
    return {"problem": problem, "transient": container.get("restartCount", 0) < 3}


def _condition(body: Body, type_: str, status: str) -> Body | None:
    conditions = body.get("status", {}).get("conditions", ())
    return next((c for c in conditions if (c["type"], c["status"]) == (type_, status)), None)
