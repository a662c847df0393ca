"""A module's pod. It passes the restricted Pod Security level, whatever the graph says."""

from collections.abc import Iterable

from headrace.spec.commands import METRICS_PORT
from headrace.spec.module import ModuleConfig, secret_keys
from headrace.spec.pods import Pods
from headrace_operator.kinds import Body
from headrace_operator.options import WorkloadOptions

CONFIG_KEY = "config.json"
_CONFIG_DIR, _SECRETS_DIR = "/etc/headrace/config", "/etc/headrace/secrets"
_RESOURCES = {"requests": {"cpu": "50m", "memory": "128Mi"}}


def merge_pods(layers: Iterable[Pods | None]) -> Pods:
    """Later layers win: labels, annotations and node selectors key by key, the rest whole."""
    merged: Body = {"resources": _RESOURCES}
    for layer in filter(None, layers):
        for field, value in layer:
            if value is not None:
                by_key = field in ("labels", "annotations", "node_selector")
                merged[field] = merged.get(field, {}) | value if by_key else value
    return Pods(**merged)


def pod_template(
    config: ModuleConfig, config_map: str, labels: dict[str, str], pods: Pods, options: WorkloadOptions
) -> Body:
    """What the modules and the clean-up Job have in common."""
    mounts: dict[str, Body] = {_CONFIG_DIR: {"name": "config", "configMap": {"name": config_map}}}
    for index, (secret, keys) in enumerate(secret_keys(config).items()):
        # Optional, so that the module starts and says which Secret or key is missing.
        items = [{"key": key, "path": key} for key in keys]
        source = {"secretName": secret, "items": items, "optional": True, "defaultMode": 0o440}
        mounts[f"{_SECRETS_DIR}/{secret}"] = {"name": f"secret-{index}", "secret": source}
    mounts["/tmp"] = {"name": "tmp", "emptyDir": {}}
    container = {
        "name": "module",
        "image": options.image,
        "imagePullPolicy": options.pull_policy,
        "args": ["module", "--config", f"{_CONFIG_DIR}/{CONFIG_KEY}", "--secrets", _SECRETS_DIR],
        "env": [{"name": "HEADRACE_INSTANCE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "resources": pods.resources,
        "volumeMounts": [
            {"name": volume["name"], "mountPath": path, "readOnly": path != "/tmp"} for path, volume in mounts.items()
        ],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    group = {} if options.fs_group is None else {"fsGroup": options.fs_group}
    spec = {
        "containers": [container],
        "volumes": list(mounts.values()),
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, **group},
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 15,
        "imagePullSecrets": [{"name": name} for name in options.pull_secrets],
        **pods.model_dump(include={"node_selector", "tolerations", "affinity"}, exclude_none=True),
    }
    return {"metadata": {"labels": (pods.labels or {}) | labels, "annotations": pods.annotations or {}}, "spec": spec}


def serving() -> Body:
    """The container fields of a module that stays up. The command port is on loopback, and so is not declared."""

    def probe(path: str, period: int, failures: int) -> Body:
        get = {"path": path, "port": "metrics"}
        return {"httpGet": get, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}

    return {
        "ports": [{"name": "metrics", "containerPort": METRICS_PORT}],
        "startupProbe": probe("/readyz", 1, 300),
        "readinessProbe": probe("/readyz", 5, 2),
        "livenessProbe": probe("/healthz", 10, 4),
    }
