"""These tests run under `hack/lab --api`, with real Argo CD. There is no node, so they write the modules' reports."""

from collections.abc import Iterator

import pytest

from headrace_lab.argocd import ArgoCD
from headrace_lab.nodeless import Installation
from tests.argocd.application import EXAMPLE
from tests.support.namespace import Namespace


@pytest.fixture(scope="session")
def product() -> Iterator[Installation]:
    with Installation() as installation:
        yield installation


@pytest.fixture(scope="session")
def argocd(product: Installation) -> Iterator[ArgoCD]:
    with ArgoCD() as started:
        started.kube("patch", "configmap", "argocd-cm", "--type=merge", "--patch-file", EXAMPLE / "argocd-cm.yaml")
        yield started


@pytest.fixture
def kube(product: Installation) -> Namespace:
    return Namespace.create()
