"""The chart on a control plane that has no node.

Its two Deployments run as local processes, with their own arguments and their own ServiceAccounts' tokens.
"""

import json
import os
import signal
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.daemon import Daemon
from headrace_lab.kubectl import Kubectl
from headrace_lab.places import CHECKOUT, scratch
from headrace_lab.ports import reserve_port

CHART = CHECKOUT / "charts" / "headrace"
_SYSTEM = Kubectl(NAMESPACE)


@dataclass(frozen=True)
class Component:
    name: str
    daemon: Daemon
    port: int
    metrics_port: int

    @classmethod
    def named(cls, component: str, release: str = "headrace") -> "Component":
        folder = scratch(component)
        return cls(f"{release}-{component}", Daemon(folder), reserve_port(folder), reserve_port(folder))

    def start(self) -> None:
        self.spawn()
        self.await_ready()

    def spawn(self) -> None:
        (container,) = _SYSTEM.get("deployment", self.name)["spec"]["template"]["spec"]["containers"]
        local = ["--address=127.0.0.1", f"--metrics-port={self.metrics_port}"]
        local += [f"--port={self.port}"] if container["name"] == "webhook" else []
        argv = [sys.executable, "-m", "headrace", *container["args"], *local]
        self.daemon.spawn(argv, env={**os.environ, "KUBECONFIG": str(self._kubeconfig())})

    def await_ready(self) -> None:
        self.daemon.await_ready(self.is_ready)

    def is_ready(self) -> bool:
        return bool(self._fetch("readyz"))

    def stop(self) -> None:
        self.daemon.stop(signal.SIGTERM, patience=15)

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self._fetch("metrics"))
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def writes(self) -> float:
        name = "headrace_operator_api_requests_total"
        return sum(self.metric(name, method=method) for method in ("POST", "PUT", "PATCH", "DELETE"))

    def _fetch(self, path: str) -> str:
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.metrics_port}/{path}", timeout=30) as response:
                return str(response.read().decode())
        except OSError:
            return ""

    def _kubeconfig(self) -> Path:
        config = json.loads(_SYSTEM("config", "view", "--minify", "--raw", "--output=json"))
        config["users"][0]["user"] = {"token": _SYSTEM("create", "token", self.name).strip()}
        path = self.daemon.directory / "kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path


class Installation:
    def __init__(self) -> None:
        self.operator, self.webhook = Component.named("operator"), Component.named("webhook")

    def __enter__(self) -> "Installation":
        _SYSTEM.helm("install", "headrace", CHART, "--create-namespace")
        self.operator.start()
        self.webhook.start()
        # The API server follows an ExternalName, and still checks the certificate against the Service's name.
        outside = {"type": "ExternalName", "externalName": "localhost", "clusterIP": "", "selector": None}
        _SYSTEM.patch("service", self.webhook.name, {"spec": outside})
        self.configure_webhook("/clientConfig/service/port", self.webhook.port)
        return self

    def __exit__(self, *_: object) -> None:
        self.operator.stop()
        self.webhook.stop()

    def configure_webhook(self, path: str, value: object) -> None:
        patch = json.dumps([{"op": "add", "path": f"/webhooks/0{path}", "value": value}])
        _SYSTEM("patch", "validatingwebhookconfiguration", self.webhook.name, "--type=json", f"--patch={patch}")
