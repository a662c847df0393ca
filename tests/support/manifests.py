"""The smallest manifests, for tests to vary, and the rules that every status keeps."""

from typing import Any

Object = dict[str, Any]


def graph(name: str = "shop", **spec: Any) -> Object:
    """Reads the Secrets `source` and `target`. Each of source and queue is merged into the smallest one."""
    source = {"connection": connection("source"), "tables": [{"name": "public.*"}]} | spec.pop("source", {})
    queue = {"bootstrapServers": "kafka:9092"} | spec.pop("queue", {})
    return _resource("ReplicationGraph", name, {"source": source, "queue": queue, "targets": [target()]} | spec)


def target(name: str = "copy", secret: str = "target", **fields: Any) -> Object:
    return {"name": name, "connection": connection(secret)} | fields


def connection(secret: str) -> Object:
    return {"uriSecretRef": {"name": secret}}


def handler(name: str = "skip", **spec: Any) -> Object:
    usual = {"graph": "shop", "edge": "applier-target", "type": "CONSTRAINT_VIOLATION", "action": "CONTINUE"}
    return _resource("ErrorHandler", name, usual | spec)


def secret(name: str, **data: str) -> Object:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def conditions(status: Object) -> dict[str, Object]:
    return {condition["type"]: condition for condition in status.get("conditions", ())}


def states(status: Object) -> dict[str, str]:
    """Every node's and edge's state, by name."""
    return {part["name"]: part["state"] for part in (*status.get("nodes", ()), *status.get("edges", ()))}


def unhealthy(status: Object) -> dict[str, str]:
    return {name: state for name, state in states(status).items() if state != "Healthy"}


def assert_condition_rules(status: Object) -> None:
    found = conditions(status)
    for condition in found.values():
        assert condition["observedGeneration"] == status["observedGeneration"], status
        assert condition["reason"].isalnum() and condition["reason"][0].isupper(), condition
        assert condition["message"], condition
    why_not = [found[name]["status"] for name in ("Reconciling", "Stalled") if name in found]
    assert why_not == ([] if status["state"] in ("Healthy", "Suspended") else ["True"]), status
    assert (found["Ready"]["status"] == "True") == (status["state"] == "Healthy"), status
    assert status["message"] == found["Ready"]["message"], status
    if status["state"] == "Healthy":
        assert not unhealthy(status), status
    if status["state"] == "Aborted":
        assert "Stalled" in found and found["NodesHealthy"]["reason"] == "Aborted", status


def _resource(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": "headrace.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
