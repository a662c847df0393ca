"""Handlers on data errors, and the records that they leave."""

import json

from tests.support import manifests
from tests.support.pipeline import CONFLICTS

T = "CREATE TABLE t (id int PRIMARY KEY, v text)"
NO_BAD = "ALTER TABLE t ADD CONSTRAINT no_bad CHECK (v <> 'bad')"


def test_kills_in_the_midst_of_skipping_leave_each_record_once_and_the_count_exact(pipeline):
    pipeline.both(T)
    pipeline.target(NO_BAD)
    pipeline.handle("skip", continueMax=3000, purgeErrors=True)
    pipeline.start()
    with pipeline.source.connect() as source:
        for first in range(0, 3100, 100):
            source.execute(
                f"INSERT INTO t SELECT g, 'bad' FROM generate_series({first}, {first} + 99) g;"
                f" INSERT INTO t VALUES (-1 - {first}, 'ok')"
            )
            if first % 1000 == 500:
                pipeline.until(lambda first=first: len(pipeline.conflicts()) >= first - 400)
                # The lock holds the applier between Kafka's acknowledgement of its records and its own commit.
                with pipeline.target.connect() as blocker, blocker.transaction():
                    blocker.execute("RESET ROLE; LOCK grdl.positions")
                    source.execute(f"INSERT INTO t VALUES (-2 - {first}, 'ok')")
                    pipeline.until(
                        lambda: pipeline.target.admin(
                            "SELECT FROM pg_locks WHERE NOT granted AND relation = 'grdl.positions'::regclass"
                        )
                    )
                    pipeline.kill("applier/copy")
    assert "continueMax" in pipeline.await_error("ConstraintViolation")["message"]
    assert pipeline.conflicts("(vector_data #>> '{new,id}')::int, error_handle_action") == [
        *((it, "C") for it in range(3000)),
        (3000, "A"),
    ]
    assert len({record.key() for record in pipeline.records()}) == 3001

    pipeline.cli("resume")
    pipeline.await_rows("SELECT count(*) FROM t", [(34,)])
    assert pipeline.conflicts("error_handle_action") == [("C",)] * 100
    pipeline.await_status(lambda it: it["skipped"] == 3100)


def test_an_abort_keeps_earlier_transactions_and_nothing_of_its_own(pipeline):
    pipeline.both(T)
    pipeline.target(NO_BAD)
    pipeline.spec["targets"][0]["options"] = {"save.skipped.tx.to.kafka": True}
    pipeline.start()
    with pipeline.one_batch():
        pipeline.source(
            "INSERT INTO t VALUES (1, 'a')",
            "INSERT INTO t VALUES (2, 'b'), (3, 'bad')",
            "INSERT INTO t VALUES (4, 'd')",
        )
    error = pipeline.await_error("ConstraintViolation")
    assert (error["subtype"], error["sqlState"], error["constraint"]) == ("CHECK", "23514", "no_bad")
    assert pipeline.target("SELECT id FROM t") == [(1,)]
    assert pipeline.conflicts("change_vector_seq, error_handle_action") == [(2, "A")]
    [record] = pipeline.records("-conflict-tx")
    assert json.loads(record.value())["vector"] == {"id": "3", "v": "bad"}

    pipeline.kill("applier/copy")
    pipeline.target("ALTER TABLE t DROP CONSTRAINT no_bad")
    pipeline.process("applier/copy")
    pipeline.await_state("Aborted")
    pipeline.cli("resume")
    pipeline.await_equal()
    assert pipeline.target.admin("SELECT resolution FROM grdl.conflict_resolutions") == [("applied",)]


def test_a_transaction_larger_than_a_batch_is_still_all_or_nothing(pipeline):
    pipeline.both(T, "CREATE TABLE child (id int PRIMARY KEY, t int)")
    pipeline.target(NO_BAD, "ALTER TABLE child ADD FOREIGN KEY (t) REFERENCES t")
    pipeline.handle("orphans", subtype="FK")
    pipeline.start()
    pipeline.source(
        "INSERT INTO child VALUES (1, 9000), (2, 404404);"
        "INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 9000) g;"
        " INSERT INTO t VALUES (0, 'bad')"
    )
    pipeline.await_error("ConstraintViolation")
    assert pipeline.target("SELECT count(*) FROM t") == [(0,)]
    pipeline.handle("checks", subtype="CHECK")
    pipeline.apply()
    pipeline.await_rows("SELECT count(*), (SELECT array_agg(id) FROM child) FROM t", [(9000, [1])])
    assert pipeline.conflicts("change_vector_seq, error_code, error_handle_action") == [(2, "F", "C"), (9003, "C", "C")]


def test_many_children_of_a_missing_parent_are_skipped_in_a_few_tries(pipeline):
    pipeline.both(T, "CREATE TABLE child (id int PRIMARY KEY, t int)")
    pipeline.source("INSERT INTO t VALUES (1); INSERT INTO child SELECT g, g % 2 FROM generate_series(1, 4000) g")
    pipeline.target("ALTER TABLE child ADD FOREIGN KEY (t) REFERENCES t")
    pipeline.handle("orphans", subtype="FK")
    pipeline.start()
    pipeline.source("UPDATE child SET id = -1 WHERE id = 1; INSERT INTO t VALUES (2)")
    pipeline.source("INSERT INTO child SELECT g, g % 2 FROM generate_series(4001, 8000) g")
    pipeline.await_rows("SELECT t, count(*) FROM child GROUP BY 1", [(1, 4000)])
    assert pipeline.conflicts() == [("child", "I", "F", "C")] * 4000


def test_foreign_keys_between_partitioned_tables_are_judged_from_both_ends(pipeline):
    for name, columns in (("t", "a int, b text"), ("child", "id int, a int, b text")):
        pipeline.source(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({'a, b' if name == 't' else 'id'}))")
        pipeline.target(
            f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({'a, b' if name == 't' else 'id'}))"
            f" PARTITION BY HASH ({columns.split()[0]})",
            *(f"CREATE TABLE {name}{n} PARTITION OF {name} FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)),
        )
    pipeline.target("ALTER TABLE child ADD FOREIGN KEY (a, b) REFERENCES t MATCH FULL")
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source(
        "INSERT INTO t VALUES (1, 'x'), (2, 'y'); INSERT INTO child VALUES (1, 1, 'x'), (2, 1, 'y'), (3, 1, NULL)"
    )
    pipeline.await_rows("SELECT id FROM child", [(1,)])
    pipeline.source("DELETE FROM t; INSERT INTO child VALUES (4, NULL, NULL)")
    pipeline.await_rows("SELECT id FROM child ORDER BY 1", [(1,), (4,)])
    assert pipeline.target("TABLE t") == [(1, "x")]
    assert pipeline.conflicts() == [("child", "I", "F", "C"), ("child", "I", "F", "C"), ("t", "D", "F", "C")]


def test_changes_that_do_not_fit_are_recorded_whole_and_never_cut(pipeline):
    pipeline.source(T, "CREATE TABLE gone (id int PRIMARY KEY)", "CREATE TABLE twin (LIKE t INCLUDING ALL)")
    pipeline.target(T.replace("text", "varchar(10)"), "CREATE TABLE gone (id int PRIMARY KEY)")
    pipeline.spec["targets"][0]["mappings"] = [{"table": "twin", "to": "t"}]
    pipeline.handle("skip", type="ANY_ERROR")
    pipeline.start()
    pipeline.target("DROP TABLE gone")
    with pipeline.one_batch():
        pipeline.source(
            "INSERT INTO t VALUES (1, 'a'), (2, repeat('x', 1200000))",
            "UPDATE t SET v = repeat('y', 11) WHERE id = 1",
            "UPDATE t SET v = 'b' WHERE id = 1",
            "TRUNCATE gone; TRUNCATE twin; INSERT INTO twin VALUES (3, 'c')",
        )
    pipeline.await_rows("TABLE t ORDER BY 1", [(1, "b"), (3, "c")])
    assert pipeline.conflicts() == [
        ("t", "I", "D", "C"),
        ("t", "U", "D", "C"),
        ("gone", "T", "D", "C"),
        ("t", "T", "D", "C"),
    ]
    assert pipeline.conflicts("length(vector_data #>> '{new,v}')")[0] == (1200000,)
    headers = dict(pipeline.records()[0].headers())
    assert (headers["truncated"], json.loads(headers["key"])) == (b"true", {"id": "2"})


def test_a_lock_wait_is_retried_and_a_missing_privilege_aborts_whatever_the_handlers_say(pipeline):
    pipeline.both(T)
    pipeline.source("INSERT INTO t VALUES (1, 'a')")
    pipeline.handle("skip", type="ANY_ERROR")
    pipeline.start()
    with pipeline.target.connect() as blocker, blocker.transaction():
        blocker.execute("SELECT FROM t FOR UPDATE")
        pipeline.source("UPDATE t SET v = 'b'")
        pipeline.await_error("Blocked")
        assert manifests.states(pipeline.status())["applier-target/copy"] == "Retrying"
    pipeline.await_equal()
    pipeline.target(f"REVOKE INSERT ON t FROM {pipeline.target.role}")
    pipeline.source("INSERT INTO t VALUES (2, 'c')")
    assert "permission denied for table t" in pipeline.await_error("PrivilegeMissing")["message"]
    assert pipeline.conflicts() == []


def test_the_first_copy_goes_before_the_handlers_and_leaves_other_rows_alone(pipeline):
    pipeline.both(T, "CREATE TABLE child (id int PRIMARY KEY, t int)")
    pipeline.source("INSERT INTO t VALUES (1, 'theirs'), (2, 'new'); INSERT INTO child VALUES (1, 2), (2, 404)")
    pipeline.target("INSERT INTO t VALUES (1, 'ours'), (9, 'own'); ALTER TABLE child ADD FOREIGN KEY (t) REFERENCES t")
    pipeline.spec["targets"][0]["options"] = {"save.skipped.tx.to.db": False}
    pipeline.start(wait=False)
    assert pipeline.await_error("ConstraintViolation")["subtype"] == "PK"
    pipeline.handle("skip")
    pipeline.apply()
    pipeline.await_rows("TABLE t ORDER BY 1", [(1, "ours"), (2, "new"), (9, "own")])
    pipeline.await_rows("TABLE child", [(1, 2)])
    assert pipeline.target.admin(f"SELECT count(*) FROM {CONFLICTS}") == [(0,)]
    assert [dict(it.headers())["action"] for it in pipeline.records()] == [b"ABORT", b"CONTINUE", b"CONTINUE"]
    pipeline.await_in_sync(False)


def test_a_skipped_update_leaves_no_ghost_under_a_full_identity(pipeline):
    pipeline.both(T, "ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.both("CREATE TABLE slot (id int PRIMARY KEY, during int4range)")
    pipeline.target(NO_BAD, "ALTER TABLE slot ADD EXCLUDE USING gist (during WITH &&) DEFERRABLE INITIALLY DEFERRED")
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source(
        "INSERT INTO t VALUES (1, 'a')",
        "UPDATE t SET v = 'bad'",
        "DELETE FROM t",
        "INSERT INTO slot VALUES (1, '[1,5)'), (2, '[3,7)'), (3, '[8,9)')",
    )
    pipeline.await_rows("SELECT id FROM slot ORDER BY 1", [(1,), (3,)])
    assert pipeline.target("TABLE t") == []
    assert pipeline.conflicts() == [("t", "U", "C", "C"), ("slot", "I", "C", "C")]
