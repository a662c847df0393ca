"""The spine: a database is copied, then streamed."""

import subprocess


def test_a_table_is_copied_and_then_streamed(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pipeline.source("INSERT INTO t SELECT g, 'copied' FROM generate_series(1, 1000) g")
    pipeline.start()
    pipeline.await_equal()
    pipeline.source(
        "INSERT INTO t VALUES (0, E'a\\tb\\\\N')", "UPDATE t SET v = NULL WHERE id < 9", "DELETE FROM t WHERE id > 500"
    )
    pipeline.await_equal()
    pipeline.source("TRUNCATE t; INSERT INTO t VALUES (7, 'after')")
    pipeline.await_rows("TABLE t", [(7, "after")])
    pipeline.await_in_sync()
    pipeline.cli("verify")
    # An equal table is verified by its digest, with no row sent again.
    assert pipeline.cli("tail", "--from-beginning", "--no-follow").count('"COPY"') == 1000


def test_a_database_with_foreign_keys_under_load_arrives_whole(pipeline):
    pipeline.spec["source"]["tables"].append({"name": "pgbench_history", "insertOnly": True})
    for database, steps in ((pipeline.source, "dtGpf"), (pipeline.target, "dtpf")):
        as_owner = f"{database.superuser_uri}?options=-crole%3D{database.owner}"
        subprocess.run(["pgbench", "-i", "-I", steps, as_owner], check=True, capture_output=True)
    with subprocess.Popen(["pgbench", "-nc2", "-R300", "-T300", pipeline.source.superuser_uri]) as load:
        try:
            pipeline.start()
            pipeline.until(lambda: pipeline.target("SELECT count(*) FROM pgbench_history")[0][0] > 1500)
        finally:
            load.terminate()
    pipeline.until(
        lambda: (
            not pipeline.source.admin(
                "SELECT FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()"
            )
        )
    )
    pipeline.await_equal()
    assert pipeline.conflicts() == []
