"""kubectl and helm, bound to the lab's cluster and to no other."""

import json
import os
import subprocess
from dataclasses import dataclass, replace
from typing import Any

from headrace_lab.cluster.control_plane import CONTEXT
from headrace_lab.errors import LabError
from headrace_lab.programs import Argument, run
from headrace_lab.tools import tool

Object = dict[str, Any]


@dataclass(frozen=True)
class Kubectl:
    namespace: str = "default"
    user: str | None = None
    """Whom to impersonate."""

    def __call__(self, *arguments: Argument, stdin: str = "") -> str:
        return run(*self._argv(arguments), stdin=stdin)

    def attempt(self, *arguments: Argument, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(self._argv(arguments), input=stdin, capture_output=True, text=True)

    def within(self, namespace: str) -> "Kubectl":
        return replace(self, namespace=namespace)

    def acting_as(self, user: str) -> "Kubectl":
        return replace(self, user=user)

    def apply(self, *objects: Object) -> None:
        self("apply", "--filename=-", stdin=_documents(objects))

    def try_apply(self, *objects: Object, dry_run: bool = False) -> subprocess.CompletedProcess[str]:
        mode = "server" if dry_run else "none"
        return self.attempt("apply", "--filename=-", f"--dry-run={mode}", stdin=_documents(objects))

    def get(self, kind: str, name: str) -> Object:
        """Empty if there is no such object."""
        found: Object = json.loads(self("get", kind, name, "--output=json", "--ignore-not-found") or "{}")
        return found

    def items(self, kind: str, selector: str = "") -> list[Object]:
        found: list[Object] = json.loads(self("get", kind, "--output=json", f"--selector={selector}"))["items"]
        return found

    def patch(self, kind: str, name: str, patch: Object, *options: str) -> None:
        self("patch", kind, name, "--type=merge", f"--patch={json.dumps(patch)}", *options)

    def can(self, verb: str, resource: str, *options: str) -> bool:
        answer = self.attempt("auth", "can-i", verb, resource, *options)
        if not answer.stdout.startswith(("yes", "no")):
            raise LabError(f"kubectl auth can-i gave no answer: {answer.stderr}")
        return answer.stdout.startswith("yes")

    def helm(self, *arguments: Argument) -> str:
        _require_lab()
        return run(tool("helm"), f"--kube-context={CONTEXT}", f"--namespace={self.namespace}", *arguments)

    def _argv(self, arguments: tuple[Argument, ...]) -> list[Argument]:
        _require_lab()
        acting = [f"--as={self.user}"] if self.user else []
        return ["kubectl", f"--context={CONTEXT}", f"--namespace={self.namespace}", *acting, *arguments]


def _require_lab() -> None:
    if os.environ.get("LAB_CONTEXT") != CONTEXT:
        raise LabError("no lab cluster is running; run this as `hack/lab --cluster -- COMMAND`, or with --api")


def _documents(objects: tuple[Object, ...]) -> str:
    return "\n".join(map(json.dumps, objects))
