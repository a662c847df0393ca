"""Scenarios 11 to 19, the same on the applier's edges, and 20 for the same errors.

Each outage happens once, in a fixture, to all the graphs. The tests judge what was seen.
"""

import pytest

from headrace_lab import current_lab
from tests.e2e import connection_faults as faults
from tests.e2e.outages import add_graphs, live_through
from tests.e2e.stage import MARKER, Stage, edge, error_on
from tests.support.manifests import conditions, unhealthy

pytestmark = pytest.mark.timeout(900)

SOURCE_RETRYING = {"capture": "Retrying", "source-capture": "Retrying"}
SOURCE_RED = {"source": "Red", "source-capture": "Red", "capture": "Aborted"}
QUEUE_RETRYING = {"capture-queue": "Retrying", "queue-applier/copy": "Retrying"}
QUEUE_RED_FOR_CAPTURE = {"queue": "Red", "capture-queue": "Red", "capture": "Aborted"}
QUEUE_RED_FOR_APPLIER = {"queue": "Red", "queue-applier/copy": "Red", "applier/copy": "Aborted"}
TARGET_RETRYING = {"applier/copy": "Retrying", "applier-target/copy": "Retrying"}
TARGET_RED = {"target/copy": "Red", "applier-target/copy": "Red", "applier/copy": "Aborted"}
# For each outage, the states under a handler that retries and under one that aborts.
STATES = {
    "source_stopped": (SOURCE_RETRYING, SOURCE_RED),
    "kafka_stopped": (QUEUE_RETRYING, QUEUE_RED_FOR_CAPTURE | QUEUE_RED_FOR_APPLIER),
    "target_stopped": (TARGET_RETRYING, TARGET_RED),
    "topics_deleted": (QUEUE_RETRYING, QUEUE_RED_FOR_CAPTURE | QUEUE_RED_FOR_APPLIER),
    "slot_dropped": (SOURCE_RETRYING, SOURCE_RED),
    "publication_dropped": (SOURCE_RETRYING, SOURCE_RED),
}


@pytest.fixture(scope="module")
def stage():
    with Stage() as stage:
        add_graphs(stage)
        stage.start()
        yield stage


def graphs_of(stage, *spared):
    return [graph for name, graph in stage.graphs.items() if name not in spared]


@pytest.fixture(scope="module")
def source_stopped(stage):
    return live_through(faults.stopped(current_lab().source, faults.SOURCE_EDGES), graphs_of(stage))


@pytest.fixture(scope="module")
def kafka_stopped(stage):
    return live_through(faults.stopped(current_lab().kafka, faults.QUEUE_EDGES), graphs_of(stage))


@pytest.fixture(scope="module")
def target_stopped(stage):
    return live_through(faults.stopped(current_lab().target, faults.TARGET_EDGES), graphs_of(stage))


@pytest.fixture(scope="module")
def topics_deleted(stage):
    return live_through(faults.topics_deleted(current_lab().kafka), graphs_of(stage))


@pytest.fixture(scope="module")
def slot_dropped(stage):
    return live_through(faults.slot_dropped(), graphs_of(stage, "mixed"))


@pytest.fixture(scope="module")
def publication_dropped(stage):
    return live_through(faults.publication_dropped(), graphs_of(stage, "mixed", "abort"))


def assert_outage(story, expected):
    """What holds whatever the handler: the states, and in the end every row, with no change recorded as failed."""
    assert unhealthy(story.during) == expected
    assert conditions(story.during)["Ready"]["status"] == "False"
    for it in story.during["edges"]:
        if it["name"] in expected:
            own = it["name"].partition("/")[0]
            handler = f"{story.graph.name}-{own}" if own in story.graph.handlers else "built-in"
            assert error_on(story.during, it["name"], "type", "handler") == ("CONNECTION_ERROR", handler)
    assert unhealthy(story.resumed) == {}
    assert story.rows_resumed == story.source_rows != story.rows_before
    assert story.records == []


def assert_retried(story, expected):
    assert_outage(story, expected)
    assert unhealthy(story.after) == {}
    assert story.rows_after == story.source_rows
    for it in story.during["edges"]:
        if it["name"] in expected:
            module = "applier/copy" if "/" in it["name"] else "capture"
            assert it["attempt"] in attempts(story.logs[module])
            # The count goes on from an earlier outage that the module had not yet streamed 30 seconds past.
            assert attempts(story.earlier_logs[module] + story.logs[module]) >= set(range(1, it["attempt"] + 1))
            assert said(story, "Retrying", f"{it['name']} is Retrying")


def assert_aborted(story, expected):
    """The module stays stopped when the outage is over, until it is resumed."""
    assert_outage(story, expected)
    assert story.rows_after == story.rows_before
    for module in story.aborted:
        assert unhealthy(story.after)[module] == "Aborted"
        assert said(story, "Aborted", f"{module} is Aborted")


def attempts(lines):
    return {line["attempt"] for line in lines if "attempt" in line}


def said(story, reason, text):
    return any(event["reason"] == reason and text in event["message"] for event in story.events)


def resynced(story):
    return any("resync" in line["event"] for lines in story.logs.values() for line in lines)


def test_scenario_11_capture_retries_a_stopped_source_and_goes_on_where_it_stopped(source_stopped):
    assert_retried(source_stopped["retry"], SOURCE_RETRYING)
    assert not resynced(source_stopped["retry"])


def test_scenario_12_capture_aborts_when_the_source_stops(source_stopped):
    assert_aborted(source_stopped["abort"], SOURCE_RED)


def test_a_retry_whose_attempts_are_spent_aborts(source_stopped):
    assert_aborted(source_stopped["mixed"], SOURCE_RED)
    assert "gave up after 1 attempt" in edge(source_stopped["mixed"].during, "source-capture")["error"]["message"]


def test_scenario_13_both_modules_retry_a_stopped_kafka_and_go_on_where_they_stopped(kafka_stopped):
    assert_retried(kafka_stopped["retry"], QUEUE_RETRYING)
    assert not resynced(kafka_stopped["retry"])


def test_scenario_14_capture_aborts_when_kafka_stops(kafka_stopped):
    assert_aborted(kafka_stopped["abort"], QUEUE_RED_FOR_CAPTURE | {"queue-applier/copy": "Retrying"})


def test_an_applier_aborts_when_kafka_stops(kafka_stopped):
    assert_aborted(kafka_stopped["mixed"], QUEUE_RED_FOR_APPLIER | {"capture-queue": "Retrying"})


def test_scenario_15_no_data_is_lost_when_deleted_topics_are_recreated(topics_deleted):
    assert_retried(topics_deleted["retry"], QUEUE_RETRYING)


def test_scenario_16_capture_aborts_when_the_topics_are_deleted(topics_deleted):
    story = topics_deleted["abort"]
    assert_aborted(story, QUEUE_RED_FOR_CAPTURE | {"queue-applier/copy": "Retrying"})
    assert said(story, "Aborted", f"Topic {story.during['names']['topic']} is missing")


def test_an_applier_aborts_when_the_topics_are_deleted(topics_deleted):
    assert_aborted(topics_deleted["mixed"], QUEUE_RED_FOR_APPLIER | {"capture-queue": "Retrying"})


def test_scenario_17_no_data_is_lost_when_a_dropped_slot_is_recreated(slot_dropped):
    assert_retried(slot_dropped["retry"], SOURCE_RETRYING)
    assert resynced(slot_dropped["retry"])


def test_scenario_18_capture_aborts_when_the_slot_is_dropped(slot_dropped):
    assert_aborted(slot_dropped["abort"], SOURCE_RED)


def test_scenario_19_capture_retries_a_dropped_publication_and_loses_nothing(publication_dropped):
    story = publication_dropped["retry"]
    assert_retried(story, SOURCE_RETRYING)
    assert error_on(story.during, "source-capture", "reason") == ("PublicationMissing",)


def test_an_applier_retries_a_stopped_target_and_goes_on_where_it_stopped(target_stopped):
    assert_retried(target_stopped["retry"], TARGET_RETRYING)
    assert not resynced(target_stopped["retry"])


def test_an_applier_aborts_when_its_target_stops(target_stopped):
    assert_aborted(target_stopped["mixed"], TARGET_RED)


def test_the_built_in_handler_retries_where_there_is_no_other(target_stopped):
    story = target_stopped["abort"]
    assert_retried(story, TARGET_RETRYING)
    retry = {"attempts": 180, "intervalSeconds": 10}
    assert story.during["builtInHandler"] == {"type": "CONNECTION_ERROR", "action": "RETRY", "retry": retry}


@pytest.mark.parametrize("outage", STATES)
def test_scenario_20_any_error_with_continue_retries(request, outage):
    assert_retried(request.getfixturevalue(outage)["any-continue"], STATES[outage][0])


@pytest.mark.parametrize("outage", STATES)
def test_scenario_20_any_error_aborts(request, outage):
    assert_aborted(request.getfixturevalue(outage)["any-abort"], STATES[outage][1])


def test_no_row_value_or_password_reaches_status_events_or_logs(stage, source_stopped, target_stopped):
    published = stage.published()
    assert "Cannot connect to the source" in published
    for secret in (MARKER, stage.graphs["retry"].source.password):
        assert [line for line in published.splitlines() if secret in line] == []
