"""The CRDs alone refuse what one object can tell, in the same terms as `headrace validate`."""

from collections.abc import Iterator
from itertools import product as combinations

import pytest

from headrace.policy.admission.review import review
from headrace.spec.handler import Action, Edge, ErrorType
from headrace_lab.nodeless import Installation
from headrace_lab.places import CHECKOUT
from tests.support.manifests import Object, graph, handler, target
from tests.support.namespace import Namespace
from tests.support.refusals import REFUSALS, RENAMES


@pytest.fixture(scope="module")
def kube(product: Installation) -> Namespace:
    space = Namespace.create()
    space.apply(graph())
    return space


@pytest.mark.parametrize(("manifest", "path", "cure"), REFUSALS)
def test_schema_refuses_with_path_and_cure(kube: Namespace, manifest: Object, path: str, cure: str) -> None:
    answer = kube.try_apply(manifest, dry_run=True).stderr
    assert path in answer and cure in answer
    assert "admission webhook" not in answer


@pytest.mark.parametrize(("manifest", "path"), RENAMES)
def test_names_cannot_be_changed(kube: Namespace, manifest: Object, path: str) -> None:
    answer = kube.try_apply(manifest, dry_run=True).stderr
    assert path in answer and "cannot be changed" in answer
    assert "admission webhook" not in answer


def test_targets_may_be_added_reordered_and_spell_out_the_default_schema(kube: Namespace) -> None:
    edited = graph(targets=[target("first", metadataSchema="other"), target(metadataSchema="grdl")])
    assert kube.try_apply(edited, dry_run=True).stderr == ""


def test_cel_and_python_admit_the_same_combinations(kube: Namespace) -> None:
    manifests = [
        handler(f"h{index}", edge=edge, type=type_, action=action)
        for index, (edge, type_, action) in enumerate(combinations(Edge, ErrorType, Action))
    ]
    answer = kube.try_apply(*manifests, dry_run=True)
    admitted = {line.split()[0].partition("/")[2] for line in answer.stdout.splitlines()}
    assert admitted == {each["metadata"]["name"] for each in manifests if not review(each, None, ()).problems}
    assert len(admitted) == 24
    assert "admission webhook" not in answer.stderr


def test_stored_spec_is_exactly_what_was_applied(kube: Namespace) -> None:
    """Anything that the API server or the operator added would be drift for Argo CD."""
    kube.wait_state("Pending")
    stored = kube.get("rg", "shop")
    assert stored["spec"] == graph()["spec"]
    assert list(stored["metadata"]["annotations"]) == ["kubectl.kubernetes.io/last-applied-configuration"]
    assert "labels" not in stored["metadata"]


def test_new_object_does_not_look_ready_to_flux(kube: Namespace) -> None:
    example = CHECKOUT / "examples/argocd/shop/graph.yaml"
    output = "--output=jsonpath={.status.observedGeneration},"
    assert kube.within("default")("create", f"--filename={example}", "--dry-run=server", output) == "-1,-1,"


def test_every_example_is_admitted(kube: Namespace) -> None:
    for example in sorted((CHECKOUT / "examples").glob("*.yaml")):
        answer = kube.within("default").attempt("apply", f"--filename={example}", "--dry-run=server")
        assert answer.returncode == 0, answer.stderr


@pytest.mark.parametrize("kind", ["replicationgraphs", "errorhandlers"])
def test_every_field_is_described(kube: Namespace, kind: str) -> None:
    def undescribed(schema: Object, path: str) -> Iterator[str]:
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")

    (version,) = kube.get("crd", f"{kind}.headrace.dev")["spec"]["versions"]
    assert list(undescribed(version["schema"]["openAPIV3Schema"], "")) == [".metadata"]


def test_printer_columns(kube: Namespace) -> None:
    kube.wait_state("Pending")
    header, row = kube("get", "rg").splitlines()
    assert header.split() == ["NAME", "READY", "INSYNC", "STATE", "LAG", "SKIPPED", "MESSAGE", "AGE"]
    assert row.split()[:4] == ["shop", "False", "Unknown", "Pending"]
