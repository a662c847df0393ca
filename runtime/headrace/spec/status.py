"""The status of both resources. It holds no row values and no credentials."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from headrace.spec.base import Model
from headrace.spec.handler import Action, ErrorType, Retry
from headrace.spec.names import Names
from headrace.spec.report import ErrorReport, Figures, State


class Condition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """A stable PascalCase name for the cause."""
    message: str
    """The cause, and what to do next."""
    observed_generation: int
    """The generation of the spec that it was derived from."""
    last_transition_time: datetime
    """When the status last flipped."""


Conditions = Annotated[
    list[Condition], Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})
]


class NodeStatus(Figures):
    name: str
    """source, capture, queue, applier/<target> or target/<target>."""
    state: State
    """The node's state. Red marks the server at fault, and Aborted a module that has stopped."""


class EdgeStatus(Model):
    name: str
    """source-capture, capture-queue, queue-applier/<target> or applier-target/<target>."""
    state: State
    """The edge's state."""
    attempt: int = 0
    """The number of the current retry."""
    error: ErrorReport | None = None
    """Why the edge is Retrying or Red."""


class BuiltInHandler(Model):
    type: ErrorType = ErrorType.CONNECTION
    """The kind of error."""
    action: Action = Action.RETRY
    """What the error leads to."""
    retry: Retry = Field(default_factory=Retry)
    """How it is retried."""


class Status(Model):
    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    conditions: Conditions = Field(default_factory=list)
    """The standard conditions."""

    def condition(self, type_: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == type_), None)

    def wire(self) -> dict[str, Any]:
        """The status as the API server stores it."""
        return self.model_dump(mode="json", exclude_none=True)


class GraphStatus(Status):
    state: State = State.PENDING
    """The state of the worst module or edge."""
    message: str = ""
    """The Ready condition's message."""
    lag_seconds: int | None = None
    """The lag of the target that is furthest behind; absent if none is known to lag and one's lag is unknown."""
    skipped: int = 0
    """Skipped changes that have not been repaired or discarded, over all targets."""
    nodes: list[NodeStatus] = Field(default_factory=list)
    """The servers and the modules."""
    edges: list[EdgeStatus] = Field(default_factory=list)
    """The links between them."""
    names: Names | None = None
    """The names in use on the source and in Kafka."""
    metadata_schemas: dict[str, str] = Field(default_factory=dict)
    """The schema of Headrace's own tables, by target."""
    built_in_handler: BuiltInHandler = Field(default_factory=BuiltInHandler)
    """The handler that every edge has, and that comes after all others."""
    started: bool = False
    """Whether a module has ever got past Pending."""
    owns_slot: bool = False
    """Whether capture created the slot, so that deleting the graph drops it."""


class HandlerStatus(Status):
    fired: int = 0
    """How often the handler has taken an error."""
