"""Tells a pod whether its graph is being deleted for good, by itself or with its namespace.

A stop signal proves nothing, since a restart, an eviction and an upgrade send the same one. Only the API server's own
answer counts, and no answer means no.
"""

import time
from contextlib import suppress
from typing import Any

from headrace.module.pod.api import PodApi
from headrace.spec.resources import API_VERSION

_PAUSE_SECONDS = 3


class DeletionWatch:
    def __init__(self, api: PodApi, graph: str) -> None:
        self._api = api
        self._graph = f"/apis/{API_VERSION}/namespaces/{api.namespace}/replicationgraphs/{graph}"

    def is_confirmed(self) -> bool:
        """The policy is read live, because the operator may not have seen its latest edit."""
        try:
            graph = self._api.get(self._graph)
            if graph["spec"].get("deletionPolicy") == "Retain":
                return False
            return _is_terminating(graph) or _is_terminating(self._api.get(f"/api/v1/namespaces/{self._api.namespace}"))
        except OSError:
            return False

    def wait(self) -> None:
        """Returns once the namespace's deletion is confirmed.

        Kubernetes leaves a deleted namespace alone for five seconds. After that, versions before 1.33 may take the
        pod's rights away before they signal it, so the signal would come too late to ask.
        """
        while True:
            with suppress(OSError):
                # The only form of this watch that a Role can grant; the other needs a ClusterRole.
                for namespace in self._api.watch(f"/api/v1/watch/namespaces/{self._api.namespace}"):
                    if _is_terminating(namespace):
                        break
            if self.is_confirmed():
                return
            time.sleep(_PAUSE_SECONDS)


def _is_terminating(body: Any) -> bool:
    return "deletionTimestamp" in body["metadata"]
