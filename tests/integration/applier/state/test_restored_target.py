"""A target that goes back in time gets its changes again, and a table that a crash would empty is refused."""

import subprocess

T = "CREATE TABLE t (id int PRIMARY KEY)"
PARTITIONED = """
    CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE p_low PARTITION OF p FOR VALUES FROM (0) TO (10)
"""


def dump(database, *options):
    return subprocess.check_output(["pg_dump", "--clean", *options, database.superuser_uri])


def restore(database, script):
    command = ["psql", "-qX1", "--set=ON_ERROR_STOP=1", "--file=-", database.superuser_uri]
    subprocess.run(command, input=script, check=True, stdout=subprocess.DEVNULL)


def test_a_target_restored_under_a_running_applier_gets_the_lost_rows_again(pipeline):
    pipeline.both(T)
    pipeline.source("CREATE TABLE unpublished (n int)", "INSERT INTO t VALUES (1)")
    pipeline.spec["source"]["exclude"] = ["unpublished"]
    pipeline.retry_quickly()
    pipeline.start()
    for first, next_write in ((100, "INSERT INTO unpublished VALUES (1)"), (200, "INSERT INTO t VALUES (2)")):
        backup = dump(pipeline.target)
        pipeline.source(f"INSERT INTO t SELECT generate_series({first}, {first} + 98)")
        pipeline.await_equal("t")
        restore(pipeline.target, backup)
        pipeline.source(next_write)
        pipeline.await_equal("t")
    pipeline.await_state("Healthy")
    pipeline.cli("verify")
    pipeline.await_sync("True")


def test_a_table_restored_without_its_position_is_unproved(pipeline):
    pipeline.both(T)
    pipeline.start()
    backup = dump(pipeline.target, "--table=t")
    pipeline.source("INSERT INTO t VALUES (1)")
    pipeline.await_equal()
    restore(pipeline.target, backup)
    pipeline.await_found_to_differ("public.t")
    pipeline.cli("verify", "--repair", "--yes")
    pipeline.await_sync("True")
    assert pipeline.target("TABLE t") == [(1,)]


def test_check_refuses_an_unlogged_table_or_partition_and_so_does_the_applier(pipeline):
    pipeline.both(T, PARTITIONED)
    pipeline.source("INSERT INTO t VALUES (1); INSERT INTO p VALUES (1)")
    pipeline.target("ALTER TABLE t SET UNLOGGED; ALTER TABLE p_low SET UNLOGGED")
    pipeline.source.grant()
    pipeline.target.grant()
    pipeline.write_manifest()
    refusals = str([it for it in pipeline.cli_json("check", expect=1) if it["reason"] == "TableNotLogged"])
    assert "public.t" in refusals and "public.p" in refusals

    pipeline.start(grant=False, wait=False)
    pipeline.await_abort("unlogged")
    assert pipeline.in_sync()["status"] != "True"
    pipeline.target("ALTER TABLE t SET LOGGED; ALTER TABLE p_low SET LOGGED")
    pipeline.cli("resume")
    pipeline.await_equal()


def test_a_partition_made_unlogged_in_mid_stream_stops_the_applier(pipeline):
    pipeline.both(PARTITIONED)
    pipeline.start()
    pipeline.target("ALTER TABLE p_low SET UNLOGGED")
    pipeline.source("INSERT INTO p VALUES (1)")
    pipeline.await_abort("unlogged")
    assert pipeline.in_sync()["status"] != "True"
