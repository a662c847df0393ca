"""The lab's CA lacks key identifiers, as older clusters' do. Every route accepts it, and none accepts a stranger."""

import asyncio
import json
import ssl
import subprocess
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path

import pytest

from headrace.module.pod.api import PodApi
from headrace_lab import Authority
from headrace_operator.api import ApiError, connect
from headrace_operator.kinds import GRAPH
from headrace_operator.options import Access
from tests.control.modules import start
from tests.support.manifests import Object, graph
from tests.support.namespace import Namespace

REFUSAL = "CERTIFICATE_VERIFY_FAILED"


@pytest.fixture
def misled(kubeconfig: Object, tmp_path: Path) -> str:
    """A kubeconfig that expects another CA."""
    cluster = kubeconfig["clusters"][0]
    other = cluster | {"cluster": cluster["cluster"] | {"certificate-authority": str(Authority().certificate)}}
    (tmp_path / "misled").write_text(json.dumps(kubeconfig | {"clusters": [other]}))
    return str(tmp_path / "misled")


def test_strict_verification_refuses_the_labs_ca(kubeconfig: Object) -> None:
    cluster = kubeconfig["clusters"][0]["cluster"]
    strict = ssl.create_default_context(cafile=cluster["certificate-authority"])
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with pytest.raises(OSError, match="Key Identifier"):
        urllib.request.urlopen(f"{cluster['server']}/readyz", context=strict)


def test_module(kube: Namespace, capture_api: Callable[..., PodApi]) -> None:
    start(kube, graph())
    path = f"/api/v1/namespaces/{kube.namespace}"
    assert capture_api().get(path)["kind"] == "Namespace"
    with pytest.raises(OSError, match=REFUSAL):
        capture_api(Authority().certificate).get(path)


def test_command_line(kube: Namespace, misled: str) -> None:
    def status(*flags: str) -> str:
        argv = [sys.executable, "-m", "headrace", "status", "shop", "-n", kube.namespace, *flags]
        return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    start(kube, graph())
    assert "Healthy" in status()
    assert REFUSAL in status("--kubeconfig", misled)


def test_operator(kube: Namespace, misled: str) -> None:
    async def get(kubeconfig: str | None) -> Object | None:
        async with connect(Access(kubeconfig)) as api:
            return await api.get(GRAPH, kube.namespace, "shop")

    # Only kopf's watch can have told the operator of this graph.
    start(kube, graph())
    assert asyncio.run(get(None))
    with pytest.raises(ApiError, match=REFUSAL):
        asyncio.run(get(misled))
