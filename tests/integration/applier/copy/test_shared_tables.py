"""Where several tables or graphs feed one table, nothing that one of them does harms the others' rows."""

import pytest

from tests.support import manifests

T = "CREATE TABLE t (id int PRIMARY KEY, v text)"
REGIONS = ("eu", "us")


def start_two_feeders(pipeline):
    pipeline.source(
        "CREATE TABLE ours (id int PRIMARY KEY, v text); INSERT INTO ours VALUES (1, 'ours')",
        "CREATE TABLE theirs (id int PRIMARY KEY, v text); INSERT INTO theirs VALUES (101, 'theirs')",
    )
    pipeline.target(T)
    pipeline.spec["targets"][0]["mappings"] = [{"table": it, "to": "t"} for it in ("ours", "theirs")]
    pipeline.start()


@pytest.fixture
def start_two_graphs(make_pipeline):
    """Returns the graph whose row has the id 1. The other's has 101."""

    def start(**their_target):
        ours, theirs = make_pipeline(), make_pipeline()
        ours.target(T)
        ours.source(T, "INSERT INTO t VALUES (1, 'ours')")
        theirs.source(T, "INSERT INTO t VALUES (101, 'theirs')")
        theirs.secrets["target"] = ours.secrets["target"]
        theirs.spec["targets"][0] |= their_target
        ours.start()
        theirs.start()
        theirs.stop()
        return ours

    return start


def assert_their_row_is_spared(pipeline, table):
    """By a resync, a repair and a TRUNCATE of our table."""
    both_rows, everything = [(1, "ours"), (101, "theirs")], "TABLE t ORDER BY id"
    pipeline.target("UPDATE t SET v = 'edited' WHERE id = 1")
    pipeline.cli("resync", "--table", table, "--yes")
    pipeline.await_rows("SELECT v FROM t WHERE id = 1", [("ours",)])
    assert pipeline.target(everything) == both_rows

    pipeline.target("UPDATE t SET v = 'edited' WHERE id = 1")
    pipeline.cli("verify", "--table", table, "--repair", "--yes")
    assert pipeline.target(everything) == both_rows

    pipeline.source(f"TRUNCATE {table}")
    assert pipeline.await_abort("TRUNCATE")["type"] == "DML_ERROR"
    assert pipeline.target(everything) == both_rows


def test_one_source_table_spares_the_rows_of_another(pipeline):
    start_two_feeders(pipeline)
    assert_their_row_is_spared(pipeline, "ours")


def test_the_rows_of_a_dropped_source_table_are_still_spared(pipeline):
    start_two_feeders(pipeline)
    pipeline.source("DROP TABLE theirs")
    pipeline.await_catalogs_read()
    assert_their_row_is_spared(pipeline, "ours")


@pytest.mark.parametrize("schema", ["grdl", "elsewhere"])
def test_one_graph_spares_the_rows_of_another_whatever_its_metadata_schema(start_two_graphs, schema):
    assert_their_row_is_spared(start_two_graphs(metadataSchema=schema), "t")


def test_verify_says_what_it_left_unchecked_and_keeps_a_warning_about_missed_deletes(start_two_graphs):
    ours = start_two_graphs()
    ours.source("INSERT INTO t SELECT g, 'ours' FROM generate_series(2, 100) g")
    ours.await_rows("SELECT count(*) FROM t", [(101,)])
    [before_the_gap] = ours.cli_json("verify")

    [(publication,)] = ours.source.admin("SELECT pubname FROM pg_publication_tables WHERE tablename = 't'")
    ours.source.admin(
        f'ALTER PUBLICATION "{publication}" DROP TABLE t; DELETE FROM t WHERE id <= 10;'
        f" UPDATE t SET v = 'unseen' WHERE id = 11; ALTER PUBLICATION \"{publication}\" ADD TABLE t"
    )
    ours.await_rows("SELECT v FROM t WHERE id = 11", [("unseen",)])
    ours.await_state("Healthy")
    [after_the_gap] = ours.cli_json("verify", expect=1)
    for found in (before_the_gap, after_the_gap):
        assert found["differences"] == 0
        assert "only" in " ".join(found["unchecked"])
    ours.await_fresh_status()
    assert ours.in_sync()["status"] != "True"
    assert ours.target("SELECT count(*) FROM t") == [(101,)]


def test_a_constant_or_key_derived_column_tells_the_feeders_rows_apart(pipeline):
    pipeline.target(
        "CREATE TABLE tagged (region text, id int, v text, PRIMARY KEY (region, id))",
        "CREATE TABLE prefixed (reference text PRIMARY KEY, id int, v text)",
    )
    pipeline.spec["source"]["tables"] = [{"name": f"{region}.*"} for region in REGIONS]
    mappings = pipeline.spec["targets"][0]["mappings"] = []
    for region in REGIONS:
        pipeline.source(f"CREATE SCHEMA {region}")
        for table, column in (
            ("tagged", {"to": "region", "formula": f"'{region}'"}),
            ("prefixed", {"to": "reference", "formula": f"'{region}-' + text(row.id)"}),
        ):
            pipeline.source(
                f"CREATE TABLE {region}.{table} (id int PRIMARY KEY, v text)",
                f"INSERT INTO {region}.{table} SELECT g, '{region}' FROM generate_series(1, 3) g",
            )
            mappings.append({"table": f"{region}.{table}", "to": f"public.{table}", "columns": [column]})
    pipeline.start()
    for table in ("tagged", "prefixed"):
        pipeline.source(f"DELETE FROM us.{table} WHERE id = 1")
        pipeline.await_rows(f"SELECT count(*) FROM {table}", [(5,)])
        assert pipeline.target(f"SELECT v FROM {table} WHERE id = 1") == [("eu",)]
        pipeline.source(
            f"UPDATE us.{table} SET v = 'edited' WHERE id = 2", f"UPDATE us.{table} SET id = 4 WHERE id = 3"
        )
        expected = [(1, "eu"), (2, "edited"), (2, "eu"), (3, "eu"), (4, "us")]
        pipeline.await_rows(f"SELECT id, v FROM {table} ORDER BY id, v", expected)
    pipeline.cli("verify")


def test_two_targets_in_one_database_each_keep_their_own_conflict_records(pipeline):
    names = ("one", "other")
    pipeline.source(T)
    pipeline.target(*(f"CREATE TABLE {it} (id int PRIMARY KEY, v text CHECK (v <> 'bad'))" for it in names))
    pipeline.spec["targets"] = [manifests.target(it, mappings=[{"table": "t", "to": it}]) for it in names]
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (1, 'bad'), (2, 'good')")
    pipeline.await_rows("TABLE one UNION ALL TABLE other", [(2, "good")] * 2)
    assert sorted(pipeline.conflicts("table_name")) == [("one",), ("other",)]
    assert len(set(pipeline.conflicts("source_id"))) == 2

    pipeline.cli("conflicts", "discard", "--target", "one", "--yes")
    assert [it["target"] for it in pipeline.cli_json("conflicts", "list")] == ["other"]


def test_a_resync_doubts_a_shared_table_only_if_it_passes_over_changes_of_that_table(pipeline):
    pipeline.both("CREATE TABLE other (id int PRIMARY KEY)")
    start_two_feeders(pipeline)
    for write, outcome in (
        ("INSERT INTO other VALUES (1)", ["True"]),
        ("DELETE FROM ours", ["False", "missed changes"]),
    ):
        with pipeline.applier_suspended():
            pipeline.source(write)
            pipeline.await_captured()
            pipeline.cli("resync", "--yes")
        pipeline.await_fresh_status()
        pipeline.await_sync(*outcome)
