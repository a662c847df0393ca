"""Capture's role reads tables and keeps its publications, and can do nothing else to the source."""

import subprocess

import psycopg
import pytest
from psycopg import errors

T = "CREATE TABLE t (id int PRIMARY KEY, v text)"
OURS = "(SELECT min(pubname) FROM pg_publication WHERE pubupdate AND pubname <> 'theirs')"
OURS_FOR_INSERTS = "(SELECT min(pubname) FROM pg_publication WHERE NOT pubupdate)"


def test_captures_role_can_harm_no_table_and_no_other_publication(pipeline):
    source = pipeline.source
    pipeline.both(T, "CREATE TABLE log (n int)")
    source("CREATE TABLE keyless (n int); CREATE PUBLICATION theirs FOR TABLE t; INSERT INTO t VALUES (1)")
    pipeline.spec["source"]["exclude"] = ["keyless"]
    pipeline.spec["source"]["tables"].append({"name": "log", "insertOnly": True})
    pipeline.start()
    forbidden = (
        "DROP TABLE t",
        "ALTER TABLE t ADD w int",
        "TRUNCATE t",
        "UPDATE t SET v = 'x'",
        "DELETE FROM t",
        "CREATE SCHEMA mine",
        f"SET ROLE {source.owner}",
        "DROP FUNCTION headrace.add_table",
        "SELECT headrace.set_identity_full('t')",
        "SELECT headrace.drop_publication('theirs')",
        "SELECT headrace.remove_table('theirs', 't')",
        "SELECT headrace.keep_publication('theirs', true, '')",
    )
    unsafe = (
        f"SELECT headrace.add_table({OURS}, 'keyless')",
        f"SELECT headrace.keep_publication({OURS_FOR_INSERTS}, false, '')",
    )
    with psycopg.connect(source.uri, autocommit=True) as capture:
        for error, statements in ((errors.InsufficientPrivilege, forbidden), (errors.InvalidTableDefinition, unsafe)):
            for statement in statements:
                with pytest.raises(error):
                    capture.execute(statement)
    functions = "FROM pg_proc WHERE pronamespace = 'headrace'::regnamespace"
    assert source.admin(f"SELECT bool_or(has_function_privilege('public', oid, 'EXECUTE')) {functions}") == [(False,)]
    assert source.admin(f"SELECT DISTINCT proconfig {functions}") == [(["search_path=pg_catalog, pg_temp"],)]
    source("UPDATE keyless SET n = 1; UPDATE log SET n = 1")
    pipeline.await_equal("t")


def test_a_role_with_the_grants_of_release_0_1_0_works_and_can_give_them_up_with_no_copy(pipeline):
    source = pipeline.source
    pipeline.both(T)
    source("INSERT INTO t VALUES (1)")
    source.admin(
        f"ALTER ROLE {source.role} REPLICATION; GRANT CREATE ON DATABASE {source.name} TO {source.role}",
        f"GRANT {source.owner} TO {source.role}",
    )
    pipeline.target.grant()
    pipeline.start(grant=False)
    pipeline.await_catalogs_read()

    source.grant()
    source.admin(
        f"REASSIGN OWNED BY {source.role} TO {source.owner}",
        f"REVOKE {source.owner} FROM {source.role}; REVOKE CREATE ON DATABASE {source.name} FROM {source.role}",
    )
    pipeline.await_fresh_status()
    pipeline.await_sync("True")
    assert pipeline.copied_rows() == {"public.t": 1}


def test_one_pipe_into_psql_for_each_side_sets_up_bare_servers(pipeline):
    pipeline.source(
        "CREATE SCHEMA shop; CREATE TABLE shop.orders (id serial PRIMARY KEY); CREATE TABLE shop.notes (v text)",
        "INSERT INTO shop.orders DEFAULT VALUES; INSERT INTO shop.notes VALUES ('a')",
    )
    pipeline.spec["source"] |= {"tables": [{"name": "shop.*"}], "keylessTables": "SetReplicaIdentityFull"}
    pipeline.write_manifest()
    for database in (pipeline.source, pipeline.target):
        command = ["headrace", "check", "--sql", database.side, "-f", pipeline.manifest]
        printed = subprocess.run(command, capture_output=True, check=True)
        script = printed.stdout
        assert b"error:" not in printed.stderr
        with database.server.connect() as turn:
            # As for any grant on a parameter.
            turn.execute("SELECT pg_advisory_lock(1)")
            subprocess.run(["psql", "-qX", "--set=ON_ERROR_STOP=1", database.superuser_uri], input=script, check=True)
    assert {it["reason"] for it in pipeline.cli_json("check")} <= {"WalRetentionUnlimited"}

    pipeline.start(grant=False)
    pipeline.target.admin("CREATE TABLE shop.later (id int PRIMARY KEY)")
    pipeline.source("CREATE TABLE shop.later (id int PRIMARY KEY); INSERT INTO shop.later VALUES (1)")
    pipeline.await_equal()
    assert pipeline.source("SELECT relreplident FROM pg_class WHERE relname = 'notes'") == [("f",)]
