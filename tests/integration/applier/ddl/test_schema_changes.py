"""DDL on either side, in mid-stream, is followed or reported."""

T = "CREATE TABLE t (id int PRIMARY KEY, v text)"
PARTITIONED = """
    CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10)
"""


def copies_made(pipeline):
    return pipeline.cli("tail", "--from-beginning", "--no-follow").count('"COPY"')


def test_columns_come_and_go(pipeline):
    pipeline.both(T)
    pipeline.source("INSERT INTO t VALUES (0, 'old')")
    pipeline.start()
    pipeline.target("ALTER TABLE t ADD w int, ADD c int DEFAULT 7")
    pipeline.source(
        "INSERT INTO t VALUES (1, 'a'); ALTER TABLE t ADD w int, ADD c int DEFAULT 7; INSERT INTO t VALUES (2, 'b', 5)"
    )
    pipeline.await_equal()
    pipeline.kill("applier/copy")
    pipeline.source("INSERT INTO t VALUES (3, 'c', 6)", "VACUUM t", "ALTER TABLE t ADD later int DEFAULT 8")
    pipeline.await_sync("False", "new column later")
    assert copies_made(pipeline) == 1

    pipeline.target("ALTER TABLE t ADD later int")
    pipeline.await_equal()
    pipeline.source("ALTER TABLE t ALTER w TYPE int USING w * 100")
    pipeline.await_equal()
    pipeline.source("ALTER TABLE t DROP w; ALTER TABLE t ADD w int")
    pipeline.await_rows("SELECT count(w) FROM t", [(0,)])
    pipeline.source("ALTER TABLE t DROP v", "INSERT INTO t (id) VALUES (4)")
    pipeline.await_rows("SELECT id, v FROM t WHERE id > 2 ORDER BY id", [(3, "c"), (4, None)])
    pipeline.await_in_sync()


def test_tables_join_by_their_copy(pipeline):
    pipeline.both(T, "CREATE TABLE base (id int PRIMARY KEY); CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (base)")
    pipeline.source("INSERT INTO t VALUES (1, 'first'); INSERT INTO base VALUES (1); INSERT INTO heir VALUES (1), (2)")
    pipeline.spec["source"]["exclude"] = ["tmp_*"]
    pipeline.start()
    pipeline.source(
        "DELETE FROM ONLY base; CREATE TABLE tmp_x (a int)",
        "CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)",
    )
    pipeline.await_sync("False", "public.later waits until the target has")
    pipeline.source("INSERT INTO t VALUES (2, 'flows'); INSERT INTO later VALUES (2)")
    pipeline.await_equal("t", "base", "heir")
    pipeline.target(pipeline.cli("schema", "--target", "copy"))
    pipeline.await_equal("later")

    pipeline.source(f"DROP TABLE t; {T}; INSERT INTO t VALUES (3, 'recreated')")
    pipeline.await_equal("t")
    pipeline.source("CREATE TABLE tmp_t (LIKE t INCLUDING ALL); INSERT INTO tmp_t VALUES (4, 'swapped')")
    pipeline.source("ALTER TABLE t RENAME TO tmp_old; ALTER TABLE tmp_t RENAME TO t; INSERT INTO t VALUES (5, 'after')")
    pipeline.await_equal("t")
    pipeline.source(
        "ALTER TABLE t RENAME TO tmp_away; INSERT INTO tmp_away VALUES (6, 'unseen'); ALTER TABLE tmp_away RENAME TO t"
    )
    pipeline.await_equal("t")
    pipeline.await_in_sync()
    assert pipeline.target.admin("SELECT count(*) FROM grdl.displaced_rows") == [(3,)]


def test_a_table_that_becomes_unsafe_is_withdrawn_until_it_is_safe(pipeline):
    pipeline.both(T, "CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.source("INSERT INTO t VALUES (1, 'a')")
    pipeline.start()
    pipeline.source("ALTER TABLE t DROP CONSTRAINT t_pkey")
    pipeline.await_sync("False", "public.t has no replica identity")
    pipeline.source(
        "UPDATE t SET v = 'missed'",
        "CREATE TABLE keyless (a int); INSERT INTO keyless VALUES (1)",
        "INSERT INTO other VALUES (1)",
    )
    pipeline.await_sync("False", "public.keyless has no replica identity")
    pipeline.source("UPDATE keyless SET a = 2", "DROP TABLE keyless", "ALTER TABLE t ADD PRIMARY KEY (id)")
    pipeline.await_equal()
    pipeline.await_in_sync()


def test_keyless_tables_can_be_given_a_full_identity_partitions_too(pipeline):
    pipeline.both(
        PARTITIONED.replace(" PRIMARY KEY", ""), "CREATE TABLE g (a int, b int GENERATED ALWAYS AS (a + 1) STORED)"
    )
    pipeline.spec["source"]["keylessTables"] = "SetReplicaIdentityFull"
    pipeline.source("INSERT INTO p VALUES (1, 'a'); INSERT INTO g VALUES (1)")
    pipeline.start()
    pipeline.both("CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20)")
    pipeline.until(lambda: pipeline.source("SELECT relreplident FROM pg_class WHERE relname = 'p2'") == [("f",)])
    pipeline.source("UPDATE p SET id = 11; UPDATE g SET a = 5", "UPDATE p SET v = 'b'")
    pipeline.await_equal()


def test_partition_maintenance_is_noticed(pipeline):
    pipeline.both(PARTITIONED)
    pipeline.target("CREATE TABLE rest PARTITION OF p DEFAULT")
    pipeline.spec["source"]["tables"] = [{"name": "p"}]
    pipeline.start()
    pipeline.source(
        "INSERT INTO p VALUES (1, 'a'), (2, 'b')",
        "CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20)",
        "UPDATE p SET id = 11 WHERE id = 1",
    )
    pipeline.await_equal("p")
    pipeline.cli("verify")
    pipeline.source("TRUNCATE p; INSERT INTO p VALUES (3, 'c'), (13, 'd')")
    pipeline.await_equal("p")
    pipeline.await_in_sync()
    for change, words in (
        ("TRUNCATE p1", "truncated"),
        (
            "CREATE TABLE p3 (LIKE p INCLUDING ALL); INSERT INTO p3 VALUES (21, 'e');"
            " ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30)",
            "attached",
        ),
        ("ALTER TABLE p DETACH PARTITION p2", "detached"),
    ):
        pipeline.source(change)
        pipeline.await_sync("False", words)
        pipeline.cli("resync", "--table", "p", "--yes", "--wait")
        pipeline.await_equal("p")
        pipeline.await_in_sync()


def test_a_constraint_added_to_the_target_is_enforced_at_once(pipeline):
    pipeline.both(T, "CREATE TABLE child (id int PRIMARY KEY, t int)")
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (1); INSERT INTO child VALUES (1, 1)")
    pipeline.await_equal()
    pipeline.target("ALTER TABLE child ADD FOREIGN KEY (t) REFERENCES t")
    pipeline.source("INSERT INTO child VALUES (2, 404)", "DELETE FROM t", "INSERT INTO child VALUES (3, NULL)")
    pipeline.await_rows("SELECT id FROM child ORDER BY 1", [(1,), (3,)])
    assert pipeline.conflicts() == [("child", "I", "F", "C"), ("t", "D", "F", "C")]
