"""The audit finds what a person has done to a target, with nobody asking, and never accuses a sound one."""

from tests.support.ranges import LARGE, SMALL_RANGES, accusations, audit_of, await_audit, churning, start_copied

TABLE = "CREATE TABLE {} (id int PRIMARY KEY, v int, large text)"
ROWS = f"INSERT INTO {{}} SELECT n, n, {LARGE} FROM generate_series(10, 130, 10) n"
BY_HAND = {
    "altered": "UPDATE altered SET v = -1 WHERE id = 100",
    "deleted": "DELETE FROM deleted WHERE id = 100",
    "added": "INSERT INTO added VALUES (101, 0, '')",
}


def audited(pipeline, *tables, **audit):
    pipeline.both(*map(TABLE.format, tables))
    pipeline.source(*map(ROWS.format, tables))
    pipeline.spec["audit"] = {"every": "1s"} | audit


def test_rows_edited_by_hand_under_load_are_found_and_sound_ones_are_not(pipeline):
    audited(pipeline, *BY_HAND, "sound")
    pipeline.start(environment=SMALL_RANGES)
    with churning(pipeline.source, [*BY_HAND, "sound"], keys=12):
        pipeline.await_status(lambda it: audit_of(it).get("lastEnded"))
        assert not accusations(pipeline)
        pipeline.target(*BY_HAND.values())
        found = pipeline.await_sync("False", "the audit found rows that differ", *BY_HAND)
    assert "sound" not in found["message"]
    assert pipeline.metric("headrace_audited_rows_total") > 4 * 10
    assert "ended its last full audit" in pipeline.cli("status")

    pipeline.kill("applier/copy")
    pipeline.await_fresh_status()
    pipeline.await_sync("False", *BY_HAND)
    pipeline.cli("verify", "--repair", "--yes")
    pipeline.await_sync("True")


def test_with_repair_it_mends_them_and_keeps_what_it_displaced(pipeline):
    audited(pipeline, *BY_HAND, repair=True)
    pipeline.start()
    copied = pipeline.copied_rows()
    pipeline.target(*BY_HAND.values())
    pipeline.await_equal()
    displaced = pipeline.target.admin("SELECT table_name, reason FROM grdl.displaced_rows ORDER BY 1")
    assert displaced == [("added", "removed"), ("altered", "replaced")]
    pipeline.await_sync("True")
    assert pipeline.copied_rows() == copied


def test_what_repair_cannot_mend_is_left_whole_and_reported(pipeline):
    audited(pipeline, "t", repair=True)
    pipeline.target("CREATE TABLE notes (of_row int REFERENCES t)")
    pipeline.start()
    pipeline.target("INSERT INTO t VALUES (1, 1, ''); INSERT INTO notes VALUES (1)")
    pipeline.await_sync("False", "public.t", "the audit found")
    assert pipeline.target("SELECT count(*) FROM t") == [(14,)]
    pipeline.target("DELETE FROM notes")
    pipeline.await_equal("t")
    pipeline.await_sync("True")
    assert pipeline.conflicts() == []


def test_a_target_that_differs_by_design_is_neither_accused_nor_mended(pipeline):
    tables = ("inserts_only", "keeps_deleted", "skips_updates", "own_rows", "recorded", "discarded", "triggered")
    audited(pipeline, *tables, repair=True)
    pipeline.both("CREATE TABLE huge (n int); ALTER TABLE huge REPLICA IDENTITY FULL")
    pipeline.source("INSERT INTO huge SELECT generate_series(1, 200001)")
    pipeline.target(
        "INSERT INTO own_rows VALUES (1, 1, '')",
        "ALTER TABLE recorded ADD CHECK (v >= 0); ALTER TABLE discarded ADD CHECK (v >= 0)",
        "CREATE FUNCTION negate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = -NEW.v; RETURN NEW; END'",
        "CREATE TRIGGER negate BEFORE INSERT ON triggered FOR EACH ROW EXECUTE FUNCTION negate()",
        "ALTER TABLE triggered ENABLE ALWAYS TRIGGER negate",
    )
    pipeline.spec["source"]["tables"].append({"name": "inserts_only", "insertOnly": True})
    pipeline.spec["targets"][0]["mappings"] = [
        {"table": "keeps_deleted", "skipOperations": ["DELETE"]},
        {"table": "skips_updates", "skipOperations": ["UPDATE"]},
    ]
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source(*(f"UPDATE {it} SET v = -1 WHERE id = 10; DELETE FROM {it} WHERE id = 20" for it in tables))
    pipeline.await_rows("SELECT count(*) FROM triggered", [(12,)])
    pipeline.cli("conflicts", "discard", "--table", "discarded", "--yes")

    left_out = " ".join(await_audit(pipeline)["leftOut"])
    assert [it for it in (*tables, "huge") if it in left_out] == ["inserts_only", "skips_updates", "triggered", "huge"]
    assert not accusations(pipeline)
    assert pipeline.target.admin("TABLE grdl.displaced_rows") == []
    pipeline.target("DELETE FROM recorded WHERE id = 30; UPDATE keeps_deleted SET v = 0 WHERE id = 30")
    pipeline.await_rows(
        "SELECT v FROM recorded WHERE id = 30 UNION ALL SELECT v FROM keeps_deleted WHERE id = 30", [(30,), (30,)]
    )
    assert pipeline.target("SELECT count(*) FROM keeps_deleted") == [(13,)]


def test_without_a_first_copy_only_the_rows_that_came_are_held_to_the_source(pipeline):
    audited(pipeline, "t")
    pipeline.spec["targets"][0]["initialCopy"] = False
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (1, 1, '')")
    pipeline.await_rows("SELECT id FROM t", [(1,)])
    await_audit(pipeline)
    assert not accusations(pipeline)
    pipeline.target("UPDATE t SET v = 2")
    pipeline.await_sync("False", "public.t", "the audit found")


def test_it_goes_on_from_its_place_after_either_module_is_killed(pipeline):
    audited(pipeline, "t")
    pipeline.source("INSERT INTO t SELECT n, n, '' FROM generate_series(1000, 99999) n")
    start_copied(pipeline)

    def place():
        [(after,)] = pipeline.target.admin("SELECT position #>> '{audit, after}' FROM grdl.positions")
        return int(after.strip('["]')) if after else 0

    pipeline.until(lambda: place() > 100)
    for module in ("applier/copy", "capture"):
        places = [place()]
        pipeline.kill(module)
        pipeline.until(lambda places=places: places.append(place()) or len(set(places)) > 2)
        assert places == sorted(places)
    pipeline.await_status(lambda it: audit_of(it).get("current", {}).get("rowsDone"))
    assert "is auditing public.t, table 1 of 1" in pipeline.cli("status")


def test_switched_off_it_reads_nothing_and_an_unproved_table_is_still_compared(pipeline):
    audited(pipeline, "t", "edited", every="0s")
    pipeline.start()
    pipeline.target("DELETE FROM edited", "TRUNCATE t")
    assert "edited" not in pipeline.await_sync("False", "public.t", "a comparison found")["message"]
    assert not audit_of(pipeline.status())
