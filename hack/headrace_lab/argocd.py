"""Argo CD on the lab's control plane: its repo server, controller and API server as local processes, with a Redis.

One binary is all of them, and the command line too. Its CRDs do not come with it, so they are made with open schemas.
"""

import base64
import os
import secrets
import signal
from typing import Self

from headrace_lab.daemon import Daemon
from headrace_lab.kubectl import Kubectl, Object
from headrace_lab.places import scratch
from headrace_lab.ports import is_listening, reserve_port
from headrace_lab.programs import Argument, run
from headrace_lab.tools import tool
from headrace_lab.waiting import wait_until

NAMESPACE = "argocd"
_HOST = "127.0.0.1"
_GROUP = "argoproj.io"


class ArgoCD:
    def __init__(self) -> None:
        self.kube = Kubectl(NAMESPACE)
        self._home = scratch("argocd")
        self._redis_password = secrets.token_hex()
        self._daemons: list[Daemon] = []

    def __call__(self, *arguments: Argument) -> str:
        """Runs the command line, logged in as admin."""
        return run(tool("argocd"), f"--config={self._home}/config", *arguments, env={"HOME": str(self._home)})

    def __enter__(self) -> Self:
        try:
            self._install()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in reversed(self._daemons):
            daemon.stop(signal.SIGTERM, patience=2)

    def _install(self) -> None:
        self.kube("create", "namespace", NAMESPACE)
        definitions = [_definition(kind) for kind in ("Application", "ApplicationSet", "AppProject")]
        self.kube.apply(*definitions)
        self.kube("wait", "--for=condition=Established", *(f"crd/{it['metadata']['name']}" for it in definitions))
        labels = {"app.kubernetes.io/part-of": "argocd"}
        settings = [("ConfigMap", "argocd-cm"), ("ConfigMap", "argocd-rbac-cm"), ("Secret", "argocd-secret")]
        self.kube.apply(
            *(
                {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}}
                for kind, name in settings
            )
        )

    def _start(self) -> None:
        redis, repo, server, absent = (reserve_port(self._home) for _ in range(4))
        options = [f"bind {_HOST}", f"port {redis}", 'save ""', f"requirepass {self._redis_password}"]
        (self._home / "redis.conf").touch(mode=0o600)
        (self._home / "redis.conf").write_text("\n".join(options))
        self._spawn("redis", redis, tool("redis-server"), self._home / "redis.conf")

        cache, local = f"--redis={_HOST}:{redis}", [f"--address={_HOST}", f"--metrics-address={_HOST}"]
        client = [cache, f"--namespace={NAMESPACE}", f"--repo-server={_HOST}:{repo}", "--repo-server-plaintext"]
        self._component("argocd-repo-server", repo, cache, *local, f"--port={repo}", "--disable-tls")
        # Dex and the commit server are not run, and their default addresses are outside the lab.
        serving = [*local, f"--port={server}", "--insecure", f"--dex-server={_HOST}:{absent}"]
        self._component("argocd-server", server, *client, *serving)
        self._component("argocd-application-controller", None, *client, f"--commit-server={_HOST}:{absent}")

        admin = wait_until(lambda: self.kube.get("secret", "argocd-initial-admin-secret"), "the admin's password")
        password = base64.b64decode(admin["data"]["password"]).decode()
        self("login", f"{_HOST}:{server}", "--plaintext", "--skip-test-tls", "--username=admin", "--password", password)

    def _component(self, name: str, port: int | None, *flags: str) -> None:
        metrics = reserve_port(self._home)
        self._spawn(name, port or metrics, tool("argocd"), *flags, f"--metrics-port={metrics}")

    def _spawn(self, name: str, port: int, *argv: Argument) -> None:
        daemon = Daemon(scratch(name))
        folders = ("HOME", "TMPDIR", "ARGOCD_PLUGINSOCKFILEPATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_TLS_DATA_PATH")
        environment = {
            **dict.fromkeys(folders, str(daemon.directory)),
            **{variable: os.environ[variable] for variable in ("PATH", "KUBECONFIG")},
            "ARGOCD_BINARY_NAME": name,
            # So that https://kubernetes.default.svc means the kubeconfig's cluster.
            "ARGOCD_FAKE_IN_CLUSTER": "true",
            "ARGOCD_GPG_ENABLED": "false",
            "REDIS_PASSWORD": self._redis_password,
        }
        self._daemons.append(daemon)
        daemon.spawn(argv, env=environment)
        daemon.await_ready(lambda: is_listening(_HOST, port))


def _definition(kind: str) -> Object:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{_GROUP}"},
        "spec": {
            "group": _GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }
