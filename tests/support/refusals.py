"""Manifests that their schema alone refuses, each with the field's path and a part of the cure."""

import pytest

from tests.support.manifests import graph, handler, target

_HOST = {"host": "db", "database": "shop", "credentialsSecretRef": {"name": "db"}}
_RETRY = {"type": "CONNECTION_ERROR", "action": "RETRY"}
_CASES = [
    (handler(type="CONNECTION_ERROR"), "spec.action", "RETRY or ABORT"),
    (handler(type="DML_ERROR"), "spec.action", "ABORT or RETRY"),
    (handler(type="ANY_ERROR", action="RETRY"), "spec.action", "ABORT or CONTINUE"),
    (handler(edge="capture-queue"), "spec.edge", "set edge to applier-target"),
    (handler(type="TRANSFORMATION_ERROR", edge="queue-applier"), "spec.edge", "capture-queue or applier-target"),
    (handler(type="ANY_ERROR", subtype="PK"), "spec.subtype", "remove subtype"),
    (handler(action="ABORT", continueMax=3), "spec.continueMax", "set action to CONTINUE"),
    (handler(continueMax=0), "spec.continueMax", "greater than or equal to 1"),
    (handler(type="DML_ERROR", action="RETRY", retry={}), "spec.retry", "remove it"),
    (handler(**_RETRY, opcodes=["INSERT"]), "spec.opcodes", "remove opcodes"),
    (handler(**_RETRY, tables=["orders"]), "spec.tables", "remove tables"),
    (handler(**_RETRY, edge="source-capture", target="copy"), "spec.target", "remove target"),
    (handler(action="SKIP"), "spec.action", "CONTINUE"),
    (graph("g" * 64), "metadata.name", "63 characters"),
    (graph(source={"connection": {}}), "spec.source.connection.uriSecretRef", "give either"),
    (graph(source={"connection": {"host": "db"}}), "spec.source.connection.database", "name the database"),
    (graph(source={"connection": _HOST | {"host": "/run/x"}}), "spec.source.connection.host", "no scheme or path"),
    (
        graph(source={"connection": {"uriSecretRef": {"name": "db"}, "port": 1}}),
        "spec.source.connection.uriSecretRef",
        "remove those fields",
    ),
    (graph(targets=[target(secret="../up")]), "spec.targets[0].connection.uriSecretRef.name", "lower-case letters"),
    (
        graph(source={"connection": {"uriSecretRef": {"name": "db", "key": "..data"}}}),
        "spec.source.connection.uriSecretRef.key",
        "name a key",
    ),
    (graph(source={"slot": {"name": "My-Slot"}}), "spec.source.slot.name", "lower-case letters, digits and '_'"),
    (graph(source={"slot": {"maxRetainedWal": "20 GB"}}), "spec.source.slot.maxRetainedWal", "such as 512Mi"),
    (graph(queue={"topic": {"name": "a/b"}}), "spec.queue.topic.name", "ASCII letters"),
    (graph(queue={"topic": {"config": {"cleanup.policy": "compact"}}}), "spec.queue.topic.config", "to delete"),
    (graph(queue={"bootstrapServers": "http://kafka"}), "spec.queue.bootstrapServers", "host:port"),
    (graph(targets=[target("Copy")]), "spec.targets[0].name", "lower-case letters"),
    (graph(targets=[target(metadataSchema="pg_x")]), "spec.targets[0].metadataSchema", "choose another"),
    (graph(pods={"image": "other"}), "spec.pods.image", "unknown field"),
]
REFUSALS = [pytest.param(*case, id=f"{case[1]}-{index}") for index, case in enumerate(_CASES)]

RENAMES = [
    pytest.param(graph(source={"slot": {"name": "other"}}), "spec.source.slot.name", id="slot"),
    pytest.param(graph(source={"publication": {"name": "other"}}), "spec.source.publication.name", id="publication"),
    pytest.param(graph(queue={"topic": {"name": "other"}}), "spec.queue.topic.name", id="topic"),
    pytest.param(graph(targets=[target(metadataSchema="other")]), "spec.targets[0].metadataSchema", id="schema"),
]
