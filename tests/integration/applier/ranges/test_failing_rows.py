"""A copied row that the target refuses goes to the handlers, once, and only if no stale row is the cause."""

from tests.support.ranges import SMALL_RANGES

T = "CREATE TABLE t (id int PRIMARY KEY, v int)"
TWELVE = "INSERT INTO t SELECT n, n FROM generate_series(1, 12) n"


def ids(pipeline, table="t"):
    return [it for (it,) in pipeline.target(f"SELECT id FROM {table} ORDER BY 1")]


def recorded(pipeline):
    return sorted(
        (it["vector"]["new"]["id"], it["errorCode"], it["action"]) for it in pipeline.cli_json("conflicts", "list")
    )


def test_rows_of_ranges_that_stand_at_one_lsn_each_keep_their_record(pipeline):
    pipeline.both(T, "CREATE TABLE events (id int, v int); ALTER TABLE events REPLICA IDENTITY FULL")
    pipeline.target(*(f"ALTER TABLE {it} ADD CHECK (v % 3 <> 1)" for it in ("t", "events")))
    pipeline.source(TWELVE, "INSERT INTO events SELECT id + 12, v FROM t")
    pipeline.handle("skip")
    pipeline.start(environment=SMALL_RANGES)
    for _ in ("copy", "resync"):
        assert recorded(pipeline) == sorted((str(it), "C", "C") for it in range(1, 25, 3))
        pipeline.await_status(lambda it: it["skipped"] == 8)
        pipeline.await_sync("False", "skipped changes")
        pipeline.cli("resync", "--yes", "--wait")


def test_an_abort_keeps_the_ranges_before_it_and_skip_knows_the_row_when_it_is_read_again(pipeline):
    pipeline.both(T)
    pipeline.target("ALTER TABLE t ADD CONSTRAINT lucky CHECK (v NOT IN (5, 11))")
    pipeline.source(TWELVE)
    pipeline.start(environment=SMALL_RANGES, wait=False)
    first = pipeline.await_abort("lucky")["vector"]
    assert ids(pipeline) == [1, 2, 3]
    pipeline.source("INSERT INTO t VALUES (0, 0), (13, 13); DELETE FROM t WHERE id = 4")
    pipeline.cli("skip", "--yes")
    pipeline.until(lambda: pipeline.await_abort("lucky")["vector"] != first)
    pipeline.target("ALTER TABLE t DROP CONSTRAINT lucky; DELETE FROM t")
    pipeline.cli("resume")
    pipeline.await_state("Healthy")
    assert ids(pipeline) == [0, 1, 2, 3, *range(6, 14)]
    assert recorded(pipeline) == [("5", "C", "C")]


def test_the_stream_leaves_the_targets_own_rows_alone_until_the_first_copy_has_judged_them(pipeline):
    pipeline.both(T)
    pipeline.source("INSERT INTO t SELECT n, 0 FROM generate_series(1, 9000) n")
    pipeline.target("INSERT INTO t VALUES (8000, -1), (8001, -1), (9999, -1)")
    pipeline.start(environment=SMALL_RANGES, wait=False)
    pipeline.await_rows("SELECT v FROM t WHERE id = 2", [(0,)])
    pipeline.source("DELETE FROM t WHERE id IN (1, 8000); UPDATE t SET v = 1 WHERE id IN (2, 7000)")
    pipeline.source("UPDATE t SET v = 1 WHERE id = 8001")
    assert pipeline.await_abort("duplicated")["subtype"] == "PK"
    changed = "TABLE t EXCEPT SELECT n, 0 FROM generate_series(2, 9000) n ORDER BY 1"
    expected = [(2, 1), (7000, 1), (8000, -1), (8001, -1), (9999, -1)]
    assert pipeline.target(changed) == expected

    pipeline.stop()
    pipeline.handle("skip")
    pipeline.start(grant=False)
    assert (pipeline.target(changed), len(ids(pipeline))) == (expected, 9000)
    assert {it[:2] for it in recorded(pipeline)} == {("8001", "P")}


def test_unique_values_that_have_moved_between_ranges_cost_no_row_and_no_value_of_the_targets_own(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE)")
    pipeline.source(TWELVE)
    pipeline.target("ALTER TABLE t ADD note text; CREATE TABLE child (id int REFERENCES t, v int REFERENCES t (v))")
    pipeline.start(environment=SMALL_RANGES)
    pipeline.target("UPDATE t SET note = 'of ' || id; INSERT INTO child VALUES (1, 1), (12, 12)")
    with pipeline.applier_suspended():
        pipeline.source("UPDATE t SET v = -v; UPDATE t SET v = 13 + v")
        pipeline.await_captured()
        pipeline.cli("resync", "--yes")
    pipeline.await_rows("TABLE t ORDER BY id", [(it, 13 - it, f"of {it}") for it in range(1, 13)])
    pipeline.await_sync("True")
    assert pipeline.conflicts() == []
    assert pipeline.target.admin("SELECT count(*) FROM grdl.displaced_rows") == [(12,)]


def test_a_clash_that_no_stale_row_explains_is_recorded_once_and_the_old_row_stays(pipeline):
    pipeline.both(T)
    pipeline.target("ALTER TABLE t ADD UNIQUE (v), ADD CHECK (v < 100)")
    pipeline.source(TWELVE)
    pipeline.handle("skip")
    pipeline.start(environment=SMALL_RANGES)
    with pipeline.applier_suspended():
        pipeline.source("UPDATE t SET v = 12 WHERE id = 1; UPDATE t SET v = 100 WHERE id = 5")
        pipeline.await_captured()
        pipeline.cli("resync", "--yes")
    pipeline.await_status(lambda it: it["state"] == "Healthy" and it["skipped"] == 2)
    assert recorded(pipeline) == [("1", "C", "C"), ("5", "C", "C")]
    assert pipeline.target("SELECT count(*) FROM t WHERE id = v") == [(12,)]
    assert pipeline.target.admin("TABLE grdl.displaced_rows") == []


def test_a_resync_aborts_rather_than_leave_a_row_of_the_targets_own_without_its_parent(pipeline):
    pipeline.both(T)
    pipeline.source(TWELVE)
    pipeline.start(environment=SMALL_RANGES)
    pipeline.target(
        "INSERT INTO t VALUES (20, 20); CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (20)"
    )
    [found] = pipeline.cli_json("verify", "--repair", "--yes", expect=1)
    assert "child_id_fkey" in found["message"]
    assert pipeline.status()["state"] != "Aborted"
    pipeline.cli("resync", "--yes")
    pipeline.await_abort("still referenced")
    assert 20 in ids(pipeline)
    pipeline.target("DELETE FROM child")
    pipeline.cli("resume")
    pipeline.await_equal("t")


def test_a_formula_that_fails_in_either_module_is_recorded_once_for_each_row(pipeline):
    tables = ("here", "there")
    pipeline.both(*(f"CREATE TABLE {it} (id int PRIMARY KEY, v int)" for it in tables))
    pipeline.source(*(f"INSERT INTO {it} SELECT n, n % 5 FROM generate_series(1, 12) n" for it in tables))
    for side, table in zip((pipeline.spec["targets"][0], pipeline.spec["source"]), tables, strict=True):
        side["mappings"] = [{"table": table, "columns": [{"name": "v", "formula": "60 / value"}]}]
    for edge in ("capture-queue", "applier-target"):
        pipeline.handle(edge, edge=edge, type="TRANSFORMATION_ERROR")
    pipeline.start(environment=SMALL_RANGES)
    assert [ids(pipeline, it) for it in tables] == [[1, 2, 3, 4, 6, 7, 8, 9, 11, 12]] * 2
    assert [it[0] for it in recorded(pipeline)] == ["10", "10", "5", "5"]
    assert len(pipeline.records()) == 4
