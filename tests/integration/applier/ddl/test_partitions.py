"""Partitions come and go with no change in the stream: their rows arrive, and none is removed unasked."""

COLUMNS = "(id int PRIMARY KEY, v int)"
PARTITIONED = f"""
    CREATE TABLE {{0}} {COLUMNS} PARTITION BY RANGE (id);
    CREATE TABLE {{0}}_low PARTITION OF {{0}} FOR VALUES FROM (0) TO (10)
"""
HIGH = "FOR VALUES FROM (10) TO (20)"


def start(pipeline, *tables):
    """Each has one row in its one partition on the source, and no partitions on the target."""
    pipeline.source(*map(PARTITIONED.format, tables), *(f"INSERT INTO {it} VALUES (1, 1)" for it in tables))
    pipeline.target(*(f"CREATE TABLE {it} {COLUMNS}" for it in tables))
    pipeline.spec["source"]["exclude"] = ["*_low", "*_high"]
    pipeline.start()


def test_the_rows_of_an_attached_partition_arrive_however_it_was_filled(pipeline):
    make, fill = "CREATE TABLE {0}_high (LIKE {0})", "INSERT INTO {0}_high VALUES (11, 1)"
    attach = f"ALTER TABLE {{0}} ATTACH PARTITION {{0}}_high {HIGH}"
    ways = {
        "in_savepoint": [f"BEGIN; {make}; SAVEPOINT s; {fill}; RELEASE s; {attach}; COMMIT"],
        "at_once": [f"{make}; {fill}; {attach}"],
        "earlier": [make, fill, attach],
        "then_touched": [f"{make}; {fill}; {attach}; COMMIT; BEGIN; UPDATE {{0}} SET v = 2; ROLLBACK"],
    }
    start(pipeline, *ways)
    pipeline.source(*(step.format(table) for table, steps in ways.items() for step in steps))
    pipeline.await_equal(*ways)
    pipeline.await_sync("True")


def test_attached_rows_arrive_though_all_were_changed_before_capture_looked(pipeline):
    """No row that is older than the ATTACH is left to see, and the updates leave the large values out."""
    pipeline.source(
        PARTITIONED.format("t"), "ALTER TABLE t ADD large text", "ALTER TABLE t ALTER large SET STORAGE EXTERNAL"
    )
    pipeline.target(f"CREATE TABLE t {COLUMNS}", "ALTER TABLE t ADD large text")
    pipeline.spec["source"]["exclude"] = ["*_low", "*_high"]
    pipeline.start()
    with pipeline.stopped():
        pipeline.source(
            "CREATE TABLE t_high (LIKE t INCLUDING STORAGE); INSERT INTO t_high VALUES (11, 1, repeat('x', 9000))",
            f"ALTER TABLE t ATTACH PARTITION t_high {HIGH}",
            "UPDATE t SET v = 2",
        )
    pipeline.await_equal("t")
    pipeline.await_sync("True")


def test_attached_rows_arrive_though_newer_ones_have_taken_the_first_places(pipeline):
    start(pipeline, "t")
    with pipeline.stopped():
        pipeline.source(
            "CREATE TABLE t_high (LIKE t); INSERT INTO t_high SELECT g, 1 FROM generate_series(10, 5000) g",
            "ALTER TABLE t ATTACH PARTITION t_high FOR VALUES FROM (10) TO (100000)",
            "DELETE FROM t WHERE id BETWEEN 10 AND 3000",
            "VACUUM t_high",
            "INSERT INTO t SELECT g, 2 FROM generate_series(10001, 12000) g",
        )
    pipeline.await_equal("t")
    pipeline.await_sync("True")


def test_partition_changes_that_hide_no_row_cause_no_copy_and_no_alarm(pipeline):
    tables = ("truncated", "filled", "extended", "trimmed")
    start(pipeline, *tables)
    copied = pipeline.copied_rows()
    assert copied.total() == len(tables)
    pipeline.source(
        f"CREATE TABLE trimmed_high PARTITION OF trimmed {HIGH}",
        f"CREATE TABLE extended_high PARTITION OF extended {HIGH}",
        f"CREATE TABLE filled_high PARTITION OF filled {HIGH}; INSERT INTO filled VALUES (11, 1)",
        "BEGIN; SAVEPOINT s; TRUNCATE truncated; RELEASE s; INSERT INTO truncated VALUES (2, 2); COMMIT",
    )
    pipeline.await_catalogs_read()
    pipeline.source("DROP TABLE trimmed_high")
    pipeline.await_fresh_status()
    pipeline.await_sync("True")
    pipeline.await_equal(*tables)
    assert pipeline.copied_rows() == copied


def test_the_rows_of_a_removed_partition_stay_until_a_person_resyncs(pipeline):
    removals = {
        "detached": "ALTER TABLE detached DETACH PARTITION detached_low",
        "dropped": "DROP TABLE dropped_low",
    }
    start(pipeline, *removals)
    for table, removal in removals.items():
        pipeline.source(f"CREATE TABLE {table}_high PARTITION OF {table} {HIGH}", f"INSERT INTO {table} VALUES (11, 1)")
        pipeline.source(removal)
        pipeline.await_sync("False", f"public.{table}", "partition")
        # A rewritten column brings an automatic resync.
        pipeline.source(f"ALTER TABLE {table} ALTER v TYPE int USING v * 100")
        pipeline.await_rows(f"SELECT v FROM {table} WHERE id = 11", [(100,)])
    pipeline.await_fresh_status()
    assert {it: pipeline.target(f"SELECT v FROM {it} WHERE id = 1") for it in removals} == {
        it: [(1,)] for it in removals
    }
    assert pipeline.in_sync()["status"] == "False"

    pipeline.cli("resync", "--yes")
    pipeline.await_equal(*removals)
    pipeline.await_sync("True")


def test_a_resync_does_not_remove_the_rows_of_a_partition_that_went_just_before_it(pipeline):
    start(pipeline, "t")
    pipeline.source(f"CREATE TABLE t_high PARTITION OF t {HIGH}", "INSERT INTO t VALUES (11, 1)")
    pipeline.await_equal("t")
    pipeline.source("DROP TABLE t_low; ALTER TABLE t ALTER v TYPE int USING v * 100")
    pipeline.await_rows("TABLE t ORDER BY 1", [(1, 1), (11, 100)])
    pipeline.await_sync("False", "public.t", "partition")
    assert pipeline.target("TABLE t ORDER BY 1") == [(1, 1), (11, 100)]


def test_a_rewrite_of_a_partitioned_table_ends_equal_though_deletes_were_passed_over(pipeline):
    start(pipeline, "p")
    pipeline.source("INSERT INTO p VALUES (2, 2), (3, 3)")
    with pipeline.stopped():
        pipeline.source("ALTER TABLE p ALTER v TYPE int USING v * 100", "DELETE FROM p WHERE id = 2")
    pipeline.await_equal("p")
    pipeline.await_sync("True")


def test_a_rewrite_is_noticed_though_every_partition_is_newer_than_the_last_look(pipeline):
    pipeline.source(f"CREATE TABLE t {COLUMNS} PARTITION BY RANGE (id)")
    pipeline.target(f"CREATE TABLE t {COLUMNS}")
    pipeline.start()
    with pipeline.stopped():
        pipeline.source(
            f"CREATE TABLE t_high PARTITION OF t {HIGH}",
            "INSERT INTO t VALUES (11, 1)",
            "ALTER TABLE t ALTER v TYPE int USING v * 100",
        )
    pipeline.await_rows("TABLE t", [(11, 100)])
    pipeline.await_sync("True")


def test_a_partition_made_filled_and_dropped_while_capture_is_stopped_is_noticed(pipeline):
    start(pipeline, "p")
    with pipeline.stopped():
        pipeline.source(
            f"CREATE TABLE p_high PARTITION OF p {HIGH}", "INSERT INTO p VALUES (11, 1)", "DROP TABLE p_high"
        )
    pipeline.await_fresh_status()
    pipeline.await_sync("False", "public.p")
    assert pipeline.target("SELECT id FROM p ORDER BY id") == [(1,), (11,)]


def test_a_detached_partition_joins_as_a_table_and_stops_nothing(pipeline):
    detach = "ALTER TABLE {0} DETACH PARTITION {0}_low"
    tables = ("source_first", "together", "flat")
    pipeline.source(*map(PARTITIONED.format, tables), *(f"INSERT INTO {it} VALUES (1, 1)" for it in tables))
    pipeline.target(*map(PARTITIONED.format, tables[:2]), f"CREATE TABLE flat {COLUMNS}")
    pipeline.start()
    pipeline.target(detach.format("together"))
    pipeline.source(*map(detach.format, tables), *(f"INSERT INTO {it}_low VALUES (2, 2)" for it in tables))
    pipeline.await_catalogs_read()
    pipeline.await_equal("together_low")
    pipeline.await_sync("False", "public.source_first_low")
    assert pipeline.target("TABLE source_first UNION ALL TABLE flat") == [(1, 1)] * 2

    pipeline.target(detach.format("source_first"), f"CREATE TABLE flat_low {COLUMNS}")
    pipeline.await_equal(*(f"{it}_low" for it in tables))
    pipeline.await_state("Healthy")
    assert pipeline.conflicts() == []


def test_a_partition_detached_from_a_mapped_table_waits_for_a_mapping_and_stops_nothing(pipeline):
    pipeline.both(PARTITIONED.format("p"))
    pipeline.target("ALTER TABLE p RENAME v TO w")
    pipeline.source("INSERT INTO p VALUES (1, 1)")
    pipeline.spec["targets"][0]["mappings"] = [{"table": "p", "columns": [{"name": "v", "to": "w"}]}]
    pipeline.start()
    pipeline.both("ALTER TABLE p DETACH PARTITION p_low")
    pipeline.await_sync("False", "public.p_low waits", "no column v")
    pipeline.await_catalogs_read()


def test_a_keyed_table_is_replicated_whichever_of_its_parts_has_a_full_identity(pipeline):
    full = {"root_full": "root_full", "onto_keyless": "onto_keyless", "leaf_full": "leaf_full_low"}
    for table, part in full.items():
        pipeline.source(
            PARTITIONED.format(table),
            f"CREATE TABLE {table}_high PARTITION OF {table} {HIGH}",
            f"ALTER TABLE {part} REPLICA IDENTITY FULL",
            f"INSERT INTO {table} SELECT g, g FROM generate_series(1, 4) g",
        )
        pipeline.target(f"CREATE TABLE {table} {'(id int, v int)' if table == 'onto_keyless' else COLUMNS}")
    pipeline.start()
    for table in full:
        pipeline.source(
            f"UPDATE {table} SET v = 0 WHERE id = 1",
            f"UPDATE {table} SET id = 5 WHERE id = 2",
            f"UPDATE {table} SET id = 13 WHERE id = 3",
            f"DELETE FROM {table} WHERE id = 4",
        )
    pipeline.await_equal()
    pipeline.await_sync("True")
