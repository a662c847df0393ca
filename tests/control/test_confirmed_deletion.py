"""What a capture concludes from the real API server, with its own ServiceAccount's token."""

import threading
from collections.abc import Callable

from headrace.module.pod.api import PodApi
from headrace.module.pod.deletion import DeletionWatch
from headrace.module.stores import ConfigMapStore
from headrace_lab import wait_until
from headrace_lab.nodeless import Installation
from tests.control.modules import start
from tests.support.manifests import graph
from tests.support.namespace import Namespace


def test_only_a_deletion_is_taken_for_one(
    kube: Namespace, product: Installation, capture_api: Callable[[], PodApi]
) -> None:
    start(kube, graph(), owns_slot=True)
    deletion = DeletionWatch(capture_api(), "shop")
    assert not deletion.is_confirmed()
    product.operator.stop()
    try:
        kube("delete", "rg", "shop", "--wait=false")
        assert deletion.is_confirmed()
        kube.patch("rg", "shop", {"spec": {"deletionPolicy": "Retain"}})
        assert not deletion.is_confirmed()
        kube.patch("rg", "shop", {"spec": {"deletionPolicy": "Delete"}})
        kube("delete", "rolebinding", "shop-capture")
        wait_until(lambda: not deletion.is_confirmed(), "a refusal to count as no", 30)
    finally:
        product.operator.start()


def test_namespaces_deletion_is_seen_with_no_signal(kube: Namespace, capture_api: Callable[[], PodApi]) -> None:
    start(kube, graph(), owns_slot=True)
    api = capture_api()
    changes = api.watch(f"/api/v1/watch/namespaces/{kube.namespace}")
    assert next(changes)["status"]["phase"] == "Active"
    changes.close()
    waiting = threading.Thread(target=DeletionWatch(api, "shop").wait, daemon=True)
    waiting.start()
    kube("label", "namespace", kube.namespace, "edited=yes")
    assert waiting.is_alive()
    kube.discard()
    waiting.join(30)
    assert not waiting.is_alive()


def test_captures_word_spares_the_job(kube: Namespace, capture_api: Callable[[], PodApi]) -> None:
    slot = start(kube, graph(), owns_slot=True)["names"]["slot"]
    ConfigMapStore(capture_api(), "shop-capture.state").note_cleaned_up()
    kube.wait_for(lambda status: not status["ownsSlot"])
    kube("delete", "rg", "shop", "--timeout=30s")
    kube.wait_event("CleanedUp", slot)
    assert kube.items("jobs") == []
