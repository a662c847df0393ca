"""Status, from what the modules report."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

import pytest

from headrace.policy.configs import module_configs
from headrace.policy.status.states import graph_status
from headrace.policy.status.topology import Observation
from headrace.spec.base import fingerprint
from headrace.spec.report import Figures, Report
from headrace.spec.resources import ReplicationGraph
from headrace.spec.status import GraphStatus
from headrace_operator.events import graph_events
from tests.support.manifests import Object, assert_condition_rules, conditions, graph, unhealthy

GRAPH = ReplicationGraph.model_validate(graph())
HASHES = {name: fingerprint(config) for name, config in module_configs(GRAPH, []).items()}
NOW = datetime(2026, 1, 1, tzinfo=UTC)
CAPTURE, APPLIER = HASHES
SOURCE, PRODUCE, CONSUME, APPLY = "source-capture", "capture-queue", "queue-applier", "applier-target"
LINK = "CONNECTION_ERROR"


def seen(module: str, state: str = "Healthy", edge: str = "", type_: str | None = None, **fields: Any) -> Observation:
    error = {"edge": edge, "type": type_, "reason": "Cause", "message": "the cure"} if edge else None
    report = Report.model_validate({"config_hash": HASHES[module], "state": state, "error": error, **fields})
    return Observation(report, alive=True)


def derive(changed: dict[str, Observation], previous: Object | None = None, now: datetime = NOW) -> Object:
    before = GraphStatus.model_validate(previous) if previous else None
    status = graph_status(GRAPH, [], {name: seen(name) for name in HASHES} | changed, before, now).wire()
    assert_condition_rules(status)
    return status


@pytest.mark.parametrize(
    ("module", "state", "edge", "type_", "nodes"),
    [
        (CAPTURE, "Aborted", PRODUCE, "TRANSFORMATION_ERROR", {CAPTURE: "Aborted"}),
        (APPLIER, "Aborted", APPLY, "DML_ERROR", {APPLIER: "Aborted", "target/copy": "Red"}),
        (APPLIER, "Aborted", APPLY, "CONSTRAINT_VIOLATION", {APPLIER: "Aborted"}),
        (APPLIER, "Aborted", APPLY, None, {APPLIER: "Aborted"}),
        (CAPTURE, "Retrying", SOURCE, LINK, {CAPTURE: "Retrying"}),
        (CAPTURE, "Aborted", SOURCE, LINK, {CAPTURE: "Aborted", "source": "Red"}),
        (CAPTURE, "Retrying", PRODUCE, LINK, {}),
        (CAPTURE, "Aborted", PRODUCE, LINK, {CAPTURE: "Aborted", "queue": "Red"}),
        (APPLIER, "Retrying", CONSUME, LINK, {}),
        (APPLIER, "Aborted", CONSUME, LINK, {APPLIER: "Aborted", "queue": "Red"}),
        (APPLIER, "Retrying", APPLY, None, {APPLIER: "Retrying"}),
        (APPLIER, "Aborted", APPLY, LINK, {APPLIER: "Aborted", "target/copy": "Red"}),
    ],
)
def test_error_colours_its_edge_and_nodes(module: str, state: str, edge: str, type_: str | None, nodes: Object) -> None:
    status = derive({module: seen(module, state, edge, type_)})
    name, colour = edge if module == CAPTURE else f"{edge}/copy", "Red" if state == "Aborted" else "Retrying"
    assert unhealthy(status) == nodes | {name: colour}
    assert (status["state"], status["message"]) == (state, f"{module}: the cure")
    assert conditions(status)["EdgesHealthy"]["reason"] == colour
    assert conditions(status)["NodesHealthy"]["status"] == str(not nodes)


def test_setting_to_mend_stalls_the_graph_and_comes_before_its_effects() -> None:
    status = derive({CAPTURE: seen(CAPTURE, "Pending", SOURCE), APPLIER: seen(APPLIER, "Retrying", CONSUME, LINK)})
    assert unhealthy(status)[SOURCE] == "Red"
    assert (status["message"], conditions(status)["Stalled"]["reason"]) == ("capture: the cure", "Cause")


@pytest.mark.parametrize(
    ("observation", "state"),
    [
        (replace(seen(CAPTURE), alive=False), "Pending"),
        (seen(CAPTURE, config_hash="earlier"), "Pending"),
        (Observation(None, alive=True), "Pending"),
        (replace(seen(CAPTURE, "Aborted", SOURCE), alive=False), "Aborted"),
        (seen(CAPTURE, "Aborted", SOURCE, config_hash="before the resume"), "Pending"),
        (seen(CAPTURE, "Suspended"), "Suspended"),
        (seen(CAPTURE, "Copying"), "Copying"),
    ],
)
def test_only_current_news_counts(observation: Observation, state: str) -> None:
    assert derive({CAPTURE: observation})["state"] == state


def test_known_difference_outlives_a_restart_and_ends_with_a_repair() -> None:
    skipped = derive({APPLIER: seen(APPLIER, figures=Figures(skipped=4))})
    restarted = derive({APPLIER: seen(APPLIER, "Pending")}, skipped)
    repaired = derive({APPLIER: seen(APPLIER, figures=Figures(skipped=0))}, restarted)
    story = [(status["skipped"], conditions(status)["InSync"]["status"]) for status in (skipped, restarted, repaired)]
    assert story == [(4, "False"), (4, "False"), (0, "True")]
    waits = derive({CAPTURE: seen(CAPTURE, out_of_sync=["public.new waits for a mapping"])})
    assert "public.new waits" in conditions(waits)["InSync"]["message"]


def test_lag_includes_captures_and_is_unknown_while_capture_is_silent() -> None:
    drained = {APPLIER: seen(APPLIER, figures=Figures(lag_seconds=0))}
    assert derive(drained | {CAPTURE: seen(CAPTURE, figures=Figures(lag_seconds=9))})["lagSeconds"] == 9
    assert "lagSeconds" not in derive(drained | {CAPTURE: Observation(None, alive=False)})


def test_transition_time_moves_only_when_the_status_flips() -> None:
    later = NOW + timedelta(hours=1)
    copying = derive({APPLIER: seen(APPLIER, "Copying")})
    aborted = derive({APPLIER: seen(APPLIER, "Aborted", APPLY)}, copying, later)
    times = [conditions(status)["Ready"]["lastTransitionTime"] for status in (aborted, derive({}, aborted, later))]
    assert times == ["2026-01-01T00:00:00Z", "2026-01-01T01:00:00Z"]


def test_change_of_state_is_one_event_and_a_further_attempt_is_none() -> None:
    attempts = [derive({CAPTURE: seen(CAPTURE, "Retrying", PRODUCE, LINK, attempt=n)}) for n in (1, 2)]
    healthy, first, second = (GraphStatus.model_validate(status) for status in (derive({}), *attempts))
    assert list(graph_events(healthy, first)) == [("Retrying", "the cure; capture-queue is Retrying", True)]
    assert list(graph_events(first, second)) == []
    assert [event.reason for event in graph_events(second, healthy)] == ["Healthy"]


@pytest.mark.parametrize(
    ("applier", "status", "reason"),
    [
        (seen(APPLIER), "True", "InSync"),
        (seen(APPLIER, unproved=["t may differ."]), "Unknown", "Unproved"),
        (seen(APPLIER, unproved=["t may differ."], out_of_sync=["u differs."]), "False", "TablesDiffer"),
        (seen(APPLIER, "Aborted", APPLY, "DML_ERROR"), "False", "Aborted"),
        (seen(APPLIER, "Aborted", APPLY, LINK), "Unknown", "Aborted"),
        (seen(APPLIER, "Suspended"), "Unknown", "Suspended"),
    ],
)
def test_only_a_graph_in_sync_claims_to_stream_to_every_target(applier: Observation, status: str, reason: str) -> None:
    derived = derive({APPLIER: applier})
    in_sync = conditions(derived)["InSync"]
    assert (in_sync["status"], in_sync["reason"]) == (status, reason)
    assert (derived["message"] == "Streaming to every target") == (status == "True")


def test_each_turn_of_in_sync_is_one_event_and_an_abort_is_not_told_twice() -> None:
    story = [
        seen(APPLIER, figures=Figures(lag_seconds=0)),
        seen(APPLIER),
        seen(APPLIER, unproved=["t may differ."]),
        seen(APPLIER, out_of_sync=["t differs."]),
        seen(APPLIER, unproved=["t may differ."]),
        seen(APPLIER),
        seen(APPLIER, "Aborted", APPLY, "DML_ERROR"),
    ]
    statuses = [GraphStatus.model_validate(derive({APPLIER: it})) for it in story]
    assert [[(it.reason, it.warning) for it in graph_events(*pair)] for pair in pairwise(statuses)] == [
        [],
        [("Unproved", True)],
        [("TablesDiffer", True)],
        [("Unproved", True)],
        [("InSync", False)],
        [("Aborted", True)],
    ]
