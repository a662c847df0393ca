"""The graphs, handlers and Secrets in a set of files, as admission judges them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headrace.local.errors import InputError
from headrace.local.manifests.documents import read_documents
from headrace.local.manifests.secrets import Secret, decode_secret
from headrace.policy.admission.review import review
from headrace.policy.admission.schema_problems import read
from headrace.spec.module import ModuleConfig, secret_keys
from headrace.spec.resources import GROUP, ErrorHandler, ReplicationGraph

_OUR_KINDS = ("ReplicationGraph", "ErrorHandler")


@dataclass
class Manifests:
    graphs: list[ReplicationGraph] = field(default_factory=list)
    handlers: list[ErrorHandler] = field(default_factory=list)
    secrets: dict[tuple[str, str], Secret] = field(default_factory=dict)
    """By namespace and name."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def secrets_for(self, graph: ReplicationGraph, config: ModuleConfig) -> dict[str, Secret]:
        """Of each Secret, only the keys that the module reads."""
        return {
            name: {key: secret[key] for key in keys if key in secret}
            for name, keys in secret_keys(config).items()
            if (secret := self.secrets.get((graph.metadata.namespace, name)))
        }


def review_manifests(paths: Sequence[Path], namespace: str | None = None) -> Manifests:
    """`namespace` is for the objects that name none, as with `kubectl apply -n`."""
    manifests = Manifests()
    origins: dict[tuple[str, str, str], Path] = {}
    for path, document in (it for it in read_documents(paths) if _concerns_us(it[1])):
        body = _placed(document, namespace or "default")
        kind, metadata = str(body.get("kind")), body["metadata"]
        home, name = str(metadata["namespace"]), str(metadata.get("name", ""))
        key = kind, home, name
        problems: list[str]
        warnings: list[str] = []
        if name and key in origins:
            problems = [f"metadata.name: is already defined in {origins[key]}; remove or rename one of the two"]
        elif kind == "Secret":
            problems = _add_secret(manifests, home, name, body)
        else:
            problems, warnings = _add_resource(manifests, body)
        origins.setdefault(key, path)
        label = f"{path}: {kind} {name}".rstrip()
        manifests.problems += [f"{label}: {problem}" for problem in problems]
        manifests.warnings += [f"{label}: {warning}" for warning in warnings]
    manifests.warnings += filter(None, (_unused(handler, manifests.graphs) for handler in manifests.handlers))
    return manifests


def load_manifests(paths: Sequence[Path], namespace: str | None = None) -> Manifests:
    """Manifests that are fit to run."""
    manifests = review_manifests(paths, namespace)
    if manifests.problems:
        raise InputError("\n".join(manifests.problems))
    if not manifests.graphs:
        raise InputError(f"there is no ReplicationGraph in {', '.join(map(str, paths))}; add its file with -f")
    return manifests


def _concerns_us(body: dict[str, Any]) -> bool:
    """A misspelled kind or group is ours to refuse: ignored, a handler would be missed only when it is needed."""
    kind, api_version = body.get("kind"), str(body.get("apiVersion", "v1"))
    if kind is None:
        return ("apiVersion" in body and GROUP in api_version) or "spec" in body
    return kind in _OUR_KINDS or api_version.startswith(GROUP) or (kind, api_version) == ("Secret", "v1")


def _placed(body: dict[str, Any], namespace: str) -> dict[str, Any]:
    """Keeps of the metadata what a person writes, so that a file saved from a cluster is judged as a new object."""
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    written = {name: metadata[name] for name in ("name", "annotations") if metadata.get(name) is not None}
    return body | {"metadata": written | {"namespace": metadata.get("namespace") or namespace}}


def _add_secret(manifests: Manifests, namespace: str, name: str, body: dict[str, Any]) -> list[str]:
    try:
        manifests.secrets[namespace, name] = decode_secret(body)
    except ValueError as error:
        return [str(error)]
    return []


def _add_resource(manifests: Manifests, body: dict[str, Any]) -> tuple[list[str], list[str]]:
    verdict = review(body, None, manifests.handlers)
    if not verdict.problems:
        if body["kind"] == "ReplicationGraph" and not isinstance(graph := read(ReplicationGraph, body), list):
            manifests.graphs.append(graph)
        if body["kind"] == "ErrorHandler" and not isinstance(handler := read(ErrorHandler, body), list):
            manifests.handlers.append(handler)
    return verdict.problems, verdict.warnings


def _unused(handler: ErrorHandler, graphs: Sequence[ReplicationGraph]) -> str | None:
    meta, spec = handler.metadata, handler.spec
    for graph in graphs:
        if (graph.metadata.namespace, graph.metadata.name) == (meta.namespace, spec.graph):
            if spec.target in (None, *(target.name for target in graph.spec.targets)):
                return None
            return (
                f"ErrorHandler {meta.name}: spec.target: {spec.graph} has no target {spec.target}, so it has no effect"
            )
    missing = f"ErrorHandler {meta.name}: spec.graph: these files have no graph {spec.graph} in {meta.namespace}"
    return missing if graphs else None
