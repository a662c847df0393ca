"""A large table with no key comes in pieces under one snapshot, while the stream goes on."""

from tests.support.ranges import SMALL_RANGES, start_copied

TABLES = """
    CREATE TABLE events (n int, note text); ALTER TABLE events REPLICA IDENTITY FULL;
    CREATE TABLE other (id int PRIMARY KEY)
"""
SNAPSHOTS = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND query ~ '^COPY' AND state <> 'idle'"


def fill(pipeline, rows):
    pipeline.both(TABLES)
    pipeline.source(f"INSERT INTO events SELECT n / 2, repeat('x', 100) FROM generate_series(1, {rows}) n")


def test_rows_that_change_during_the_copy_end_equal_and_other_tables_flow_meanwhile(pipeline):
    fill(pipeline, 3000)
    pipeline.spec["copy"] = {"maxBytesPerSecond": "64Ki"}
    pipeline.start(environment=SMALL_RANGES, wait=False)
    pipeline.await_rows("SELECT count(*) > 0 FROM events", [(True,)])
    pipeline.source(
        "UPDATE events SET note = 'changed' WHERE n % 100 = 1; DELETE FROM events WHERE n % 100 = 2",
        "DELETE FROM events WHERE ctid = (SELECT min(ctid) FROM events WHERE n = 3)",
        "INSERT INTO events VALUES (3, NULL), (3, NULL); UPDATE events SET n = 4 WHERE note IS NULL",
        "INSERT INTO other VALUES (1)",
    )
    pipeline.await_rows("TABLE other", [(1,)])
    assert pipeline.target("SELECT count(*) < 2900 FROM events") == [(True,)]
    pipeline.await_equal()
    pipeline.await_sync("True")
    assert pipeline.target.admin("TABLE grdl.displaced_rows") == []


def test_a_copy_that_is_cut_short_begins_again_and_doubles_no_row(pipeline):
    fill(pipeline, 1000)
    pipeline.spec["copy"] = {"maxBytesPerSecond": "32Ki"}
    pipeline.start(environment=SMALL_RANGES, wait=False)
    pipeline.await_rows("SELECT count(*) > 0 FROM events", [(True,)])
    pipeline.kill("applier/copy")
    pipeline.source("DELETE FROM events WHERE n = 1")
    pipeline.await_status(lambda it: "resync" in str(it))
    pipeline.kill("capture")
    pipeline.await_equal()
    pipeline.await_sync("True")
    pipeline.until(lambda: not pipeline.source.admin(SNAPSHOTS))


def test_an_equal_table_is_proved_by_digests_and_one_that_differs_by_its_rows(pipeline):
    fill(pipeline, 100)
    start_copied(pipeline)
    pipeline.target("CREATE TABLE kept AS TABLE events; TRUNCATE events; INSERT INTO events TABLE kept")
    pipeline.await_fresh_status()
    pipeline.await_sync("True")
    pipeline.cli("verify", "--table", "events")
    assert pipeline.metric("headrace_verified_rows_total", path="digest") == 100

    pipeline.target("UPDATE events SET note = '' WHERE n = 7")
    [found] = pipeline.cli_json("verify", "--table", "events", "--repair", "--yes")
    assert (found["rows"], found["differences"], found["repaired"]) == (100, 4, True)
    pipeline.await_equal()
