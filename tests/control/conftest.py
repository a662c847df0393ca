"""These tests run under `hack/lab --api`: the chart on a real API server, with no node and so no running module."""

from collections.abc import Iterator

import pytest

from headrace_lab import wait_until
from headrace_lab.nodeless import Installation
from tests.manifests import handler
from tests.namespace import Namespace


@pytest.fixture(scope="session")
def product() -> Iterator[Installation]:
    with Installation() as installation:
        yield installation
    for component in (installation.operator, installation.webhook):
        assert "Traceback" not in component.daemon.log.read_text(), component.daemon.log.read_text()[-5000:]


@pytest.fixture
def kube(product: Installation) -> Namespace:
    """It is left for the lab to remove, since deleting it would use up the controllers' rate limit."""
    return Namespace.create()


@pytest.fixture
def no_webhook(product: Installation, kube: Namespace) -> Iterator[None]:
    """The webhook leaves this test's namespace alone."""
    other = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [kube.namespace]}
    product.configure_webhook("/namespaceSelector", {"matchExpressions": [other]})
    probe = handler("probe", tables=["not a name"])
    wait_until(lambda: kube.try_apply(probe, dry_run=True).returncode == 0, "the webhook to stand aside")
    yield
    product.configure_webhook("/namespaceSelector", {})
