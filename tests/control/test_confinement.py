"""A release that is confined to a list of namespaces works with rights in those alone."""

from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.kubectl import Kubectl
from headrace_lab.nodeless import CHART, Component, Installation
from tests.support.manifests import graph
from tests.support.namespace import Namespace


def test_confined_operator_serves_only_its_namespaces(kube: Namespace, product: Installation) -> None:
    system, outside = Kubectl(NAMESPACE), Namespace.create()
    values = f"watchNamespaces={{{kube.namespace}}},crds.install=false,userRoles.create=false,webhook.enabled=false"
    system.helm("install", "confined", CHART, f"--set={values}")
    confined = Component.named("operator", release="confined-headrace")
    product.operator.stop()
    try:
        outside.apply(graph())
        kube.apply(graph())
        confined.start()
        kube.wait_state("Pending")
        kube.apply(graph(suspend=True))
        kube.wait_state("Pending")
        assert len(kube.items("deployments")) == 2
        assert outside.get("rg", "shop")["status"] == {"observedGeneration": -1}
        account = outside.acting_as(f"system:serviceaccount:{NAMESPACE}:{confined.name}")
        assert not any(account.can("list", kind) for kind in ("replicationgraphs", "pods", "configmaps"))
        assert "Forbidden" not in confined.daemon.log.read_text()
    finally:
        confined.stop()
        product.operator.start()
        system.helm("uninstall", "confined", "--no-hooks")
