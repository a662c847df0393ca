"""A pod on a lost node stays terminating and may go on running. It holds nothing up, and no two operators write."""

from headrace_lab import wait_until
from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.kubectl import Kubectl
from headrace_lab.nodeless import Component, Installation
from tests.control.modules import config_map_of, current_pod
from tests.support.manifests import Object, graph
from tests.support.namespace import Namespace

SYSTEM = Kubectl(NAMESPACE)
OPERATOR = "app.kubernetes.io/component=operator,app.kubernetes.io/instance=headrace"


def strand(kube: Kubectl, pod: Object) -> None:
    """A finalizer does what the missing kubelet would: the pod stays, and is still said to run."""
    name = pod["metadata"]["name"]
    kube.patch("pod", name, {"metadata": {"finalizers": ["example.com/lost-node"]}})
    kube.patch("pod", name, {"status": {"phase": "Running"}}, "--subresource=status")
    kube("delete", "pod", name, "--wait=false")


def holder() -> str | None:
    return SYSTEM.get("lease", "headrace-operator")["spec"].get("holderIdentity")


def test_module_is_replaced_beside_a_pod_that_never_goes(kube: Namespace) -> None:
    kube.apply(graph())
    stranded = current_pod(kube, "capture")
    strand(kube, stranded)
    kube("annotate", "rg", "shop", "headrace.dev/resume=1")

    def resumed() -> bool:
        configs = [config_map_of(pod["spec"]) for pod in kube.pods("capture")]
        return len(configs) == 1 and configs != [config_map_of(stranded["spec"])]

    wait_until(resumed, "a pod with the new configuration", 60, 0.2)
    assert kube.get("pod", stranded["metadata"]["name"])


def test_operator_is_upgraded_beside_a_pod_that_never_goes(product: Installation) -> None:
    (stranded,) = wait_until(lambda: SYSTEM.items("pods", OPERATOR), "the operator's pod", 60, 0.2)
    strand(SYSTEM, stranded)
    SYSTEM.patch("deployment", "headrace-operator", {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})
    wait_until(lambda: SYSTEM.items("pods", f"{OPERATOR},new=yes"), "the upgraded pod", 60, 0.2)
    assert SYSTEM.get("pod", stranded["metadata"]["name"])


def test_second_operator_waits_and_takes_over_from_a_frozen_one(kube: Namespace, product: Installation) -> None:
    first, second = product.operator, Component.named("operator")
    frozen = first.daemon.process
    assert frozen
    try:
        second.spawn()
        wait_until(lambda: f"waiting for operator {holder()}" in second.daemon.log.read_text(), "it to wait", 60, 0.2)
        kube.apply(graph("early"))
        kube.wait_state("Pending", "early")
        assert not second.is_ready() and second.writes() == 0

        frozen.suspend()
        second.await_ready()
        second.stop()
        assert holder() is None
        # The Lease goes to a third, and work piles up for the first to find when it wakes.
        SYSTEM.patch("lease", "headrace-operator", {"spec": {"holderIdentity": "third"}})
        kube.apply(graph())
        frozen.resume()
        wait_until(lambda: first.daemon.process is None, "the first operator to step down", 60)
        assert "operator third has taken over" in first.daemon.log.read_text()
        assert "finalizers" not in kube.get("rg", "shop")["metadata"]
    finally:
        second.stop()
        first.stop()
        SYSTEM("delete", "lease", "headrace-operator")
        first.start()
    kube.wait_state("Pending")
