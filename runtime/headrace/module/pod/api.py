"""The Kubernetes API as a module's pod sees it, by plain HTTPS: the client library would double a module's memory."""

import json
import os
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TIMEOUT_SECONDS = 5
_WATCH_SECONDS = 300


class PodApi:
    """Every failure is an OSError."""

    def __init__(self, account: Path = _ACCOUNT) -> None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        self.namespace = (account / "namespace").read_text()
        self._server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        self._token = account / "token"
        self._tls = ssl.create_default_context(cafile=account / "ca.crt")
        # Older clusters' CAs lack the key identifiers that this asks for. The chain and the name are still verified.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def get(self, path: str) -> Any:
        with self._open("GET", path) as response:
            return json.load(response)

    def patch(self, path: str, patch: object) -> None:
        with self._open("PATCH", path, json.dumps(patch).encode()) as response:
            response.read()

    def watch(self, path: str) -> Iterator[Any]:
        """The object as it is now and after each change, until the server ends the watch."""
        with self._open("GET", f"{path}?timeoutSeconds={_WATCH_SECONDS}", timeout=_WATCH_SECONDS + 30) as response:
            for line in response:
                yield json.loads(line)["object"]

    @contextmanager
    def _open(
        self, method: str, path: str, body: bytes | None = None, timeout: float = _TIMEOUT_SECONDS
    ) -> Iterator[HTTPResponse]:
        headers = {"Authorization": f"Bearer {self._token.read_text()}", "Content-Type": "application/merge-patch+json"}
        request = urllib.request.Request(self._server + path, body, headers, method=method)
        try:
            with urllib.request.urlopen(request, timeout=timeout, context=self._tls) as response:
                yield response
        except (HTTPException, json.JSONDecodeError) as error:
            raise OSError(f"the API server's answer was cut short ({type(error).__name__})") from error
