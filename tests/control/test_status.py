"""Status is true, prompt and quiet."""

import time

from headrace.spec.report import Figures, State
from headrace_lab import wait_until
from headrace_lab.nodeless import Installation
from headrace_operator.status_writer import PACE_SECONDS
from tests.control.modules import VIOLATION, current_pod, deployment, report, set_ready, start
from tests.support.manifests import conditions, graph, handler, states, unhealthy
from tests.support.namespace import Namespace


def test_ready_rests_on_a_current_report_from_a_ready_pod(kube: Namespace) -> None:
    start(kube, graph())
    pod = current_pod(kube, "capture")["metadata"]["name"]
    set_ready(kube, pod, False)
    assert states(kube.wait_state("Pending"))["capture"] == "Pending"
    set_ready(kube, pod, True)
    kube.wait_state("Healthy")

    kube("delete", "pod", pod)
    set_ready(kube, current_pod(kube, "capture")["metadata"]["name"], True)
    kube.wait_state("Pending")
    report(kube, "capture")
    kube.wait_state("Healthy")

    kube("annotate", "rg", "shop", "headrace.dev/resume.copy=1")
    assert states(kube.wait_state("Pending"))["capture"] == "Healthy"


def test_abort_is_shown_announced_and_outlives_its_pod_and_its_state_object(kube: Namespace) -> None:
    start(kube, graph())
    pod = report(kube, "applier/copy", State.ABORTED, error=VIOLATION)
    status = kube.wait_state("Aborted")
    assert unhealthy(status) == {"applier/copy": "Aborted", "applier-target/copy": "Red"}
    event = kube.wait_event("Aborted", "a key repeats")
    assert event["type"] == "Warning" and "applier-target/copy is Red" in event["message"]
    kube("delete", f"pod/{pod}", "configmap/shop-applier-copy.state")
    assert "a key repeats" in str(wait_until(lambda: kube.get("configmap", "shop-applier-copy.state"), "the state"))
    report(kube, "capture", State.COPYING)
    assert kube.wait_for(lambda status: states(status)["capture"] == "Copying")["state"] == "Aborted"


def test_numbers_are_paced_but_a_change_of_state_is_not(kube: Namespace) -> None:
    start(kube, graph(), handler())
    began = time.monotonic()
    report(kube, "applier/copy", figures=Figures(lag_seconds=1, skipped=1))
    assert conditions(kube.wait_for(lambda status: status["skipped"], timeout=5))["InSync"]["status"] == "False"
    report(kube, "applier/copy", figures=Figures(lag_seconds=7, skipped=2), fired={"skip": 2})
    assert kube.wait_for(lambda status: status["skipped"] == 2)["lagSeconds"] == 7
    assert time.monotonic() - began >= PACE_SECONDS
    kube.wait_event("SkippedVectors")
    wait_until(lambda: kube.get("eh", "skip")["status"]["fired"] == 2, "the handler's count", 30, 0.5)


def test_unproved_table_is_announced_and_an_unknown_lag_replaces_a_known_one(kube: Namespace) -> None:
    start(kube, graph())
    report(kube, "applier/copy", unproved=["public.t may differ."], figures=Figures(lag_seconds=7))
    assert kube.wait_event("Unproved", "public.t")["type"] == "Warning"
    assert kube("get", "rg").splitlines()[1].split()[:5] == ["shop", "True", "Unknown", "Healthy", "7"]
    report(kube, "applier/copy")
    assert kube.wait_event("InSync")["type"] == "Normal"
    assert "lagSeconds" not in kube.get("rg", "shop")["status"]


def test_restarted_operator_rewrites_nothing_and_catches_up(kube: Namespace, product: Installation) -> None:
    def versions() -> dict[str, str]:
        objects = kube.items("rg,eh,configmaps,serviceaccounts,roles,rolebindings,events", "headrace.dev/graph!=other")
        ours = [each for each in objects if each.get("source", {}).get("component", "headrace") == "headrace"]
        generations = {name: deployment(kube, name)["metadata"]["generation"] for name in ("capture", "applier/copy")}
        named = {f"{o['kind']}/{o['metadata']['name']}": o["metadata"]["resourceVersion"] for o in ours}
        return {name: version for name, version in named.items() if "other" not in name} | generations

    start(kube, graph(), handler())
    kube.wait_event("Healthy")
    before = versions()
    product.operator.stop()
    kube.apply(graph("other"))
    product.operator.start()
    kube.wait_state("Pending", "other")
    wait_until(lambda: product.operator.metric("headrace_operator_queue_depth") == 0, "an idle operator")
    assert versions() == before
    assert product.operator.metric("headrace_graph_state", graph=f"{kube.namespace}/shop", state="Healthy") == 1


def test_pod_that_cannot_start_shows_its_cure(kube: Namespace) -> None:
    kube.apply(graph())
    waiting = {"name": "module", "image": "headrace:0", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    status = {"containerStatuses": [waiting | {"imageID": "", "ready": False, "restartCount": 0}]}
    kube.patch("pod", current_pod(kube, "capture")["metadata"]["name"], {"status": status}, "--subresource=status")
    assert "image headrace:0 cannot be pulled" in kube.wait_reason("ModuleNotRunning")["message"]
