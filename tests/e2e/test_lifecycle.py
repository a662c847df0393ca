"""Deleting a graph, and upgrading and removing the product."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from headrace_lab.cluster.product import NAMESPACE, install_chart
from headrace_lab.nodeless import CHART
from tests.e2e.databases import Database
from tests.manifests import Object, handler
from tests.namespace import Namespace


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_deletion_drops_slot_and_publications_and_keeps_the_data(
    kube: Namespace, running: Object, source: Database, target: Database, cascade: str
) -> None:
    assert source.slots() == [running["names"]["slot"]]
    kube("delete", "rg", "shop", f"--cascade={cascade}", "--timeout=80s")
    assert (source.slots(), source.publications()) == ([], [])
    assert target.run("SELECT id FROM orders") == [(1,)]
    kube.wait_event("CleanedUp", running["names"]["slot"])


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
