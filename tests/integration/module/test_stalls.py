"""A slow or stalled partner delays a transaction, and no time-out turns that into a loop of retries."""

import time

from headrace_lab import Kafka, PostgreSQL

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
LARGE = "INSERT INTO t SELECT n, md5(random()::text) || md5(random()::text) FROM generate_series(1, 150000) n"
SENDER = """
    SELECT pid, extract(epoch FROM reply_time)::float8, confirmed_flush_lsn - '0/0'
    FROM pg_stat_replication JOIN pg_replication_slots ON active_pid = pid WHERE NOT temporary
"""
TIME_OUT = 2


def test_stalls_of_kafka_and_of_the_target_outlast_every_time_out_of_the_servers(lab, make_pipeline):
    limits = ("transaction.max.timeout.ms", "group.min.session.timeout.ms", "group.max.session.timeout.ms")
    with (
        PostgreSQL(lab.source.version, {"wal_sender_timeout": f"{TIME_OUT}s"}) as server,
        Kafka(settings=dict.fromkeys(limits, TIME_OUT * 1000), listeners=["proxied"]) as kafka,
    ):
        graph, [link] = make_pipeline(server, kafka=kafka), kafka.proxies
        graph.spec["queue"]["bootstrapServers"] = kafka.address_of("proxied")
        graph.both(TABLE)
        slow = f"BEGIN PERFORM pg_sleep({2 * TIME_OUT}); RETURN NEW; END"
        graph.target(
            f"CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS '{slow}'",
            "CREATE TRIGGER slow BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION slow()",
            "ALTER TABLE t ENABLE ALWAYS TRIGGER slow",
        )
        graph.start()
        graph.await_in_sync()
        [(pid, _, _)] = graph.source.admin(SENDER)

        with graph.source.connect() as application, application.transaction():
            application.execute(LARGE)
            [(before_commit,)] = application.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
            link.black_hole()
        stalled_at, replies = time.time(), set()

        def has_answered_past_the_time_out():
            [(sender, replied_at, confirmed)] = graph.source.admin(SENDER)
            assert sender == pid and confirmed <= before_commit
            replies.add(replied_at)
            return replied_at > stalled_at + 2 * TIME_OUT

        graph.until(has_answered_past_the_time_out)
        assert len(replies) > 2
        link.heal()

        graph.await_equal()
        graph.await_captured()
        assert graph.source.admin(SENDER)[0][0] == pid
        assert "attempt" not in graph.log()
        admin = kafka.admin_client()
        assert not admin.list_consumer_groups().result().valid
        assert "__transaction_state" not in admin.list_topics(timeout=60).topics
        graph.stop()
