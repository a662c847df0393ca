"""Whether a manifest is admitted: the one verdict of the webhook, the reconciler and the command line."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from headrace.policy.admission.duplicates import clash
from headrace.policy.admission.graph_problems import changed_names, graph_problems, graph_warnings
from headrace.policy.admission.schema_problems import broken_rules, read
from headrace.spec.handler import CAPTURE_EDGES, HandlerSpec
from headrace.spec.patterns import GRAPH_NAME, NAMESPACE, OBJECT_NAME
from headrace.spec.resources import API_VERSION, ErrorHandler, Metadata, ReplicationGraph
from headrace.spec.rules import TextPattern
from headrace.spec.tables import TableName


@dataclass(frozen=True)
class Review:
    """Each entry gives the field's path and the cure."""

    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def review(body: dict[str, Any], old: dict[str, Any] | None, handlers: Iterable[ErrorHandler]) -> Review:
    """Judges a new or edited object, beside the handlers that exist. These may include the object itself."""
    if old is not None and body.get("spec") == old.get("spec"):
        # Otherwise an object that got past the webhook could never lose its finalizer.
        return Review()
    if body.get("apiVersion") != API_VERSION:
        return Review([f"apiVersion: must be {API_VERSION}"])
    if body.get("kind") == "ReplicationGraph":
        return _review_graph(body, old)
    if body.get("kind") == "ErrorHandler":
        return _review_handler(body, old, handlers)
    return Review(["kind: must be ReplicationGraph or ErrorHandler"])


def handler_problems(spec: HandlerSpec) -> list[str]:
    problems = list(broken_rules(spec))
    for index, table in enumerate(spec.tables or ()):
        try:
            TableName.parse(table)
        except ValueError as error:
            problems.append(f"spec.tables[{index}]: {error}")
    return problems


def _review_graph(body: dict[str, Any], old: dict[str, Any] | None) -> Review:
    graph = read(ReplicationGraph, body)
    if isinstance(graph, list):
        return Review(graph)
    problems = [*_metadata_problems(graph.metadata, GRAPH_NAME), *broken_rules(graph.spec), *graph_problems(graph)]
    if old is not None:
        problems += changed_names(body["spec"], old.get("spec", {}), graph.spec)
    return Review(problems, list(graph_warnings(graph.spec)))


def _review_handler(body: dict[str, Any], old: dict[str, Any] | None, handlers: Iterable[ErrorHandler]) -> Review:
    handler = read(ErrorHandler, body)
    if isinstance(handler, list):
        return Review(handler)
    problems = [*_metadata_problems(handler.metadata, OBJECT_NAME), *handler_problems(handler.spec)]
    before = read(ErrorHandler, old) if old else None
    for other in handlers:
        # Argo CD renames a handler by creating the new object while the old one is still terminating.
        if other.metadata.deletion_timestamp or (isinstance(before, ErrorHandler) and _beats(before, other)):
            continue
        if message := clash(handler, other):
            problems.append(f"spec: {message}")
    warnings = []
    if handler.spec.purge_errors and handler.spec.edge in CAPTURE_EDGES:
        warnings.append("spec.purgeErrors: is ignored on a capture edge; remove it, or set it on an applier's handler")
    return Review(problems, warnings)


def _beats(handler: ErrorHandler, other: ErrorHandler) -> bool:
    """A duplicate that got in must not block edits of the handler that is in effect."""
    return bool(clash(handler, other)) and handler.metadata.seniority < other.metadata.seniority


def _metadata_problems(metadata: Metadata, name_shape: TextPattern) -> Iterator[str]:
    for path, shape, value in (("name", name_shape, metadata.name), ("namespace", NAMESPACE, metadata.namespace)):
        try:
            shape.check(value)
        except ValueError as error:
            yield f"metadata.{path}: {error}"
