"""Who may do what, as the API server judges the chart's roles."""

from headrace_lab import wait_until
from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.kubectl import Kubectl
from tests.support.manifests import graph, handler, secret
from tests.support.namespace import Namespace

PORT_FORWARD = ("create", "pods", "--subresource=portforward")


def bound(kube: Namespace, role: str) -> Kubectl:
    kube("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    user = kube.acting_as(role)
    wait_until(lambda: user.can("list", "replicationgraphs"), f"{role} to take effect", 30)
    return user


def test_operator_and_webhook_cannot_read_secrets_or_reach_rows(kube: Namespace) -> None:
    kube.apply(secret("source", uri="postgresql://db"))
    for component in ("operator", "webhook"):
        account = kube.acting_as(f"system:serviceaccount:{NAMESPACE}:headrace-{component}")
        assert "Forbidden" in account.attempt("get", "secret", "source").stderr
        for scope in (account, account.within(NAMESPACE)):
            assert not any(scope.can(verb, "secrets") for verb in ("get", "list", "watch", "create"))
        assert not account.can(*PORT_FORWARD)
        assert not account.can("create", "pods", "--subresource=exec")
        assert not account.can("escalate", "roles")


def test_module_may_only_write_its_own_state_and_capture_also_sees_its_deletion(kube: Namespace) -> None:
    kube.apply(graph())
    kube.wait_state("Pending")

    def rights(account: str) -> set[tuple[str, ...]]:
        table = kube.acting_as(f"system:serviceaccount:{kube.namespace}:{account}")("auth", "can-i", "--list")
        return {tuple(line.split()) for line in table.splitlines()}

    assert rights("shop-applier-copy") - rights("default") == {
        ("configmaps", "[]", "[shop-applier-copy.state]", "[get", "patch]")
    }
    assert rights("shop-capture") - rights("default") == {
        ("configmaps", "[]", "[shop-capture.state]", "[get", "patch]"),
        ("namespaces", "[]", f"[{kube.namespace}]", "[get", "watch]"),
        ("replicationgraphs.headrace.dev", "[]", "[shop]", "[get]"),
    }


def test_appadmin_edits_handlers_resumes_and_reaches_rows(kube: Namespace) -> None:
    kube.apply(graph())
    admin = bound(kube, "headrace-appadmin")
    admin.apply(handler())
    admin.apply(handler(continueMax=1))
    admin("delete", "eh", "skip")
    admin("annotate", "rg", "shop", "headrace.dev/resume=1")
    assert admin.can(*PORT_FORWARD)
    assert not admin.can("get", "secrets")
    assert not admin.can("delete", "replicationgraphs")


def test_viewer_only_looks(kube: Namespace) -> None:
    viewer = bound(kube, "headrace-viewer")
    assert viewer.can("watch", "errorhandlers")
    assert "Forbidden" in viewer.try_apply(handler()).stderr
    assert not viewer.can("patch", "replicationgraphs")
    assert not viewer.can(*PORT_FORWARD)
    assert not viewer.can("get", "pods", "--subresource=portforward")


def test_builtin_edit_role_does_not_edit_handlers(kube: Namespace) -> None:
    assert not bound(kube, "edit").can("create", "errorhandlers")
