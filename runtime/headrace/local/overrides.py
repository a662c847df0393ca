"""What `suspend` and `resume` would patch in a cluster. It lasts for one run, and leaves the user's files alone."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from pydantic import Field

from headrace.files import replace
from headrace.spec.base import Model
from headrace.spec.resources import ReplicationGraph, resume_annotation

WHOLE_GRAPH = ""


class Overrides(Model):
    """Both maps are by target, or WHOLE_GRAPH."""

    suspend: dict[str, bool] = Field(default_factory=dict)
    resumes: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Overrides":
        return cls.model_validate_json(path.read_bytes())

    @classmethod
    @contextmanager
    def edit(cls, path: Path) -> Iterator["Overrides"]:
        """One editor at a time, so that two commands at once both take effect."""
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            overrides = cls.read(path) if path.exists() else cls()
            yield overrides
            overrides.write(path)

    def write(self, path: Path) -> None:
        replace(path, self.model_dump_json().encode())

    def resume(self, scope: str) -> None:
        self.resumes[scope] = uuid4().hex

    def yield_to_edit(self, before: ReplicationGraph, after: ReplicationGraph) -> None:
        """The later word wins, as it does when a manifest is applied after a patch."""
        old, new = _suspensions(before), _suspensions(after)
        self.suspend = {scope: value for scope, value in self.suspend.items() if old.get(scope) == new.get(scope)}

    def applied_to(self, manifest: ReplicationGraph) -> ReplicationGraph:
        graph = manifest.model_copy(deep=True)
        graph.spec.suspend = self.suspend.get(WHOLE_GRAPH, graph.spec.suspend)
        for target in graph.spec.targets:
            target.suspend = self.suspend.get(target.name, target.suspend)
        annotations = graph.metadata.annotations
        for scope, value in self.resumes.items():
            annotations[resume_annotation(scope)] = f"{annotations.get(resume_annotation(scope), '')}/{value}"
        return graph


def _suspensions(graph: ReplicationGraph) -> dict[str, bool | None]:
    return {WHOLE_GRAPH: graph.spec.suspend} | {target.name: target.suspend for target in graph.spec.targets}
