"""Where a module's state object lives: a file under `headrace run`, a ConfigMap in a cluster."""

import os
import tempfile
from pathlib import Path
from typing import Protocol

from headrace.module.pod_api import PodApi
from headrace.spec.module import CLEANED_UP_KEY, STATE_KEY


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
    """A copy in the pod's own volume lets a restarted container go on while the API server is down."""

    figure_interval = 10.0

    def __init__(self, api: PodApi, name: str) -> None:
        self._api = api
        self._path = f"/api/v1/namespaces/{api.namespace}/configmaps/{name}"
        self._copy = FileStore(Path(tempfile.gettempdir()) / STATE_KEY)

    def load(self) -> str | None:
        return self._copy.load() or self.published()

    def published(self) -> str | None:
        text: str | None = self._api.get(self._path).get("data", {}).get(STATE_KEY)
        return text

    def save(self, text: str) -> None:
        self._copy.save(text)
        self._api.patch(self._path, {"data": {STATE_KEY: text}})

    def note_cleaned_up(self) -> None:
        self._api.patch(self._path, {"data": {CLEANED_UP_KEY: "true"}})
