"""The two resources, and the labels and annotations that go with them."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from headrace.spec.base import Model
from headrace.spec.graph import GraphSpec
from headrace.spec.handler import HandlerSpec

GROUP = "headrace.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

GRAPH_LABEL = f"{GROUP}/graph"
MODULE_LABEL = f"{GROUP}/module"
TARGET_LABEL = f"{GROUP}/target"


def module_selector(graph: str, module: str) -> dict[str, str]:
    role, _, target = module.partition("/")
    return {GRAPH_LABEL: graph, MODULE_LABEL: role} | ({TARGET_LABEL: target} if target else {})


def resume_annotation(target: str | None = None) -> str:
    """The annotation whose every new value resumes the graph, or one target of it."""
    return f"{GROUP}/resume.{target}" if target else f"{GROUP}/resume"


class Metadata(Model):
    name: str
    namespace: str = "default"
    uid: str = ""
    generation: int = 1
    annotations: dict[str, str] = Field(default_factory=dict)
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def seniority(self) -> tuple[float, str, str]:
        """Sorts the oldest first. Creation times are whole seconds, so names break ties."""
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0, self.namespace, self.name


class ReplicationGraph(Model):
    """Replicates one PostgreSQL database through Kafka to one or more PostgreSQL targets."""

    api_version: Literal["headrace.dev/v1alpha1"] = "headrace.dev/v1alpha1"
    kind: Literal["ReplicationGraph"] = "ReplicationGraph"
    metadata: Metadata
    spec: GraphSpec
    """The source, the queue and the targets."""


class ErrorHandler(Model):
    """Says what an error on one edge of a ReplicationGraph leads to."""

    api_version: Literal["headrace.dev/v1alpha1"] = "headrace.dev/v1alpha1"
    kind: Literal["ErrorHandler"] = "ErrorHandler"
    metadata: Metadata
    spec: HandlerSpec
    """The errors to match, and the action to take."""
