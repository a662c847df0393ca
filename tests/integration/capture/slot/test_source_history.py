"""A source that fails over is followed where continuity is proved, and one that went back in time is not."""

from headrace_lab import PostgreSQL, Proxy
from tests.support.one_table import await_healed, prepare, write


def test_an_invalidated_slot_heals_and_a_restored_source_aborts(lab, make_pipeline):
    with PostgreSQL(lab.source.version, {"max_slot_wal_keep_size": "32MB"}) as server:
        graph = prepare(make_pipeline(server))
        graph.start()
        graph.stop()
        for _ in range(5):
            write(graph)
            graph.source.admin("SELECT pg_switch_wal()")
        graph.source.admin("CHECKPOINT")
        graph.start()
        await_healed(graph)
        assert "SlotInvalidated" in graph.log()

        backup = server.copy_files()
        await_healed(graph)
        graph.stop()
        before = graph.target("TABLE t")
        server.restore(backup)
        # It keeps its system id, timeline and slot, and now writes past the position that was reached.
        graph.source("INSERT INTO t SELECT g, repeat('x', 500) FROM generate_series(100, 10000) g")
        graph.start(wait=False)
        graph.await_error("SourceWentBack")
        assert graph.target("TABLE t") == before
        graph.cli("resync", "--yes")
        graph.await_status(lambda it: it["state"] == "Healthy")
        await_healed(graph)

        backup = server.base_backup()
        await_healed(graph)
        graph.stop()
        before = graph.target("TABLE t ORDER BY id")
        server.restore(backup)
        # This one has no slot, so nothing can be compared with what was sent.
        for _ in range(2):
            graph.source("UPDATE t SET v = 'diverged'")
            graph.source.admin("SELECT pg_switch_wal()")
        graph.start(wait=False)
        graph.await_error("ContinuityUnproved")
        assert graph.target("TABLE t ORDER BY id") == before
        graph.stop()


def test_a_failover_slot_goes_on_without_a_resync(make_pipeline):
    with PostgreSQL(18) as primary, Proxy(primary.address) as address:
        graph = prepare(make_pipeline(primary))
        graph.secrets["source"]["uri"] = address.route(graph.source.uri)
        graph.start()
        with primary.standby(sync_slots=True) as standby, standby.connect() as watcher:
            graph.source.admin(
                f"ALTER SYSTEM SET synchronized_standby_slots = 'standby_{standby.port}'", "SELECT pg_reload_conf()"
            )

            def is_synchronized():
                write(graph)
                graph.source.admin("SELECT pg_log_standby_snapshot()")
                graph.await_captured()
                return watcher.execute("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary").fetchall()

            graph.until(is_synchronized)
            await_healed(graph)
            primary.kill()
            standby.promote()
            graph.source.server, address.upstream = standby, (standby.host, standby.port)
            await_healed(graph)
            assert "resync will heal" not in graph.log()
            graph.stop()
