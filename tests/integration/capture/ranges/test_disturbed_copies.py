"""A copy misses and repeats nothing, whatever happens on the source or to the modules while it runs."""

from concurrent.futures import ThreadPoolExecutor

from headrace_lab import PostgreSQL, Proxy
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
            pipeline.until(lambda: "was writing to it on the source is still open" in str(pipeline.status()))
            pipeline.until(lambda: load.transactions(later))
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


def test_a_table_that_is_rewritten_while_its_range_waits_for_the_lock_is_not_read_as_empty(pipeline):
    source = pipeline.source
    pipeline.both(TABLE)
    source("INSERT INTO t VALUES (1, '5')")
    pipeline.start()
    with source.connect() as migration, migration.transaction():
        migration.execute("LOCK t")
        pipeline.cli("resync", "--yes")
        pipeline.until(lambda: source.admin(f"SELECT {CAPTURE_SESSIONS} AND wait_event_type = 'Lock'"))
        migration.execute("ALTER TABLE t ALTER v TYPE text USING v || '0'")
    pipeline.await_equal()
    assert pipeline.target.admin("SELECT reason FROM grdl.displaced_rows") == [("replaced",)]


def test_a_commit_that_was_streamed_and_awaits_its_standby_is_in_the_resync(make_pipeline):
    with PostgreSQL(settings={"synchronous_commit": "local", "synchronous_standby_names": "absent"}) as server:
        pipeline = make_pipeline(server)
        source = pipeline.source
        pipeline.both(TABLE)
        pipeline.start()
        with source.connect() as writer, ThreadPoolExecutor() as pool:
            pool.submit(writer.execute, "SET synchronous_commit = on; INSERT INTO t VALUES (1, 'unseen')")
            pipeline.await_rows("TABLE t", [(1, "unseen")])
            assert source("TABLE t") == []
            pipeline.cli("resync", "--yes")
            pipeline.await_status(lambda it: "is still open" in str(it))
            source.admin("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        pipeline.await_sync("True")
        assert (pipeline.target("TABLE t"), pipeline.target.admin("TABLE grdl.displaced_rows")) == ([(1, "unseen")], [])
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
