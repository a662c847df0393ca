"""Scenarios 2 to 10, and 20 for the same errors: a change that an applier cannot apply."""

import json

import pytest

from tests.e2e.data_faults import LONG_NOTE, stage_faults
from tests.e2e.stage import MARKER, Stage, error_on
from tests.support.manifests import conditions

pytestmark = pytest.mark.timeout(900)

ABORTING = {
    "formula": ["any-abort"],
    "dropped": ["names", "requires", "lacks", "any-abort"],
    "added": ["lacks"],
    "unique": ["abort", "any-abort"],
    "foreign": ["abort", "any-abort"],
    "required": ["abort", "any-abort"],
}
# The type, subtype, SQLSTATE and conflict table's code of each graph's error.
ERRORS = {
    "formula": ("TRANSFORMATION_ERROR", None, "22012", "T"),
    "dropped": ("DML_ERROR", None, "42703", "D"),
    "added": ("DML_ERROR", None, "42703", "D"),
    "unique": ("CONSTRAINT_VIOLATION", "CHECK", "23505", "C"),
    "foreign": ("CONSTRAINT_VIOLATION", "FK", "23503", "F"),
    "required": ("CONSTRAINT_VIOLATION", "CHECK", "23502", "C"),
}
UNDER_ANY = [name for name, targets in ABORTING.items() if "any-abort" in targets]


@pytest.fixture(scope="module")
def stage():
    with Stage() as stage:
        stage_faults(stage)
        yield stage


@pytest.fixture
def graphs(stage):
    return stage.graphs


def settled(graph):
    """The status once the aborting targets, and nothing else, show their error. Only DML blames the target."""
    expected = {}
    for target in ABORTING[graph.name]:
        expected |= {f"applier/{target}": "Aborted", f"applier-target/{target}": "Red"}
        expected |= {f"target/{target}": "Red"} if is_dml(graph) else {}
    return graph.wait_states(expected)


def is_dml(graph):
    return ERRORS[graph.name][0] == "DML_ERROR"


def assert_aborted(graph, target, sql_state=None):
    type, subtype, usual_state, code = ERRORS[graph.name]
    sql_state, bad_row = sql_state or usual_state, 3 if is_dml(graph) else 4
    error = error_on(settled(graph), f"applier-target/{target}", "type", "subtype", "sqlState", "table", "handler")
    assert error == (type, subtype, sql_state, "public.items", f"{graph.name}-{target}")
    assert graph.ids(target) == [1, 2]
    assert [record.outline for record in graph.records(target)] == [(bad_row, sql_state, "ABORT")]
    assert graph.conflicts(target) == [(bad_row, "I", code, "A")]
    assert graph.wait_event("Aborted", f"applier/{target} is Aborted")["type"] == "Warning"


def assert_skipped(graph, target):
    _, _, sql_state, code = ERRORS[graph.name]
    bad_rows = [3, 4, 5, 6] if is_dml(graph) else [4]
    settled(graph)
    wanted = {"name": f"applier/{target}", "state": "Healthy", "skipped": len(bad_rows)}.items()
    status = graph.wait_for(lambda status: any(wanted <= node.items() for node in status["nodes"]))
    assert conditions(status)["InSync"]["status"] == "False"
    if 6 not in bad_rows:
        graph.wait_row(6, target)
    assert graph.ids(target) == [id for id in range(1, 7) if id not in bad_rows]
    assert [record.outline for record in graph.records(target)] == [(id, sql_state, "CONTINUE") for id in bad_rows]
    assert graph.conflicts(target) == [(id, "I", code, "C") for id in bad_rows]


def assert_untroubled(graph, target):
    settled(graph)
    graph.wait_row(6, target)
    assert graph.ids(target) == [1, 2, 3, 4, 5, 6]
    assert (graph.records(target), graph.conflicts(target)) == ([], [])


def test_scenario_02_a_row_whose_applier_formula_fails_is_skipped(graphs):
    assert_skipped(graphs["formula"], "continue")


def test_scenario_03_dropping_a_source_column_that_a_mapping_names_aborts(graphs):
    assert_aborted(graphs["dropped"], "names")


def test_scenario_03_dropping_a_source_column_that_the_target_requires_aborts(graphs):
    assert_aborted(graphs["dropped"], "requires", sql_state="23502")


def test_scenario_03_dropping_a_column_on_the_target_aborts(graphs):
    assert_aborted(graphs["dropped"], "lacks")


def test_dropping_a_source_column_that_nothing_needs_is_no_error(graphs):
    assert_untroubled(graphs["dropped"], "unaffected")


def test_scenario_04_a_new_column_is_applied_if_the_target_has_it_by_then(graphs):
    assert_untroubled(graphs["added"], "has-it")
    assert graphs["added"].is_equal("has-it")


def test_scenario_04_a_new_column_that_is_really_absent_aborts_after_one_retry(graphs):
    assert_aborted(graphs["added"], "lacks")
    assert [line["attempt"] for line in graphs["added"].log("applier/lacks") if "attempt" in line] == [1]


def test_scenario_05_a_unique_violation_aborts(graphs):
    assert_aborted(graphs["unique"], "abort")


def test_scenario_06_a_unique_violation_is_skipped(graphs):
    assert_skipped(graphs["unique"], "continue")


def test_scenario_07_a_foreign_key_violation_aborts(graphs):
    assert_aborted(graphs["foreign"], "abort")


def test_scenario_08_a_foreign_key_violation_is_skipped(graphs):
    assert_skipped(graphs["foreign"], "continue")


def test_scenario_09_a_not_null_violation_aborts(graphs):
    assert_aborted(graphs["required"], "abort")


def test_scenario_10_a_not_null_violation_is_skipped(graphs):
    assert_skipped(graphs["required"], "continue")


@pytest.mark.parametrize("fault", UNDER_ANY)
def test_scenario_20_any_error_aborts_on(graphs, fault):
    assert_aborted(graphs[fault], "any-abort")


@pytest.mark.parametrize("fault", UNDER_ANY)
def test_scenario_20_any_error_skips(graphs, fault):
    assert_skipped(graphs[fault], "any-continue")


def test_a_record_names_its_conflict_row_and_carries_the_whole_vector_in_its_headers(graphs):
    graph = graphs["unique"]
    graph.wait_row(6, "continue")
    [(source_id, gradely_id, seq, vector)] = graph.conflicts(
        "continue", "source_id, gradely_id, change_vector_seq, vector_data"
    )
    [record] = graph.records("continue")
    assert record.key == f"{source_id}:{gradely_id}:{seq}:continue"
    assert record.value == {
        "gradely_id": gradely_id,
        "source_id": source_id,
        "opcode": "I",
        "exception": {"sql_state": "23505", "vendor_code": 0},
        "vector": {"id": "4", "code": f"{MARKER}1", "note": LONG_NOTE[:128]},
    }
    assert vector["new"] == {"id": "4", "code": f"{MARKER}1", "amount": None, "parent": None, "note": LONG_NOTE}
    assert record.headers | {"vector": json.loads(record.headers["vector"])} == {
        "table": "public.items",
        "target": "continue",
        "error_type": "CONSTRAINT_VIOLATION",
        "error_subtype": "CHECK",
        "handler": "unique-continue",
        "action": "CONTINUE",
        "vector": vector,
    }


def test_only_a_target_that_asks_for_it_writes_to_the_conflict_topic(graphs):
    graph = graphs["unique"]
    settled(graph)
    graph.wait_row(6, "continue", "any-continue")
    assert graph.records(suffix="-conflict-tx") == graph.records("continue")


def test_no_row_value_or_password_reaches_status_events_or_logs(stage):
    for graph in stage.graphs.values():
        settled(graph)
    published = stage.published()
    assert "a key is duplicated" in published
    for secret in (MARKER, MARKER.upper(), stage.graphs["unique"].source.password):
        assert [line for line in published.splitlines() if secret in line] == []
