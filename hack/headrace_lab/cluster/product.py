"""Choosing a cluster that can run pods, and installing the product into it."""

import os

from headrace_lab.cluster import kind, node
from headrace_lab.errors import LabError, NoClusterError
from headrace_lab.places import CHECKOUT
from headrace_lab.programs import Argument, run
from headrace_lab.tools import tool

REPOSITORY, TAG = "localhost/headrace", "lab"
IMAGE = f"{REPOSITORY}:{TAG}"
NAMESPACE = "headrace-system"


def choose_cluster() -> kind.Kind | node.Node:
    wanted = os.environ.get("LAB_CLUSTER")
    if wanted not in (None, "", "kind", "node"):
        raise LabError(f"LAB_CLUSTER is {wanted!r}; it must be kind or node")
    if wanted != "node" and kind.docker_answers():
        return kind.Kind()
    if wanted == "kind":
        raise NoClusterError("no cluster can start here: kind needs a Docker engine")
    if missing := node.obstacle():
        raise NoClusterError(
            f"no cluster can start here: kind needs a Docker engine, and the bare node needs {missing}"
        )
    return node.Node()


def install_chart() -> None:
    values = {"image.repository": REPOSITORY, "image.tag": TAG, "image.pullPolicy": "Never"}
    options = [f"--namespace={NAMESPACE}", "--create-namespace", "--wait", "--timeout=180s"]
    options += [f"--set={name}={value}" for name, value in values.items()]
    try:
        run(tool("helm"), "install", "headrace", CHECKOUT / "charts" / "headrace", *options)
    except LabError as error:
        # The cluster is about to go, and the evidence with it.
        raise LabError(f"{error}\n{_evidence()}") from error


def _evidence() -> str:
    kubectl: list[Argument] = [tool("kubectl"), f"--namespace={NAMESPACE}"]
    parts = [run(*kubectl, "get", "pods"), run(*kubectl, "events", "--types=Warning")]
    for pod in run(*kubectl, "get", "pods", "--output=name").split():
        try:
            parts.append(run(*kubectl, "logs", pod, "--prefix", "--tail=30"))
        except LabError as error:
            parts.append(str(error))
    return "\n".join(parts)
