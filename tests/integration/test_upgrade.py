"""What the release stored goes on under this version: nothing is lost, and nothing is copied again."""

import json
import subprocess

import pytest
from confluent_kafka import Producer

from headrace.spec.handler import Edge
from headrace.stream.kafka import Kafka
from headrace.stream.topics import Topics
from tests.support import release
from tests.support.release import AFTER_BACKLOG, FIXTURES, ROWS, module_by_itself

pytestmark = pytest.mark.xdist_group("upgrade")
SKIPPED = [("orders", "I", "C", "C")]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    if not release.is_in_history():
        pytest.skip("This checkout lacks the released commit, so the stored backlog stands in for it.")
    return release.install(tmp_path_factory.mktemp("release"))


@pytest.mark.parametrize("first", [None, "capture", "applier/copy"])
def test_a_graph_goes_on_whichever_module_is_upgraded_first(pipeline, released, first):
    release.store(pipeline, released)
    copied = pipeline.copied_rows()
    assert copied == {"public.people": 2, "public.orders": 1}
    pipeline.source("INSERT INTO orders VALUES (104, 40)")
    expected = [*AFTER_BACKLOG, (104, "40", None)]
    if first:
        last = "capture" if first != "capture" else "applier/copy"
        with module_by_itself(pipeline, first), module_by_itself(pipeline, last, released.environment):
            pipeline.await_rows(ROWS, expected)
            pipeline.both("CREATE TABLE orders_high PARTITION OF orders FOR VALUES FROM (1000) TO (2000)")
            pipeline.source("INSERT INTO orders VALUES (1001, 50)")
            pipeline.await_rows(ROWS, expected := [*expected, (1001, "50", None)])

    pipeline.start(grant=False)
    pipeline.await_rows(ROWS, expected)
    assert pipeline.await_fresh_status()["skipped"] == 1
    assert pipeline.conflicts() == SKIPPED
    assert pipeline.copied_rows() == copied

    pipeline.target("ALTER TABLE orders DROP CONSTRAINT small")
    pipeline.cli("conflicts", "repair", "--yes")
    pipeline.await_equal("orders")
    pipeline.await_sync("True")
    pipeline.cli("verify")


def test_a_first_copy_that_the_release_left_in_the_topic_is_loaded_from_there(pipeline, released):
    pipeline.both(release.TABLES)
    pipeline.source("INSERT INTO people VALUES (1, 'one'); INSERT INTO orders VALUES (101, 10)")
    pipeline.source.grant(released.grants)
    pipeline.target.grant(released.grants)
    with pipeline.target.connect() as holder, holder.transaction():
        holder.execute("LOCK people IN SHARE MODE")
        pipeline.start(grant=False, wait=False, environment=released.environment)
        pipeline.until(
            lambda: pipeline.target.admin("SELECT FROM pg_locks WHERE NOT granted AND relation = 'people'::regclass")
        )
        pipeline.source("UPDATE orders SET amount = 11")
        pipeline.await_captured()
        pipeline.stop()
    with module_by_itself(pipeline, "applier/copy"):
        pipeline.await_rows(ROWS, [(1, "one", None), (101, "11", None)])
    pipeline.start(grant=False)
    pipeline.await_sync("True")
    assert pipeline.copied_rows() == {"public.people": 1, "public.orders": 1}


def test_an_applier_goes_on_from_a_target_and_a_topic_that_the_release_left(pipeline):
    """The fixtures are what `release.store` leaves: the target's dump, the topic's records and the module's files."""
    stored = FIXTURES / "backlog"
    subprocess.run(["psql", "-qX", pipeline.target.superuser_uri, "-f", stored / "target.sql"], check=True)
    config = json.loads((stored / "config.json").read_text())
    config["queue"]["bootstrapServers"] = pipeline.kafka.address
    topics = {
        "topic": pipeline.topic,
        "errorTopic": f"{pipeline.topic}-error",
        "controlTopic": f"{pipeline.topic}-control",
    }
    config["names"] |= topics
    pipeline.module_file("applier/copy", "").mkdir(parents=True)
    pipeline.module_file("applier/copy", "config.json").write_text(json.dumps(config))
    pipeline.module_file("applier/copy", "state.json").write_text((stored / "state.json").read_text())
    pipeline.secrets["target"]["uri"] = pipeline.target.superuser_uri

    settings = {"bootstrap.servers": pipeline.kafka.address}
    admin, producer = Topics(Kafka(settings, Edge.QUEUE_APPLIER)), Producer(settings | {"enable.idempotence": True})
    admin.create({name: {} for name in topics.values()}, 1)
    for record in (stored / "records.hex").read_text().split():
        producer.produce(pipeline.topic, bytes.fromhex(record))
    assert producer.flush(60) == 0
    topic_id = json.dumps({"topicId": admin.ids([pipeline.topic])[0]})
    pipeline.target.admin(f"UPDATE grdl.positions SET position = position || '{topic_id}'")

    with module_by_itself(pipeline, "applier/copy"):
        pipeline.await_rows(ROWS, AFTER_BACKLOG)
        requests = pipeline.until(lambda: pipeline.records("-control"))
    assert pipeline.conflicts() == SKIPPED
    assert {tuple(json.loads(it.value())["tables"]) for it in requests} == {()}
    states = pipeline.target.admin(
        "SELECT source_table, state ->> 'need', state -> 'skipped' FROM grdl.replicated_tables"
    )
    assert sorted(states) == [("public.orders", None, 1), ("public.people", None, 0)]
