"""A night on call, through the kubectl plugin and with no more rights than the chart's roles give."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from headrace.spec.commands import COMMAND_PORT, METRICS_PORT
from headrace_lab import wait_until
from tests.e2e.databases import Database
from tests.support.manifests import Object, conditions, handler
from tests.support.namespace import Namespace

PRIVATE = "a private note"
NEIGHBOUR = f"""
import http.client, sys
for port, method, path in (({COMMAND_PORT}, "POST", "/conflicts-list"), ({METRICS_PORT}, "POST", "/conflicts-list"),
                           ({METRICS_PORT}, "GET", "/metrics")):
    try:
        connection = http.client.HTTPConnection(sys.argv[1], port, timeout=30)
        connection.request(method, path)
        print(port, connection.getresponse().read().decode())
    except ConnectionError as error:
        print(port, type(error).__name__)
"""


@dataclass
class Person:
    kubeconfig: Path

    @classmethod
    def holding(cls, role: str, kube: Namespace, folder: Path) -> "Person":
        kube("create", "serviceaccount", role)
        kube("create", "rolebinding", role, f"--clusterrole={role}", f"--serviceaccount={kube.namespace}:{role}")
        config = json.loads(kube("config", "view", "--minify", "--flatten", "--output=json"))
        config["users"][0]["user"] = {"token": kube("create", "token", role).strip()}
        config["contexts"][0]["context"]["namespace"] = kube.namespace
        (folder / role).write_text(json.dumps(config))
        account = kube.acting_as(f"system:serviceaccount:{kube.namespace}:{role}")
        wait_until(lambda: account.can("get", "replicationgraphs"), f"the binding of {role}")
        return cls(folder / role)

    def command(self, *words: str) -> list[str]:
        return ["kubectl", "headrace", *words, f"--kubeconfig={self.kubeconfig}"]

    def __call__(self, *words: str, expect: int = 0) -> str:
        done = subprocess.run(self.command(*words), capture_output=True, text=True, timeout=120)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def skipped(kube: Namespace, shop: Object, source: Database, target: Database) -> None:
    """Two rows have been skipped under CONTINUE, and a third has arrived."""
    source.run("CREATE TABLE orders (id int PRIMARY KEY, amount int, note text)")
    target.run("CREATE TABLE orders (id int PRIMARY KEY, amount int CONSTRAINT small CHECK (amount < 100), note text)")
    kube.apply(handler(), shop)
    kube.wait_state("Healthy")
    source.run("INSERT INTO orders VALUES (1, 101, %s), (2, 102, %s), (3, 3, %s)", PRIVATE, PRIVATE, PRIVATE)
    kube.wait_for(lambda status: status["skipped"] == 2)


def seen_by_another_pod(kube: Namespace) -> str:
    (applier,) = kube.pods("applier/copy")
    container = {
        "name": "neighbour",
        "image": os.environ["LAB_IMAGE"],
        "imagePullPolicy": "IfNotPresent",
        "command": ["python", "-c", NEIGHBOUR, applier["status"]["podIP"]],
        "securityContext": applier["spec"]["containers"][0]["securityContext"],
    }
    spec = {"containers": [container], "restartPolicy": "Never", "securityContext": applier["spec"]["securityContext"]}
    kube.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "neighbour"}, "spec": spec})
    kube("wait", "pod/neighbour", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s")
    return kube("logs", "neighbour")


@pytest.mark.usefixtures("skipped")
def test_from_skipped_rows_to_a_verified_target(
    kube: Namespace, source: Database, target: Database, tmp_path: Path
) -> None:
    on_call = Person.holding("headrace-appadmin", kube, tmp_path)
    assert "2 skipped" in on_call("status", "shop")
    assert PRIVATE in on_call("conflicts", "show", "shop")
    source.run("UPDATE orders SET amount = 201 WHERE id = 1")
    assert on_call("verify", "shop", expect=1).count(" explained") == 2

    target.run("ALTER TABLE orders DROP CONSTRAINT small")
    on_call("conflicts", "repair", "shop", "--yes")
    assert target.run("SELECT id, amount FROM orders ORDER BY id") == [(1, 201), (2, 102), (3, 3)]
    assert "equal" in on_call("verify", "shop")
    assert kube.wait_for(lambda status: conditions(status)["InSync"]["status"] == "True")["skipped"] == 0

    spec = kube.get("replicationgraph", "shop")["spec"]
    with subprocess.Popen(on_call.command("status", "--watch", "-o", "json"), stdout=subprocess.PIPE) as watching:
        try:
            states = (json.loads(line)["state"] for line in watching.stdout)
            assert "Healthy" in states
            on_call("suspend", "shop", "--target", "copy")
            assert "Suspended" in states
            on_call("resume", "shop", "--target", "copy")
            assert "Healthy" in states
        finally:
            watching.terminate()
    assert kube.get("replicationgraph", "shop")["spec"] == spec


@pytest.mark.usefixtures("skipped")
def test_neither_a_viewer_nor_another_pod_sees_rows(kube: Namespace, tmp_path: Path) -> None:
    viewer = Person.holding("view", kube, tmp_path)
    allowed = viewer("status", "shop") + viewer("status", "shop", "-o", "yaml") + viewer("explain", "shop")
    assert "2 skipped" in allowed
    assert "pods/portforward" in viewer("conflicts", "show", "shop", expect=1)
    assert "RBAC" in viewer("tail", "shop", "--no-follow", expect=1)
    assert "RBAC" in viewer("suspend", "shop", expect=1)
    assert "not found" in viewer("status", "shoq", expect=2)

    over_the_network = seen_by_another_pod(kube)
    assert f"{COMMAND_PORT} ConnectionRefusedError" in over_the_network
    assert "headrace_" in over_the_network
    assert PRIVATE not in allowed + over_the_network + kube.logs(tail=-1) + kube(
        "get", "events,configmaps", "-o", "json"
    )
