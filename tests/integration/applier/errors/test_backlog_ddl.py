"""Changes that wait in a backlog while their table is migrated on both sides do not stop the graph."""

import pytest

from tests.support.pipeline import Pipeline

COLUMNS = "(id int PRIMARY KEY, v text)"
WRITE = "INSERT INTO {0} VALUES (2, 'b')"
WRITE_AND_MEND = "INSERT INTO {0} VALUES (2, '%s'); COMMIT; UPDATE {0} SET v = '2' WHERE id = 2"
MIGRATIONS = {
    "column_dropped": (WRITE, "ALTER TABLE {0} DROP v"),
    "column_renamed": (WRITE, "ALTER TABLE {0} RENAME v TO w"),
    "column_retyped": (WRITE, "ALTER TABLE {0} ALTER v TYPE int USING length(v)"),
    "column_required": (WRITE, "ALTER TABLE {0} ADD n int NOT NULL DEFAULT 7; ALTER TABLE {0} ALTER n DROP DEFAULT"),
    "table_dropped": (WRITE, "DROP TABLE {0}"),
    "table_renamed": (WRITE, "ALTER TABLE {0} RENAME TO new_name"),
    "check_added": (WRITE_AND_MEND % "bad", "ALTER TABLE {0} ADD CHECK (v <> 'bad')"),
    "check_named_apart": (
        WRITE_AND_MEND % "bad",
        "DO $$ BEGIN EXECUTE format('ALTER TABLE {0} ADD CONSTRAINT %I CHECK (v <> ''bad'')', current_user); END $$",
    ),
    "child_added": ("TRUNCATE {0}", "CREATE TABLE later (id int PRIMARY KEY REFERENCES {0})"),
    "unique_added": (WRITE_AND_MEND % "1", "ALTER TABLE {0} ADD UNIQUE (v)"),
    "reference_added": (WRITE_AND_MEND % "404", "ALTER TABLE {0} ADD FOREIGN KEY (v) REFERENCES known"),
    "label_renamed": (WRITE, "ALTER TYPE mood RENAME VALUE 'b' TO 'c'"),
    "partition_dropped": ("INSERT INTO {0} VALUES (2, 'b'), (12, 'b')", "DROP TABLE high"),
}


@pytest.mark.parametrize("backlog", [Pipeline.stopped, Pipeline.applier_suspended])
def test_a_table_migrated_alike_on_both_sides_behind_a_backlog_ends_equal(pipeline, backlog):
    pipeline.both(
        "CREATE TYPE mood AS ENUM ('1', 'b'); CREATE TABLE label_renamed (id int PRIMARY KEY, v mood)",
        f"CREATE TABLE partition_dropped {COLUMNS} PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF partition_dropped FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE high PARTITION OF partition_dropped FOR VALUES FROM (10) TO (20)",
        "CREATE TABLE known (v text PRIMARY KEY)",
        *(f"CREATE TABLE IF NOT EXISTS {it} {COLUMNS}" for it in MIGRATIONS),
    )
    pipeline.source(
        "INSERT INTO known VALUES ('1'), ('2')", *(f"INSERT INTO {it} VALUES (1, '1')" for it in MIGRATIONS)
    )
    pipeline.start()
    with backlog(pipeline):
        pipeline.source(*(write.format(table) for table, (write, _) in MIGRATIONS.items()))
        pipeline.both(*(migration.format(table) for table, (_, migration) in MIGRATIONS.items()))
    pipeline.await_equal()
    pipeline.await_state("Healthy")
    assert pipeline.conflicts() == []
    pipeline.cli("verify")
    pipeline.await_sync("True")


def test_a_row_that_a_new_columns_other_default_hides_is_no_reason_to_abort(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.source("INSERT INTO t VALUES (1)")
    pipeline.start()
    with pipeline.stopped():
        pipeline.target("ALTER TABLE t ADD at timestamptz DEFAULT now()")
        pipeline.source("ALTER TABLE t ADD at timestamptz DEFAULT now(); DELETE FROM t; INSERT INTO t VALUES (1)")
    pipeline.await_equal()
    assert pipeline.conflicts() == []


@pytest.mark.parametrize(("pause", "change"), [("stopped", "ALTER v TYPE bigint"), ("applier_suspended", "DROP v")])
def test_tables_truncated_together_end_equal_though_one_is_altered_before_it_is_applied(pipeline, pause, change):
    pipeline.both(
        "CREATE TABLE parent (id int PRIMARY KEY)",
        "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent, v int)",
    )
    pipeline.source("INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1, 1)")
    pipeline.start()
    with getattr(pipeline, pause)():
        pipeline.source("TRUNCATE parent, child", "INSERT INTO parent VALUES (2); INSERT INTO child VALUES (2, 2, 2)")
        pipeline.both(f"ALTER TABLE child {change}")
    pipeline.await_equal()
    pipeline.await_state("Healthy")
    assert pipeline.conflicts() == []


def test_what_schema_prints_is_enough_for_a_column_that_was_added_and_then_renamed(pipeline):
    pipeline.both(f"CREATE TABLE t {COLUMNS}")
    pipeline.start()
    pipeline.source("ALTER TABLE t ADD disc int; INSERT INTO t VALUES (1, 'a', 5)")
    pipeline.await_abort("disc")
    pipeline.source("ALTER TABLE t RENAME disc TO discount", "INSERT INTO t VALUES (2, 'b', 6)")
    pipeline.target(pipeline.until(lambda: "discount" in (ddl := pipeline.cli("schema", "--target", "copy")) and ddl))
    pipeline.cli("resume")
    pipeline.await_rows("SELECT id, discount FROM t ORDER BY id", [(1, 5), (2, 6)])
    pipeline.await_state("Healthy")
