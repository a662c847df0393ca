"""A one-node cluster without Docker: a real kubelet and containerd, in namespaces of their own with no route out."""

import ctypes
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from headrace_lab.cluster import cgroups, node_config, node_init
from headrace_lab.cluster.control_plane import API_SERVICE_ADDRESS, PROGRAMS, ControlPlane
from headrace_lab.cluster.images import ImageBuilder
from headrace_lab.cluster.node_config import NODE_ADDRESS, NODE_NAME, SANDBOX_IMAGE
from headrace_lab.daemon import Daemon
from headrace_lab.debian import debian_tree, write_launcher
from headrace_lab.errors import LabError, NoClusterError
from headrace_lab.places import CHECKOUT, scratch
from headrace_lab.ports import is_listening
from headrace_lab.programs import Argument, run, succeeds
from headrace_lab.tools import tool

UNSHARE = ("unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child")
CLONE_NEWNET = 0x40000000


def obstacle() -> str | None:
    """Why this machine cannot run the node, if it cannot."""
    if sys.platform != "linux" or not shutil.which("apt-get"):
        return "Debian or a derivative"
    if os.geteuid() != 0:
        return "root"
    if "memory" not in cgroups.hierarchies():
        return "cgroup v1"
    return None if succeeds(*UNSHARE, "true") else "the right to create namespaces"


class Node:
    def __init__(self) -> None:
        self.directory = scratch("node")
        self._init = Daemon(self.directory)
        self._programs = self.directory / "bin"
        self._install()
        self._images = ImageBuilder()

    def enter(self) -> None:
        """Make the namespaces, and move this thread, with all that it starts from now on, into their network."""
        try:
            self._start_init()
        except (LabError, OSError) as error:
            raise NoClusterError(f"no cluster can start here: the node could not be isolated: {error}") from error
        unshare = self._init.process
        assert unshare
        with open(f"/proc/{unshare.pid}/ns/net") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise NoClusterError(f"cannot enter the node's network: {os.strerror(ctypes.get_errno())}")
        os.environ["LAB_HOST"] = NODE_ADDRESS

    def start(self, image: str) -> Path:
        """Bring the cluster up with the product's image loaded, and return its kubeconfig."""
        control_plane = ControlPlane()
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(self._load_images, image)
            control_plane.start()
            control_plane.start_scheduler()
            node_config.write_agent_config(self.directory, control_plane)
            (self.directory / node_init.MAY_JOIN).touch()
            self._init.await_ready(lambda: self._is_schedulable(control_plane))
            self._init.await_ready(lambda: is_listening(API_SERVICE_ADDRESS, 443) and is_listening(NODE_ADDRESS, 53))
            loading.result()
        return control_plane.kubeconfig

    def _install(self) -> None:
        tree = debian_tree("containerd", "containerd", "runc", "containernetworking-plugins", "nftables", "iproute2")
        self._programs.mkdir()
        for name in ("kubelet", "kube-proxy", "coredns", *PROGRAMS):
            (self._programs / name).symlink_to(tool(name))
        for name in ("containerd", "containerd-shim-runc-v2", "ctr", "runc", "nft", "ip"):
            program = next(path for folder in ("usr/bin", "usr/sbin", "bin") if (path := tree / folder / name).exists())
            write_launcher(self._programs / name, tree, str(program.relative_to(tree)))
        node_config.write_runtime_config(self.directory, tree / "usr/lib/cni")

    def _start_init(self) -> None:
        # The groups are joined first, so that the cgroup namespace is rooted in them.
        memberships = cgroups.create_groups(f"headrace-lab-{self.directory.name}")
        join = 'for group in $MEMBERSHIPS; do echo $$ >"$group"; done; exec "$@"'
        environment = {
            "MEMBERSHIPS": " ".join(map(str, memberships)),
            "PATH": f"{self._programs}:/usr/sbin:/usr/bin:/sbin:/bin",
            "PYTHONPATH": str(CHECKOUT / "hack"),
            "HOME": str(self.directory),
        }
        init = [*UNSHARE, "--mount-proc", sys.executable, "-m", node_init.__name__]
        self._init.spawn(["/bin/sh", "-ec", join, "sh", *init], env=environment)
        self._init.await_ready(lambda: (self.directory / node_init.ISOLATED).exists())
        self._init.await_ready(lambda: (self.directory / "containerd.sock").exists(), timeout=60)

    def _load_images(self, image: str) -> None:
        archive = self.directory / "image.tar"
        for name, export in ((SANDBOX_IMAGE, self._images.export_sandbox), (image, self._images.export_product)):
            export(name, archive)
            ctr: list[Argument] = [
                self._programs / "ctr",
                f"--address={self.directory}/containerd.sock",
                "--namespace=k8s.io",
            ]
            run(*ctr, "images", "import", archive)
            archive.unlink()

    @staticmethod
    def _is_schedulable(control_plane: ControlPlane) -> bool:
        report = '--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}'
        kubectl: list[Argument] = [tool("kubectl"), f"--kubeconfig={control_plane.kubeconfig}"]
        return run(*kubectl, "get", "node", NODE_NAME, "--ignore-not-found", report) == "True"
