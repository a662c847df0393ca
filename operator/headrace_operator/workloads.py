"""The objects that run a graph. Pure builders."""

import json
from collections.abc import Iterator, Sequence

from headrace.policy.configs import CAPTURE, module_configs
from headrace.spec.base import fingerprint
from headrace.spec.module import ModuleConfig
from headrace.spec.pods import Pods
from headrace.spec.resources import GROUP, ErrorHandler, ReplicationGraph, module_selector
from headrace_operator import naming
from headrace_operator.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    GRAPH,
    JOB,
    ROLE,
    ROLE_BINDING,
    SERVICE_ACCOUNT,
    ApiKind,
    Body,
)
from headrace_operator.options import WorkloadOptions
from headrace_operator.pod_template import CONFIG_KEY, merge_pods, pod_template, serving

# "<digest of the spec that we wrote>/<the generation that the write led to>". A later generation is a hand edit.
APPLIED = f"{GROUP}/applied"
_RBAC = "rbac.authorization.k8s.io"


def build_workloads(
    graph: ReplicationGraph, handlers: Sequence[ErrorHandler], options: WorkloadOptions
) -> Iterator[tuple[ApiKind, Body]]:
    """Each Deployment comes after the objects that its pod needs."""
    own_pods = {CAPTURE: graph.spec.source.pods} | {f"applier/{t.name}": t.pods for t in graph.spec.targets}
    for module, config in module_configs(graph, handlers).items():
        pods = merge_pods([options.pod_defaults, graph.spec.pods, own_pods[module]])
        yield from _module(graph, module, config, pods, options)


def build_cleanup_job(graph: ReplicationGraph, options: WorkloadOptions) -> Body:
    """It has no owner, because foreground deletion would remove it with the graph's other objects."""
    metadata = _metadata(graph, "cleanup", cleanup_name(graph), owner=None)
    pods = merge_pods([options.pod_defaults, graph.spec.pods, graph.spec.source.pods])
    template = pod_template(module_configs(graph, [])[CAPTURE], metadata["name"], metadata["labels"], pods, options)
    template["spec"] |= {"restartPolicy": "Never", "automountServiceAccountToken": False}
    template["spec"]["containers"][0]["args"].append("--cleanup")
    limits = {"activeDeadlineSeconds": options.cleanup_seconds, "backoffLimit": 6, "ttlSecondsAfterFinished": 3600}
    return JOB.body(metadata, spec={"template": template, **limits})


def build_cleanup_config(graph: ReplicationGraph, job_uid: str) -> Body:
    name = cleanup_name(graph)
    metadata = _metadata(graph, "cleanup", name, _owner(JOB, name, job_uid))
    return _config_map(metadata, module_configs(graph, [])[CAPTURE])


def cleanup_name(graph: ReplicationGraph) -> str:
    return f"{naming.workload_name(graph.metadata.name, 'cleanup')}-{graph.metadata.uid[:8]}"


def _module(
    graph: ReplicationGraph, module: str, config: ModuleConfig, pods: Pods, options: WorkloadOptions
) -> Iterator[tuple[ApiKind, Body]]:
    name, state = naming.workload_name(graph.metadata.name, module), naming.state_name(graph.metadata.name, module)
    config_map = f"{name}.{fingerprint(config)}"
    metadata = _metadata(graph, module, name, _owner(GRAPH, graph.metadata.name, graph.metadata.uid))
    rules = [_rule("", "configmaps", state, "get", "patch")]
    if module == CAPTURE:
        # By these it tells a deletion, for which it drops the slot, from a restart.
        rules.append(_rule(GROUP, GRAPH.plural, graph.metadata.name, "get"))
        rules.append(_rule("", "namespaces", graph.metadata.namespace, "get", "watch"))
    subject = {"kind": "ServiceAccount", "name": name, "namespace": graph.metadata.namespace}
    role = {"apiGroup": _RBAC, "kind": "Role", "name": name}
    yield SERVICE_ACCOUNT, SERVICE_ACCOUNT.body(metadata)
    yield ROLE, ROLE.body(metadata, rules=rules)
    yield ROLE_BINDING, ROLE_BINDING.body(metadata, subjects=[subject], roleRef=role)
    yield CONFIG_MAP, CONFIG_MAP.body(metadata | {"name": state})
    yield CONFIG_MAP, _config_map(metadata | {"name": config_map}, config)

    template = pod_template(config, config_map, metadata["labels"], pods, options)
    template["spec"]["serviceAccountName"] = name
    container = template["spec"]["containers"][0]
    container.update(serving(), args=[*container["args"], "--state-configmap", state])
    spec = {
        "replicas": 1,
        # The old pod is told to stop first, but is not waited for as with Recreate: on a lost node it never goes.
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        # An earlier ReplicaSet could not start, since its configuration is gone.
        "revisionHistoryLimit": 0,
        "selector": {"matchLabels": module_selector(graph.metadata.name, module)},
        "template": template,
    }
    annotations = {APPLIED: f"{fingerprint(json.dumps(spec, sort_keys=True))}/1"}
    yield DEPLOYMENT, DEPLOYMENT.body(metadata | {"annotations": annotations}, spec=spec)


def _rule(group: str, plural: str, name: str, *verbs: str) -> Body:
    return {"apiGroups": [group], "resources": [plural], "resourceNames": [name], "verbs": list(verbs)}


def _config_map(metadata: Body, config: ModuleConfig) -> Body:
    return CONFIG_MAP.body(metadata, immutable=True, data={CONFIG_KEY: config.model_dump_json(exclude_none=True)})


def _metadata(graph: ReplicationGraph, module: str, name: str, owner: Body | None) -> Body:
    return {
        "name": name,
        "namespace": graph.metadata.namespace,
        "labels": naming.labels(graph.metadata.name, module),
        "ownerReferences": [owner] if owner else [],
    }


def _owner(kind: ApiKind, name: str, uid: str) -> Body:
    reference = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid}
    return reference | {"controller": True, "blockOwnerDeletion": kind is GRAPH}
