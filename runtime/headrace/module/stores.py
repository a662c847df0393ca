"""Where a module's state object lives: a file under `headrace run`, a ConfigMap in a cluster."""

import json
import os
import ssl
import tempfile
import urllib.request
from pathlib import Path
from typing import Protocol

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_KEY = "state.json"


class Store(Protocol):
    figure_interval: float
    """The seconds between writes that change only numbers."""

    def load(self) -> str | None: ...

    def save(self, text: str) -> None: ...

    def published(self) -> str | None:
        """What others see now."""


class FileStore:
    figure_interval = 1.0

    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self) -> str | None:
        return self._path.read_text() if self._path.exists() else None

    def save(self, text: str) -> None:
        with tempfile.NamedTemporaryFile("w", dir=self._path.parent, delete=False) as draft:
            draft.write(text)
        os.replace(draft.name, self._path)

    def published(self) -> str | None:
        return self.load()


class ConfigMapStore:
    """Talks to the API by plain HTTPS, since the Kubernetes client alone would double a module's memory.

    A copy in the pod's own volume lets a restarted container go on while the API server is down.
    """

    figure_interval = 10.0

    def __init__(self, name: str) -> None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        namespace = (_ACCOUNT / "namespace").read_text()
        self._url = f"https://{address}/api/v1/namespaces/{namespace}/configmaps/{name}"
        self._tls = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
        self._copy = FileStore(Path(tempfile.gettempdir()) / _KEY)

    def load(self) -> str | None:
        return self._copy.load() or self.published()

    def published(self) -> str | None:
        text: str | None = json.loads(self._call("GET", None)).get("data", {}).get(_KEY)
        return text

    def save(self, text: str) -> None:
        self._copy.save(text)
        self._call("PATCH", json.dumps({"data": {_KEY: text}}).encode())

    def _call(self, method: str, body: bytes | None) -> bytes:
        headers = {
            "Authorization": f"Bearer {(_ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
        }
        request = urllib.request.Request(self._url, body, headers, method=method)
        with urllib.request.urlopen(request, timeout=5, context=self._tls) as response:
            return bytes(response.read())
