"""The webhook's own checks, and its certificate."""

import base64
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509

from headrace_lab import wait_until
from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.nodeless import Installation
from headrace_operator.certificates import issue, secret_data
from tests.support.manifests import graph, handler, target
from tests.support.namespace import Namespace


def test_formula_is_checked_at_admission(kube: Namespace) -> None:
    mappings = [{"table": "orders", "columns": [{"name": "id", "formula": "value +"}]}]
    answer = kube.try_apply(graph(targets=[target(mappings=mappings)]))
    assert "spec.targets[0].mappings[0].columns[0].formula" in answer.stderr
    assert not kube.get("rg", "shop")


def test_purge_on_a_capture_edge_is_admitted_with_a_warning(kube: Namespace) -> None:
    answer = kube.try_apply(handler(edge="capture-queue", type="ANY_ERROR", purgeErrors=True))
    assert answer.returncode == 0
    assert "Warning: spec.purgeErrors: is ignored" in answer.stderr


def test_certificate_near_its_end_is_renewed_with_no_gap(kube: Namespace, product: Installation) -> None:
    system, name, now = kube.within(NAMESPACE), product.webhook.name, datetime.now(UTC)
    kube.apply(handler("first"))

    def served() -> bytes:
        """Also proves that the API server trusts the webhook at this moment."""
        assert "duplicate of ErrorHandler first" in kube.try_apply(handler("second"), dry_run=True).stderr
        return ssl.get_server_certificate(("127.0.0.1", product.webhook.port)).encode()

    old, key = issue(f"{name}.{NAMESPACE}.svc", now - timedelta(days=300), now + timedelta(days=1))
    data = {"tls.crt": old, "tls.key": key, "ca.crt": old + secret_data(system.get("secret", name))["tls.crt"]}
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    product.operator.stop()
    try:
        product.configure_webhook("/clientConfig/caBundle", encoded["ca.crt"])
        system.patch("secret", name, {"data": encoded})
        wait_until(lambda: served() == old, "the old certificate to be served", 30, 0.3)
    finally:
        product.operator.start()
    wait_until(lambda: served() != old, "a new certificate to be served", 30, 0.3)
    assert x509.load_pem_x509_certificate(served()).not_valid_after_utc > now + timedelta(days=360)


def test_resume_and_deletion_work_while_the_webhook_is_down(kube: Namespace, product: Installation) -> None:
    kube.apply(graph())
    product.webhook.stop()
    try:
        assert "failed calling webhook" in kube.try_apply(handler()).stderr
        kube("annotate", "rg", "shop", "headrace.dev/resume=1")
        kube.wait_state("Pending")
        kube("delete", "rg", "shop", "--timeout=30s")
    finally:
        product.webhook.start()
