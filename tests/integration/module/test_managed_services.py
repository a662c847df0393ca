"""What hosted PostgreSQL does differently: an admin who is no superuser, and a proxy in front of each session."""

import subprocess
from contextlib import ExitStack

import psycopg
import pytest

from headrace.module.postgres import watchdog
from headrace.module.postgres.database import one
from headrace.policy.errors.exceptions import HeadraceError
from headrace_lab import PgBouncer, PostgreSQL
from headrace_lab.pid_proxy import PidHidingProxy
from tests.support.databases import GRANTS
from tests.support.logins import server_at
from tests.support.one_table import await_healed, prepare

# The attributes of each service's admin, beside LOGIN, CREATEROLE and CREATEDB.
ADMINS = {"rds-and-aurora": "NOREPLICATION", "cloud-sql-azure-supabase-and-neon": "REPLICATION"}
# The services let a role make this SET by patches of their own, of which the privilege function knows nothing.
UNSEEN_PRIVILEGE = """
    ALTER FUNCTION pg_catalog.has_parameter_privilege(text, text) RENAME TO replaced;
    CREATE FUNCTION pg_catalog.has_parameter_privilege(text, text) RETURNS bool RETURN false
"""


def grant_as_admin(database, attributes):
    """Runs the side's script as such an admin, and returns what the server objected to."""
    admin = f"{database.name}_admin"
    database.admin(
        f"CREATE ROLE {admin} LOGIN CREATEROLE CREATEDB {attributes} PASSWORD 'word' IN ROLE {database.owner}",
        # As if the admin had created the role.
        f"GRANT {database.role} TO {admin} WITH ADMIN OPTION",
    )
    variables = [f"--set=role={database.role}", f"--set=owner={database.owner}", "--set=schema=public"]
    uri, script = database.server.uri_for(database.name, user=admin, password="word"), f"grants_{database.side}.sql"
    done = subprocess.run(["psql", "-qX", uri, *variables, "-f", GRANTS / script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line for line in done.stderr.splitlines() if "ERROR" in line or "WARNING" in line]


@pytest.mark.parametrize("attributes", ADMINS.values(), ids=ADMINS)
def test_an_admin_who_is_no_superuser_sets_up_a_graph_that_runs_behind_a_proxy(lab, make_pipeline, attributes):
    with PostgreSQL(lab.source.version) as server, PidHidingProxy(server.address) as proxy:
        graph = prepare(make_pipeline(server, server))
        source, target = graph.source, graph.target
        graph.secrets = {it.side: {"uri": proxy.route(it.uri)} for it in (source, target)}

        # Each service has its own way to give two rights. A superuser stands in for it, and gives nothing else.
        refused = grant_as_admin(source, attributes)
        if attributes == "NOREPLICATION" or server.version < 16:
            assert len(refused) <= 1 and all("alter" in it for it in refused), refused
            source.admin(f"ALTER ROLE {source.role} REPLICATION")
        else:
            assert not refused
        refused = grant_as_admin(target, attributes)
        assert all("session_replication_role" in it for it in refused), refused
        target.admin(f"GRANT SET ON PARAMETER session_replication_role TO {target.role}", UNSEEN_PRIVILEGE)

        graph.start(grant=False)
        await_healed(graph)
        graph.await_catalogs_read()
        graph.cli("check")
        graph.cli("verify")
        assert "attempt" not in graph.log()
        graph.stop()

        # What capture calls only when it is stopped, takes over, or may not confirm.
        with psycopg.connect(source.uri, autocommit=True) as capture, psycopg.connect(source.uri) as predecessor:
            assert one(capture, "SELECT system_identifier FROM pg_control_system()")
            assert one(capture, "SELECT pg_terminate_backend(%s, 60000)", [predecessor.info.backend_pid])
            graph.until(lambda: not one(capture, "SELECT bool_or(active) FROM pg_replication_slots"))
            slots = "FROM pg_replication_slots"
            assert one(capture, f"SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) {slots}")
            capture.execute(f"SELECT pg_drop_replication_slot(slot_name) {slots}")


def test_behind_a_proxy_that_hides_the_pid_a_slow_statement_ends_and_a_dead_link_is_noticed(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "_LOOK_SECONDS", 0.2)
    with (
        PidHidingProxy(lab.target.address) as proxy,
        pytest.raises(HeadraceError, match="connection was lost"),
        server_at(proxy.route(lab.target.uri), tmp_path).connect() as database,
    ):
        assert database.info.backend_pid != one(database, "SELECT pg_backend_pid()")
        try:
            database.execute("SELECT pg_sleep(2)")
        except psycopg.Error:
            pytest.fail("the watchdog took a slow statement for a dead link")
        proxy.black_hole(new_connections=False)
        database.execute("SELECT 1")


@pytest.mark.parametrize("settings", [{}, {"server_round_robin": 1}, {"default_pool_size": 1}], ids=str)
def test_a_pooler_in_transaction_mode_is_refused_whether_its_pool_is_cold_or_warm(lab, tmp_path, settings):
    with PgBouncer(lab.target, settings) as pooler:
        for idle_backends in range(settings.get("default_pool_size", 5) + 1):
            with ExitStack() as clients:
                for _ in range(idle_backends):
                    clients.enter_context(psycopg.connect(pooler.uri)).execute("SELECT 1")
            with pytest.raises(HeadraceError, match="connection pooler"), server_at(pooler.uri, tmp_path).connect():
                pass
