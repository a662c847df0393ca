"""Changes that can no longer be streamed are noticed, and a resync makes the target equal again."""

import subprocess

import pytest
from confluent_kafka import OFFSET_END, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from headrace_lab import PostgreSQL
from tests.support import manifests
from tests.support.databases import Database
from tests.support.one_table import TABLE, await_healed, our_slots, prepared, write


@pytest.fixture
def graph(pipeline):
    return prepared(pipeline)


@pytest.fixture
def graph_on_own_source(lab, make_pipeline):
    """On a shared server an open writer would hold up everyone's slots."""
    with PostgreSQL(lab.source.version) as server:
        pipeline = make_pipeline(server)
        yield prepared(pipeline)
        pipeline.stop()


def drop_slot(graph):
    capture, slot = graph.process("capture"), f"FROM pg_replication_slots WHERE slot_name = '{graph.name}'"
    capture.suspend()
    graph.source.admin(
        f"SELECT pg_terminate_backend(active_pid, 60000) {slot}", f"SELECT pg_drop_replication_slot(slot_name) {slot}"
    )
    write(graph)
    capture.resume()
    graph.await_error("SlotMissing")


def create_slot(graph):
    capture = graph.process("capture")
    capture.suspend()
    graph.source.admin(f"SELECT pg_create_logical_replication_slot('{graph.name}', 'pgoutput')")
    capture.resume()


def lose_unread_records(graph):
    client = graph.kafka.admin_client()
    graph.spec["targets"][0]["suspend"] = True
    graph.apply()
    graph.await_status(lambda it: manifests.states(it)["applier/copy"] == "Suspended")
    write(graph)
    graph.await_captured()
    for deletion in client.delete_records([TopicPartition(graph.topic, 0, OFFSET_END)]).values():
        deletion.result()
    write(graph)
    del graph.spec["targets"][0]["suspend"]
    graph.apply()


def resume(graph):
    generation = graph.status()["observedGeneration"]
    graph.cli("resume")
    graph.await_status(lambda it: it["observedGeneration"] > generation and it["state"] != "Aborted")


def test_a_slot_publication_or_topic_that_is_made_again_loses_no_row(graph):
    graph.start()
    drop_slot(graph)
    assert our_slots(graph) == []
    create_slot(graph)
    await_healed(graph)

    graph.source.admin(f"DROP PUBLICATION {graph.name}")
    write(graph)
    graph.await_error("PublicationMissing")
    graph.source(f"CREATE PUBLICATION {graph.name} FOR TABLE t")
    await_healed(graph)

    client, topics = graph.kafka.admin_client(), [graph.topic, f"{graph.topic}-error"]
    for deletion in client.delete_topics(topics).values():
        deletion.result()
    write(graph)
    graph.await_error("TopicMissing")
    for creation in client.create_topics([NewTopic(name, 1) for name in topics]).values():
        creation.result()
    await_healed(graph)

    lose_unread_records(graph)
    await_healed(graph)
    assert "StreamGap" in graph.log()


def test_a_gap_waits_for_a_person_where_the_graph_says_so(graph):
    graph.spec["resyncPolicy"] = "Manual"
    graph.start()
    before = graph.target("TABLE t")
    drop_slot(graph)
    create_slot(graph)
    assert "headrace resync" in graph.await_error("SlotRecreated")["message"]
    assert graph.target("TABLE t") == before
    graph.cli("resync", "--yes")
    graph.await_status(lambda it: it["state"] == "Healthy")
    await_healed(graph)

    graph.spec["resyncPolicy"] = "Automatic"
    graph.handle("retry-queue-applier", edge="queue-applier", type="CONNECTION_ERROR", action="ABORT")
    lose_unread_records(graph)
    assert "headrace resume" in graph.await_error("StreamGap")["message"]
    resume(graph)
    await_healed(graph)


def test_three_unfinished_resyncs_in_a_row_abort(graph_on_own_source):
    graph = graph_on_own_source
    graph.start()
    with graph.source.connect() as writer, writer.transaction():
        # No range of a table is read while a transaction that was writing to it stays open.
        writer.execute("LOCK t IN ROW EXCLUSIVE MODE; SELECT pg_current_xact_id()")
        for gaps in range(1, 5):
            lose_unread_records(graph)
            graph.until(lambda gaps=gaps: graph.log().count("A resync will heal it") == gaps)
            graph.await_state("Copying" if gaps < 4 else "Aborted")
        graph.await_error("ResyncUnfinished")
    resume(graph)
    await_healed(graph)


def test_a_stopped_graph_lets_go_of_the_wal_and_a_deleted_one_of_the_source(graph):
    graph.start()
    graph.spec["suspend"] = True
    graph.spec["source"]["slot"]["maxRetainedWal"] = "64Mi"
    graph.apply()
    graph.await_state("Suspended")
    write(graph)
    graph.source.admin("SELECT pg_logical_emit_message(true, 'test', repeat('x', 70000000))")
    graph.until(lambda: our_slots(graph) == [])
    graph.await_in_sync(False)
    del graph.spec["suspend"], graph.spec["source"]["slot"]["maxRetainedWal"]
    graph.apply()
    await_healed(graph)

    graph.spec["suspend"] = True
    graph.apply()
    graph.await_state("Suspended")
    subprocess.run([*graph.process("capture").cmdline(), "--cleanup"], check=True)
    assert our_slots(graph) == graph.source.admin("SELECT pubname FROM pg_publication") == []

    graph.stop()
    graph.module_file("capture", "state.json").unlink()
    write(graph)
    del graph.spec["suspend"]
    graph.start()
    await_healed(graph)


def test_another_database_is_never_followed_until_a_person_accepts_it(graph, request):
    graph.start()
    before, former = graph.target("TABLE t"), graph.source
    request.addfinalizer(former.drop)
    graph.source = Database(former.server, "source")
    graph.source(TABLE, "INSERT INTO t VALUES (500, 'other'), (501, 'other')")
    graph.stop()
    graph.secrets["source"]["uri"] = graph.source.uri
    graph.start(wait=False)
    assert "headrace resync" in graph.await_error("SourceChanged")["message"]
    assert graph.target("TABLE t") == before
    graph.cli("resync", "--yes")
    graph.await_status(lambda it: it["state"] == "Healthy")
    await_healed(graph)


def test_foreign_records_stop_the_applier_and_one_resume_steps_over_them(graph):
    graph.start()
    before, producer = graph.target("TABLE t"), Producer({"bootstrap.servers": graph.kafka.address})
    for value in (b'{"not": "ours"}', None, b"HRF\x01" + bytes(20)):
        producer.produce(graph.topic, value)
    producer.flush()
    assert "not written by Headrace" in graph.await_error("BadRecord")["message"]
    write(graph)
    graph.await_captured()
    assert graph.target("TABLE t") == before
    resume(graph)
    await_healed(graph)
    assert graph.target.admin("TABLE grdl.displaced_rows") == []


def test_an_abort_right_after_an_idle_frame_is_no_gap(graph):
    graph.target("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 1000)")
    graph.start()
    with graph.one_batch():
        graph.await_captured()
        graph.source("INSERT INTO t VALUES (1000)")
    graph.await_error("ConstraintViolation")
    graph.target("ALTER TABLE t DROP CONSTRAINT small")
    graph.cli("resume")
    await_healed(graph)
    assert "StreamGap" not in graph.log()
