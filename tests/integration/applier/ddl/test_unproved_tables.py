"""A change that may alter rows and is not in the stream ends InSync until a comparison; a harmless one does nothing."""

PARTITIONED = """
    CREATE TABLE {0} (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE {0}_low PARTITION OF {0} FOR VALUES FROM (0) TO (10)
"""
MOODS = "CREATE TYPE mood AS ENUM ('a', 'b'); CREATE TABLE moods (id int PRIMARY KEY, v mood)"


def prove(pipeline, table):
    pipeline.cli("verify", "--table", table)
    pipeline.await_sync("True")


def test_a_type_altered_on_the_source_leaves_each_table_that_holds_it_unproved(pipeline):
    cases = {
        "plain": ("plain_mood", "a", "ALTER TYPE plain_mood RENAME VALUE 'a' TO 'c'"),
        "in_domain": ("feeling", "a", "ALTER TYPE domain_mood RENAME VALUE 'a' TO 'c'"),
        "in_array": ("array_mood[]", "{a}", "ALTER TYPE array_mood RENAME VALUE 'a' TO 'c'"),
        "in_composite": ("entry", "(1,a)", "ALTER TYPE entry_mood RENAME VALUE 'a' TO 'c'"),
        "widened": ("pair", "(1,2)", "ALTER TYPE pair ADD ATTRIBUTE z int"),
    }
    pipeline.both(
        *(f"CREATE TYPE {it}_mood AS ENUM ('a', 'b')" for it in ("plain", "domain", "array", "entry")),
        "CREATE DOMAIN feeling AS domain_mood",
        "CREATE TYPE entry AS (n int, m entry_mood); CREATE TYPE pair AS (x int, y int)",
    )
    for table, (kind, value, _) in cases.items():
        pipeline.both(f"CREATE TABLE {table} (id int PRIMARY KEY, v {kind})")
        pipeline.source(f"INSERT INTO {table} VALUES (1, '{value}')")
    pipeline.start()
    for table, (*_, change) in cases.items():
        pipeline.source(change)
        pipeline.await_found_to_differ(f"public.{table}")
        pipeline.target(change)
        pipeline.await_sync("True")


def test_labels_renamed_there_and_back_while_capture_is_stopped_are_noticed(pipeline):
    swap = "; ".join(f"ALTER TYPE mood RENAME VALUE '{old}' TO '{new}'" for old, new in ("ax", "ba", "xb"))
    pipeline.both(MOODS)
    pipeline.start()
    with pipeline.stopped():
        pipeline.source(swap, "INSERT INTO moods VALUES (1, 'a')", swap)
    pipeline.await_found_to_differ("public.moods")
    pipeline.await_rows("TABLE moods", [(1, "a")])
    [found] = pipeline.cli_json("verify", expect=1)
    assert [it["kind"] for it in found["sample"]] == ["different"]
    pipeline.cli("resync", "--yes")
    pipeline.await_rows("TABLE moods", [(1, "b")])
    pipeline.await_sync("True")


def test_a_table_changed_on_the_target_by_ddl_is_unproved_until_it_is_found_equal(pipeline):
    columns, refill = "(id int PRIMARY KEY, v int)", "INSERT INTO {} VALUES (1, 1)"
    changes_and_cures = {
        "truncated": ("TRUNCATE truncated", refill),
        "recreated": (f"DROP TABLE recreated; CREATE TABLE recreated {columns}", refill),
        "rewritten": ("ALTER TABLE rewritten ALTER v TYPE int USING v * 100", "UPDATE {} SET v = 1"),
        "added_again": ("ALTER TABLE added_again DROP v, ADD v int", "UPDATE {} SET v = 1"),
        "moods": ("ALTER TYPE mood RENAME VALUE 'a' TO 'c'", "ALTER TYPE mood RENAME VALUE 'c' TO 'a'"),
        "emptied": ("TRUNCATE emptied_low", refill),
        "parted": (
            "ALTER TABLE parted DETACH PARTITION parted_low",
            "ALTER TABLE {0} ATTACH PARTITION {0}_low DEFAULT",
        ),
    }
    plain, partitioned = ("truncated", "recreated", "rewritten", "added_again"), ("emptied", "parted")
    pipeline.both(MOODS, *(f"CREATE TABLE {it} {columns}" for it in plain), *map(PARTITIONED.format, partitioned))
    pipeline.source("INSERT INTO moods VALUES (1, 'a')", *map(refill.format, plain + partitioned))
    pipeline.start()
    for table, (change, cure) in changes_and_cures.items():
        pipeline.target(change)
        pipeline.await_found_to_differ(f"public.{table}")
        pipeline.target(cure.format(table))
        prove(pipeline, table)


def test_an_unproved_table_is_not_in_sync_until_its_comparison_has_found_it_equal(pipeline):
    pipeline.both(MOODS)
    pipeline.source("INSERT INTO moods VALUES (1, 'a')")
    pipeline.start()
    with pipeline.source.connect() as writer:
        writer.execute("BEGIN; INSERT INTO moods VALUES (2, 'b')")
        pipeline.target("TRUNCATE moods; INSERT INTO moods VALUES (1, 'a')")
        assert pipeline.await_sync("Unknown", "public.moods", "truncated")["reason"] == "Unproved"
        writer.execute("COMMIT")
    pipeline.await_sync("True")
    assert pipeline.copied_rows() == {"public.moods": 1}


def test_a_table_truncated_on_the_target_while_the_graph_is_stopped_is_never_in_sync(pipeline):
    pipeline.both(MOODS)
    pipeline.source("INSERT INTO moods VALUES (1, 'a')")
    pipeline.start()
    with pipeline.stopped():
        pipeline.target("TRUNCATE moods")
    pipeline.await_found_to_differ("public.moods")
    pipeline.kill("applier/copy")
    pipeline.await_fresh_status()
    pipeline.await_found_to_differ("public.moods")
    pipeline.cli("verify", expect=1)
    pipeline.await_sync("False", "public.moods")
    pipeline.cli("verify", "--repair", "--yes")
    pipeline.await_sync("True")
    assert pipeline.target("TABLE moods") == [(1, "a")]


def test_maintenance_on_either_side_causes_no_copy_and_no_alarm(pipeline):
    tables = ("vacuumed", "clustered", "reindexed", "indexed", "widened")
    pipeline.both(
        MOODS,
        *(f"CREATE TABLE {it} (id int PRIMARY KEY, v int)" for it in tables),
        *(PARTITIONED.format(f"parts_{it}") for it in tables),
    )
    tables += tuple(f"parts_{it}" for it in tables)
    pipeline.source("INSERT INTO moods VALUES (1, 'a')", *(f"INSERT INTO {it} VALUES (1, 1)" for it in tables))
    pipeline.start()
    copied = pipeline.copied_rows()
    assert copied.total() == len(tables) + 1

    for database in (pipeline.target, pipeline.source):
        database("ALTER TABLE widened ADD c int DEFAULT 7", "ALTER TABLE parts_widened ADD c int DEFAULT 7")
    pipeline.await_catalogs_read()
    pipeline.both(
        "VACUUM FULL vacuumed, parts_vacuumed, widened, parts_widened",
        "CLUSTER clustered USING clustered_pkey",
        "CLUSTER parts_clustered_low USING parts_clustered_low_pkey",
        "REINDEX TABLE reindexed",
        "REINDEX TABLE parts_reindexed",
        "CREATE INDEX ON indexed (v); CREATE INDEX ON parts_indexed (v)",
        "ALTER TYPE mood ADD VALUE 'first' BEFORE 'a'",
    )
    pipeline.await_fresh_status()
    pipeline.await_sync("True")
    assert pipeline.copied_rows() == copied


def test_a_publication_that_changes_its_owner_causes_no_copy(pipeline):
    source, heir = pipeline.source, f"{pipeline.source.name}_heir"
    pipeline.both(MOODS)
    source("INSERT INTO moods VALUES (1, 'a')")
    pipeline.start()
    source.admin(f"CREATE ROLE {heir}")
    for name, owner in source.admin("SELECT pubname, pubowner::regrole::text FROM pg_publication"):
        source.admin(f"GRANT {heir} TO {owner}", f'ALTER PUBLICATION "{name}" OWNER TO {heir}')
    pipeline.await_fresh_status()
    pipeline.await_sync("True")
    assert pipeline.copied_rows() == {"public.moods": 1}


def test_rows_written_between_the_two_sides_migrations_get_the_sources_value(pipeline):
    add = "ALTER TABLE {0} ADD n text DEFAULT 'old'"
    migrations = {
        "dropped": [add, "ALTER TABLE {0} ALTER n DROP DEFAULT"],
        "dropped_at_once": [add + "; ALTER TABLE {0} ALTER n DROP DEFAULT"],
        "changed": [add, "ALTER TABLE {0} ALTER n SET DEFAULT 'new'"],
    }
    steps = [step.format(table) for table, steps in migrations.items() for step in steps]
    pipeline.both(*(f"CREATE TABLE {it} (id int PRIMARY KEY)" for it in migrations))
    pipeline.source(*(f"INSERT INTO {it} VALUES (1)" for it in migrations))
    pipeline.start()
    pipeline.target(*steps)
    pipeline.source(*(f"INSERT INTO {it} VALUES (2)" for it in migrations))
    pipeline.await_rows("SELECT count(*) FROM changed", [(2,)])
    pipeline.source(*steps)
    pipeline.await_equal()


def test_among_many_tables_and_constant_ddl_only_the_rewritten_one_is_copied(pipeline):
    tables = [f"t{number}" for number in range(100)]
    pipeline.both("; ".join(f"CREATE TABLE {it} (id int PRIMARY KEY, v int)" for it in tables))
    pipeline.source("CREATE TABLE scratch (n int)", "; ".join(f"INSERT INTO {it} VALUES (1, 1)" for it in tables))
    pipeline.spec["source"]["exclude"] = ["scratch"]
    pipeline.start()
    copied = pipeline.copied_rows()
    pipeline.source("TRUNCATE scratch", "ALTER TABLE t57 ALTER v TYPE int USING v * 100")

    def arrived():
        pipeline.source("TRUNCATE scratch")
        return pipeline.target("SELECT v FROM t57") == [(100,)]

    pipeline.until(arrived)
    pipeline.await_sync("True")
    assert pipeline.copied_rows() - copied == {"public.t57": 1}
