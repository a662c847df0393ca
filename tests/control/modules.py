"""Writes what a module and the kubelet would, so that the operator can be shown any state at will."""

from typing import Any

from headrace.spec.handler import Edge, ErrorType
from headrace.spec.report import CaptureMemory, ErrorReport, ModuleState, Report, State
from headrace_lab import wait_until
from headrace_operator.naming import state_name, workload_name
from tests.support.manifests import Object
from tests.support.namespace import Namespace

VIOLATION = ErrorReport(
    edge=Edge.APPLIER_TARGET, reason="ConstraintViolated", message="a key repeats", type=ErrorType.CONSTRAINT
)


def deployment(kube: Namespace, module: str, graph: str = "shop") -> Object:
    return wait_until(lambda: kube.get("deployment", workload_name(graph, module)), f"the Deployment of {module}", 30)


def config_map_of(pod_spec: Object) -> str:
    return str(pod_spec["volumes"][0]["configMap"]["name"])


def current_pod(kube: Namespace, module: str) -> Object:
    wanted = config_map_of(deployment(kube, module)["spec"]["template"]["spec"])
    return wait_until(
        lambda: next((pod for pod in kube.pods(module) if config_map_of(pod["spec"]) == wanted), None), "a pod", 30
    )


def set_ready(kube: Namespace, pod: str, ready: bool) -> None:
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    kube.patch("pod", pod, {"status": status}, "--subresource=status")


def report(kube: Namespace, module: str, state: State = State.HEALTHY, owns_slot: bool = False, **fields: Any) -> str:
    """Reports under the module's own ServiceAccount, from its current pod, whose name it returns."""
    pod = current_pod(kube, module)
    name, digest = pod["metadata"]["name"], config_map_of(pod["spec"]).rpartition(".")[2]
    set_ready(kube, name, True)
    whole = ModuleState(
        report=Report(instance=name, config_hash=digest, state=state, **fields),
        capture=CaptureMemory(owns_slot=owns_slot),
    )
    account = kube.acting_as(f"system:serviceaccount:{kube.namespace}:{pod['spec']['serviceAccountName']}")
    account.patch("configmap", state_name("shop", module), {"data": {"state.json": whole.model_dump_json()}})
    return str(name)


def start(kube: Namespace, *manifests: Object, owns_slot: bool = False) -> Object:
    kube.apply(*manifests)
    kube.wait_state("Pending")
    report(kube, "capture", owns_slot=owns_slot)
    report(kube, "applier/copy")
    return kube.wait_state("Healthy")
