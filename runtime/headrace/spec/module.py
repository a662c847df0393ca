"""What a module is told when it starts. It holds only what that module uses, so other edits do not restart it."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from headrace.spec.base import Model
from headrace.spec.connections import Queue
from headrace.spec.graph import Source, Target
from headrace.spec.handler import HandlerSpec
from headrace.spec.names import Names


class Handler(Model):
    name: str
    spec: HandlerSpec


class ModuleConfig(Model):
    graph: str
    """namespace/name."""
    names: Names
    queue: Queue
    handlers: list[Handler]
    """The accepted handlers on this module's two edges."""
    resync_policy: Literal["Automatic", "Manual"]
    suspended: bool
    resume_token: str
    """Changes with each start or resume that a user asks for, and at no other time."""


class CaptureConfig(ModuleConfig):
    role: Literal["capture"] = "capture"
    source: Source
    targets: list[str]
    """The targets that start with a copy, so that one copy can serve them all."""
    uses_conflict_topic: bool


class ApplierConfig(ModuleConfig):
    role: Literal["applier"] = "applier"
    target: Target


def parse_config(text: str) -> CaptureConfig | ApplierConfig:
    adapter: TypeAdapter[CaptureConfig | ApplierConfig] = TypeAdapter(
        Annotated[CaptureConfig | ApplierConfig, Field(discriminator="role")]
    )
    return adapter.validate_json(text)
