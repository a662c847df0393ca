"""What a module is told when it starts. It holds only what that module uses, so other edits do not restart it."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from headrace.spec.base import Model, walk
from headrace.spec.connections import Queue, SecretRef
from headrace.spec.graph import Audit, Copy, Source, Target
from headrace.spec.handler import HandlerSpec
from headrace.spec.names import Names

# In a module's ConfigMap: its state, and capture's note that it has dropped a deleted graph's slot and publications.
STATE_KEY, CLEANED_UP_KEY = "state.json", "cleaned-up"
# The references that have no `key`, by the end of their path.
FIXED_SECRET_KEYS = {
    "connection.credentialsSecretRef": ("username", "password"),
    "authentication.credentialsSecretRef": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    "tls.clientCertSecretRef": ("tls.crt", "tls.key", "user.crt", "user.key"),
}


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
    copying: Copy = Field(default_factory=Copy)


class ApplierConfig(ModuleConfig):
    role: Literal["applier"] = "applier"
    target: Target
    audit: Audit = Field(default_factory=Audit)


AnyConfig = Annotated[CaptureConfig | ApplierConfig, Field(discriminator="role")]


def parse_config(text: str) -> AnyConfig:
    return TypeAdapter[AnyConfig](AnyConfig).validate_json(text)


def secret_keys(config: ModuleConfig) -> dict[str, list[str]]:
    """The keys that the module may read, by Secret, sorted. It gets no others, since a CA's Secret also has its key."""
    found: dict[str, set[str]] = {}
    for path, model in walk(config):
        if isinstance(model, SecretRef):
            key, place = getattr(model, "key", None), ".".join(path.split(".")[-2:])
            found.setdefault(model.name, set()).update([key] if key else FIXED_SECRET_KEYS[place])
    return {name: sorted(found[name]) for name in sorted(found)}
