"""These tests run under `hack/lab --api`: the chart on a real API server, with no node and so no running module."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from headrace.module.pod.api import PodApi
from headrace_lab import wait_until
from headrace_lab.nodeless import Installation
from tests.support.manifests import Object, handler
from tests.support.namespace import Namespace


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


@pytest.fixture
def kubeconfig(kube: Namespace) -> Object:
    found: Object = json.loads(kube("config", "view", "--minify", "--raw", "--output=json"))
    return found


@pytest.fixture
def capture_api(
    kube: Namespace, kubeconfig: Object, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Callable[..., PodApi]:
    """Makes the client of the capture of `shop`, with what the kubelet would give its pod."""
    cluster = kubeconfig["clusters"][0]["cluster"]
    server = urlsplit(cluster["server"])
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", str(server.hostname))
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))

    def make(ca: Path = cluster["certificate-authority"]) -> PodApi:
        shutil.copy(ca, tmp_path / "ca.crt")
        (tmp_path / "namespace").write_text(kube.namespace)
        (tmp_path / "token").write_text(kube("create", "token", "shop-capture").strip())
        return PodApi(tmp_path)

    return make
