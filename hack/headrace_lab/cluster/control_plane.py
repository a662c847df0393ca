"""etcd, the API server and the controllers, as plain processes. They need no privileges."""

import json
from pathlib import Path

from headrace_lab.certificates import Authority
from headrace_lab.daemon import Daemon
from headrace_lab.places import scratch
from headrace_lab.ports import is_listening, lab_host, reserve_port
from headrace_lab.programs import succeeds
from headrace_lab.tools import tool

CONTEXT = "headrace-lab"
SERVICE_NETWORK = "10.96.0.0/24"
API_SERVICE_ADDRESS = "10.96.0.1"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


class ControlPlane:
    def __init__(self) -> None:
        self.directory = scratch("control-plane")
        self.host = lab_host()
        self.port = reserve_port(self.directory)
        # As on older clusters, so that every test shows that its route to the API accepts such a CA.
        self.authority = Authority(self.directory, key_identifiers=False)
        self.kubeconfig = self.write_kubeconfig("admin", "system:masters")
        self._token_signer = self.authority.issue("service accounts")

    def write_kubeconfig(self, user: str, group: str) -> Path:
        pair = self.authority.issue(user, organization=group)
        server = {
            "server": f"https://{self.host}:{self.port}",
            "certificate-authority": str(self.authority.certificate),
        }
        credentials = {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": CONTEXT, "cluster": server}],
            "users": [{"name": user, "user": credentials}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": user}}],
            "current-context": CONTEXT,
        }
        path = pair.certificate.with_suffix(".kubeconfig")
        path.touch(mode=0o600)
        path.write_text(json.dumps(document))
        return path

    def start(self) -> None:
        self._start_api_server(self._start_etcd())
        controllers = self._spawn(
            "kube-controller-manager",
            **self._client_flags(),
            root_ca_file=self.authority.certificate,
            service_account_private_key_file=self._token_signer.key,
            flex_volume_plugin_dir=self.directory / "flex-volumes",
        )
        # No pod is admitted or started without these two.
        controllers.await_ready(lambda: self.answers("get", "serviceaccount/default", "configmap/kube-root-ca.crt"))

    def start_scheduler(self) -> None:
        self._spawn("kube-scheduler", **self._client_flags())

    def answers(self, *arguments: str) -> bool:
        return succeeds(tool("kubectl"), f"--kubeconfig={self.kubeconfig}", *arguments)

    def _start_etcd(self) -> str:
        port, peer_port = reserve_port(self.directory), reserve_port(self.directory)
        url = f"http://127.0.0.1:{port}"
        etcd = self._spawn(
            "etcd",
            data_dir="data",
            listen_client_urls=url,
            advertise_client_urls=url,
            listen_peer_urls=f"http://127.0.0.1:{peer_port}",
            unsafe_no_fsync="true",
            # A lone member still sits out one election before it serves.
            heartbeat_interval=20,
            election_timeout=100,
        )
        etcd.await_ready(lambda: is_listening("127.0.0.1", port))
        return url

    def _start_api_server(self, etcd_url: str) -> None:
        names = [self.host, API_SERVICE_ADDRESS, "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"]
        serving = self.authority.issue("kube-apiserver", hosts=names)
        to_kubelet = self.authority.issue("kube-apiserver", organization="system:masters")
        server = self._spawn(
            "kube-apiserver",
            etcd_servers=etcd_url,
            bind_address=self.host,
            advertise_address=self.host,
            secure_port=self.port,
            # Loopback is not a legal endpoint for the kubernetes Service.
            endpoint_reconciler_type="none" if self.host == "127.0.0.1" else "lease",
            service_cluster_ip_range=SERVICE_NETWORK,
            authorization_mode="Node,RBAC",
            client_ca_file=self.authority.certificate,
            tls_cert_file=serving.certificate,
            tls_private_key_file=serving.key,
            service_account_issuer=f"https://{names[-1]}",
            service_account_key_file=self._token_signer.certificate,
            service_account_signing_key_file=self._token_signer.key,
            kubelet_certificate_authority=self.authority.certificate,
            kubelet_client_certificate=to_kubelet.certificate,
            kubelet_client_key=to_kubelet.key,
            kubelet_preferred_address_types="InternalIP",
        )
        server.await_ready(lambda: is_listening(self.host, self.port) and self.answers("get", "--raw=/readyz"))

    def _client_flags(self) -> dict[str, object]:
        return {"kubeconfig": self.kubeconfig, "leader_elect": "false", "secure_port": 0}

    @staticmethod
    def _spawn(program: str, **flags: object) -> Daemon:
        daemon = Daemon(scratch(program))
        daemon.spawn([tool(program), *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())], env={})
        return daemon
