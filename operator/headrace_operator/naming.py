"""The names and labels of a graph's objects."""

from headrace.spec.base import fingerprint
from headrace.spec.resources import MODULE_LABEL, TARGET_LABEL, module_selector
from headrace_operator.kinds import MANAGED_LABEL, MANAGED_VALUE

# Leaves room for the suffixes of a ReplicaSet and a pod within a host name's 63 characters.
_LONGEST = 46


def workload_name(graph: str, module: str) -> str:
    """`shop-capture` or `shop-applier-reporting`, with a digest where another graph could spell the same name."""
    name = f"{graph}-{module.replace('/', '-')}"
    if len(name) <= _LONGEST and "-applier" not in graph and "." not in graph:
        return name
    return f"{name.replace('.', '-')[: _LONGEST - 9]}-{fingerprint(graph, module)[:8]}"


def state_name(graph: str, module: str) -> str:
    return f"{workload_name(graph, module)}.state"


def labels(graph: str, module: str) -> dict[str, str]:
    return module_selector(graph, module) | {"app.kubernetes.io/name": "headrace-module", MANAGED_LABEL: MANAGED_VALUE}


def module_of(labels: dict[str, str]) -> str:
    role, target = labels.get(MODULE_LABEL, ""), labels.get(TARGET_LABEL)
    return f"{role}/{target}" if target else role
