"""A cluster from kind, for machines with a Docker engine."""

import os
import secrets
import socket
from ipaddress import ip_address
from pathlib import Path

from headrace_lab.cluster.control_plane import CONTEXT
from headrace_lab.errors import LabError, NoClusterError
from headrace_lab.janitor import undo_with
from headrace_lab.places import CHECKOUT, scratch
from headrace_lab.programs import run, succeeds
from headrace_lab.tools import tool


def docker_answers() -> bool:
    try:
        endpoint = run("docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}").strip()
    except LabError:
        return False
    only_a_client = endpoint.startswith("unix://") and not Path(endpoint.removeprefix("unix://")).exists()
    return not only_a_client and succeeds("docker", "info")


class Kind:
    def __init__(self) -> None:
        self._name = f"{CONTEXT}-{secrets.token_hex(3)}"
        self._kubeconfig = scratch("kind") / "kubeconfig"

    def enter(self) -> None:
        """Create the cluster, and find the address by which its pods reach this machine."""
        identity = [f"--name={self._name}", f"--kubeconfig={self._kubeconfig}"]
        undo_with(tool("kind"), "delete", "cluster", *identity)
        try:
            run(tool("kind"), "create", "cluster", *identity, "--wait=180s")
            gateways = run(
                "docker", "network", "inspect", "kind", "--format={{range .IPAM.Config}}{{.Gateway}} {{end}}"
            )
            gateway = next(address for address in gateways.split() if ip_address(address).version == 4)
            # This fails where the engine runs in a virtual machine, whose gateway is not this machine.
            socket.create_server((gateway, 0)).close()
        except (LabError, OSError, StopIteration) as error:
            raise NoClusterError(f"kind gave no cluster whose pods can reach this machine: {error}") from error
        os.environ["LAB_HOST"] = gateway

    def start(self, image: str) -> Path:
        run("docker", "build", f"--tag={image}", CHECKOUT)
        run(tool("kind"), "load", "docker-image", f"--name={self._name}", image)
        rename = ["config", "rename-context", f"kind-{self._name}", CONTEXT]
        run(tool("kubectl"), f"--kubeconfig={self._kubeconfig}", *rename)
        return self._kubeconfig
