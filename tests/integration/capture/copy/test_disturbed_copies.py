"""A copy matches one point of the stream, whatever happens on the source or to the modules while it runs."""

from headrace_lab import Proxy
from tests.support import manifests
from tests.support.databases import Database
from tests.support.ledger_load import SCHEMA, Load

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
CAPTURE_SESSIONS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ 'headrace capture'"


def test_a_target_or_table_added_beside_open_writers_misses_and_repeats_nothing(pipeline, request):
    source, load = pipeline.source, Load(pipeline)
    pipeline.both(TABLE)
    later = Database(pipeline.target.server, "target")
    request.addfinalizer(later.drop)
    later(SCHEMA, TABLE)
    later.grant()
    pipeline.spec["source"]["exclude"] = ["t"]
    source.admin(f"ALTER ROLE {source.role} SET idle_in_transaction_session_timeout = '1ms'")
    with load.running():
        pipeline.start()
        with source.connect() as writer, writer.transaction():
            writer.execute("INSERT INTO t VALUES (1, 'before it was published')")
            del pipeline.spec["source"]["exclude"]
            pipeline.secrets["later"] = {"uri": later.uri}
            pipeline.spec["targets"].append(manifests.target("later", "later"))
            pipeline.apply()
            pipeline.until(lambda: "A copy waits for a long transaction" in str(pipeline.status()))
            load.await_flowing()
            writer.execute("INSERT INTO t VALUES (2, 'after')")
        pipeline.await_state("Healthy")
    tables = source.tables()
    pipeline.until(lambda: later.digests(tables) == source.digests(tables), may_abort=False)


def test_a_copy_whose_link_dies_in_silence_starts_again_and_leaves_nothing_behind(pipeline):
    source = pipeline.source
    pipeline.both(TABLE)
    source("INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 60000) g")
    pipeline.retry_quickly()
    with Proxy(source.server.address) as link, source.connect() as watcher:
        pipeline.secrets["source"]["uri"] = link.route(source.uri)
        link.delay = 0.02
        pipeline.start(wait=False)
        watcher.execute("RESET ROLE")
        pipeline.until(lambda: watcher.execute(f"SELECT 1 {CAPTURE_SESSIONS} AND query ~ '^COPY'").fetchall())
        link.black_hole(new_connections=False)
        link.delay = 0
        source("DELETE FROM t WHERE id < 10")
        pipeline.await_equal()
        pipeline.until(lambda: not source.admin(f"SELECT 1 {CAPTURE_SESSIONS} AND query ~ '^COPY'"))
        assert "ConnectionLost" in pipeline.log()
        pipeline.stop()


def test_a_copy_that_is_killed_halfway_shows_nothing_and_ends_equal(pipeline):
    source, target = pipeline.source, pipeline.target
    pipeline.both("CREATE TABLE a (n int); ALTER TABLE a REPLICA IDENTITY FULL", TABLE)
    source("INSERT INTO a SELECT generate_series(1, 1000)")
    source("INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 30000) g")
    copying = f"SELECT pid {CAPTURE_SESSIONS} AND query ~ '^COPY.*\"t\"'"
    with Proxy(source.server.address, delay=0.02) as link, target.connect() as blocker:
        pipeline.secrets["source"]["uri"] = link.route(source.uri)
        with blocker.transaction():
            blocker.execute("LOCK t IN SHARE MODE")
            pipeline.start(wait=False)
            pipeline.until(lambda: source.admin(copying))
            pipeline.kill("capture")
            link.delay = 0
            source("DELETE FROM a WHERE n < 10")
            pipeline.until(lambda: target.admin("SELECT FROM pg_locks WHERE NOT granted AND relation = 't'::regclass"))
            pipeline.kill("applier/copy")
            assert target("TABLE a") == []
        pipeline.await_equal()
        pipeline.stop()


def test_a_slow_statement_is_waited_for_and_a_read_only_target_is_retried(pipeline):
    target = pipeline.target
    pipeline.both(TABLE)
    target(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(22); RETURN NEW; END'",
        "CREATE TRIGGER dawdle BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.v = 'slow') EXECUTE FUNCTION dawdle()",
        "ALTER TABLE t ENABLE ALWAYS TRIGGER dawdle",
    )
    pipeline.retry_quickly()
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (1, 'slow')")
    pipeline.await_equal()
    assert "ConnectionLost" not in pipeline.log()

    target.admin(
        f"ALTER ROLE {target.role} SET default_transaction_read_only = on",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{target.role}'",
    )
    pipeline.source("INSERT INTO t VALUES (2, 'waits')")
    assert pipeline.await_error("ReadOnly")["type"] == "CONNECTION_ERROR"
    target.admin(f"ALTER ROLE {target.role} RESET ALL")
    pipeline.await_equal()
