"""Standbys restart and take over beside a graph, which loses nothing, keeps its slot and holds up no commit."""

import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import psycopg

from headrace_lab import PostgreSQL, Proxy
from tests.support.one_table import await_healed, prepare, write

CAPTURE = "FROM pg_stat_replication WHERE application_name ~ 'headrace capture'"
# Capture samples the source every two seconds, and status is written about as often.
LAG_SLACK_SECONDS = 8


def configure(server, **settings):
    with server.connect() as admin:
        for name, value in settings.items():
            admin.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        admin.execute("SELECT pg_reload_conf()")


def slot_of(standby):
    return f"standby_{standby.port}"


@contextmanager
def repeating(step):
    done = threading.Event()

    def repeat():
        while not done.wait(0.2):
            with suppress(psycopg.OperationalError):
                step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_rolling_restart_and_a_switch_over_under_pgbench_need_no_resync(make_pipeline):
    def history(database):
        with suppress(psycopg.OperationalError):
            return database.admin("SELECT count(*) FROM pgbench_history")[0][0]
        return 0

    def await_flowing():
        written = graph.until(lambda: history(graph.source))
        graph.until(lambda: history(graph.target) > written, may_abort=False)

    def watch():
        lag = graph.status().get("lagSeconds")
        [(latest,)] = graph.target.admin("SELECT coalesce(max(mtime), 'epoch') FROM pgbench_history")
        lacking = (
            f"SELECT extract(epoch FROM localtimestamp - min(mtime)) FROM pgbench_history WHERE mtime > '{latest}'"
        )
        lags.append((lag, graph.source.admin(lacking)[0][0] or 0))
        roles.update(graph.source.admin(f"SELECT sync_state {CAPTURE}"))

    with ExitStack() as stack:
        primary = stack.enter_context(PostgreSQL(18, {"timezone": "UTC"}))
        address, graph = stack.enter_context(Proxy(primary.address)), make_pipeline(primary)
        pgbench, lags, roles = primary.programs / "pgbench", [], set()
        for database, steps in ((graph.source, "dtgp"), (graph.target, "dtp")):
            as_owner = f"{database.superuser_uri}?options=-crole%3D{database.owner}"
            subprocess.run([pgbench, "-iq", "-I", steps, as_owner], check=True, capture_output=True)
        graph.spec["source"]["keylessTables"] = "SetReplicaIdentityFull"
        graph.secrets["source"]["uri"] = address.route(graph.source.uri)
        graph.retry_quickly()
        graph.start()
        stack.callback(graph.stop)
        copied = graph.log().count("Copying")

        first, second = (
            stack.enter_context(primary.standby({"cluster_name": name}, sync_slots=True)) for name in ("one", "two")
        )
        configure(
            primary,
            synchronous_standby_names="ANY 1 (one, two)",
            synchronized_standby_slots=f"{slot_of(first)},{slot_of(second)}",
        )
        load = [pgbench, "-n", "-c2", "-R50", "-T3", address.route(graph.source.superuser_uri)]
        with repeating(lambda: subprocess.run(load, capture_output=True)), repeating(watch):
            for standby in (first, second):
                await_flowing()
                standby.stop()
                graph.until(lambda standby=standby: slot_of(standby) in graph.await_error("StandbyBehind")["message"])
                graph.until(lambda: lags[-1][1] > LAG_SLACK_SECONDS + 2)
                standby.start()
            await_flowing()

            capture, written = graph.process("capture"), history(graph.source)
            capture.suspend()
            graph.until(lambda: history(graph.source) > written + 50)
            capture.resume()

            def is_synchronized():
                graph.source.admin("SELECT pg_log_standby_snapshot()")
                with first.connect() as admin:
                    return admin.execute("SELECT FROM pg_replication_slots WHERE synced AND NOT temporary").rowcount

            graph.until(is_synchronized)
            primary.stop()
            with first.connect() as admin:
                admin.execute("SELECT pg_create_physical_replication_slot(%s, true)", [slot_of(second)])
            configure(first, synchronous_standby_names="ANY 1 (two)", synchronized_standby_slots=slot_of(second))
            first.promote()
            configure(second, primary_conninfo=first.uri)
            graph.source.server, address.upstream = first, (first.host, first.port)
            await_flowing()

        graph.await_equal()
        graph.await_sync("True")
        assert graph.log().count("Copying") == copied and "resync" not in graph.log()
        assert roles == {("async",)}
        assert [(shown, true) for shown, true in lags if shown is not None and shown < true - LAG_SLACK_SECONDS] == []


def test_capture_is_not_counted_where_any_standby_would_be_and_its_slot_still_moves(lab, make_pipeline):
    with PostgreSQL(lab.source.version, {"synchronous_commit": "local"}) as server:
        graph = prepare(make_pipeline(server))
        graph.start()
        configure(server, synchronous_standby_names="ANY 1 (*)")
        graph.until(lambda: graph.source("SHOW synchronous_standby_names") != [("",)])
        assert "AnyStandbyIsSynchronous" in graph.cli("check")

        with graph.source.connect() as writer:
            writer.execute("SET synchronous_commit = on")
            commit = threading.Thread(target=writer.execute, args=["INSERT INTO t VALUES (100)"])
            commit.start()
            graph.await_rows("SELECT id FROM t WHERE id = 100", [(100,)])
            [(lsn,)] = graph.source.admin("SELECT pg_logical_emit_message(true, 'test', repeat('x', 20000000))")
            graph.until(
                lambda: graph.source.admin(f"SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn > '{lsn}'")
            )
            assert commit.is_alive()
            assert graph.until(lambda: graph.source.admin(f"SELECT sync_state {CAPTURE}")) == [("async",)]
            configure(server, synchronous_standby_names="")
            commit.join()
        await_healed(graph)
        assert "resync" not in graph.log() and "Retrying" not in graph.log()
        graph.stop()


def test_a_promoted_standby_that_has_every_change_but_no_slot_is_healed_by_a_resync(lab, make_pipeline):
    with PostgreSQL(lab.source.version) as primary, Proxy(primary.address) as address:
        graph = prepare(make_pipeline(primary))
        graph.secrets["source"]["uri"] = address.route(graph.source.uri)
        graph.start()
        with primary.standby() as standby:
            await_healed(graph)
            primary.stop()
            standby.promote()
            graph.source.server, address.upstream = standby, (standby.host, standby.port)
            write(graph)
            graph.await_error("SlotMissing")
            graph.cli("resume")
            await_healed(graph)
            assert "SlotRecreated" in graph.log()
            graph.stop()
