"""Process 1 of the node's namespaces. When it dies, the kernel ends every container and mount of the node.

All that is changed here belongs to those namespaces: the machine's own network, mounts and settings stay as they are.
"""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from headrace_lab.cluster.cgroups import hierarchies
from headrace_lab.cluster.control_plane import SERVICE_NETWORK
from headrace_lab.cluster.node_config import BRIDGE, NODE_ADDRESS, NODE_NAME, POD_NETWORK
from headrace_lab.programs import run
from headrace_lab.waiting import wait_until

# Files by which this process and the lab tell each other how far they are.
ISOLATED = "isolated"
MAY_JOIN = "may-join"

# The kubelet insists on these values. They are host-wide, so it is shown copies instead.
EXPECTED_TUNABLES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def build_network() -> None:
    """One bridge and no default route, so nothing in the cluster can reach past it."""
    socket.sethostname(NODE_NAME)
    commands = [
        "link set lo up",
        # Without an address of its own, a bridge borrows one from whichever pod is attached.
        f"link add {BRIDGE} address 02:68:72:00:00:01 type bridge",
        f"address add {NODE_ADDRESS}/{POD_NETWORK.partition('/')[2]} dev {BRIDGE}",
        f"link set {BRIDGE} up",
        f"route add {SERVICE_NETWORK} dev {BRIDGE}",
    ]
    run("ip", "-batch", "-", stdin="\n".join(commands))
    for setting in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
        Path("/proc/sys/net", setting).write_text("1")


def build_mounts() -> None:
    _mount("-t", "tmpfs", "tmpfs", "/run")
    for shared in ("/var/lib", "/var/log"):
        private = Path(shared.strip("/"))
        private.mkdir(parents=True)
        _mount("--bind", private, shared)
    for name, value in EXPECTED_TUNABLES.items():
        copy = Path("/run", name.replace("/", "."))
        copy.write_text(f"{value}\n")
        _mount("--bind", copy, f"/proc/sys/{name}")
    _mount_cgroups()
    # Pods' volumes need propagation. It stops at this namespace, whose mounts began as private.
    _mount("--make-rshared", "/")


def _mount_cgroups() -> None:
    """A hierarchy mounted inside a cgroup namespace has the node's own group as its root."""
    names = list(hierarchies())
    _mount("-t", "sysfs", "sysfs", "/sys")
    _mount("-t", "tmpfs", "tmpfs", "/sys/fs/cgroup")
    for name in names:
        point = Path("/sys/fs/cgroup", name.removeprefix("name="))
        point.mkdir()
        _mount("-t", "cgroup", "-o", f"none,{name}" if name.startswith("name=") else name, "cgroup", point)


def _mount(*arguments: str | Path) -> None:
    run("mount", "--no-mtab", *arguments)


def _spawn(program: str, *arguments: str) -> subprocess.Popen[bytes]:
    with open(f"{program}.log", "wb") as log:
        return subprocess.Popen([program, *arguments], stdout=log, stderr=log)


def start_agents() -> list[subprocess.Popen[bytes]]:
    return [
        _spawn("kubelet", "--config=kubelet.json", "--kubeconfig=node.kubeconfig", f"--node-ip={NODE_ADDRESS}"),
        _spawn("coredns", "-conf", "Corefile"),
        _spawn(
            "kube-proxy",
            "--kubeconfig=admin.kubeconfig",
            "--proxy-mode=nftables",
            f"--cluster-cidr={POD_NETWORK}",
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",  # any other value resizes a host-wide table
        ),
    ]


def main() -> None:
    if os.getpid() != 1:
        sys.exit("this runs only as process 1 of the namespaces that hack/lab makes")
    build_network()
    build_mounts()
    children = [_spawn("containerd", "--config=containerd.toml")]
    Path(ISOLATED).touch()
    wait_until(Path(MAY_JOIN).exists, "the control plane", timeout=900)
    children += start_agents()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps the orphans that come to process 1
    while True:
        signal.pause()


if __name__ == "__main__":
    main()
