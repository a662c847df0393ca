"""The example and the chart, synced from Git by Argo CD itself."""

from pathlib import Path

import pytest

from headrace.spec.handler import ErrorType
from headrace.spec.report import State
from headrace_lab import wait_until
from headrace_lab.argocd import ArgoCD
from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.nodeless import CHART, Component
from tests.argocd.application import EXAMPLE, Application
from tests.control.modules import VIOLATION, report
from tests.support.namespace import Namespace

APPLIER = "applier/reporting"


@pytest.fixture
def app(argocd: ArgoCD, kube: Namespace, tmp_path: Path) -> Application:
    """Synced, and healthy once its modules have reported."""
    app = Application(argocd, kube.namespace, tmp_path, EXAMPLE / "shop")
    app.wait_synced()
    kube.wait_accepted("skip-duplicate-keys")
    kube.wait_state("Pending")
    app.wait_health("Progressing")
    report_all(kube, State.HEALTHY)
    app.wait_health("Healthy")
    return app


def report_all(kube: Namespace, state: State) -> None:
    report(kube, "capture", state, owns_slot=True)
    report(kube, APPLIER, state)


def test_health_follows_the_graph_and_nothing_drifts(app: Application, kube: Namespace) -> None:
    unreachable = VIOLATION.model_copy(update={"type": ErrorType.CONNECTION})
    for state, error, health in [
        (State.COPYING, None, "Progressing"),
        (State.ABORTED, VIOLATION, "Degraded"),
        (State.RETRYING, unreachable, "Progressing"),
        (State.PENDING, unreachable, "Degraded"),
        (State.HEALTHY, None, "Healthy"),
    ]:
        report(kube, APPLIER, state, error=error)
        message = kube.wait_state(state)["message"]
        app.wait_health(health)
        assert app.health("ReplicationGraph") == {"status": health, "message": message}
    assert app.health("ErrorHandler")["status"] == "Healthy"
    app.assert_no_drift()


def test_suspend_and_resume_outlast_self_heal(app: Application, kube: Namespace) -> None:
    assert app.enabled_actions() == {"suspend"}
    app.act("suspend")
    kube.wait_state("Pending")
    report_all(kube, State.SUSPENDED)
    app.wait_health("Suspended")
    app.assert_no_drift()
    assert app.enabled_actions() == {"resume"}

    app.act("resume")
    kube.wait_state("Pending")
    report_all(kube, State.HEALTHY)
    app.wait_health("Healthy")
    app.assert_no_drift()
    resumed = kube.get("rg", "shop")
    assert "suspend" not in resumed["spec"]

    report(kube, APPLIER, State.ABORTED, error=VIOLATION)
    app.wait_health("Degraded")
    app.act("resume")
    assert kube.get("rg", "shop")["metadata"]["annotations"] != resumed["metadata"]["annotations"]
    app.wait_health("Progressing")
    app.assert_no_drift()


def test_handler_is_renamed_in_one_sync_and_a_hand_edit_is_healed(app: Application, kube: Namespace) -> None:
    app.edit("graph.yaml", "skip-duplicate-keys", "renamed")
    kube.wait_accepted("renamed")
    assert [handler["metadata"]["name"] for handler in kube.items("eh")] == ["renamed"]
    app.assert_no_drift(syncs=2)

    kube.patch("eh", "renamed", {"spec": {"continueMax": 1}})
    wait_until(lambda: kube.get("eh", "renamed")["spec"]["continueMax"] == 100, "self-heal", interval=0.3)


def test_deletion_keeps_the_secrets_until_the_slot_is_dropped(app: Application, kube: Namespace) -> None:
    slot = kube.wait_for(lambda status: status["ownsSlot"])["names"]["slot"]
    app.argocd("app", "delete", app.name, "--yes")
    (job,) = wait_until(lambda: kube.items("jobs"), "the clean-up Job", interval=0.3)
    (pod,) = wait_until(lambda: kube.pods("cleanup"), "the Job's pod", interval=0.3)
    kube.wait_gone("eh", "skip-duplicate-keys")
    assert len(kube.items("secrets")) == 2 and kube.get("job", job["metadata"]["name"])

    kube.patch("pod", pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, "--subresource=status")
    kube.wait_event("CleanedUp", slot)
    wait_until(lambda: not app.argocd.kube.get("application", app.name), "the application to go", interval=0.3)
    assert kube.items("rg,eh,secrets,deployments") == []


def test_chart_does_not_drift_once_its_operator_has_issued_the_certificate(
    argocd: ArgoCD, kube: Namespace, tmp_path: Path
) -> None:
    values = {"watchNamespaces": [kube.namespace], "crds": {"install": False}, "userRoles": {"create": False}}
    app = Application(argocd, NAMESPACE, tmp_path, CHART, helm={"releaseName": "gitops", "valuesObject": values})
    app.wait_synced()
    operator = Component.named("operator", release="gitops-headrace")
    operator.start()
    try:

        def is_trusted() -> bool:
            (webhook,) = kube.get("validatingwebhookconfiguration", "gitops-headrace-webhook")["webhooks"]
            return "caBundle" in webhook["clientConfig"]

        wait_until(is_trusted, "the certificate to be trusted", interval=0.3)
        wait_until(lambda: kube.within(NAMESPACE).get("secret", "gitops-headrace-webhook").get("data"), "its Secret")
        app.assert_no_drift()
    finally:
        operator.stop()
