"""What the webhook and `headrace validate` refuse."""

from typing import Any

import pytest

from headrace.policy.admission.claims import claims
from headrace.policy.admission.duplicates import settle_duplicates
from headrace.policy.admission.review import review
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from tests.support.manifests import Object, connection, graph, handler, target
from tests.support.refusals import REFUSALS, RENAMES

FORMULA = [{"table": "orders", "columns": [{"name": "id", "formula": "__import__('os')"}]}]
HMAC = [{"table": "t", "columns": [{"name": "c", "formula": "hmac(value)", "hmacKeySecretRef": {"name": "/etc"}}]}]
OFFLINE_ONLY = [
    (graph(source={"tables": [{"name": "a.b.c"}]}), "spec.source.tables[0].name", "write schema.table"),
    (graph(source={"tables": [{"name": "T"}, {"name": "public.t"}]}), "spec.source.tables[1].name", "already given"),
    (graph(source={"tables": []}), "spec.source.tables", "add an entry"),
    (graph(source={"tables": [{"name": "t", "insert_only": True}]}), "spec.source.tables[0].insert_only", "insertOnly"),
    (graph(source={"mappings": FORMULA}), "spec.source.mappings[0].columns[0].formula", ""),
    (graph(source={"mappings": HMAC}), "spec.source.mappings[0].columns[0].hmacKeySecretRef.name", "lower-case"),
    (graph(suspend="true"), "spec.suspend", "without quotes"),
    (graph(targets=[target(), target()]), "spec.targets[1].name", "a name of its own"),
    (graph(targets=[target(metadataSchema="é" * 40)]), "spec.targets[0].metadataSchema", "63 bytes"),
    (graph(queue={"errorTopic": {"name": "default_shop"}}), "spec.queue.errorTopic.name", "a name of its own"),
    (graph(pods={"labels": {"headrace.dev/graph": "x"}}), "spec.pods.labels[headrace.dev/graph]", "remove it"),
    (graph(pods={"annotations": {"sidecar.istio.io/proxyImage": "x"}}), "spec.pods.annotations", "cannot choose"),
    (graph(pods={"resources": {"limits": {"memory": "1 GB"}}}), "spec.pods.resources.limits.memory", "such as"),
    (handler(tables=["public.*"]), "spec.tables[0]", "name one table"),
    (handler("../up"), "metadata.name", "lower-case"),
    (handler() | {"apiVersion": "headrace.dev/v1"}, "apiVersion", "v1alpha1"),
]


def stored(name: str, second: int = 0, **spec: Any) -> Object:
    body = handler(name, **spec)
    body["metadata"]["creationTimestamp"] = f"2026-01-01T00:00:{second:02}Z"
    return body


def parsed(*bodies: Object) -> list[ErrorHandler]:
    return [ErrorHandler.model_validate(body) for body in bodies]


@pytest.mark.parametrize(("manifest", "path", "cure"), [*REFUSALS, *OFFLINE_ONLY])
def test_problem_has_path_and_cure(manifest: Object, path: str, cure: str) -> None:
    problems = review(manifest, None, ()).problems
    assert any(problem.startswith(path) and cure in problem for problem in problems), problems


@pytest.mark.parametrize(("manifest", "path"), RENAMES)
def test_names_cannot_be_changed(manifest: Object, path: str) -> None:
    assert review(manifest, None, ()).problems == []
    for new, old in ((manifest, graph()), (graph(), manifest)):
        (problem,) = review(new, old, ()).problems
        assert problem.startswith(path) and "cannot be changed" in problem


def test_nulls_and_numeric_topic_settings_are_read_as_the_api_server_reads_them() -> None:
    manifest = graph(source={"slot": None}, queue={"topic": {"config": {"retention.ms": 1000}}})
    assert review(manifest, None, ()).problems == []


@pytest.mark.parametrize(
    ("first", "second", "duplicates"),
    [
        ({}, {"action": "ABORT"}, True),
        ({"opcodes": ["INSERT"]}, {"opcodes": ["DELETE"]}, True),
        ({"target": "a"}, {}, True),
        ({"tables": ["Orders", "x"]}, {"tables": ['public."orders"']}, True),
        ({"target": "a"}, {"target": "b"}, False),
        ({"tables": ["orders"]}, {}, False),
        ({"tables": ["orders"]}, {"tables": ['"Orders"']}, False),
        ({"subtype": "PK"}, {}, False),
        ({"graph": "other"}, {}, False),
    ],
)
def test_duplicates(first: Object, second: Object, duplicates: bool) -> None:
    for ours, theirs in ((first, second), (second, first)):
        problems = review(handler("new", **ours), None, parsed(handler("old", **theirs))).problems
        assert ["duplicate of ErrorHandler old" in problem for problem in problems] == [True] * duplicates


def test_duplicate_that_got_in_blocks_neither_its_own_removal_nor_edits_of_the_winner() -> None:
    winner, loser = stored("winner", 1), stored("loser", 2)
    both = parsed(winner, loser)
    assert review(loser, loser, both).problems == []
    assert review(stored("winner", 1, continueMax=1), winner, both).problems == []
    assert review(stored("loser", 2, continueMax=1), loser, both).problems


def test_oldest_wins_and_a_loser_beats_no_one() -> None:
    chain = parsed(stored("c", 3, tables=["y"]), stored("b", 2, tables=["x", "y"]), stored("z", 1, tables=["x"]))
    assert list(settle_duplicates(chain)) == ["b"]
    assert list(settle_duplicates(parsed(stored("b"), stored("a")))) == ["b"]


def test_terminating_handler_is_no_duplicate() -> None:
    old = stored("old")
    old["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
    assert review(handler("new"), None, parsed(old)).problems == []
    assert settle_duplicates(parsed(old, stored("new", 1))) == {}


@pytest.mark.parametrize(("brokers", "shared"), [("kafka:9092", set()), ("b:1, kafka.infra:9092", {"topic"})])
def test_names_that_are_local_to_a_namespace_do_not_clash_across_namespaces(brokers: str, shared: set[str]) -> None:
    source = {"connection": connection("db"), "slot": {"name": "one"}}
    body = graph(source=source, queue={"bootstrapServers": brokers, "topic": {"name": "one"}})
    first, second = (
        set(claims(ReplicationGraph.model_validate(body | {"metadata": {"name": "shop", "namespace": namespace}})))
        for namespace in "ab"
    )
    assert {claim.what for claim in first & second} == shared
