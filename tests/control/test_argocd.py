"""Argo CD's health checks and actions, on objects whose status the operator wrote."""

import pytest
from lupa import lua51

from headrace.spec.handler import ErrorType
from headrace.spec.report import Figures, State
from tests.control import argo
from tests.control.modules import VIOLATION, report, start
from tests.support.manifests import graph, handler
from tests.support.namespace import Namespace


@pytest.mark.parametrize(
    "script", ["string.len('a')", "('a'):len()", "math.pi", "os.date()", "require('os').clock()", "require('string')"]
)
def test_sandbox_lacks_what_argos_lacks(script: str) -> None:
    with pytest.raises(lua51.LuaError):
        argo.run(f"return {script}", {})


def test_graph_health_follows_its_state(kube: Namespace) -> None:
    start(kube, graph())
    assert argo.health(kube.get("rg", "shop"))["status"] == "Healthy"
    unreachable = VIOLATION.model_copy(update={"type": ErrorType.CONNECTION})
    for state, error, wanted in [
        (State.COPYING, None, "Progressing"),
        (State.ABORTED, VIOLATION, "Degraded"),
        (State.RETRYING, unreachable, "Progressing"),
        (State.PENDING, unreachable, "Degraded"),
    ]:
        report(kube, "applier/copy", state, error=error)
        status = kube.wait_state(state)
        assert argo.health(kube.get("rg", "shop")) == {"status": wanted, "message": status["message"]}

    report(kube, "applier/copy", unproved=["public.t may differ."])
    assert "lagSeconds" not in kube.wait_state("Healthy")
    assert argo.health(kube.get("rg", "shop")) == {"status": "Healthy", "message": "applier/copy: public.t may differ."}

    report(kube, "applier/copy", figures=Figures(skipped=1))
    kube.wait_for(lambda status: status["skipped"])
    body = kube.get("rg", "shop")
    assert argo.health(body)["status"] == "Healthy" and "skipped" in argo.health(body)["message"]
    body["metadata"]["generation"] += 1
    assert argo.health(body)["status"] == "Progressing"
    assert argo.health(graph())["status"] == "Progressing"


def test_handler_health(kube: Namespace, no_webhook: None) -> None:
    kube.apply(graph(), handler("first"), handler("second"), handler("early", graph="later"))
    for name, reason, wanted in [
        ("first", "Accepted", "Healthy"),
        ("second", "Duplicate", "Degraded"),
        ("early", "GraphNotFound", "Progressing"),
    ]:
        kube.wait_accepted(name, reason)
        assert argo.health(kube.get("eh", name))["status"] == wanted
    assert argo.health(handler())["status"] == "Progressing"


def test_suspend_and_resume_actions(kube: Namespace) -> None:
    def act(name: str) -> None:
        body = kube.get("rg", "shop")
        assert argo.enabled_actions(body) == {name}
        kube.patch("rg", "shop", argo.action_patch(name, body))
        kube.wait_state("Pending")

    start(kube, graph())
    act("suspend")
    for module in ("capture", "applier/copy"):
        report(kube, module, State.SUSPENDED)
    kube.wait_state("Suspended")
    assert argo.health(kube.get("rg", "shop"))["status"] == "Suspended"
    act("resume")
    resumed = kube.get("rg", "shop")
    assert resumed["spec"] == graph()["spec"]
    assert resumed["metadata"]["annotations"]["headrace.dev/resume"]
