"""Third-party programs by name, installed on first use."""

import shutil
from pathlib import Path

from headrace_lab.conda import conda_environment
from headrace_lab.debian import debian_tree, write_launcher
from headrace_lab.errors import LabError
from headrace_lab.places import cached

KUBERNETES = "1.34.*"

CONDA_PACKAGES = {
    "coredns": "coredns",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "kind": "kubernetes-kind",
    "kubectl": f"kubernetes-client {KUBERNETES}",
    "promtool": "prometheus",
    **dict.fromkeys(("kubelet", "kube-proxy"), f"kubernetes-node {KUBERNETES}"),
    **dict.fromkeys(("kube-apiserver", "kube-controller-manager", "kube-scheduler"), f"kubernetes-server {KUBERNETES}"),
}


def tool(name: str) -> Path:
    """Return the program's path. Under `--cluster` there is no route out, so only what is cached can be had."""
    if name == "pgbouncer":
        return _pgbouncer()
    if name not in CONDA_PACKAGES:
        raise LabError(f"the lab has no {name}; it has {', '.join(sorted([*CONDA_PACKAGES, 'pgbouncer']))}")
    spec = CONDA_PACKAGES[name]
    return conda_environment(spec.split()[0], spec) / "bin" / name


def _pgbouncer() -> Path:
    if installed := shutil.which("pgbouncer"):
        return Path(installed)
    tree = debian_tree("pgbouncer", "pgbouncer")
    launchers = cached("launcher", tree, lambda into: write_launcher(into / "pgbouncer", tree, "usr/sbin/pgbouncer"))
    return launchers / "pgbouncer"
