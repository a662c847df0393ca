"""A namespace of a test's own, in the lab's cluster."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from headrace_lab import LabError, wait_until
from headrace_lab.kubectl import Kubectl
from tests.support.manifests import Object, assert_condition_rules, conditions


@dataclass(frozen=True)
class Namespace(Kubectl):
    """kubectl in that namespace, and waits that check the condition rules on every status that they see."""

    @classmethod
    def create(cls) -> "Namespace":
        space = cls(f"test-{uuid.uuid4().hex[:8]}")
        metadata = {"name": space.namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        space.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return space

    def discard(self) -> None:
        self("delete", "namespace", self.namespace, "--wait=false", "--ignore-not-found")

    def wait_for(self, wanted: Callable[[Object], object], graph: str = "shop", timeout: float = 120) -> Object:
        """The first status of the graph's current generation that is as wanted."""
        seen: Object = {}

        def arrived() -> Object | None:
            nonlocal seen
            body = self.get("replicationgraph", graph)
            seen = body.get("status", {})
            if not body or seen["observedGeneration"] != body["metadata"]["generation"]:
                return None
            assert_condition_rules(seen)
            return seen if wanted(seen) else None

        try:
            return wait_until(arrived, f"graph {graph}", timeout, interval=0.2)
        except LabError as error:
            raise AssertionError(f"{error}; its status is {json.dumps(seen)}\n{self.logs(graph)}") from None

    def wait_state(self, state: str, graph: str = "shop", timeout: float = 120) -> Object:
        return self.wait_for(lambda status: status["state"] == state, graph, timeout)

    def wait_reason(self, reason: str, graph: str = "shop", timeout: float = 120) -> Object:
        """Waits for the Ready condition to have this reason."""
        return self.wait_for(lambda status: conditions(status)["Ready"]["reason"] == reason, graph, timeout)

    def wait_accepted(self, handler: str, reason: str = "Accepted") -> Object:
        def arrived() -> Object | None:
            body = self.get("errorhandler", handler)
            status: Object = body["status"]
            current = status["observedGeneration"] == body["metadata"]["generation"]
            return status if current and conditions(status)["Accepted"]["reason"] == reason else None

        return wait_until(arrived, f"handler {handler} to be {reason}", 60, interval=0.2)

    def wait_gone(self, kind: str, name: str, timeout: float = 120) -> None:
        wait_until(lambda: not self.get(kind, name), f"{kind} {name} to go", timeout, interval=0.2)

    def wait_event(self, reason: str, text: str = "") -> Object:
        def posted() -> Object | None:
            return next((e for e in self.items("events") if e["reason"] == reason and text in e["message"]), None)

        return wait_until(posted, f"an Event {reason} that says {text!r}", 60, interval=0.2)

    def pods(self, module: str, graph: str = "shop") -> list[Object]:
        """The pods of `capture` or `applier/<target>` that are not terminating."""
        role, _, target = module.partition("/")
        selector = f"headrace.dev/graph={graph},headrace.dev/module={role}"
        found = self.items("pods", selector + (f",headrace.dev/target={target}" if target else ""))
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def logs(self, graph: str = "shop", tail: int = 30) -> str:
        return self.attempt("logs", f"--selector=headrace.dev/graph={graph}", "--prefix", f"--tail={tail}").stdout
