"""The Docker-less node's addresses and configuration files."""

import json
import resource
from pathlib import Path

from headrace_lab.cluster.control_plane import CONTEXT, ControlPlane

NODE_NAME = "headrace-lab"
NODE_ADDRESS = "10.200.0.1"
POD_NETWORK = "10.200.0.0/24"
BRIDGE = "pods0"
SANDBOX_IMAGE = "localhost/headrace-sandbox:lab"


def write_runtime_config(directory: Path, cni_plugins: Path) -> None:
    addresses = {"type": "host-local", "ranges": [[{"subnet": POD_NETWORK, "gateway": NODE_ADDRESS}]]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
    (directory / "cni").mkdir()
    (directory / "cni" / "pods.conflist").write_text(
        json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    )
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    settings = {
        "version": 2,
        "root": str(directory / "containerd"),
        "grpc.address": str(directory / "containerd.sock"),
        # The first would create /opt/containerd, and the second would try to load a kernel module.
        "disabled_plugins": ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"],
        f"{cri}.sandbox_image": SANDBOX_IMAGE,
        f"{cri}.disable_apparmor": True,
        # Lowering a score takes CAP_SYS_RESOURCE, which root in a sandbox may lack.
        f"{cri}.restrict_oom_score_adj": True,
        f"{cri}.cni.bin_dir": str(cni_plugins),
        f"{cri}.cni.conf_dir": str(directory / "cni"),
    }
    (directory / "containerd.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))


def write_agent_config(directory: Path, control_plane: ControlPlane) -> None:
    """Configure the kubelet, kube-proxy and CoreDNS."""
    (directory / "admin.kubeconfig").symlink_to(control_plane.kubeconfig)
    (directory / "node.kubeconfig").symlink_to(
        control_plane.write_kubeconfig(f"system:node:{NODE_NAME}", "system:nodes")
    )
    (directory / "resolv.conf").touch()
    (directory / "kubelet.json").write_text(json.dumps(_kubelet(directory, control_plane)))
    (directory / "Corefile").write_text(
        f"cluster.local {{\n bind {NODE_ADDRESS}\n"
        f" kubernetes {{\n  kubeconfig {control_plane.kubeconfig} {CONTEXT}\n }}\n}}\n"
    )


def _kubelet(directory: Path, control_plane: ControlPlane) -> dict[str, object]:
    serving = control_plane.authority.issue(NODE_NAME, hosts=[NODE_ADDRESS])
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{directory}/containerd.sock",
        "authentication": {"x509": {"clientCAFile": str(control_plane.authority.certificate)}},
        "tlsCertFile": str(serving.certificate),
        "tlsPrivateKeyFile": str(serving.key),
        "clusterDomain": "cluster.local",
        "clusterDNS": [NODE_ADDRESS],
        "resolvConf": str(directory / "resolv.conf"),
        # Take the machine as it is, and change nothing on it.
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        # There is no registry to pull a collected image from, and a full disk is not the pods' doing.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        # Tests wait for changed Secrets to reach pods, and for crashed containers to come back.
        "syncFrequency": "5s",
        "featureGates": {"KubeletCrashLoopBackOffMax": True},
        "crashLoopBackOff": {"maxContainerRestartPeriod": "2s"},
    }
