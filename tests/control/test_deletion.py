"""A deleted graph is always let go, and says so when its slot is left behind."""

from headrace_lab import wait_until
from tests.control.modules import start
from tests.support.manifests import Object, graph
from tests.support.namespace import Namespace


def cleanup_job(kube: Namespace) -> Object:
    (job,) = wait_until(lambda: kube.items("jobs"), "the clean-up Job", 30, 0.2)
    return job


def test_graph_that_made_no_slot_goes_without_a_job(kube: Namespace) -> None:
    start(kube, graph())
    kube("delete", "rg", "shop", "--timeout=30s")
    assert kube.items("jobs") == []


def test_retain_keeps_the_slot(kube: Namespace) -> None:
    start(kube, graph(deletionPolicy="Retain"), owns_slot=True)
    kube("delete", "rg", "shop", "--timeout=30s")
    assert kube.items("jobs") == []


def test_failed_cleanup_lets_go_and_names_the_slot(kube: Namespace) -> None:
    slot = start(kube, graph(), owns_slot=True)["names"]["slot"]
    kube("delete", "rg", "shop", "--cascade=foreground", "--wait=false")
    job = cleanup_job(kube)
    assert "ownerReferences" not in job["metadata"]
    assert kube.pods("capture") == []
    kube.wait_reason("Deleting")
    kube.patch("job", job["metadata"]["name"], {"spec": {"activeDeadlineSeconds": 1}})
    kube.wait_gone("rg", "shop", 60)
    assert kube.wait_event("SlotAbandoned", slot)["type"] == "Warning"


def test_deleting_the_namespace_while_no_capture_runs_does_not_hang(kube: Namespace) -> None:
    slot = start(kube, graph(), owns_slot=True)["names"]["slot"]
    kube.discard()
    kube.wait_gone("rg", "shop", 60)
    assert Namespace("default").wait_event("SlotAbandoned", slot)["involvedObject"]["name"] == kube.namespace


def test_recreated_graph_inherits_no_state(kube: Namespace) -> None:
    start(kube, graph(deletionPolicy="Retain"), owns_slot=True)
    kube("delete", "rg", "shop", "--timeout=30s")
    kube.apply(graph())
    status = kube.wait_state("Pending")
    assert not (status["ownsSlot"] or status["started"])
    assert "data" not in wait_until(lambda: kube.get("configmap", "shop-capture.state"), "the state's ConfigMap")
