"""Admission, through kubectl apply and the webhook's real pods."""

from concurrent.futures import ThreadPoolExecutor

from headrace_lab import wait_until
from tests.support.manifests import conditions, graph, handler
from tests.support.namespace import Namespace


def test_duplicate_is_refused_on_create_and_on_update_but_an_edit_is_admitted(kube: Namespace) -> None:
    created = kube.try_apply(handler("first", subtype="PK"), handler("second", subtype="PK", action="ABORT"))
    assert "duplicate of ErrorHandler first" in created.stderr and "edit or delete that one" in created.stderr
    assert not kube.get("eh", "second")

    kube.apply(handler("second", subtype="FK"))
    assert "duplicate of ErrorHandler first" in kube.try_apply(handler("second", subtype="PK")).stderr

    kube.apply(handler("first", subtype="PK", continueMax=5))
    assert kube.get("eh", "first")["spec"]["continueMax"] == 5


def test_rename_is_admitted_while_the_old_handler_terminates(kube: Namespace) -> None:
    old = handler("old")
    old["metadata"]["finalizers"] = ["example.com/hold"]
    kube.apply(old)
    kube("delete", "eh", "old", "--wait=false")
    kube.apply(handler("new"))
    kube.wait_accepted("new", "GraphNotFound")
    kube.patch("eh", "old", {"metadata": {"finalizers": None}})
    kube.wait_gone("eh", "old")


def test_of_concurrent_duplicates_exactly_one_takes_effect(kube: Namespace) -> None:
    tables = [f"table_{index}" for index in range(10)]
    kube.apply(graph(pods={"nodeSelector": {"no": "node"}}))
    sides = [[handler(f"{side}-{i}", tables=[table]) for i, table in enumerate(tables)] for side in ("a", "b")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda manifests: kube.try_apply(*manifests), sides))

    def settled() -> bool:
        verdicts = [(each, conditions(each["status"]).get("Accepted")) for each in kube.items("eh")]
        accepted = [each["spec"]["tables"][0] for each, verdict in verdicts if verdict and verdict["status"] == "True"]
        return all(verdict for _, verdict in verdicts) and sorted(accepted) == tables

    wait_until(settled, "one accepted handler for each table", 30, 0.3)


def test_wrong_graph_is_refused_with_path_and_cure(kube: Namespace) -> None:
    answer = kube.try_apply(graph(source={"tables": [{"name": "a.b.c"}]})).stderr
    assert "validate.headrace.dev" in answer
    assert "spec.source.tables[0].name" in answer and "write schema.table" in answer
