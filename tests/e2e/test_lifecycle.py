"""Deleting a graph, and upgrading and removing the product."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from headrace_lab import wait_until
from headrace_lab.cluster.product import NAMESPACE, install_chart
from headrace_lab.nodeless import CHART
from tests.e2e.databases import Database
from tests.support.manifests import Object, handler
from tests.support.namespace import Namespace


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_deletion_drops_slot_and_publications_and_keeps_the_data(
    kube: Namespace, running: Object, source: Database, target: Database, cascade: str
) -> None:
    assert source.slots() == [running["names"]["slot"]]
    kube("delete", "rg", "shop", f"--cascade={cascade}", "--timeout=80s")
    assert (source.slots(), source.publications()) == ([], [])
    assert target.run("SELECT id FROM orders") == [(1,)]
    kube.wait_event("CleanedUp", running["names"]["slot"])


def test_deletion_needs_no_secret_while_capture_runs(kube: Namespace, running: Object, source: Database) -> None:
    pod = kube.pods("capture")[0]["metadata"]["name"]
    kube("delete", "secret", "source")
    # Any edit of a pod makes the kubelet refresh its mounts.
    kube("annotate", "pod", pod, "refresh=now")
    wait_until(
        lambda: not kube("exec", pod, "--", "ls", "/etc/headrace/secrets/source"), "an empty mount", interval=0.5
    )
    kube("delete", "rg", "shop", "--timeout=60s")
    assert (source.slots(), source.publications()) == ([], [])
    kube.wait_event("CleanedUp", running["names"]["slot"])


def test_job_cleans_up_when_no_capture_can(kube: Namespace, running: Object, source: Database) -> None:
    kube("create", "quota", "no-capture", "--hard=pods=0")
    wait_until(lambda: kube.get("quota", "no-capture").get("status"), "the quota to take effect", interval=0.2)
    kube("delete", "pod", "--selector=headrace.dev/module=capture")
    kube("delete", "rg", "shop", "--wait=false")
    wait_until(lambda: kube.items("jobs"), "the clean-up Job", interval=0.2)
    kube("delete", "quota", "no-capture")
    kube.wait_gone("rg", "shop")
    assert (source.slots(), source.publications()) == ([], [])
    kube.wait_event("CleanedUp", running["names"]["slot"])


@pytest.mark.parametrize("suspended", [False, True])
def test_deleting_the_namespace_drops_slot_and_publications(
    kube: Namespace, running: Object, source: Database, target: Database, suspended: bool
) -> None:
    if suspended:
        kube.patch("rg", "shop", {"spec": {"suspend": True}})
        kube.wait_state("Suspended")
    kube.discard()
    kube.wait_gone("rg", "shop")
    assert (source.slots(), source.publications()) == ([], [])
    assert target.run("SELECT id FROM orders") == [(1,)]
    assert running["names"]["slot"] not in json.dumps(kube.within("default").items("events"))


def test_deleting_the_namespace_honours_a_retain_set_a_moment_before(
    kube: Namespace, running: Object, source: Database
) -> None:
    publications = source.publications()
    kube.patch("rg", "shop", {"spec": {"deletionPolicy": "Retain"}})
    kube.discard()
    kube.wait_gone("rg", "shop")
    wait_until(lambda: not kube.items("pods"), "the pods to go", interval=0.5)
    assert (source.slots(), source.publications()) == ([running["names"]["slot"]], publications)


def test_restart_eviction_and_edit_keep_the_slot(
    kube: Namespace, running: Object, source: Database, target: Database
) -> None:
    def evict(pod: str) -> None:
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
        kube("create", f"--raw=/api/v1/namespaces/{kube.namespace}/pods/{pod}/eviction", "-f", "-", stdin=eviction)

    publications = "SELECT oid FROM pg_publication ORDER BY oid"
    before = source.run(publications)
    for stop in (
        lambda pod: kube("delete", "pod", pod),
        evict,
        lambda _: kube("delete", "deployment", "shop-capture"),
        lambda _: kube.patch("rg", "shop", {"spec": {"source": {"pods": {"labels": {"edited": "yes"}}}}}),
    ):
        (pod,) = wait_until(lambda: kube.pods("capture"), "capture's pod", interval=0.2)
        kube("wait", "--for=condition=Ready", f"pod/{pod['metadata']['name']}", "--timeout=90s")
        stop(pod["metadata"]["name"])
        kube.wait_gone("pod", pod["metadata"]["name"])
        assert (source.slots(), source.run(publications)) == ([running["names"]["slot"]], before)
    source.run("INSERT INTO orders VALUES (2)")
    target.wait_rows("SELECT max(id) FROM orders", [(2,)])


def test_upgrade_blocks_no_apply_and_loses_no_row_and_uninstall_leaves_nothing_to_hang(
    kube: Namespace, running: Object, source: Database, target: Database
) -> None:
    system, written = kube.within(NAMESPACE), 1
    kube.apply(handler("first", graph="other"))
    restart_all = [f"--set={pods}.restart=yes" for pods in ("operator.podLabels", "webhook.podLabels")]
    restart_all.append("--set=modules.pods.labels.restart=yes")
    try:
        with ThreadPoolExecutor() as pool:
            upgrade = pool.submit(system.helm, "upgrade", "headrace", CHART, "--reuse-values", "--wait", *restart_all)
            while not upgrade.done() or len(system.items("pods", "app.kubernetes.io/component=webhook")) > 2:
                answer = kube.try_apply(handler("second", graph="other"), dry_run=True).stderr
                assert "duplicate of ErrorHandler first" in answer
                source.run("INSERT INTO orders SELECT generate_series(%s::int, %s::int)", written + 1, written + 100)
                written += 100
            upgrade.result()
        kube.wait_state("Healthy")
        assert len(kube.items("pods", "restart=yes")) == 2
        target.wait_rows("SELECT count(*), max(id) FROM orders", [(written, written)])

        system.helm("uninstall", "headrace", "--timeout=90s")
        source.run("INSERT INTO orders VALUES (0)")
        target.wait_rows("SELECT min(id) FROM orders", [(0,)])
        kube("delete", "rg", "shop", "--timeout=10s")
    finally:
        if "headrace" not in system.helm("list", "--short"):
            install_chart()
