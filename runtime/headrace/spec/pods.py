"""What a user may set on a module's pod. The image and the command are never among it."""

from typing import Annotated, Any

from pydantic import WithJsonSchema

from headrace.spec.base import Spec

QUANTITY = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"
_AMOUNTS = {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True, "pattern": QUANTITY}}
_RESOURCES = {
    "requests": {**_AMOUNTS, "description": "What the container is sure to get, such as cpu: 500m."},
    "limits": {**_AMOUNTS, "description": "The most that the container may use, such as memory: 1Gi."},
}
_TOLERATION = {
    "key": {"type": "string", "description": "The taint's key."},
    "operator": {"type": "string", "description": "Equal or Exists."},
    "value": {"type": "string", "description": "The taint's value."},
    "effect": {"type": "string", "description": "NoSchedule, PreferNoSchedule or NoExecute."},
    "tolerationSeconds": {"type": "integer", "description": "How long a NoExecute taint is tolerated."},
}

Resources = Annotated[dict[str, Any], WithJsonSchema({"type": "object", "properties": _RESOURCES})]
Toleration = Annotated[dict[str, Any], WithJsonSchema({"type": "object", "properties": _TOLERATION})]


class Pods(Spec):
    resources: Resources | None = None
    """The container's requests and limits."""
    node_selector: dict[str, str] | None = None
    """The pod's node selector."""
    tolerations: list[Toleration] | None = None
    """The pod's tolerations."""
    affinity: dict[str, Any] | None = None
    """The pod's affinity."""
    labels: dict[str, str] | None = None
    """Labels to add to the pod."""
    annotations: dict[str, str] | None = None
    """Annotations to add to the pod."""
