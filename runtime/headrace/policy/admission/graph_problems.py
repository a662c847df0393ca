"""Checks of a graph that go beyond its schema."""

import re
from collections.abc import Iterator
from typing import Any

from headrace.mapping.validation import mapping_problems
from headrace.policy.admission.pod_problems import pod_problems
from headrace.spec.base import Spec, walk
from headrace.spec.connections import Authentication
from headrace.spec.graph import GraphSpec, Source, Target
from headrace.spec.names import resolve_names
from headrace.spec.pods import Pods
from headrace.spec.resources import ReplicationGraph
from headrace.spec.tables import MAX_IDENTIFIER_BYTES, TablePattern


def graph_problems(graph: ReplicationGraph) -> Iterator[str]:
    yield from _table_problems(graph.spec.source)
    yield from _target_problems(graph.spec)
    yield from _name_problems(graph)
    yield from _extension_problems(graph.spec.queue.authentication)
    for path, model in walk(graph.spec, "spec"):
        if isinstance(model, Pods):
            yield from pod_problems(path, model)
        elif isinstance(model, Source | Target):
            yield from (f"{path}.mappings{field}: {cure}" for field, cure in mapping_problems(model.mappings))


def graph_warnings(spec: GraphSpec) -> Iterator[str]:
    topic = spec.queue.topic
    if not topic.managed and (topic.replicas or topic.config):
        yield "spec.queue.topic: replicas and config are ignored when managed is false; set them on the topic itself"
    login = spec.queue.authentication
    if login and login.type in ("plain", "oauth") and not spec.queue.tls:
        what = "password" if login.type == "plain" else "token"
        yield f"spec.queue.authentication: {login.type} sends the {what} in the clear; add spec.queue.tls"
    if login and (login.token_endpoint_uri or "").startswith("http:"):
        yield "spec.queue.authentication.tokenEndpointUri: http sends the client's secret in the clear; use https"


def changed_names(new: dict[str, Any], old: dict[str, Any], spec: GraphSpec) -> Iterator[str]:
    """The immutable fields in which two valid specs differ."""
    parts: list[tuple[str, Spec, Any, Any]] = [
        ("source", spec.source, new["source"], old.get("source")),
        ("queue", spec.queue, new["queue"], old.get("queue")),
    ]
    old_targets = {target.get("name"): target for target in old.get("targets", ())}
    for index, target in enumerate(spec.targets):
        if target.name in old_targets:
            parts.append((f"targets[{index}]", target, new["targets"][index], old_targets[target.name]))
    for path, model, now, before in parts:
        for rule in model.immutable:
            if rule.value(now) != rule.value(before):
                yield f"spec.{path}.{rule.field}: {rule.message}"


def _table_problems(source: Source) -> Iterator[str]:
    listed: dict[TablePattern, str] = {}
    entries = [(f"spec.source.tables[{index}].name", table.name) for index, table in enumerate(source.tables)]
    entries += [(f"spec.source.exclude[{index}]", name) for index, name in enumerate(source.exclude)]
    for path, name in entries:
        try:
            first = listed.setdefault(TablePattern.parse(name), path)
        except ValueError as error:
            yield f"{path}: {error}"
            continue
        if first != path:
            yield f"{path}: {name} is already given at {first}; remove one of the two"


def _target_problems(spec: GraphSpec) -> Iterator[str]:
    names = [target.name for target in spec.targets]
    for index, target in enumerate(spec.targets):
        if target.name in names[:index]:
            yield f"spec.targets[{index}].name: duplicate target {target.name}; give each a name of its own"
        if len(target.metadata_schema.encode()) > MAX_IDENTIFIER_BYTES:
            yield f"spec.targets[{index}].metadataSchema: shorten it to {MAX_IDENTIFIER_BYTES} bytes"


def _extension_problems(login: Authentication | None) -> Iterator[str]:
    for name, value in ((login and login.extensions) or {}).items():
        path = f"spec.queue.authentication.extensions[{name}]"
        if name == "auth" or not re.fullmatch("[A-Za-z]+", name):
            yield f"{path}: SASL allows only letters in the name, and reserves auth; rename it"
        # The client takes them as one list, in which a comma separates and a backslash escapes.
        if not re.fullmatch(r"[!-~]+", value) or {",", "\\"} & set(value):
            yield f"{path}: give a value in ASCII, with no space, comma or backslash"


def _name_problems(graph: ReplicationGraph) -> Iterator[str]:
    names = resolve_names(graph.metadata.namespace, graph.metadata.name, graph.spec)
    if len(names.publication.encode()) > MAX_IDENTIFIER_BYTES:
        yield f"spec.source.publication.name: shorten it to {MAX_IDENTIFIER_BYTES} bytes"
    # Kafka refuses two topics whose names differ only by '.' and '_'.
    taken = {names.topic.replace(".", "_"), names.control_topic.replace(".", "_")}
    for field, topic in (("errorTopic", names.error_topic), ("conflictTopic", names.conflict_topic)):
        if topic.replace(".", "_") in taken:
            yield f"spec.queue.{field}.name: {topic} is another of this graph's topics; choose a name of its own"
        taken.add(topic.replace(".", "_"))
