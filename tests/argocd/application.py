"""The example's Application, on a Git repository of a test's own."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import yaml

from headrace_lab import LabError, wait_until
from headrace_lab.argocd import ArgoCD
from headrace_lab.places import CHECKOUT
from headrace_lab.programs import run
from tests.support.manifests import Object

EXAMPLE = CHECKOUT / "examples" / "argocd"


class Application:
    def __init__(self, argocd: ArgoCD, namespace: str, repository: Path, content: Path, **source: object) -> None:
        self.argocd, self.name, self._repository = argocd, namespace, repository
        self.folder = Path(shutil.copytree(content, repository / "app"))
        self._last_operation: Object = {}
        self._git("init", "--initial-branch=main")
        self._commit()
        body = yaml.safe_load((EXAMPLE / "application.yaml").read_text())
        body["metadata"]["name"] = self.name
        body["spec"]["source"] |= {"repoURL": repository.as_uri(), "path": "app", **source}
        body["spec"]["destination"]["namespace"] = namespace
        argocd.kube.apply(body)

    def edit(self, file: str, old: str, new: str) -> None:
        """Commits the edit, and returns once Argo CD has synced it."""
        path = self.folder / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        self._commit()
        self.refresh()
        self.wait_synced()

    def refresh(self) -> Object:
        """The status after a new comparison with Git."""
        status: Object = json.loads(self.argocd("app", "get", self.name, "--refresh", "--output=json"))["status"]
        return status

    def act(self, action: str) -> None:
        self.argocd("app", "actions", "run", self.name, action, "--kind=ReplicationGraph")

    def enabled_actions(self) -> set[str]:
        listed = self.argocd("app", "actions", "list", self.name, "--kind=ReplicationGraph", "--out=json")
        return {action["Action"] for action in json.loads(listed) if not action["Disabled"]}

    def health(self, kind: str) -> Object:
        """Of the only resource of that kind."""
        resources = json.loads(self.argocd("app", "get", self.name, "--output=json"))["status"]["resources"]
        (health,) = (resource["health"] for resource in resources if resource["kind"] == kind)
        return dict(health)

    def wait_for(self, wanted: Callable[[Object], object]) -> Object:
        seen: Object = {}

        def arrived() -> Object | None:
            nonlocal seen
            seen = self.argocd.kube.get("application", self.name).get("status", {})
            return seen if wanted(seen) else None

        try:
            return wait_until(arrived, f"application {self.name}", interval=0.3)
        except LabError as error:
            raise AssertionError(f"{error}; its status is {json.dumps(seen)}") from None

    def wait_health(self, health: str) -> Object:
        return self.wait_for(lambda status: status.get("health", {}).get("status") == health)

    def wait_synced(self) -> Object:
        revision = self._git("rev-parse", "HEAD").strip()

        def is_synced(status: Object) -> bool:
            sync, phase = status.get("sync", {}), status.get("operationState", {}).get("phase")
            return (sync.get("status"), sync.get("revision"), phase) == ("Synced", revision, "Succeeded")

        status = self.wait_for(is_synced)
        # Argo CD may apply a new resource twice before its own watch has seen it. Only what follows that is drift.
        self._last_operation = status["operationState"]
        return status

    def assert_no_drift(self, syncs: int = 1) -> None:
        """Self-heal would hide drift by mending it, so the syncs are counted too."""
        status = self.refresh()
        assert status["sync"]["status"] == "Synced", status["resources"]
        assert len(status["history"]) == syncs
        operation = status["operationState"]
        assert operation["startedAt"] == self._last_operation["startedAt"], f"self-heal has run: {operation}"

    def _commit(self) -> None:
        self._git("add", "app")
        self._git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Edit")

    def _git(self, *arguments: str) -> str:
        return run("git", *arguments, cwd=self._repository, env={"GIT_CONFIG_GLOBAL": "/dev/null"})
