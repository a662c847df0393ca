"""Checks of `pods`: what would break the workload, or have another controller run code in it."""

import re
from collections.abc import Iterator

from headrace.spec.pods import QUANTITY, Pods

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_RESERVED = re.compile(r"headrace\.dev/.*|app\.kubernetes\.io/(name|managed-by)|pod-template-hash")
# Injectors take an image or a command from these, and the kubelet a weaker security profile.
_RUNS_CODE = re.compile(
    r"[^/]*\.security\.(alpha|beta)\.kubernetes\.io/.*"
    r"|vault\.hashicorp\.com/agent-(image|inject-command|inject-template|configmap|.*json-patch).*"
    r"|sidecar\.istio\.io/(proxyImage|bootstrapOverride|userVolume.*)|inject\.istio\.io/templates"
    r"|config\.linkerd\.io/.*-image"
)


def pod_problems(path: str, pods: Pods) -> Iterator[str]:
    maps = {"labels": pods.labels, "annotations": pods.annotations, "nodeSelector": pods.node_selector}
    for field, entries in maps.items():
        for key, value in (entries or {}).items():
            if problem := _entry_problem(key, None if field == "annotations" else value):
                yield f"{path}.{field}[{key}]: {problem}"
    for field, amounts in (pods.resources or {}).items():
        if field not in ("requests", "limits") or not isinstance(amounts, dict):
            yield f"{path}.resources.{field}: give requests and limits, each such as {{cpu: 500m, memory: 1Gi}}"
            continue
        for name, amount in amounts.items():
            if isinstance(amount, float) or not re.fullmatch(QUANTITY, str(amount)):
                yield f"{path}.resources.{field}.{name}: give a quantity, such as 2, 500m or 1Gi"
    for field in (pods.affinity or {}).keys() - {"nodeAffinity", "podAffinity", "podAntiAffinity"}:
        yield f"{path}.affinity.{field}: unknown field; use nodeAffinity, podAffinity or podAntiAffinity"


def _entry_problem(key: str, label_value: str | None) -> str | None:
    if not _KEY.fullmatch(key):
        return "is not a valid key; write name or example.com/name, with at most 63 characters in the name"
    if _RESERVED.fullmatch(key):
        return "Headrace sets this key itself; remove it"
    if _RUNS_CODE.fullmatch(key):
        return "a manifest cannot choose an image, a command or a security profile; remove it"
    if label_value and not re.fullmatch(_NAME, label_value):
        return "is not a valid value; use at most 63 letters, digits, '-', '_' and '.'"
    return None
