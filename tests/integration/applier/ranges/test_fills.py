"""A table is copied and resynced range by range, while the stream goes on for it and for the rest."""

import json

import pytest

from tests.support import manifests
from tests.support.databases import Database
from tests.support.ranges import LARGE, SMALL_RANGES, churning, start_copied

WORD = "(ARRAY['a', 'B', '_c', 'É'])[{0} % 4 + 1] || {0}"
KEYS = {
    "same": ("text PRIMARY KEY", "text PRIMARY KEY"),
    "sorted_otherwise": ('text COLLATE "C" PRIMARY KEY', 'text COLLATE "und-x-icu" PRIMARY KEY'),
    "full_identity": ("text PRIMARY KEY", "text PRIMARY KEY"),
    "deferrable_key": ("text PRIMARY KEY", "text PRIMARY KEY DEFERRABLE"),
    "no_index": ("text PRIMARY KEY", "text"),
    "key_on_source_alone": ("text PRIMARY KEY", "text"),
    "keyless": ("text", "text"),
    "mapped_here": ("text PRIMARY KEY", "text PRIMARY KEY"),
    "mapped_in_capture": ("text PRIMARY KEY", "text PRIMARY KEY"),
}


def test_tables_are_copied_and_resynced_exactly_while_their_rows_change_and_move(pipeline):
    def await_equal():
        pipeline.await_equal(*(it for it in KEYS if "mapped" not in it))
        for table in ("mapped_here", "mapped_in_capture"):
            rows = pipeline.source(f"SELECT md5(id), v, large FROM {table} ORDER BY 1")
            pipeline.await_rows(f"TABLE {table} ORDER BY 1", rows)
        pipeline.await_sync("True")

    for side, database in enumerate((pipeline.source, pipeline.target)):
        database(*(f"CREATE TABLE {name} (id {it[side]}, v int, large text)" for name, it in KEYS.items()))
    whole_rows = ("full_identity", "key_on_source_alone", "keyless")
    pipeline.source(*(f"ALTER TABLE {it} REPLICA IDENTITY FULL" for it in whole_rows))
    for side, table in ((pipeline.spec["source"], "mapped_in_capture"), (pipeline.spec["targets"][0], "mapped_here")):
        side["mappings"] = [{"table": table, "columns": [{"name": "id", "formula": "md5(value)"}]}]
    fill = f"INSERT INTO {{}} SELECT {WORD.format('n')}, n, {LARGE} FROM generate_series(0, 59, 2) n"
    pipeline.source(*map(fill.format, KEYS))
    with churning(pipeline.source, list(KEYS), WORD):
        pipeline.start(environment=SMALL_RANGES)
    await_equal()
    assert pipeline.target.admin("TABLE grdl.displaced_rows") == []

    with churning(pipeline.source, list(KEYS), WORD):
        with pipeline.applier_suspended():
            for table in KEYS:
                pipeline.target(
                    f"UPDATE {table} SET large = 'stale' WHERE id ~ '[24]$'",
                    f"INSERT INTO {table} VALUES ('by hand', 0, '')",
                )
            assert "begins with `headrace resume`" in pipeline.cli("resync", "--yes", "--wait")
        pipeline.await_state("Healthy")
    await_equal()
    assert pipeline.conflicts() == []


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


def test_a_resync_sends_only_the_surroundings_of_the_rows_that_differ(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pipeline.source("INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 300000) n")
    pipeline.start()
    pipeline.target("UPDATE t SET v = '' WHERE id = 123456")
    assert "The resync has ended" in pipeline.cli("resync", "--yes", "--wait")
    assert pipeline.target("SELECT id FROM t WHERE v = ''") == []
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


def test_a_range_with_very_many_rows_that_only_the_target_has_is_emptied_in_short_transactions(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.source("INSERT INTO t VALUES (1)")
    pipeline.start()
    pipeline.target("INSERT INTO t SELECT generate_series(2, 105000)")
    pipeline.cli("resync", "--yes", "--wait")
    pipeline.await_equal()
    sizes = pipeline.target.admin("SELECT count(*) FROM grdl.displaced_rows GROUP BY xmin::text")
    assert max(sizes) <= (5_000,)


def test_a_stopped_target_holds_up_no_other_and_the_limit_can_be_lifted_in_a_running_copy(pipeline, request):
    other = Database(pipeline.target.server, "target")
    request.addfinalizer(other.drop)
    tables = "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE events (v text)"
    pipeline.both(tables)
    other(tables)
    other.grant()
    pipeline.source(
        "INSERT INTO t SELECT n, repeat('x', 100) FROM generate_series(1, 100000) n",
        "ALTER TABLE events REPLICA IDENTITY FULL; INSERT INTO events SELECT generate_series(1, 250000)",
    )
    pipeline.secrets["other"] = {"uri": other.uri}
    pipeline.spec["targets"].append(manifests.target("other", "other"))
    pipeline.spec["copy"] = {"maxBytesPerSecond": "1Mi"}
    pipeline.start(wait=False)
    pipeline.until(lambda: other("SELECT FROM t LIMIT 1"))
    stopped = pipeline.process("applier/other")
    stopped.suspend()
    assert other("SELECT count(*) < 100000 FROM t") == [(True,)]
    del pipeline.spec["copy"]
    pipeline.apply()
    pipeline.await_equal()
    stopped.resume()
    names = pipeline.source.tables()
    pipeline.until(lambda: other.digests(names) == pipeline.source.digests(names), may_abort=False)


def test_a_resync_of_keys_that_sort_otherwise_goes_on_after_a_restart_and_still_finds_the_extra_rows(pipeline):
    def sent():
        return [it for it in map(json.loads, (it.value() for it in pipeline.records("-control"))) if "span" in it]

    for database, key in zip((pipeline.source, pipeline.target), KEYS["sorted_otherwise"], strict=True):
        database(f"CREATE TABLE t (id {key}, v int)")
    pipeline.source(f"INSERT INTO t SELECT {WORD.format('n')}, n FROM generate_series(1, 900) n")
    start_copied(pipeline)
    pipeline.target("INSERT INTO t VALUES ('A', 0), ('z', 0); UPDATE t SET v = 0 WHERE id IN ('B1', 'É99')")
    pipeline.cli("resync", "--yes")
    pipeline.await_rows("SELECT v FROM t WHERE id = 'B1'", [(1,)])
    pipeline.stop()
    before = len(sent())
    pipeline.start(grant=False)
    pipeline.await_equal()
    assert sent()[before]["span"]["after"]
    assert pipeline.target.admin("SELECT FROM pg_tables WHERE tablename ~ '^unmatched'") == []


def test_a_resync_that_asked_for_a_column_by_its_old_name_asks_anew(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v int)")
    pipeline.source("INSERT INTO t VALUES (1, 1)")
    pipeline.start()
    with pipeline.source.connect() as migration, migration.transaction():
        migration.execute("ALTER TABLE t RENAME v TO w; UPDATE t SET w = 2")
        pipeline.cli("resync", "--yes")
        pipeline.until(lambda: b'"columns":["id","v"]' in pipeline.records("-control")[-1].value())
        pipeline.target("ALTER TABLE t RENAME v TO w")
    pipeline.await_rows("TABLE t", [(1, 2)])


def test_absent_rows_of_a_table_that_is_being_copied_do_not_cost_other_tables_the_bulk_path(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.source("INSERT INTO t SELECT n, 0 FROM generate_series(1, 100000) n")
    pipeline.start(environment=SMALL_RANGES, wait=False)
    pipeline.await_rows("SELECT count(*) > 0 FROM t", [(True,)])
    for turn in range(1, 4):
        pipeline.source(
            f"UPDATE t SET v = 1 WHERE id = 90000 + {turn}; DELETE FROM t WHERE id = 80000 + {turn};"
            f" INSERT INTO other SELECT {turn} * 100 + generate_series(0, 99)"
        )
        pipeline.await_rows("SELECT count(*) FROM other", [(100 * turn,)])
    pipeline.until(lambda: pipeline.metric("headrace_applied_changes_total", path="row_by_row") == 6)


def test_a_row_left_behind_by_a_change_that_clashed_stops_nothing_in_the_next_pass(pipeline):
    """Capture hashes the key, so the rows of that change cannot be fetched again by it."""

    def await_fill(condition):
        query = f"SELECT FROM grdl.replicated_tables WHERE state @@ '{condition}'"
        pipeline.until(lambda: pipeline.target.admin(query))

    pipeline.both("CREATE TABLE t (id text PRIMARY KEY, v int UNIQUE)")
    pipeline.source("INSERT INTO t SELECT 'k' || 1000 + n, n FROM generate_series(1, 600) n")
    pipeline.spec["source"]["mappings"] = [{"table": "t", "columns": [{"name": "id", "formula": "md5(value)"}]}]
    start_copied(pipeline)
    pipeline.target("INSERT INTO t VALUES (md5('a'), 0)")
    pipeline.cli("resync", "--yes")
    await_fill("$.fill.rows > 10")
    pipeline.source("UPDATE t SET id = 'a' WHERE id = 'k1001'")
    await_fill("$.fill.passes == 1")
    pipeline.source("INSERT INTO t VALUES ('k1001', -1)")
    pipeline.await_rows("TABLE t ORDER BY 1", pipeline.source("SELECT md5(id), v FROM t ORDER BY 1"))
    pipeline.await_sync("True")
    assert pipeline.conflicts() == []
