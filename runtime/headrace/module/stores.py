"""Where a module's state object lives: a file under `headrace run`, a ConfigMap in a cluster."""

import tempfile
from pathlib import Path

from headrace.files import replace
from headrace.module.pod.api import PodApi
from headrace.spec.module import CLEANED_UP_KEY, STATE_KEY


class FileStore:
    figure_interval = 1.0
    """The seconds between writes that change only numbers."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self) -> str | None:
        return self._path.read_text() if self._path.exists() else None

    def save(self, text: str) -> None:
        replace(self._path, text.encode())

    def published(self) -> str | None:
        """What others see now."""
        return self.load()


class ConfigMapStore(FileStore):
    """A copy in the pod's own volume lets a restarted container go on while the API server is down."""

    figure_interval = 10.0

    def __init__(self, api: PodApi, name: str) -> None:
        self._api = api
        self._url = f"/api/v1/namespaces/{api.namespace}/configmaps/{name}"
        super().__init__(Path(tempfile.gettempdir()) / STATE_KEY)

    def load(self) -> str | None:
        return super().load() or self.published()

    def published(self) -> str | None:
        text: str | None = self._api.get(self._url).get("data", {}).get(STATE_KEY)
        return text

    def save(self, text: str) -> None:
        super().save(text)
        self._api.patch(self._url, {"data": {STATE_KEY: text}})

    def note_cleaned_up(self) -> None:
        self._api.patch(self._url, {"data": {CLEANED_UP_KEY: "true"}})
