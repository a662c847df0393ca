"""A table with a key is copied and resynced range by range, while the stream goes on for it and for the rest."""

import pytest

from tests.support.ranges import LARGE, SMALL_RANGES, churning

WORD = "(ARRAY['a', 'B', '_c', 'É'])[{0} % 4 + 1] || {0}"
KEYS = {
    "same": ("text PRIMARY KEY", "text PRIMARY KEY"),
    "sorted_otherwise": ('text COLLATE "C" PRIMARY KEY', 'text COLLATE "und-x-icu" PRIMARY KEY'),
    "full_identity": ("text PRIMARY KEY", "text PRIMARY KEY"),
    "deferrable_key": ("text PRIMARY KEY", "text PRIMARY KEY DEFERRABLE"),
}


def assert_never_in_one_piece(pipeline):
    assert "in one piece" not in pipeline.log()
    assert pipeline.conflicts() == []


def test_tables_are_copied_and_resynced_exactly_while_their_rows_change_and_move(pipeline):
    for side, database in enumerate((pipeline.source, pipeline.target)):
        database(*(f"CREATE TABLE {name} (id {it[side]}, v int, large text)" for name, it in KEYS.items()))
    pipeline.source("ALTER TABLE full_identity REPLICA IDENTITY FULL")
    fill = f"INSERT INTO {{}} SELECT {WORD.format('n')}, n, {LARGE} FROM generate_series(0, 199, 2) n"
    pipeline.source(*map(fill.format, KEYS))
    with churning(pipeline.source, list(KEYS), WORD, keys=200):
        pipeline.start(environment=SMALL_RANGES)
    pipeline.await_equal()
    pipeline.await_sync("True")
    assert pipeline.target.admin("TABLE grdl.displaced_rows") == []

    with churning(pipeline.source, list(KEYS), WORD, keys=200):
        for table in KEYS:
            pipeline.target(
                f"UPDATE {table} SET large = 'stale' WHERE id ~ '[13]$'",
                f"INSERT INTO {table} VALUES ('by hand', 0, '')",
            )
        pipeline.cli("resync", "--yes")
        pipeline.await_rows("SELECT id FROM sorted_otherwise WHERE id = 'by hand'", [])
    pipeline.await_equal()
    pipeline.await_sync("True")
    assert_never_in_one_piece(pipeline)


@pytest.mark.parametrize("module", ["capture", "applier/copy"])
def test_a_copy_goes_on_from_its_last_range_and_holds_up_no_change(pipeline, module):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.source("INSERT INTO t SELECT n, 0 FROM generate_series(1, 100000) n")
    pipeline.start(environment=SMALL_RANGES, wait=False)
    pipeline.await_rows("SELECT count(*) > 60 FROM t", [(True,)])
    pipeline.source("UPDATE t SET v = 1 WHERE id IN (1, 99999); INSERT INTO other VALUES (1)")
    pipeline.await_rows("SELECT id FROM t WHERE v = 1 UNION ALL TABLE other ORDER BY 1", [(1,), (1,), (99999,)])
    pipeline.await_status(
        lambda it: any(table["rowsDone"] for node in it["nodes"] for table in node.get("copying", ()))
    )
    assert "is copying public.t" in pipeline.cli("status")

    pipeline.kill(module)
    [(before,)] = pipeline.target("SELECT count(*) FROM t")
    pipeline.await_rows(f"SELECT count(*) > {before} + 60 FROM t", [(True,)])
    assert pipeline.in_sync()["status"] != "True"
    pipeline.stop()
    pipeline.start(grant=False)
    pipeline.await_equal()
    assert pipeline.copied_rows()["public.t"] < 100_000 + 100
    assert_never_in_one_piece(pipeline)


def test_a_resync_sends_only_the_surroundings_of_the_rows_that_differ(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pipeline.source("INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 300000) n")
    pipeline.start()
    pipeline.target("UPDATE t SET v = '' WHERE id = 123456")
    pipeline.cli("resync", "--yes")
    pipeline.await_equal()
    assert pipeline.copied_rows()["public.t"] < 300_000 * 1.01


def test_tables_that_refer_to_each_other_are_checked_once_they_are_full(pipeline):
    pipeline.both(
        "CREATE TABLE a (id int PRIMARY KEY, b int); CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a)",
        "CREATE TABLE c (id int PRIMARY KEY, a int REFERENCES a)",
    )
    pipeline.target("ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES b")
    pipeline.source(
        "INSERT INTO a SELECT n, CASE WHEN n = 5 THEN 404 ELSE 9 END FROM generate_series(1, 9) n",
        "INSERT INTO b SELECT n, 1 FROM generate_series(1, 9) n; INSERT INTO c VALUES (1, 5), (2, 6)",
    )
    pipeline.handle("skip")
    pipeline.start(environment=SMALL_RANGES)
    pipeline.until(lambda: sorted(pipeline.conflicts("table_name, error_code")) == [("a", "F"), ("c", "F")])
    assert pipeline.target("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b), id FROM c") == [(8, 9, 2)]
