"""Third-party programs by name, installed on first use."""

import shutil
from pathlib import Path

from headrace_lab.conda import conda_environment
from headrace_lab.debian import debian_tree, write_launcher
from headrace_lab.errors import LabError
from headrace_lab.places import cached

KUBERNETES = "1.34.*"

CONDA_PACKAGES = {
    "argocd": "argocd-cli 3.4.*",
    "coredns": "coredns",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "kind": "kubernetes-kind",
    "kubectl": f"kubernetes-client {KUBERNETES}",
    "redis-server": "redis-server",
    **dict.fromkeys(("kubelet", "kube-proxy"), f"kubernetes-node {KUBERNETES}"),
    **dict.fromkeys(("kube-apiserver", "kube-controller-manager", "kube-scheduler"), f"kubernetes-server {KUBERNETES}"),
}
# conda-forge lacks these. Each is a package, and the program's place in it.
DEBIAN_PACKAGES = {"pgbouncer": ("pgbouncer", "usr/sbin/pgbouncer"), "promtool": ("prometheus", "usr/bin/promtool")}


def tool(name: str) -> Path:
    """Return the program's path. Under `--cluster` there is no route out, so only what is cached can be had."""
    if name in DEBIAN_PACKAGES:
        return Path(shutil.which(name) or _from_debian(name))
    if name not in CONDA_PACKAGES:
        raise LabError(f"the lab has no {name}; it has {', '.join(sorted([*CONDA_PACKAGES, *DEBIAN_PACKAGES]))}")
    spec = CONDA_PACKAGES[name]
    return conda_environment(spec.split()[0], spec) / "bin" / name


def _from_debian(name: str) -> Path:
    package, program = DEBIAN_PACKAGES[name]
    tree = debian_tree(package, package)
    return cached(f"{name}-launcher", tree, lambda folder: write_launcher(folder / name, tree, program)) / name
