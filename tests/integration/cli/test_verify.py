"""Proving that a target is right, making it so, and moving to it."""

import subprocess


def test_verify_under_load_finds_exactly_the_rows_changed_by_hand(pipeline):
    pipeline.spec["source"]["tables"].append({"name": "pgbench_history", "insertOnly": True})
    for database, steps in ((pipeline.source, "dtGp"), (pipeline.target, "dtp")):
        as_owner = f"{database.superuser_uri}?options=-crole%3D{database.owner}"
        subprocess.run(["pgbench", "-i", "-I", steps, as_owner], check=True, capture_output=True)
    # pgbench never picks these, so it cannot mend them by chance.
    pipeline.source("INSERT INTO pgbench_accounts VALUES (-1, 1, 0), (-2, 1, 0)")
    pipeline.start()
    with subprocess.Popen(["pgbench", "-nc2", "-R300", "-T300", pipeline.source.superuser_uri]) as load:
        try:
            pipeline.await_rows("SELECT count(*) > 100 FROM pgbench_history", [(True,)])
            sound = pipeline.cli_json("verify")
            assert [(it["rows"] > 0, it["differences"]) for it in sound] == [(True, 0)] * 4

            pipeline.target(
                "UPDATE pgbench_accounts SET abalance = 1 WHERE aid = -1",
                "DELETE FROM pgbench_accounts WHERE aid = -2",
                "INSERT INTO pgbench_accounts VALUES (-3, 1, 0)",
            )
            found = [row for table in pipeline.cli_json("verify", expect=1) for row in table["sample"]]
            assert sorted((row["key"]["aid"], row["kind"], row["explained"]) for row in found) == [
                ("-1", "different", False),
                ("-2", "missing", False),
                ("-3", "extra", False),
            ]
            pipeline.await_in_sync(False)

            assert "repaired" in pipeline.cli("verify", "--repair", "--yes", "--table", "pgbench_accounts")
            pipeline.cli("verify")
            assert load.poll() is None
        finally:
            load.terminate()
    assert pipeline.target("SELECT aid, abalance FROM pgbench_accounts WHERE aid < 0 ORDER BY 1") == [(-2, 0), (-1, 0)]
    pipeline.await_in_sync()


def test_verify_looks_through_mappings_and_resync_takes_one_table(pipeline):
    pipeline.source(
        "CREATE TABLE a (id int PRIMARY KEY, amount numeric, card text)", "INSERT INTO a VALUES (1, 1.5, 'x')"
    )
    pipeline.target("CREATE TABLE renamed (id int PRIMARY KEY, cents bigint, own text DEFAULT 'kept')")
    pipeline.both("CREATE TABLE b (id int PRIMARY KEY)")
    pipeline.spec["source"]["mappings"] = [{"table": "a", "columns": [{"name": "card", "drop": True}]}]
    cents = {"name": "amount", "to": "cents", "formula": "value * 100"}
    pipeline.spec["targets"][0]["mappings"] = [{"table": "a", "to": "renamed", "columns": [cents]}]
    pipeline.start()
    pipeline.cli("verify")

    pipeline.target("UPDATE renamed SET cents = 0, own = 'mine'", "INSERT INTO b VALUES (7)")
    assert 'different  {"id": "1"}  unexplained' in pipeline.cli("verify", expect=1)
    assert "not among" in pipeline.cli("resync", "--table", "other.a", "--yes", expect=1)
    pipeline.cli("resync", "--table", "a", "--yes")
    pipeline.await_rows("TABLE renamed", [(1, 150, "mine")])
    assert pipeline.target("TABLE b") == [(7,)]


def test_after_cutover_no_insert_collides(pipeline):
    pipeline.both(
        "CREATE TABLE owned (id serial PRIMARY KEY)",
        "CREATE TABLE identified (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)",
        "CREATE SEQUENCE loose; CREATE TABLE unowned (id int PRIMARY KEY DEFAULT nextval('loose'))",
        "CREATE SEQUENCE by_hand; CREATE TABLE bare (id int PRIMARY KEY)",
    )
    insert = "; ".join(f"INSERT INTO {table} DEFAULT VALUES" for table in ("owned", "identified", "unowned"))
    insert += "; INSERT INTO bare VALUES (nextval('by_hand'))"
    pipeline.start()
    pipeline.source(*[insert] * 20)
    pipeline.target("INSERT INTO bare VALUES (-1)")
    assert "no sequence was set" in pipeline.cli("cutover", "--target", "copy", "--yes", expect=1)
    assert pipeline.target("SELECT is_called FROM loose") == [(False,)]

    pipeline.target("DELETE FROM bare WHERE id = -1")
    pipeline.source(insert)
    pipeline.cli("cutover", "--target", "copy", "--yes")
    pipeline.target(insert)
    for table in ("owned", "identified", "unowned", "bare"):
        assert pipeline.target(f"SELECT count(*), max(id) FROM {table}") == [(22, 22)]
