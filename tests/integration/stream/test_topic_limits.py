"""The topics' size limits, replicas and retention, on clusters that are not at Kafka's defaults."""

import uuid

import pytest
from confluent_kafka.admin import ConfigResource

from headrace.policy.errors.exceptions import NotReady
from headrace.spec.handler import Edge
from headrace.stream.kafka import Kafka as Client
from headrace.stream.topics import Topics
from headrace_lab import Kafka, Proxy, wait_until

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
NOISE = "INSERT INTO t SELECT n, md5(random()::text) || md5(random()::text) FROM generate_series({}, {}) n"


def client_of(address, **settings):
    return Client({"bootstrap.servers": address, **settings}, Edge.CAPTURE_QUEUE)


def set_limit(pipeline, suffix, limit):
    topics, name = Topics(client_of(pipeline.kafka.address)), pipeline.topic + suffix
    topics.configure(name, {"max.message.bytes": str(limit)})
    wait_until(lambda: topics.limits(name).record_bytes == limit, "the new limit")


@pytest.mark.parametrize("limit", [16_384, 262_144])
def test_a_copy_and_a_burst_of_error_records_fit_topics_with_small_limits(pipeline, limit):
    pipeline.both(TABLE)
    pipeline.source(NOISE.format(1, 40_000))
    pipeline.spec["queue"]["topic"] = {"config": {"max.message.bytes": limit}}
    Topics(client_of(pipeline.kafka.address)).create({f"{pipeline.topic}-error": {"max.message.bytes": str(limit)}}, 1)
    pipeline.handle("skip")
    pipeline.start()
    pipeline.await_equal()

    pipeline.target(NOISE.format(40_001, 43_000))
    pipeline.source(NOISE.format(40_001, 43_001))
    pipeline.await_rows("SELECT max(id) FROM t", [(43_001,)])
    assert len(pipeline.records()) == 3_000
    assert "attempt" not in pipeline.log()


def test_a_limit_that_is_lowered_under_a_running_graph_is_named_and_then_kept(pipeline):
    pipeline.both(TABLE)
    pipeline.retry_quickly()
    pipeline.start()
    set_limit(pipeline, "", 16_384)
    pipeline.source(NOISE.format(1, 20_000))
    pipeline.await_equal()
    assert f"Topic {pipeline.topic} refuses a record for its size" in pipeline.log()


def test_a_topic_made_while_a_broker_is_down_gets_every_replica_and_the_clusters_own_minimum():
    def create(client, replicas=None):
        name = f"t{uuid.uuid4().hex}"
        Topics(client).create({name: {}}, replicas)

        def described():
            [config] = admin.describe_configs([ConfigResource("TOPIC", name)]).values()
            topic = admin.list_topics(timeout=60).topics.get(name)
            if not (topic and topic.partitions) or config.exception():
                return None
            return len(topic.partitions[0].replicas), config.result()["min.insync.replicas"].value

        return wait_until(described, f"topic {name}")

    defaults = {"default.replication.factor": 3, "min.insync.replicas": 2}
    with Kafka(3, defaults, listeners=["scram"], acls=True) as kafka:
        kafka.set_password("shop", "word")
        kafka.allow("shop", ["CREATE", "DESCRIBE", "DESCRIBE_CONFIGS"], "TOPIC", "t", prefix=True)
        kafka.brokers[2].stop()
        admin = kafka.admin_client()
        wait_until(lambda: len(admin.list_topics(timeout=60).brokers) == 2, "the broker to leave")
        login = {"sasl.mechanism": "SCRAM-SHA-256", "sasl.username": "shop", "sasl.password": "word"}
        sees_no_defaults = client_of(kafka.address_of("scram"), **login, **{"security.protocol": "sasl_plaintext"})
        for client in (client_of(kafka.address), sees_no_defaults):
            assert [create(client, replicas) for replicas in (None, 2, 1)] == [(3, "2"), (2, "2"), (1, "1")]


def test_no_topic_is_made_with_fewer_replicas_than_the_cluster_asks_for():
    with Kafka(settings={"default.replication.factor": 3}) as kafka:
        topics = Topics(client_of(kafka.address))
        with pytest.raises(NotReady, match=r"Start the others, or set queue\.topic\.replicas"):
            topics.create({"early": {}}, None)
        assert not topics.exist(["early"])


def test_retention_used_counts_the_bytes_that_a_target_lacks(pipeline):
    def used():
        return pipeline.metric("headrace_retention_used_percent")

    pipeline.both(TABLE)
    pipeline.spec["queue"]["topic"] = {"config": {"retention.bytes": 4_000_000, "max.message.bytes": 32_768}}
    pipeline.start()
    applied = len(pipeline.records(""))
    with pipeline.applier_suspended():
        pipeline.source(NOISE.format(1, 50_000))
        pipeline.await_captured()
        share = sum(map(len, pipeline.records("")[applied:])) / 40_000
        assert 30 < share < 90
        pipeline.until(lambda: abs(used() - share) < share / 5, explain=lambda: f"{used()} is not near {share}")
    pipeline.await_equal()
    pipeline.until(lambda: used() == 0)


def test_a_failure_that_repeats_after_some_progress_uses_up_its_attempts(pipeline):
    retry = {"attempts": 3, "intervalSeconds": 1}
    pipeline.both(TABLE)
    pipeline.handle("few", edge="source-capture", type="CONNECTION_ERROR", action="RETRY", retry=retry)
    with Proxy(pipeline.source.server.address) as link:
        pipeline.secrets["source"]["uri"] = link.route(pipeline.source.uri)
        pipeline.start()
        for lost in range(1, 5):
            # Every session streams, and then fails alike.
            pipeline.await_captured()
            pipeline.await_state("Healthy")
            link.cut()
            pipeline.until(lambda lost=lost: pipeline.log().count('"handler": "few"') >= lost)
        pipeline.await_abort("gave up after 3 attempts")
        pipeline.stop()
