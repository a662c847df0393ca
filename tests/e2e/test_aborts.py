"""Scenario 1, and 20 for the same error; how long an abort lasts, and what ends it."""

import pytest

from tests.e2e.data_faults import DIVIDE_BY_ZERO, insert_with_bad_row
from tests.e2e.stage import MARKER, Stage, error_on, replace_operator

pytestmark = pytest.mark.timeout(900)

CAPTURE_ABORTED = {"capture": "Aborted", "capture-queue": "Red"}
APPLIER_ABORTED = {"applier/copy": "Aborted", "applier-target/copy": "Red"}


@pytest.fixture(scope="module")
def graphs():
    """A test that ends an abort has that graph to itself."""
    with Stage() as stage:
        formulas = [stage.add_items(name) for name in ("formula", "any")]
        for graph, type in zip(formulas, ("TRANSFORMATION_ERROR", "ANY_ERROR"), strict=True):
            graph.spec["source"]["mappings"] = DIVIDE_BY_ZERO
            graph.handle("own", "capture-queue", type, "ABORT")
        unhandled = stage.add_items("unhandled")
        unhandled.targets["copy"]("ALTER TABLE items ADD CONSTRAINT small CHECK (amount < 5)")
        stage.start()
        for graph in stage.graphs.values():
            graph.insert(2)
            insert_with_bad_row(graph, "amount", 7)
            graph.insert(6)
        yield stage.graphs


def assert_capture_aborted(graph):
    status = graph.wait_states(CAPTURE_ABORTED)
    error = error_on(status, "capture-queue", "type", "sqlState", "table", "handler")
    assert error == ("TRANSFORMATION_ERROR", "22012", "public.items", f"{graph.name}-own")
    graph.wait_row(2)
    assert graph.ids("copy") == [1, 2]
    [record] = graph.records()
    assert record.outline == (4, "22012", "ABORT")
    assert "amount" not in record.value["vector"], "a record must not hold a value that capture rewrites"
    assert graph.conflicts("copy") == []
    assert graph.wait_event("Aborted", "capture is Aborted", "capture-queue is Red")["type"] == "Warning"


def test_scenario_01_a_failing_capture_formula_aborts(graphs):
    assert_capture_aborted(graphs["formula"])


def test_scenario_20_any_error_aborts_on_a_capture_formula_until_the_handler_is_edited_to_skip(graphs):
    graph = graphs["any"]
    assert_capture_aborted(graph)

    graph.space.apply(graph.handle("own", "capture-queue", "ANY_ERROR", "CONTINUE"))
    graph.wait_row(6)
    graph.wait_states({})
    assert graph.ids("copy") == [1, 2, 3, 5, 6]
    assert [record.outline for record in graph.records()] == [(4, "22012", "CONTINUE")]
    assert graph.conflicts("copy") == [(4, "I", "T", "C")]
    assert graph.wait_event("SkippedVectors")["type"] == "Warning"
    assert MARKER not in graph.space.logs(graph.name, tail=-1)


def test_an_abort_outlives_its_pod_and_the_operator_and_ends_by_the_resume_annotation(graphs):
    graph = graphs["unhandled"]
    aborted = graph.wait_states(APPLIER_ABORTED)
    assert error_on(aborted, "applier-target/copy", "constraint", "handler") == ("small", None)

    # With the cause mended, an applier that forgot its abort would go on.
    graph.targets["copy"]("ALTER TABLE items DROP CONSTRAINT small")
    graph.replace_pod("applier/copy")
    replace_operator()
    # A change of spec that is no reason to go on, but that only the new operator can have observed.
    graph.space.patch("replicationgraph", graph.name, {"spec": {"deletionPolicy": "Retain"}})
    assert graph.wait_states(APPLIER_ABORTED)["edges"] == aborted["edges"]
    assert [line["state"] for line in graph.log("applier/copy") if "state" in line] == ["Aborted"]
    assert graph.ids("copy") == [1, 2]

    earlier = graph.events()
    graph.resume()
    graph.wait_row(6)
    graph.wait_states({})
    assert graph.is_equal("copy")
    assert graph.wait_event("Healthy", besides=earlier)["type"] == "Normal"
