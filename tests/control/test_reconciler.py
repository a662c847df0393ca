"""The workloads follow the spec, and a graph that must not start does not."""

import json

import pytest

from headrace_lab import wait_until
from tests.control.modules import config_map_of, deployment, start
from tests.support.manifests import Object, conditions, graph, handler, target
from tests.support.namespace import Namespace

OWNED = "deployments,configmaps,serviceaccounts,roles,rolebindings"


def config(kube: Namespace, module: str) -> Object:
    def mounted() -> Object:
        return kube.get("configmap", config_map_of(deployment(kube, module)["spec"]["template"]["spec"]))

    found: Object = json.loads(wait_until(mounted, "the configuration")["data"]["config.json"])
    return found


def test_edit_restarts_only_the_module_that_it_concerns(kube: Namespace) -> None:
    kube.apply(graph(targets=[target(), target("other")]))
    kube.wait_state("Pending")
    kube.apply(handler(target="other"))
    kube.wait_accepted("skip")
    generations = [deployment(kube, m)["metadata"]["generation"] for m in ("capture", "applier/copy", "applier/other")]
    assert generations == [1, 1, 2]
    assert len(kube.items("configmaps", "headrace.dev/target=other")) == 2

    kube.apply(graph())
    kube.wait_accepted("skip", "TargetNotFound")
    assert kube.items(OWNED, "headrace.dev/target=other") == []


def test_edited_and_deleted_objects_are_restored(kube: Namespace) -> None:
    def built() -> Object:
        objects = kube.items(OWNED, "headrace.dev/graph")
        return {(o["kind"], o["metadata"]["name"]): [o.get(f) for f in ("spec", "rules", "subjects")] for o in objects}

    kube.apply(graph())
    kube.wait_state("Pending")
    before = built()
    kube("set", "env", "deployment/shop-capture", "EXTRA=1")
    kube("scale", "deployment/shop-applier-copy", "--replicas=0")
    kube.patch("role", "shop-capture", {"rules": []})
    kube("label", "rolebinding", "shop-capture", "app.kubernetes.io/managed-by-", "headrace.dev/graph-")
    kube("delete", "configmaps,serviceaccounts,rolebindings", "--selector=headrace.dev/target")
    wait_until(lambda: built() == before, "every object to be as built", 30, 0.2)


def test_graph_with_duplicate_handlers_does_not_start(kube: Namespace, no_webhook: None) -> None:
    kube.apply(handler("first"), handler("second", action="ABORT"))
    kube.wait_accepted("first", "GraphNotFound")
    kube.apply(graph())
    assert "second is a duplicate of ErrorHandler first" in kube.wait_reason("DuplicateHandler")["message"]
    assert conditions(kube.wait_accepted("second", "Duplicate"))["Accepted"]["status"] == "False"
    assert kube.items("deployments") == []
    kube("delete", "eh", "first")
    kube.wait_accepted("second")
    assert [each["name"] for each in config(kube, "applier/copy")["handlers"]] == ["second"]


def test_running_graph_goes_on_with_the_older_handler(kube: Namespace, no_webhook: None) -> None:
    start(kube, graph(), handler("first"))
    kube.apply(handler("second", action="ABORT"), handler("wrong", subtype="PK", tables=["public.*"]))
    kube.wait_accepted("second", "Duplicate")
    kube.wait_accepted("wrong", "Invalid")
    kube.wait_event("Duplicate", "first")
    assert kube.get("rg", "shop")["status"]["state"] == "Healthy"
    assert [each["name"] for each in config(kube, "applier/copy")["handlers"]] == ["first"]


def test_invalid_spec_past_the_webhook_leaves_the_pods_alone(kube: Namespace, no_webhook: None) -> None:
    start(kube, graph())
    kube.apply(graph(source={"tables": [{"name": "a.b.c"}]}))
    assert "spec.source.tables[0].name" in kube.wait_reason("InvalidSpec")["message"]
    assert deployment(kube, "capture")["metadata"]["generation"] == 1


@pytest.mark.parametrize(
    ("shared", "reason"),
    [({"queue": {"topic": {"name": "one"}}}, "TopicInUse"), ({"source": {"slot": {"name": "one"}}}, "SlotInUse")],
)
def test_second_graph_on_one_topic_or_slot_is_told_so(kube: Namespace, shared: Object, reason: str) -> None:
    kube.apply(graph("first", **shared), graph("second", **shared))
    assert f"in use by graph {kube.namespace}/first" in kube.wait_reason(reason, "second")["message"]
    assert kube.items("deployments", "headrace.dev/graph=second") == []
    kube("delete", "rg", "first")
    assert deployment(kube, "capture", "second")


def test_someone_elses_object_is_not_taken_over(kube: Namespace) -> None:
    kube("create", "serviceaccount", "shop-capture")
    kube.apply(graph())
    assert "ServiceAccount shop-capture" in kube.wait_reason("NameTaken")["message"]
    assert "ownerReferences" not in kube.get("serviceaccount", "shop-capture")["metadata"]


def test_refused_workload_shows_in_status(kube: Namespace) -> None:
    kube.apply(graph(pods={"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}))
    assert "less than or equal to cpu limit" in kube.wait_reason("WorkloadRefused")["message"]


def test_longest_names_fit(kube: Namespace) -> None:
    name, copy = "a." + "g" * 61, "t" * 56
    kube.apply(graph(name, targets=[target(copy)]))
    kube("annotate", "rg", name, f"headrace.dev/resume.{copy}=1")
    assert wait_until(lambda: kube.pods(f"applier/{copy}", name), "the applier's pod", 30, 0.2)
